"""Bounds that are fitted to a few draws of rounding errors, and near ties."""

import numpy as np
import pytest

from modeltests.accuracy.calibration.bounds import excess, fit, floats_of, needs_more_draws
from modeltests.accuracy.calibration.ties import find_ties, without_ties
from tests.support.networks import drawn

STEP, TINY = 2.0**-19, 2.0**-126


def noisy(exact, sizes, draws=4, **options):
    errors = [np.abs(drawn(seed + 1, exact.size)) * sizes for seed in range(draws)]
    return fit(exact, errors, STEP, TINY, **options)


def test_a_further_draw_of_the_same_noise_passes_and_its_size_is_predicted():
    exact = drawn(0, 100_000)
    bound = noisy(exact, 1e-3)
    found = excess(exact, exact + drawn(99, exact.size) * 1e-3, bound.bands)
    assert 0.3 < found.share < 0.4 and 0.95 < found.ratio < 1.05 and not bound.weak
    assert bound.rms_error == pytest.approx(found.rms_error, rel=0.02)


def test_one_wrong_value_among_a_million_fails():
    exact = drawn(0, 1_000_000)
    actual = exact.copy()
    actual[765_432] += 0.05
    assert excess(exact, actual, noisy(exact, 1e-3).bands).share > 1


def test_an_error_everywhere_fails_although_no_element_is_too_far_off():
    exact = drawn(0, 10_000)
    bound = noisy(exact, 1e-3)
    found = excess(exact, exact + 4e-3, bound.bands)
    assert bound.bands[0].atol > 4e-3 * 0.9 and found.share > 1 and found.ratio == pytest.approx(4, rel=0.05)


def test_small_probabilities_are_held_to_their_own_size():
    exact = np.exp(3 * drawn(0, 1000))
    exact /= exact.sum()
    actual = np.where((exact > 1e-4) & (exact < 2e-4), exact * 1.5, exact)
    assert excess(exact, actual, noisy(exact, exact * 1e-3, 16).bands).share > 1
    assert excess(exact, actual, noisy(exact, exact * 1e-3, 16, relative=False).bands).share < 1


def test_an_output_with_no_emulated_error_may_still_differ_in_its_last_bits():
    exact = drawn(0, 100)
    bands = noisy(exact, 0).bands
    assert (
        excess(exact, np.nextafter(exact, np.float32(9)), bands).share < 1 < excess(exact, exact * 1.001, bands).share
    )


def test_the_distance_of_the_expected_output_is_allowed_for():
    exact, offset = drawn(0, 1000), np.full(1000, 1e-3, np.float32)
    shares = [excess(exact + offset, exact, noisy(exact, 1e-6, offset=each).bands).share for each in (offset, None)]
    assert shares[0] < 1 < shares[1]


def test_a_bound_that_zeros_would_nearly_pass_is_weak():
    assert noisy(drawn(0, 1000), 0.3).weak and not noisy(drawn(0, 1000), 0.03).weak


@pytest.mark.parametrize(
    ("errors", "more"),
    [
        ([drawn(seed, 5000) for seed in range(4)], False),
        ([np.zeros(5000)] * 4, False),
        ([drawn(seed, 10) for seed in range(4)], True),
        ([drawn(seed, 5000) * (np.arange(5000) < 3) for seed in range(4)], True),
        ([drawn(seed, 5000) * (1 + seed) for seed in range(4)], True),
    ],
    ids=["even", "exact", "small", "peaked", "disagreeing"],
)
def test_more_draws_are_asked_for_where_few_say_little(errors, more):
    assert needs_more_draws(errors) is more


def test_the_floats_of_a_sequence_or_a_map_are_one_row():
    assert floats_of([np.float32([1, 2]), {"b": 4.0, "a": 3.0}]).tolist() == [1, 2, 3, 4]
    assert floats_of([np.float32([1]), np.int64([2])]) is None


@pytest.mark.parametrize(
    ("actual", "tied"), [([7, 5, 3, 1, 0], 2), ([7, 9, 5, 1, 0], 0), ([3, 3, 5, 1, 0], 0), ([7, 3, 5, 0, 1], 0)]
)
def test_an_integer_may_take_only_a_value_that_rounding_gave_at_its_place(actual, tied):
    exact = np.array([7, 3, 5, 1, 0])
    mended, count = without_ties(exact, np.array(actual), find_ties(exact, [np.array([7, 5, 3, 1, 0])]).ties)
    assert (count, np.array_equal(mended, exact)) == (tied, bool(tied))


def test_a_quantised_value_may_move_only_as_far_as_rounding_moved_it():
    exact = np.uint8([10, 20, 30])
    ties = find_ties(exact, [np.uint8([12, 21, 30])]).ties
    assert without_ties(exact, np.uint8([9, 23, 31]), ties)[0].tolist() == [10, 23, 31]


def test_integers_that_are_mostly_ties_prove_little():
    assert find_ties(np.arange(4), [np.arange(4)[::-1]]).weak and not find_ties(np.arange(4), [np.arange(4)]).ties


def test_a_bound_that_any_one_element_would_pass_is_weak():
    """As after a threshold, where rounding makes a few elements jump."""
    assert noisy(drawn(0, 100_000), np.where(np.arange(100_000) < 3, 1, 1e-4)).weak
