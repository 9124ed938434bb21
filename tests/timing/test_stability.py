from dataclasses import replace

import pytest

from modeltests.backends.cuda.monitor import Reading, Watch
from modeltests.reports.speed import gain
from modeltests.results.records import Result, Status, Timing
from modeltests.runner.steps.timing import disturbances
from modeltests.timing.sampling import summarise

STEADY = Timing(1, 1, summarise([0.004] * 100), 5)
CALM = Reading(time=1, memory_bytes=600 << 20, sm_mhz=1980, memory_mhz=2600, throttles=0x4, processes=1)


def watched(**change):
    idle = Reading(time=0, memory_bytes=100 << 20, sm_mhz=345, memory_mhz=2600, throttles=0x1, processes=0)
    return replace(STEADY, gpu=Watch([idle, CALM, replace(CALM, time=2, **change)]).state(1, 2))


def test_a_calm_timing_is_stable_and_counts_only_its_own_memory():
    assert (disturbances(watched(), on_gpu=True), watched().gpu.peak_memory_mib) == ([], 500)


@pytest.mark.parametrize(
    ("timing", "words"),
    [
        (watched(throttles=0x40), "throttled (heat)"),
        (watched(sm_mhz=1400), "between 1400 and 1980"),
        (watched(processes=2), "other processes"),
        (replace(STEADY, others_cpu_share=0.6), "60% of the CPUs"),
        (replace(STEADY, latency_ms=summarise([0.004] * 60 + [0.005] * 40)), "known only to"),
        (replace(STEADY, latency_ms=summarise([0.004])), "too few runs"),
    ],
)
def test_each_disturbance_is_named(timing, words):
    (found,) = disturbances(timing, on_gpu=True)
    assert words in found


def test_a_gain_is_given_only_between_like_timings():
    base = Result("s", "c", "cuda", {"tf32": True}, "e", "f", Status.PASS, timing=STEADY)
    fast = replace(base, timing=replace(STEADY, latency_ms=summarise([0.001] * 100)))
    assert gain(fast, base) == pytest.approx(0.75)
    assert gain(fast, replace(base, variant={"tf32": False})) is None
    assert gain(fast, replace(base, timing=replace(STEADY, mode="device"))) is None
