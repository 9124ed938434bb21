import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from modeltests.accuracy.comparing.values import check_output
from modeltests.results.tolerances import Tolerance

NAN, INF = math.nan, math.inf


def check(expected, actual, atol=1e-3, rtol=1e-3, decoys=()):
    return check_output("set", "y", expected, actual, Tolerance(atol, rtol), decoys)


def f32(*values):
    return np.array(values, np.float32)


def test_the_message_has_the_contracts_form():
    expected = np.full(388, 0.5, np.float32)
    expected[375] = np.uint32(0x3E157CC1).view(np.float32)
    actual = expected.copy()
    actual[:19] += 0.1
    actual[375] = np.uint32(0x3F79A24B).view(np.float32)
    assert check(expected, actual, 0.01, 0.01).message == (
        "expected 0.145984 (3e157cc1), got 0.975133 (3f79a24b), diff: 0.829149, tol=0.0114598 idx=375. 20 of 388 differ"
    )


def test_the_worst_element_is_not_simply_the_largest_difference():
    found = check(f32(10000, 0), f32(10005, 0.5))
    assert "idx=1. 1 of 2 differ" in found.message
    assert (found.max_abs_error, found.tolerance_used) == (5, 500)


def test_the_bound_is_inclusive_and_scales_with_the_expected_value():
    assert not check(f32(4), f32(6.5), 0.5, 0.5).message
    assert check(f32(4), f32(6.5001), 0.5, 0.5).message
    assert check(f32(1), f32(100), 0, 1).message


@pytest.mark.parametrize(("want", "got"), [(1, NAN), (NAN, 1), (1, INF), (INF, 1), (INF, -INF), (INF, NAN), (NAN, INF)])
def test_no_tolerance_hides_a_non_finite_value(want, got):
    found = check(f32(5, want), f32(5, got), 1e30, 1e30)
    assert (found.differing, found.max_abs_error, found.tolerance_used) == (1, None, None)
    assert found.non_finite == (want == 1)


def test_non_finite_values_equal_themselves():
    found = check(f32(NAN, INF, -INF, 1), f32(NAN, INF, -INF, 1), 0, 0)
    assert (found.message, found.max_abs_error, found.tolerance_used) == ("", 0, 0)


def test_a_zero_tolerance_has_no_finite_share():
    found = check(f32(1), f32(1.5), 0, 0)
    assert (found.max_abs_error, found.tolerance_used) == (0.5, None)


@pytest.mark.parametrize(
    ("expected", "actual", "words"),
    [
        (np.array([1]), np.array([63]), "expected 1, got 63"),
        (np.array([2**62]), np.array([2**62 + 1]), f"got {2**62 + 1}"),
        (np.array([0], np.uint8), np.array([255], np.uint8), "expected 0, got 255"),
        (np.array([True]), np.array([False]), "expected True, got False"),
        (np.array(["cat"], object), np.array(["Cat"], object), "expected 'cat', got 'Cat'"),
        (f32(1, 1), f32(1), "shape mismatch, expected {2}, got {1}"),
        (f32(1), f32(1).reshape(1, 1), "shape mismatch"),
        (f32(1), np.array([1.0]), "type mismatch, expected float32, got float64"),
        ([f32(1)], f32(1), "expected a sequence, got float32"),
        ([f32(1)], [], "sequence length mismatch, expected 1, got 0"),
        ([f32(1), f32(2)], [f32(1), f32(2, 2)], "element 1: shape mismatch"),
        ([f32(1), np.array([2])], [f32(1), np.array([3])], "element 1: expected 2, got 3"),
        (None, f32(1), "expected no value"),
        (f32(1), None, "got no value"),
        ({"a": f32(1)[0]}, {"b": 1.0}, "missing ['a'], unexpected ['b']"),
        ({"a": f32(1)[0]}, {"a": NAN}, "key 'a': expected 1"),
        (f32().reshape(0, 4), f32().reshape(0, 3), "shape mismatch"),
    ],
)
def test_exact_things_fail_at_any_tolerance(expected, actual, words):
    assert words in check(expected, actual, 1e9, 1e9).message


def test_half_and_complex_values():
    assert "(3c00), got 2 (4000)" in check(np.float16([1]), np.float16([2])).message
    assert check(np.complex64([1 + 1j]), np.complex64([1 + 2j])).message
    assert not check(np.complex64([1 + 1j]), np.complex64([1 + 1.0001j])).message


def test_a_fault_at_the_end_of_a_large_output_is_found():
    expected = np.ones(300_001, np.float32)
    actual = expected.copy()
    actual[-1] = 2
    assert "idx=300000. 1 of 300001 differ" in check(expected, actual).message


@pytest.mark.parametrize(
    "value", [f32(), f32(NAN), f32(0, 1e-4), np.array([0]), np.array([""], object), [], [f32(0)], None]
)
def test_a_check_that_zeros_would_pass_is_weak(value):
    assert check(value, value).weak


def test_a_check_is_weak_if_a_decoy_or_a_wide_tolerance_would_pass():
    assert not check(f32(1), f32(1), decoys=[f32(2)]).weak
    assert check(f32(1), f32(1), decoys=[f32(1.0001)]).weak
    assert check(f32(0.3, 0.7), f32(0.3, 0.7), atol=20).weak


@given(st.lists(st.tuples(st.floats(width=32), st.floats(width=32)), min_size=1), st.floats(0, 10), st.floats(0, 10))
def test_the_count_follows_the_contracts_formula(pairs, atol, rtol):
    def agrees(want, got):
        if not (math.isfinite(want) and math.isfinite(got)):
            return want == got or (math.isnan(want) and math.isnan(got))
        return abs(want - got) <= atol + rtol * abs(want)

    found = check(f32(*(want for want, _ in pairs)), f32(*(got for _, got in pairs)), atol, rtol)
    assert found.differing == sum(not agrees(*pair) for pair in pairs)
    assert bool(found.message) == bool(found.differing)
