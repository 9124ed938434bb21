from dataclasses import replace

import numpy as np
import pytest

from modeltests.accuracy.outputs import check_outputs
from modeltests.policy.propose import propose
from modeltests.results.records import Environment, Result, Run, Status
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
