from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from modeltests.debug.bisect.workflow import BAD, GOOD, SKIPPED, search
from modeltests.gate.comparison import compare_runs
from modeltests.gate.statuses import how_it_differs
from modeltests.history.steps import find_steps
from modeltests.results.ratios import from_rounds
from modeltests.results.records import Cause, Result, Status
from tests.support.runs import result, run

CUDA, CPU = "CUDAExecutionProvider", "CPUExecutionProvider"
SAME = result("a", 10, placement={CUDA: 9, CPU: 1})


def changes(base, new):
    found = compare_runs(base, new, str)
    assert (found.exit_code == 1) == any(change.effect == "worse" for change in found.changes)
    return [(change.kind, change.effect) for change in found.changes]


@pytest.mark.parametrize(
    ("new", "expected"),
    [
        (result("a", 10.3), []),
        (result("a", 11), [("latency", "worse")]),
        (result("a", 8), [("latency", "better")]),
        (result("a", 20, timing={"unstable": ["noise"]}), [("latency", "worse")]),
        (result("a", 11, timing={"unstable": ["noise"]}), [("latency", "inconclusive")]),
        (result("a", 10, timing={"mode": "device"}), [("latency", "inconclusive")]),
        (result("a"), [("latency", "inconclusive")]),
        (result("a", status=Status.CRASH), [("new failure", "worse")]),
        (result("a", status=Status.XFAIL), [("new failure", "worse")]),
        (result("a", status=Status.SKIPPED), [("vanished", "worse")]),
        (result("b", 10), [("vanished", "worse"), ("added", "note")]),
        (result("a", 10, placement={CUDA: 8, CPU: 2}), [("placement", "worse")]),
        (result("a", 10, placement={CUDA: 5, CPU: 1}), []),  # a fusion
        (result("a", 10, error=1e-3), [("drift", "note")]),
        (result("a", 10, mib=900), [("memory", "worse")]),
    ],
)
def test_each_kind_of_change(new, expected):
    assert changes(run(SAME), run(new)) == expected


def test_many_outputs_that_drift_are_one_note_that_names_the_worst():
    def with_errors(errors):
        checks = [replace(SAME.outputs[0], name=f"out{n}", max_abs_error=each) for n, each in enumerate(errors)]
        return run(replace(SAME, outputs=checks))

    (change,) = compare_runs(with_errors([1e-7] * 58), with_errors([1e-7, 1e-3] + [1e-4] * 56), str).changes
    assert "out1 grew from 1e-07 to 0.001" in change.text and "worst of 57 outputs" in change.text


def test_a_releases_status_code_and_a_cause_do_not_make_an_error_another():
    def error(code, text, **more):
        return Result("s", "m", "cpu", {}, "", "", Status.ERROR, f"[ONNXRuntimeError] : {code} : {text}", **more)

    before = error("6 : RUNTIME_EXCEPTION", "Bad type")
    assert not how_it_differs(before, error("1 : FAIL", "Bad type. Cause: x", causes=[Cause("data", "x")]))
    assert how_it_differs(before, error("1 : FAIL", "Bad shape"))


def test_a_new_driver_is_named_beside_a_slowdown_and_another_gpu_is_inconclusive():
    (change,) = compare_runs(run(SAME), run(result("a", 12), driver="580"), str).changes
    assert change.effect == "worse" and "driver 570 to 580" in change.text
    assert changes(run(SAME), run(SAME, gpu="NVIDIA H100")) == [("latency", "inconclusive")]
    assert changes(run(result("a", status=Status.ERROR)), run(SAME)) == [("fixed", "better")]
    assert changes(run(result("a", status=Status.ERROR)), run(result("a", status=Status.SKIPPED))) == [
        ("excused", "note")
    ]


def test_more_comparisons_ask_for_more_evidence():
    others = [result(f"other{n}", 10) for n in range(200)]
    assert changes(run(SAME), run(result("a", 10.6))) == [("latency", "worse")]
    assert changes(run(SAME, *others), run(result("a", 10.6), *others)) == [("latency", "inconclusive")]


def test_the_interval_of_rounds_holds_the_truth_as_often_as_it_says():
    ratios = np.exp(np.random.default_rng(0).normal(0, 0.03, (2000, 6)))
    assert 0.03 < np.mean([from_rounds(each.tolist()).ratio(1, 0.05).low > 1 for each in ratios]) < 0.07


def test_steps_are_found_through_spikes_and_none_is_made_up():
    random = np.random.default_rng(1)
    noisy = 1 + random.normal(0, 0.01, (100, 80)) + 0.3 * (random.random((100, 80)) < 0.04)
    assert sum(bool(find_steps(each)) for each in noisy) <= 1
    found = [find_steps(each * (1 + 0.03 * (np.arange(80) >= 45))) for each in noisy]
    assert sum(len(steps) == 1 and abs(steps[0].index - 45) <= 2 for steps in found) >= 95


@pytest.mark.parametrize(
    ("levels", "expected"),
    [
        ([1] * 20 + [1.2] * 2, []),
        ([1] * 20 + [1.2] * 3, [20]),
        ([1] * 9 + [1.2] * 9 + [1] * 9, [9, 18]),
        ([1] * 9 + [1.01] * 9, []),
        ([1] * 20 + [2, 2.1, 2.2], [20]),
        ([1] * 15 + [2, 2.3, 1.9, 2.4, 2.1, 2.5], [15]),
        ([1] * 15 + [1.3, 1.7, 2.2, 3], [15]),
        ([1] * 15 + [2, 2.3, 1.9] + [1] * 9, []),
    ],
)
def test_a_level_takes_three_runs_and_two_percent(levels, expected):
    assert [step.index for step in find_steps(levels)] == expected


@given(st.integers(2, 40), st.data())
def test_a_search_brackets_the_first_bad_point_whatever_is_skipped(count, data):
    first, skipped = data.draw(st.integers(1, count - 1)), data.draw(st.sets(st.integers(0, count)))
    low, high = search(list(range(count)), lambda n: SKIPPED if n in skipped else BAD if n >= first else GOOD)
    assert low < first <= high and set(range(low + 1, high)) <= skipped
