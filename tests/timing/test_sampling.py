"""These use a simulated clock, so nothing here depends on the machine's speed."""

import itertools
import random

import pytest

from modeltests.results.records import Sampling
from modeltests.timing.sampling import sample, warm_up


class Device:
    def __init__(self, durations):
        self.now, self._durations = 0.0, iter(durations)

    def call(self):
        self.now += next(self._durations)

    def sample(self, **plan):
        self.warm_up_runs = warm_up(self.call, Sampling(**plan), lambda: self.now)
        return sample(self.call, Sampling(**plan), lambda: self.now)


def test_a_slow_first_call_is_not_in_the_latency():
    latency = Device(itertools.chain([2.0], itertools.repeat(0.005))).sample()
    assert (latency.median, latency.p99, latency.mean) == pytest.approx((5, 5, 5))


def test_warm_up_lasts_while_the_call_gets_faster():
    device = Device(max(0.005, 0.02 * 0.98**run) for run in itertools.count())
    assert device.sample().p99 == pytest.approx(5)
    assert device.warm_up_runs >= 69


def test_sampling_stops_early_when_steady_and_at_the_budget_when_not():
    steady, noise = Device(itertools.repeat(0.005)), random.Random(0)
    noisy = Device(noise.uniform(0.01, 0.1) for _ in itertools.count())
    steady.sample(budget_s=10)
    latency = noisy.sample(budget_s=10)
    assert steady.now < 3 and 10 < noisy.now < 16
    assert latency.median_low < 55 < latency.median_high


def test_a_fixed_count_is_exact():
    latency = Device(itertools.cycle([0.001] * 9 + [0.011])).sample(runs=100)
    assert (latency.samples, latency.median, latency.mean, latency.p99) == pytest.approx((100, 1, 2, 11))
