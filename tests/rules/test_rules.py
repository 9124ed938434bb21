import json
from datetime import date
from pathlib import Path

import pytest

from modeltests.common.errors import UserError
from modeltests.results.records import Status
from modeltests.results.tolerances import Tolerance
from modeltests.rules.decide import Policy
from modeltests.rules.reading import read_model_config
from modeltests.rules.selectors import Scope
from tests.support.models import write_rules

TODAY = date(2027, 1, 1)
A10 = {"gpu": "NVIDIA A10", "capability": 86, "tf32": True}


@pytest.fixture
def policy(tmp_path):
    return lambda *rules: Policy([write_rules(tmp_path / "rules.json", *rules)], TODAY)


@pytest.mark.parametrize(
    ("selector", "facts", "applies"),
    [
        ({"case": "VISION/*"}, {"case": "vision/a/b"}, True),
        ({"case": "net"}, {"case": "net-2"}, False),
        ({"case": ["a", "net"]}, {}, True),
        ({"case": "vision\\net"}, {"case": "vision/net"}, True),
        ({"case": "net[1]"}, {"case": "net[1]"}, True),
        ({"target": "tensorrt*"}, {"target": "tensorrt-fp16"}, True),
        ({"target": "cuda"}, {"target": "cuda-fp16"}, False),
        ({"target": "ort-cudafp32"}, {"target_aliases": ("ORT-CUDAFp32",)}, True),
        ({"gpu": "A10"}, {"gpu": "NVIDIA A10-24Q"}, True),
        ({"gpu": "A10"}, {"gpu": "NVIDIA A100"}, False),
        ({"gpu": "A10"}, {"gpu": "NVIDIA A10G"}, False),
        ({"gpu": "h100 80gb"}, {"gpu": "NVIDIA H100 80GB HBM3"}, True),
        ({"gpu": "A10"}, {}, False),
        ({"gpu": "sm86"}, {"capability": 86}, True),
        ({"gpu": "sm86"}, {"capability": 89}, False),
        ({"gpu": "sm>=80"}, {"capability": 120}, True),
        ({"gpu": "sm>=80"}, {"capability": 75}, False),
        ({"gpu": "sm<80"}, {}, False),
        ({"tf32": True}, {"tf32": False}, False),
        ({"tf32": False}, {"tf32": False}, True),
        ({"onnxruntime": ">=1.20,<1.23"}, {"onnxruntime": "1.22.1"}, True),
        ({"onnxruntime": ">=1.20,<1.23"}, {"onnxruntime": "1.9.0"}, False),
        ({"onnxruntime": ">=1.23"}, {"onnxruntime": "1.23.0.dev20250101"}, True),
        ({"onnxruntime": "1.22"}, {"onnxruntime": "1.22.1"}, True),
        ({"opset": "<13"}, {"opset": 9}, True),
        ({"opset": [7, "10-12"]}, {"opset": 9}, False),
        ({"opset": 9}, {}, False),
        ({"case": "net", "gpu": "T4"}, {"gpu": "NVIDIA L4"}, False),
    ],
)
def test_selectors(policy, selector, facts, applies):
    scope = Scope(**{"case": "net", "target": "other", **facts})
    assert (policy({**selector, "action": "skip"}).decide(scope).action == "skip") is applies


def test_the_later_rule_wins_field_by_field(policy):
    rules = policy({"atol": 1, "rtol": 2}, {"output": "box*", "atol": 5}, {"rtol": 3, "reason": "last"})
    decision = rules.decide(Scope("net", "cpu"))
    assert decision.tolerances.of() == decision.tolerances.of("scores") == Tolerance(1, 3)
    assert decision.tolerances.of("Boxes") == Tolerance(5, 3)
    assert (decision.reason, len(decision.applied(["scores"])), len(decision.applied(["boxes"]))) == ("last", 2, 3)


def test_a_models_config_comes_between_the_shipped_and_the_given_rules(policy, tmp_path):
    (tmp_path / "config.txt").write_text("per_sample_tolerance: 0.5\nrelative_per_sample_tolerance:0.25\n")
    own = read_model_config(tmp_path / "config.txt")
    assert policy({"rtol": 0.125}).decide(Scope("net", "cuda", **A10), own).tolerances.of() == Tolerance(0.5, 0.125)


