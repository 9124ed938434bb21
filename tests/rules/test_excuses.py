"""What must not stand in for a real result: a rule's excuse, an earlier pass, or words in a path."""

import onnx
import pytest

from tests.support import models

POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 9\n"
UNKNOWN_OPERATOR = "g (float[1,4] x) => (float[1,4] y) { y = Unheard(x) }"


def test_an_expected_error_excuses_no_missing_or_damaged_file(cli, suite):
    damage = {
        "pointer": ("model.onnx", POINTER),
        "empty": ("model.onnx", b""),
        "data": ("test_data_set_0/output_0.pb", b"\xff" * 9),
        "short-weights": ("weights.bin", b"1234"),
        "pointer-weights": ("weights.bin", POINTER),
    }
    for case, (name, content) in damage.items():
        (models.with_external_weights(suite / case) / name).write_bytes(content)
    (models.write_case(suite / "no-data") / "model.onnx").write_bytes(POINTER)
    models.write_case(suite / "refused", UNKNOWN_OPERATOR)
    rules = models.write_rules(cli.home / "rules.json", {"action": "xfail", "expect": "error"})
    done = cli.validate(suite, "--skips", rules)
    assert done.statuses == dict.fromkeys([*damage, "no-data"], "error") | {"refused": "xfail"}


def test_a_variable_that_looks_like_a_secret_is_hidden_and_still_counts(cli, suite):
    models.good(suite)
    reused = []
    for value in ("hunter2", "hunter2", "hunter3"):
        done = cli.validate(suite, "--resume", env={"ORT_SKIP_FUSION_PASS": value})
        reused.append(done.data["run"]["reused"])
    assert reused == [0, 1, 0]
    assert not any(b"hunter" in path.read_bytes() for path in cli.folder.iterdir() if path.is_file())


@pytest.mark.parametrize("name", ["out_of_memory_repro", "failed to allocate, out of memory SIGKILL"])
def test_words_in_a_path_or_a_node_are_not_taken_for_the_cause(cli, suite, name):
    model = models.parse("g (float[1,4] x) => (float[1,4] y) <int64[1] s = {3}> { y = Reshape(x, s) }")
    model.graph.node[0].name = name
    model.graph.output[0].CopyFrom(onnx.helper.make_empty_tensor_value_info("y"))
    models.write_case(suite / name / "running", model, ([models.X], [models.X]))
    models.write_case(suite / name / "loading", UNKNOWN_OPERATOR, ([models.X], [models.X]))
    assert all(each["message"].startswith("failed while") for each in cli.validate(suite).data["results"])
    assert cli.validate(suite, "--resume").data["run"]["reused"] == 2
