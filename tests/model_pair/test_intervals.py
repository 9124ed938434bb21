"""Each kind of interval covers the truth as often as it claims, in seeded simulations."""

import math
from functools import cache
from unittest.mock import Mock

import numpy as np
import pytest

from modeltests.common.errors import UserError
from modeltests.model_pair.metrics import intervals, requirements
from modeltests.model_pair.metrics.tallies import GeometricMean, Mean, OwnMean, PairedRatio, Psnr, Share
from modeltests.model_pair.records import Metric, Requirement
from modeltests.model_pair.speed import Speedup
from modeltests.options.settings import Settings

TRIALS = 1500
MOST_MISSES = 0.033  # on either side: 2.5%, and two standard errors of the simulation


def assert_covers(ends, truth):
    low, high = np.array(ends).T
    assert (low > truth).mean() <= MOST_MISSES and (high < truth).mean() <= MOST_MISSES


def tallied(tally, values):
    tally.add(np.asarray(values, float))
    return tally


def ends_of(tally, *values):
    tally.add(*values)
    found = tally.metric()
    return found.low, found.high


def test_a_share_has_the_published_exact_interval():
    assert intervals.of_share(5, 20) == pytest.approx((0.08657, 0.49105), abs=1e-5)
    assert intervals.of_share(100, 100) == pytest.approx((0.025 ** (1 / 100), 1))
    assert intervals.of_share(0, 100) == pytest.approx((0, 1 - 0.025 ** (1 / 100)))


@pytest.mark.parametrize(("share", "count"), [(0.5, 10), (0.9, 50), (0.99, 100), (0.99, 1000), (0.999, 50_000)])
def test_a_share_is_covered(share, count):
    hits = np.random.default_rng(1).binomial(count, share, TRIALS).tolist()
    of = cache(intervals.of_share)
    assert_covers([of(each, count) for each in hits], share)


def test_rows_that_fail_together_do_not_count_as_independent():
    samples = np.random.default_rng(2).choice([1, 0.9, 0], (300, 40), p=[0.75, 0.2, 0.05])
    assert_covers([ends_of(Share(), each, 10) for each in samples], 0.93)


@pytest.mark.parametrize(("a", "b"), [(32, 18), (4, 1), (20, 0.5), (100, 0.3)])
def test_the_share_of_a_window_is_covered_as_a_mean(a, b, monkeypatch):
    of = cache(intervals.of_share)
    monkeypatch.setattr(intervals, "of_share", lambda hits, count: of(round(hits), count))
    random = np.random.default_rng(8)
    samples = random.binomial(63, random.beta(a, b, (TRIALS, 40))) / 63
    assert_covers([ends_of(Share(windows=True), each, 63) for each in samples], a / (a + b))


def test_samples_with_many_rows_decide_more_than_as_many_coins():
    shares = np.random.default_rng(9).binomial(63, 0.64, 40) / 63
    assert ends_of(Share(), shares, 63) == pytest.approx(shares.mean() + np.array([-0.025, 0.025]), abs=0.005)
    assert ends_of(Share(), np.ones(40), 63) == intervals.of_share(40, 40)
    assert ends_of(Share(windows=True), np.ones(40), 63) == intervals.of_share(40 * 63, 40 * 63)


def test_a_paired_ratio_of_many_rows_is_covered_and_narrow():
    random, ends = np.random.default_rng(10), []
    for _ in range(100):
        before = random.random((40, 63)) < random.beta(6, 9, (40, 1))
        after = before & (random.random((40, 63)) > random.beta(1, 9, (40, 1)))
        (base := Share()).add(before.mean(axis=1), 63)
        ends.append(ends_of(PairedRatio(base), before, after))
    assert_covers(ends, 0.9)
    assert np.median(np.diff(ends)) < 0.15


@pytest.mark.parametrize("ragged", [False, True])
def test_a_perplexity_is_covered_although_tokens_and_windows_are_skewed(ragged):
    random, ends = np.random.default_rng(11), []
    for _ in range(300):
        tally = GeometricMean(least=0)
        for length in random.choice([4, 16, 200], 40) if ragged else [63] * 40:
            tally.add(random.lognormal(0, 0.7) * random.lognormal(-1, 1.5, length).mean(keepdims=True), int(length))
        ends.append((tally.metric().low, tally.metric().high))
    assert_covers(ends, math.exp(math.exp(0.7**2 / 2 - 1 + 1.5**2 / 2)))


@pytest.mark.parametrize(
    ("both", "gained", "lost", "count"),
    [(0.75, 0.005, 0.01, 2000), (0.9, 0, 0.01, 100), (0.9, 0.002, 0, 100), (0.3, 0.1, 0.2, 30), (0.98, 0, 0.01, 400)],
)
def test_a_paired_ratio_is_covered(both, gained, lost, count):
    cells = np.random.default_rng(3).multinomial(count, [both, gained, lost, 1 - both - gained - lost], TRIALS)
    of = cache(intervals.of_paired_ratio)
    assert_covers([of(*each[:3], count) for each in cells.tolist()], (both + gained) / (both + lost))