@pytest.mark.parametrize(
    ("until", "action", "warning"),
    [("2026-12-31", "run", "expired"), ("2027-01-01", "skip", "expires"), ("2027-01-15", "skip", "expires")],
)
def test_until(policy, caplog, until, action, warning):
    assert policy({"action": "skip", "until": until}).decide(Scope("net", "cpu")).action == action
    assert f"rules[0]: {warning} on {until}" in caplog.text


def test_a_distant_until_gives_no_warning(policy, caplog):
    policy({"action": "skip", "until": "2027-01-16"})
    assert not caplog.text


@pytest.mark.parametrize(
    ("rule", "words"),
    [
        ({"atoll": 1}, "unknown key 'atoll'. Did you mean 'atol'?"),
        ({"atol": -1}, "rules[0].atol: expected a finite number"),
        ({"atol": float("nan")}, "rules[0].atol"),
        ({"rtol": float("inf")}, "rules[0].rtol"),
        ({"atol": True}, "rules[0].atol"),
        ({"atol": "0,001"}, "rules[0].atol"),
        ({"atol": 1, "reason": " "}, "rules[0].reason"),
        ({"min_share": 50}, "from 0 to 1"),
        ({"timeout": 0}, "above 0"),
        ({"action": "skpi"}, "Did you mean 'skip'?"),
        ({"action": "xfail", "expect": "pass"}, "rules[0].expect"),
        ({"action": "skip", "strict": False}, "'strict' needs"),
        ({"action": "skip", "output": "y"}, "not for one output"),
        ({"compare": "vibes"}, "elementwise"),
        ({"case": "net"}, "sets nothing"),
        ({"atol": 1, "case": []}, "empty list"),
        ({"atol": 1, "case": "models\new"}, "single backslash"),
        ({"atol": 1, "gpu": "sm=>80"}, "is not a GPU"),
        ({"atol": 1, "gpu": "sm8.6"}, "is not a GPU"),
        ({"atol": 1, "onnxruntime": 1.20}, "in quotes"),
        ({"atol": 1, "opset": "new"}, "is not a range"),
        ({"atol": 1, "until": "01/02/2027"}, "YYYY-MM-DD"),
    ],
)
def test_a_bad_rule_is_refused_with_its_place(policy, rule, words):
    with pytest.raises(UserError, match=r"rules\.json: rules\[0\]") as error:
        policy(rule)
    assert words in str(error.value)


@pytest.mark.parametrize(
    ("content", "words"),
    [({"format": 2, "rules": []}, "Upgrade"), ({"rules": [{"atol": 1}]}, "'reason' is required"), ([], "an object")],
)
def test_a_bad_file_is_refused(tmp_path, content, words):
    (tmp_path / "rules.json").write_text(json.dumps(content))
    with pytest.raises(UserError, match=words):
        Policy([tmp_path / "rules.json"])


def test_shipped_rules_let_yolov3s_known_drift_pass_on_an_a10_only():
    def passes(case="yolov3-12", **facts):
        tolerance = Policy().decide(Scope(case, "cuda", **facts)).tolerances.of()
        return tolerance.atol + tolerance.rtol * 4.35 >= 0.164

    assert passes(**A10)
    assert passes("opset12/YOLOv3-12/yolov3-12", **A10)
    assert not passes("yolov4", **A10)
    assert not passes(**A10 | {"tf32": False})
    assert not passes(gpu="NVIDIA A100", capability=80, tf32=True)


def test_format_1_still_opens():
    rules = Policy([Path(__file__).parents[1] / "samples/rules-1.json"], TODAY)
    decision = rules.decide(Scope("vision/net", "cuda", onnxruntime="1.22.0", opset=13, **A10))
    assert (decision.action, decision.expect, decision.timeout, decision.min_share) == ("xfail", Status.ERROR, 60, 0.5)
    assert decision.tolerances.of("boxes") == Tolerance(0.25, 0.02)
