"""The search for what to restore, on trials whose errors and times are made up."""

import math
from functools import cache

import numpy as np
import pytest

from modeltests.model_pair.metrics.intervals import of_share
from modeltests.model_pair.metrics.tallies import Mean
from modeltests.model_pair.records import Metric, Requirement
from modeltests.model_pair.repair import search
from modeltests.model_pair.repair.search import OutOfTime, Score, Units
from modeltests.model_pair.repair.trials import has_margin, magnified, with_near_misses


class Trials:
    """Each unit that is not restored adds its harm to the squared error, and each trial takes a second."""

    def __init__(self, harms, limit=1.0, seconds=1e6):
        self.harms, self.limit, self.seconds = harms, limit, seconds

    def seconds_left(self):
        return self.seconds

    def score(self, restored, *, quick=False):
        if self.seconds <= 0:
            raise OutOfTime
        self.seconds -= 1
        error = math.sqrt(sum(harm for unit, harm in enumerate(self.harms) if unit not in restored))
        return Score(error, {}, error <= self.limit, error <= self.limit, error <= 0.9 * self.limit)


def chosen(trials, start=()):
    others = [unit for unit in range(len(trials.harms)) if unit not in start]
    return search.best(search.fewest(trials, others, Units(start)))


@pytest.mark.parametrize(
    ("harms", "start", "restored"),
    [
        ([0.1, 5, 0.1, 0.2, 3, 0.1], (), {1, 4}),
        ([9, 0.1, 0.1], (0,), {0}),
        ([9, 0.1, 7, 0.1], (0,), {0, 2}),
        ([0.5, 0.45, 9], (), {0, 2}),  # with unit 2 alone it passes, but has no margin
        ([0.95, 9], (), {1}),  # no trial has a margin, and this one is likely to pass
        ([2, 3, 4], (), None),
        ([2], (), None),
        ([2, 2], (0, 1), None),
    ],
)
def test_the_fewest_are_restored_and_never_all(harms, start, restored):
    assert chosen(Trials(harms), start) == restored


def test_too_little_time_for_a_trial_of_each_still_finds_the_few_that_matter():
    trials = Trials([9 if unit in (17, 140) else 0.001 for unit in range(151)], seconds=100)
    assert chosen(trials) == {17, 140} and trials.seconds > 0


def test_when_the_time_runs_out_the_best_so_far_is_used():
    trials = Trials([9 if unit == 17 else 0.001 for unit in range(151)], seconds=12)
    restored = chosen(trials)
    assert trials.seconds == 0 and 17 in restored and 1 < len(restored) < 151


@pytest.mark.parametrize(
    ("harms", "start", "steps"),
    [
        ([0.01, 9, 0.01, 4], (), [set(), {1}, {1, 3}]),
        ([9, 0.01, 4], (0,), [set(), {0}, {0, 2}]),
        ([1] * 100, (), [set()]),
    ],
)
def test_advice_holds_only_steps_that_helped(harms, start, steps):
    others = [unit for unit in range(len(harms)) if unit not in start]
    assert list(dict(search.helpful_steps(Trials(harms), others, Units(start)))) == steps


def test_the_tightest_limit_that_has_a_margin_usually_holds_on_the_other_samples():
    random, with_margin, without = np.random.default_rng(0), [], []
    for _ in range(200):
        choosing, others = Mean(-1, 1), Mean(-1, 1)
        choosing.add(1 - random.lognormal(-5, 0.5, 50))
        others.add(1 - random.lognormal(-5, 0.5, 150))
        expected, found = choosing.metric(150), others.metric()
        limits = (Requirement("cosine", ">=", expected.low - step * 2e-5) for step in range(1000))
        with_margin.append(next(each for each in limits if has_margin(each, expected, None, 50)).is_met_by(found.low))
        without.append(found.low >= expected.low)
    assert np.mean(without) < 0.6 and np.mean(with_margin) > 0.8


@pytest.mark.parametrize("classes", [2, 10])
def test_near_misses_keep_a_lucky_count_from_being_chosen(classes):
    random, required = np.random.default_rng(1), Requirement("top1_agreement", ">=", 0.9)
    metric = cache(lambda share: Metric(share, *of_share(share * 150, 150), 150))
    lower = cache(with_near_misses)

    def agreement(base, new):
        return metric((base.argmax(axis=1) == new.argmax(axis=1)).mean())

    def is_safe(expected):
        return required.shown_by(expected) and has_margin(required, expected, metric(1), 50)

    plain, smoothed = [], []
    for _ in range(200):
        base = random.normal(size=(200, classes))
        trials = base + np.cumsum(
            np.geomspace(0.002, 0.2, 12)[:, None, None] * random.normal(size=(12, *base.shape)), 0
        )
        counted = [agreement(base[:50], each[:50]) for each in trials]
        near = [agreement(base[:50], magnified(base, each)[:50]) for each in trials]
        lowered = [lower(own, more) for own, more in zip(counted, near, strict=True)]
        for passed, expected in ((plain, counted), (smoothed, lowered)):
            boldest = max((number for number, each in enumerate(expected) if is_safe(each)), default=0)
            passed.append(bool(required.shown_by(agreement(base[50:], trials[boldest, 50:]))))
    assert np.mean(plain) < 0.8 and np.mean(smoothed) > 0.87