def test_a_paired_ratio_is_narrow_but_has_a_width_when_no_sample_differs():
    low, high = intervals.of_paired_ratio(700, 0, 0, 1000)
    assert 0.99 < low < 0.025 ** (1 / 700) and high == pytest.approx(1 / low)


SKEWED = {
    "normal": (lambda random, size: random.normal(3, 1, size), 3),
    "exponential": (lambda random, size: random.exponential(1, size), 1),
    "lognormal": (lambda random, size: random.lognormal(0, 1, size), math.exp(0.5)),
    "one in eight is far off": (lambda random, size: random.random(size) + 100 * (random.random(size) < 0.125), 13),
}


@pytest.mark.parametrize("count", [30, 300])
@pytest.mark.parametrize("shape", SKEWED)
def test_a_mean_is_covered_even_if_it_is_skewed(shape, count):
    draw, truth = SKEWED[shape]
    found = [tallied(Mean(), each).metric() for each in draw(np.random.default_rng(4), (TRIALS, count))]
    assert_covers([(each.low, each.high) for each in found], truth)


def test_the_simulation_catches_the_plain_interval():
    draw, truth = SKEWED["lognormal"]
    samples = draw(np.random.default_rng(4), (TRIALS, 30))
    with pytest.raises(AssertionError):
        assert_covers([each.mean() + np.array([-2.05, 2.05]) * each.std(ddof=1) / 30**0.5 for each in samples], truth)


def test_psnr_is_covered():
    ends = []
    for errors in np.random.default_rng(5).lognormal(0, 1, (TRIALS, 100)):
        (tally := Psnr()).add("y", errors, 10)
        ends.append((tally.metric().low, tally.metric().high))
    assert_covers(ends, 20 - 10 * math.log10(math.exp(0.5)))


def test_a_speedup_is_covered_although_the_rounds_stop_once_it_is_decided():
    random, side, ends = np.random.default_rng(7), Mock(settings=Settings()), []

    class Simulated(Speedup):
        def _play(self, sample, *, glance):
            self._ratios.append(0.5 * math.exp(0.05 * random.standard_t(4)))

    for _ in range(400):
        (timing := Simulated([side, side], [])).measure([{}], [Requirement("speedup", ">=", 2)])
        ends.append((timing.metric().low, timing.metric().high))
    assert_covers(ends, 2)


def test_a_mean_is_the_same_in_any_batches():
    values, batched = np.random.default_rng(6).normal(1e6, 1, 100), Mean()
    for part in np.split(values, [1, 1, 40]):
        batched.add(part)
    assert vars(batched.metric()) == pytest.approx(vars(tallied(Mean(), values).metric()), abs=1e-6)


def test_a_few_samples_bound_no_mean():
    assert tallied(Mean(-1, 1), [1] * 29).metric() == Metric(1, -1, 1, 29, too_few=True)
    assert tallied(OwnMean(), [0] * 3).metric() == Metric(0, None, None, 3, too_few=True)


def test_an_own_metric_that_is_always_true_is_not_certain():
    assert tallied(OwnMean(), [1] * 100).metric().low == pytest.approx(0.025 ** (1 / 100))


@pytest.mark.parametrize(
    ("text", "hits", "count", "holds", "needed"),
    [
        ("top1_agreement>=0.99", 100, 100, None, 368),
        ("top1_agreement >= 99%", 368, 368, True, None),
        ("top1_agreement>=0.99", 90, 100, False, None),
        ("top1_agreement>=1", 100, 100, None, None),
        ("top1_agreement<=0.5", 10, 100, True, None),
        ("top1_agreement<=0.5", 90, 100, False, None),
    ],
)
def test_a_requirement_is_decided_by_the_whole_interval(text, hits, count, holds, needed):
    tally = tallied(Share(), np.arange(count) < hits)
    decided = requirements.decide(*requirements.parse([text]), tally.metric(), tally.metric)
    assert (decided.holds, decided.needed) == (holds, needed)


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("cosine", "in quotes"),
        ("cosine>0.9", "METRIC>=X"),
        ("cosine>=nan", "METRIC>=X"),
        ("cosine>=0,99", "METRIC>=X"),
        ("cosin>=0.9", "Did you mean 'cosine'"),
        ("top0_agreement>=0.9", "no metric"),
        ("relative_accuracy>=99", "99%"),
    ],
)
def test_a_bad_requirement_is_refused(text, said):
    with pytest.raises(UserError, match=said):
        requirements.parse([text])


def test_an_own_metric_cannot_take_the_name_of_another():
    with pytest.raises(UserError, match="taken"):
        requirements.parse([], ["top3_agreement"])
