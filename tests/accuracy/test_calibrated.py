"""How a calibrated bound and a fixed tolerance share the verdict."""

import numpy as np
import pytest

from modeltests.accuracy.calibration.bounds import fit
from modeltests.accuracy.calibration.judging import Bounds, check_calibrated
from modeltests.results.calibration import Band, Bound, Role
from modeltests.results.tolerances import Override, Tolerances

Y = np.linspace(1, 2, 100, dtype=np.float32)


def judge(actual, rounding, role=Role.BOUND_ONLY, expected=Y, **rule):
    bounds = Bounds("FP16", {"y": rounding and Bound([Band(rounding)])}, role)
    (check,) = check_calibrated("set", {"y": expected}, {"y": actual}, Tolerances((Override(rule),)), bounds)
    return check


@pytest.mark.parametrize(
    ("role", "only_fixed_passes", "only_calibrated_passes"),
    [
        (Role.BOUND_ONLY, False, True),
        (Role.EITHER, True, True),
        (Role.EITHER_WITH_WARNING, True, True),
        (Role.RECORD_ONLY, True, False),
    ],
)
def test_the_role_says_which_bound_decides(role, only_fixed_passes, only_calibrated_passes):
    assert judge(Y + 1e-3, 1e-5, role).passed is only_fixed_passes
    assert judge(Y + 1e-2, 1e-2, role).passed is only_calibrated_passes
    assert not judge(Y + 1e-2, 1e-5, role).passed


def test_a_failure_says_how_many_times_rounding_it_is():
    check = judge(Y + 14e-3, 1e-3)
    assert check.message.endswith("the error is 14 times what FP16 rounding explains")
    assert check.rounding.ratio == pytest.approx(14, rel=0.01) and not check.rounding.explained


@pytest.mark.parametrize(
    ("rule", "passes"),
    [
        ({"atol": 0.1}, True),
        ({"atol": 0.1, "calibrate": "on"}, True),
        ({"atol": 0.1, "unless_calibrated": True}, False),
        ({"atol": 0.1, "unless_calibrated": True, "calibrate": "off"}, True),
    ],
)
def test_a_tolerance_that_a_rule_sets_is_used_as_it_stands(rule, passes):
    assert judge(Y + 0.05, 1e-4, **rule).passed is passes


def test_a_tight_rule_wins_over_a_wide_bound():
    assert not judge(Y + 1e-4, 1e-2, atol=1e-6, rtol=0).passed


def test_an_output_with_no_bound_has_the_fixed_tolerance():
    assert [(each.passed, each.rounding) for each in (judge(Y + 1e-4, None), judge(Y + 1, None))] == [
        (True, None),
        (False, None),
    ]


@pytest.mark.parametrize(
    "actual", [np.where(Y > 1.5, np.nan, Y), np.where(Y > 1.5, np.inf, Y), Y[:-1], Y[None], Y.astype(np.float64)]
)
def test_no_bound_excuses_a_value_that_is_not_finite_a_shape_or_a_type(actual):
    check = judge(actual, 100.0)
    assert not check.passed and "rounding" not in check.message


def test_top_k_may_change_only_within_the_bound():
    scores = np.float32([[5, 4.99, 1, 0]])
    swapped = scores[:, [1, 0, 2, 3]]
    assert judge(swapped, 0.01, expected=scores, compare="top-k", k=1).passed
    assert not judge(swapped, 1e-5, expected=scores, compare="top-k", k=1).passed


@pytest.mark.parametrize("fill", [-1e4, -1e9, np.finfo(np.float32).min])
def test_a_masks_fill_neither_widens_the_bound_nor_is_held_to_it(fill):
    masked = np.arange(100) % 3 == 0
    expected = np.where(masked, np.float32(fill), Y)
    bound = fit(expected, [np.abs(expected) * np.float32(1e-4)] * 4, 2.0**-19, 2.0**-126)

    def passes(of_fills, of_others):
        actual = expected * np.where(masked, of_fills, of_others).astype(np.float32)
        bounds = Bounds("TF32", {"y": bound}, Role.BOUND_ONLY)
        return check_calibrated("set", {"y": expected}, {"y": actual}, Tolerances(), bounds)[0].passed

    assert (passes(0.9999, 1.0001), passes(1, 1.01), passes(0.5, 1), bound.weak) == (True, False, False, False)
