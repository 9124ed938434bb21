import json
from dataclasses import replace

import numpy as np
import pytest

from modeltests.accuracy.comparing.outputs import check_outputs
from modeltests.debug.tolerances.propose import propose
from modeltests.debug.tolerances.workflow import proposed_edit
from modeltests.results.records import Cause, Environment, Result, Status
from modeltests.results.run import Run
from modeltests.results.tolerances import Override, Tolerances

SCORES = [0.1, 0.46, 0.44]
HOLDERS = {
    "a tensor": np.float32,
    "a sequence": lambda scores: [np.float32(scores)],
    "beside a larger tensor": lambda scores: [np.float32([900, 800]), np.float32([scores])],
    "single numbers": lambda scores: [np.float32([score]) for score in scores],
    "a map": lambda scores: dict(zip("abc", scores, strict=True)),
    "a sequence of maps": lambda scores: [dict(enumerate([0.9, 0.1, 0.0])), dict(enumerate(scores))],
}


def proposal(expected, actual, **stored):
    (check,) = check_outputs("set", {"y": expected}, {"y": actual}, Tolerances())
    result = Result("s", "net", "cpu", {}, "e", "", Status.MISMATCH, outputs=[replace(check, **stored)], content="c")
    (only,) = propose([Run(environments={"e": Environment()}, results=[result])], 0.25)
    return only


@pytest.mark.parametrize("hold", HOLDERS.values(), ids=HOLDERS)
def test_no_rule_hides_a_wrong_answer_wherever_it_is_held(hold):
    assert "changed class" in proposal(hold(SCORES), hold([0.1, 0.44, 0.46])).refusal
    assert proposal(hold(SCORES), hold([0.0, 0.0, 0.0])).rule is None
    assert "wrong answer would pass" in proposal(hold([0.46, 0.1, 0.44]), hold([0.0, 0.0, 0.0])).refusal
    right, near = hold(SCORES), hold([0.1, 0.465, 0.44])
    rule = proposal(right, near).rule
    assert not check_outputs("set", {"y": right}, {"y": near}, Tolerances((Override(rule),)))[0].message


def test_a_sequence_that_was_stored_without_its_figures_is_refused():
    found = proposal([np.float32(SCORES)], [np.float32([0, 0, 0])], largest=None, portrait=None)
    assert "earlier modeltests" in found.refusal


def test_a_sequence_of_nothing_but_nan_is_weak():
    value = {"y": [np.float32([np.nan]), np.float32([np.nan, np.nan])]}
    assert check_outputs("set", value, value, Tolerances())[0].weak


RIGHT = np.float32([[10, 20, 40]])
NEAR = RIGHT * np.float32(1.01)
MACHINES = {"e": Environment(), "a10": Environment(gpu="A10", compute_capability="sm86")}


def checked(*data_sets, rule=None, decoys=()):
    """Each data set is the expected and the actual value of `y`."""
    tolerances, wrong = Tolerances((Override(rule or {}),)), [{"y": decoy} for decoy in decoys]
    found = (check_outputs(f"set{n}", {"y": a}, {"y": b}, tolerances, wrong) for n, (a, b) in enumerate(data_sets))
    return [check for checks in found for check in checks]


def failure(checks=None, **more):
    result = Result("s", "net", "cpu", {}, "e", "", Status.MISMATCH, content="c")
    return replace(result, outputs=checks or checked((RIGHT, NEAR)), **more)


def proposals(*results, margin=0.25):
    return list(propose([Run(environments=MACHINES, results=list(results))], margin))


@pytest.mark.parametrize("margin", [0, 0.25, 1])
def test_one_rule_passes_every_data_set_with_the_margin_and_little_more(margin):
    data = [(RIGHT, RIGHT), (RIGHT, RIGHT * np.float32(1.02)), (RIGHT, NEAR)]
    (found,) = proposals(failure(checked(*data)), margin=margin)
    used = max(check.tolerance_used for check in checked(*data, rule=found.rule))
    assert 1 / 1.11 < used * (1 + margin) <= 1 and "by up to 0.8 " in found.rule["reason"]


def test_an_error_near_zero_widens_atol_alone():
    (found,) = proposals(failure(checked((np.float32([0, 1000]), np.float32([0.05, 1000])))), margin=0)
    assert (found.rule["atol"], found.rule["rtol"]) == (0.051, 0.001)


