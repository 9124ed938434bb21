"""No pattern, filter or rule that a user gave is dropped in silence, and a shared rule file raises no false alarm."""

import json

import pytest

import modeltests
from modeltests.backends.registry import TARGETS
from modeltests.common.errors import UserError
from modeltests.options.settings import Settings
from modeltests.results.records import Environment
from modeltests.runner.machine import Setup
from modeltests.runner.plan import Planner
from modeltests.runner.workspace import chosen_suites, open_workspace
from modeltests.suites.selection import Filters
from tests.support.models import good, off_by, write_rules

CPU = TARGETS["cpu"]


@pytest.fixture
def planned(tmp_path):
    """Plan the folder `t` on the CPU, and give the pair of each case."""
    for name in ("net", "vision/resnet", "bert", "yolov8n", "whisper/encoder"):
        good(tmp_path / "t" / name)
    good(tmp_path / "t/text", name="small.onnx")
    good(tmp_path / "other/vision/resnext")

    def plan(*rules, spec=tmp_path / "t", targets=(CPU,), **more):
        files = [write_rules(tmp_path / "rules.json", *({"atol": 0} | rule for rule in rules))]
        settings = Settings(targets=list(targets), tolerances=files, cache=tmp_path / "cache", **more)
        with open_workspace(settings) as stores:
            suites = settings.part_of(chosen_suites([str(spec)], settings, stores)).suites
            planner = Planner([Setup(CPU, Environment(), None, False)], settings.policy(), settings)
            ready = (planner.with_files(own, suites[0].obtain([own[0].case])[0]) for own in planner.plan(suites))
            return {pairs[0].case.id: pairs[0] for pairs in ready}

    return plan


def tightened(pairs):
    return [name for name, pair in pairs.items() if pair.decision.tolerances.of("y").atol == 0]


@pytest.mark.parametrize(
    ("choice", "said"),
    [
        ({"patterns": ["net", "typo"]}, "-k typo matches no case"),
        ({"patterns": ["net", "resnet"], "shard": (2, 2)}, "Did you mean 'vision/resnet'"),
        ({"patterns": ["net", "cuda__models_t_bert"]}, "is for another target than cpu"),
        ({"patterns": ["net", "cuda__models_t_bert"], "targets": []}, "is for another target than cpu"),
        ({"spec": "onnx-zoo-models", "filters": Filters(tags=("text", "vison"))}, "--tag vison .* mean 'vision'"),
    ],
)
def test_a_pattern_or_a_tag_that_matches_nothing_is_refused(planned, choice, said):
    with pytest.raises(UserError, match=said):
        planned(**choice)


def test_a_pattern_may_match_only_in_another_shard(planned):
    assert list(planned(patterns=["net", "bert"], shard=(2, 2))) == ["net"]


def test_a_filter_does_not_hide_a_damaged_model(planned, tmp_path):
    (tmp_path / "t/net/model.onnx").write_text("cut")
    assert list(planned(filters=Filters(opset="7"))) == ["net"]


@pytest.mark.parametrize("path", ["t/net", "net/model.onnx", "./t/net/", "T\\net\\model.onnx", "{}/t/net", "t/ne*"])
def test_a_path_names_its_case(planned, tmp_path, caplog, path):
    assert tightened(planned({"case": path.format(tmp_path)})) == ["net"] and not caplog.messages


def test_a_path_names_its_case_in_any_form_of_suite(planned, tmp_path):
    assert tightened(planned({"case": "text/small.onnx"})) == ["text/small"]
    assert tightened(planned({"case": "vision/*"}, spec=tmp_path / "t/vision")) == ["resnet"]
    assert tightened(planned({"case": "t/net"}, spec=tmp_path / "t/net/model.onnx")) == ["net"]
    (listed := tmp_path / "list.json").write_text(json.dumps([{"model_name": "a", "model_path": "t/net/model.onnx"}]))
    assert tightened(planned({"case": "t/net/model.onnx"}, spec=listed)) == ["a"]


def test_a_path_reaches_no_further_than_its_case(planned, tmp_path):
    assert not tightened(planned({"case": [f"{tmp_path.name}/*", "*/t/*", "other/net", "model.onnx"]}))
    good(tmp_path / "t/t/net")
    assert tightened(planned({"case": "t/net"})) == ["t/net"]


@pytest.mark.parametrize(
    ("rule", "meant"),
    [
        ({"case": "nett"}, "net"),
        ({"case": "t/nte/model.onnx"}, "net"),
        ({"case": ["bert", "visoin/*"]}, "vision/resnet"),
        ({"case": "encoder"}, "whisper/encoder"),
        ({"case": "yolo_v8n"}, "yolov8n"),
        ({"target": "cpuu"}, "cpu"),
        ({"suite": "models/t"}, "t"),
        ({"case": "net", "output": "logits"}, "y"),
    ],
)
def test_a_near_miss_is_refused_with_the_likely_name(planned, rule, meant):
    with pytest.raises(UserError, match=rf"rules\.json: rules\[0\]: no .* is named .* Did you mean '{meant}'"):
        planned(rule, patterns=["bert"])


def test_rules_for_other_runs_are_listed_and_those_for_cases_that_are_left_out_are_not(planned, caplog):
    others = ["bart", "yolov8s", "yolov5n", "net2", "whisper/decoder", "vision/resnext", "mnist-8"]
    rules = [{"case": others}, {"case": "nett", "target": "cuda"}, {"suite": "u", "case": "nett"}, {"output": "boxes"}]
    quiet = [{"case": "net"}, {"target": ["cuda*", "DmlExecutionProvider"]}, {"case": "nett", "until": "2020-01-01"}]
    assert not tightened(planned(*rules, *quiet, patterns=["bert"]))
    (listed,) = (text for text in caplog.messages if "match nothing" in text)
    assert [line.split("'")[1] for line in listed.splitlines()[1:]] == [*others, "nett", "u", "boxes"]


def test_a_wrong_output_of_a_model_that_comes_later_is_its_error(planned):
    pairs = planned({"case": "nms-detector", "output": "boxs"}, spec="builtin", patterns=["nms*"])
    assert "no output is named 'boxs'" in pairs["nms-detector"].case.problem


def test_a_misspelt_key_in_a_models_own_file_is_its_error(planned, tmp_path):
    (tmp_path / "t/net/config.txt").write_text("per_sample_tolerence: 0")
    assert "Did you mean 'per_sample_tolerance'" in planned()["net"].case.problem


def test_each_way_in_refuses_a_typo_before_it_starts(cli, suite):
    off_by(suite / "net", 1e-4)
    rules = write_rules(cli.home / "rules.json", {"case": "nett", "atol": 0, "rtol": 0})
    no_engine = {"DOCKER_HOST": f"unix://{cli.home}/absent.sock"}
    done = cli("docker", "-o", "own", "-m", suite, "-d", "ort-main", "-e", "cpu", "--tolerances", rules, env=no_engine)
    assert done.code == 2 and "Did you mean 'net'" in done.err, done.text
    with pytest.raises(modeltests.UserError, match="-k typo matches no case"):
        modeltests.run([suite], targets=["cpu"], k=["net", "typo"], no_config=True)
    write_rules(rules, {"case": "suite/net/model.onnx", "atol": 0, "rtol": 0})
    assert cli.validate(suite, "--tolerances", rules).statuses == {"net": "mismatch"}
    assert "matches no case" not in cli("tolerances", "audit", cli.folder).out.partition("rules.json")[2]
