"""Input past a limit of docs/limits.md is refused, with the cause.

The limits on archives, downloads, JSON, threads, time and memory are tested with their own features.
"""

import io

import onnx
import pytest
from onnx import helper

from modeltests.common.errors import CaseError
from modeltests.suites import model_file, wire
from tests.support import models

DEEP = "[" * 100_000 + "]" * 100_000


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["run", "--dim", "n=1000000000"], "--dim: expected NAME=SIZE"),
        (["record", "builtin", "--seed", "1000000000"], "up to nine digits"),
        (["run", "--max-rounds", "3"], "4 to 1000 rounds"),
        (["run", "--max-rounds", "1001"], "4 to 1000 rounds"),
        (["run", "--config", "deep.toml"], "deep.toml: this is not valid TOML"),
        (["compare", "deep", "deep"], "nested too deeply"),
        (["build-image", "--release", "1.32.0", "-i", "a" * 256], "is not a name for an image"),
    ],
    ids=["dim", "seed", "few rounds", "many rounds", "project file", "results", "image"],
)
def test_a_flag_or_a_file_past_its_limit_exits_2(cli, arguments, words):
    (cli.home / "deep.toml").write_text(f"k = {DEEP}")
    (cli.home / "deep").mkdir()
    (cli.home / "deep/results.json").write_text(f'{{"format": 1, "run": {DEEP}}}')
    done = cli(*arguments, env={"DOCKER_HOST": f"unix://{cli.home}/no-engine"})
    assert done.code == 2 and words in done.err, done.text


def test_a_model_of_2_gib_is_refused_unread(tmp_path):
    with (tmp_path / "large.onnx").open("wb") as file:
        file.truncate(2**31)  # a hole, which takes no disk
    with pytest.raises(CaseError, match=r"large\.onnx: protobuf cannot hold 2 GB .* external data"):
        model_file.load(tmp_path / "large.onnx")


def nested_ifs(depth):
    """Build from the outside in, since protobuf cannot copy a message that is too deep."""
    model = models.parse("g (bool c) => (bool y) { y = Identity(c) }")
    graph = model.graph
    for _ in range(depth):
        graph.node[0].op_type = "If"
        graph = graph.node[0].attribute.add(name="then_branch", type=onnx.AttributeProto.GRAPH).g
        graph.node.append(helper.make_node("Identity", ["c"], ["y"]))
    return model


def test_subgraphs_may_be_30_deep_but_not_40(suite):
    assert model_file.load(models.write_case(suite, nested_ifs(30)) / "model.onnx").graph.node[0].op_type == "If"
    with pytest.raises(CaseError, match=r"model\.onnx: not an ONNX model"):
        model_file.load(models.write_case(suite, nested_ifs(40)) / "model.onnx")


def test_a_large_file_of_zeros_is_refused_at_its_first_field():
    with pytest.raises(ValueError, match="unknown field"):
        next(wire.fields(io.BytesIO(bytes(1000))))