def test_an_exact_comparison_gets_an_atol():
    (found,) = proposals(failure(checked((RIGHT, NEAR), rule={"atol": 0, "rtol": 0})))
    assert found.rule["rtol"] == 0 and "no tolerance" in found.rule["reason"]
    assert checked((RIGHT, NEAR), rule=found.rule)[0].passed


@pytest.mark.parametrize(
    ("result", "words"),
    [
        (failure(causes=[Cause("order", "")]), "another order"),
        (failure(checked((RIGHT, -RIGHT), rule={"compare": "cosine"})), "fails under cosine"),
        (failure(checked((RIGHT, NEAR), (RIGHT, RIGHT * np.nan))), "NaN"),
        (failure(checked((RIGHT, RIGHT.T))), "a shape"),
        (failure(checked((np.array([5]), np.array([6])))), "exact value"),
        (failure(content=None), "earlier modeltests"),
        (failure(checked((RIGHT, NEAR), decoys=[RIGHT * np.float32(1.011)])), "wrong answer would pass"),
        (failure(checked((RIGHT, NEAR), (RIGHT / 8000, RIGHT / 8000))), "wrong answer would pass"),
    ],
    ids=["order", "method", "nan", "shape", "integer", "old", "decoy", "small values that passed"],
)
def test_what_a_tolerance_would_hide_or_cannot_pass_is_refused(result, words):
    (found,) = proposals(result)
    assert found.rule is None and words in found.refusal


def test_a_distant_decoy_and_a_pass_that_was_weak_already_refuse_nothing():
    assert proposals(failure(checked((RIGHT, NEAR), decoys=[2 * RIGHT])))[0].rule
    assert proposals(failure(checked((RIGHT, NEAR), (0 * RIGHT, 0 * RIGHT))))[0].rule


def test_only_the_failed_outputs_of_a_mismatch_get_a_proposal():
    checks = check_outputs("set", {"y": RIGHT, "z": RIGHT}, {"y": RIGHT, "z": NEAR}, Tolerances())
    found = proposals(failure(checks), failure(case="known", status=Status.XFAIL))
    assert [each.subject for each in found] == ["net on cpu: z"]


def test_a_table_of_detections_is_refused_once():
    right = {"scores": np.float32([0.9, 0.8]), "boxes": np.float32([[0, 0, 1, 1], [2, 2, 3, 3]])}
    wrong = right | {"boxes": right["boxes"] + 5}
    checks = check_outputs("set", right, wrong, Tolerances((Override({"compare": "detections"}),)))
    assert [each.subject for each in proposals(failure(checks))] == ["net on cpu: boxes"]


def test_a_rule_selects_no_more_than_what_failed():
    on_gpu = {"target": "cuda", "environment": "a10"}
    results = [failure(case="net[1]", variant={"tf32": True})]
    results += [failure(variant={"tf32": tf32}, **on_gpu) for tf32 in (True, False)]
    keys = ("suite", "case", "target", "gpu", "tf32", "output")
    assert [[each.rule.get(key) for key in keys] for each in proposals(*results)] == [
        [None, "net[[]1]", "cpu", None, None, "y"],
        [None, "net", "cuda", "sm86", True, "y"],
        [None, "net", "cuda", "sm86", False, "y"],
    ]
    assert [each.rule["suite"] for each in proposals(failure(), failure(suite="t*"))] == ["s", "t[*]"]


def test_a_rule_is_added_once_and_a_twin_for_another_pair_is_still_added(tmp_path):
    path = tmp_path / "rules.json"
    pairs = [("net-2", "cpu"), ("net", "cpu"), ("net", "cuda"), ('a "b"', "cpu")]
    for case, target in pairs * 2:
        run = Run(environments=MACHINES, results=[failure(case=case, target=target)])
        path.write_text(proposed_edit([run], path, 0.25).text)
    assert [(rule["case"], rule["target"]) for rule in json.loads(path.read_text())["rules"]] == pairs
    path.write_text(path.read_text().replace('"atol": ', '"atol": 1'))  # tuned by hand
    assert proposed_edit([run], path, 0.25).diff == ""


def test_an_unchecked_pair_gets_advice_and_no_rule():
    result = Result("s", "net", "cpu", {}, "e", "", Status.UNCHECKED)
    (only,) = propose([Run(environments={"e": Environment()}, results=[result, result])], 0.25)
    assert only.rule is None and '"expect": "unchecked"' in only.refusal
