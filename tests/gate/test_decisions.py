"""The decision that all the gates share."""

import math
from dataclasses import replace
from itertools import chain, repeat

import numpy as np
import pytest

from modeltests.debug.bisect.workflow import SKIPPED, _judged
from modeltests.gate.baseline import _keep_slowdown
from modeltests.gate.comparison import compare_runs
from modeltests.gate.interleaved import decide
from modeltests.gate.latency import LatencyVerdict, TimingPair
from modeltests.gate.qualify import Qualification
from modeltests.gate.repeated_timing import judge_repeats
from modeltests.gate.rounds import Round
from modeltests.history.judging import sudden_step
from modeltests.results.changes import MEAN, NOT_CHECKED, Counts
from modeltests.results.noise import scatter_of
from modeltests.results.ratios import Estimate, Ratio
from modeltests.results.records import GpuState, Status
from modeltests.runner.steps.timing import disturbances
from tests.support.runs import result, run


def disturbed(ms, *, margin=0.001, samples=1000, **timing):
    made = result("a", ms)
    latency = replace(made.timing.latency_ms, median_low=ms * (1 - margin), median_high=ms * (1 + margin))
    timing = replace(made.timing, latency_ms=replace(latency, samples=samples), **timing)
    return replace(made, timing=replace(timing, unstable=disturbances(timing, on_gpu=bool(timing.gpu))))


DISTURBANCES = {
    "busy": {"others_cpu_share": 0.95, "gpu": None},
    "few runs": {"samples": 4, "margin": 0.5},
    "jitter": {"margin": 0.9},
    "shared GPU": {"gpu": GpuState(500, [600, 1980], None, ["heat"], 3)},
    "virtual": {"virtual_cpu": True, "gpu": None, "others_cpu_share": 0.5},
}


def effect(base, new):
    found = compare_runs(run(base), run(new), str).changes
    return next((change.effect for change in found if change.kind == "latency"), None)


@pytest.mark.parametrize("why", DISTURBANCES.values(), ids=DISTURBANCES)
def test_a_disturbance_widens_the_interval_and_never_excuses_a_tripling(why):
    assert disturbed(10, **why).timing.unstable
    assert effect(disturbed(10), disturbed(13, **why)) == "inconclusive"
    assert effect(disturbed(10, **why), disturbed(10)) == "inconclusive"  # it may have hidden a slowdown
    for times in (3, 480):
        assert effect(disturbed(10), disturbed(10 * times, **why)) == "worse"
        assert effect(disturbed(10, **why), disturbed(10 * times)) == "worse"


def test_a_disturbance_explains_only_its_own_size_and_only_on_its_own_side():
    mild = {"others_cpu_share": 0.2, "gpu": None}
    assert [effect(disturbed(10), disturbed(ms, **mild)) for ms in (10, 12, 15)] == [None, "inconclusive", "worse"]
    assert effect(disturbed(10, **mild), disturbed(12)) == "worse"
    assert effect(disturbed(10), disturbed(20, margin=0.05)) == "worse"


def test_noise_reaches_further_among_many_comparisons_and_a_disturbance_does_not():
    noisy, busy = Estimate(math.log(3.2), 0.35), Estimate(math.log(3.2), 0.01, new_disturbance=3)
    assert [each.ratio(count).effect(0.05) for each in (noisy, busy) for count in (1, 2000)] == [
        "worse",
        "inconclusive",
        "worse",
        "worse",
    ]
    assert Estimate(math.log(4), 9).ratio(2000).effect(0.05) == "worse"


def suite(levels, target="cuda", **timing):
    return [result(f"m{number}", float(level), target, timing=timing) for number, level in enumerate(levels)]


@pytest.mark.parametrize("timing", [{}, {"virtual_cpu": True}])
def test_a_large_suite_sees_a_broad_slowdown(timing):
    found = compare_runs(run(*suite([10] * 294, **timing)), run(*suite([11] * 294, **timing)), str)
    (mean,) = (change for change in found.changes if change.kind == MEAN)
    assert (found.exit_code, mean.effect, mean.ratio) == (1, "worse", pytest.approx(1.1))


def test_the_mean_finds_what_no_pair_shows_and_is_quiet_without_it():
    random = np.random.default_rng(0)

    def codes(slowdown):
        nights = (10 * np.exp(random.normal(0, 0.025, (2, 42))) for _ in range(40))
        return [compare_runs(run(*suite(a)), run(*suite(b * slowdown)), str).exit_code for a, b in nights]

    assert (sum(codes(1)), sum(codes(1.07))) == (0, 40)


def test_one_model_on_many_targets_is_judged_as_a_whole_too():
    base, new = (run(*(result("a", ms, f"target{n}") for n in range(20))) for ms in (10, 10.6))
    assert [(each.kind, each.target) for each in compare_runs(base, new, str).changes if each.effect == "worse"] == [
        (MEAN, "all targets")
    ]


def test_real_slowdowns_of_half_a_suite_are_not_taken_for_noise():
    logs = np.random.default_rng(0).normal(0, 0.03, 400)
    assert scatter_of(logs.tolist()) == pytest.approx(0.03, rel=0.15)
    assert scatter_of((logs + math.log(2) * (np.arange(400) % 2)).tolist()) < 0.1
    assert compare_runs(run(*suite([10] * 40)), run(*suite([10, 13] * 20)), str).tally.worse == 21
    assert compare_runs(run(*suite([10, 10])), run(*suite([10, 12])), str).changes[0].effect == "worse"


def test_measuring_only_the_slowest_again_does_not_clear_a_mean():
    base, new = run(*suite([10] * 40)), run(*suite([10.4, 11] * 20))
    cleared = LatencyVerdict(None, "", None, Estimate(math.log(1.04), 0.001))
    codes = [
        compare_runs(base, new, str, None, {each.key: cleared for each in again}).exit_code
        for again in (new.results[1::2], new.results)
    ]
    assert codes == [1, 0]


def test_the_verdict_line_counts_every_comparison():
    base = run(*suite([10] * 4), result("gone", 10), result("idle", status=Status.SKIPPED))
    new = run(*suite([10, 10, 5]), result("m3"), result("fresh", 1), result("idle", status=Status.SKIPPED))
    found = compare_runs(base, new, str)
    assert found.tally == Counts(worse=1, not_worse=4, undecided=1)
    assert found.verdict.summary.startswith("1 worse, 4 not worse, 1 undecided (5 pairs and 1 geometric mean)")


@pytest.mark.parametrize(
    ("workload", "expected"), [("same", "worse"), ("other", "inconclusive"), (None, "inconclusive")]
)
def test_other_files_do_not_matter_while_the_timed_work_is_the_same(workload, expected):
    base = result("a", 10, content="1", timing={"workload": workload and "same"})
    assert effect(base, result("a", 100, content="2", timing={"workload": workload})) == expected


def wrong(status=Status.MISMATCH, **check):
    made = result("a", status=status, message="off")
    return replace(made, outputs=[replace(made.outputs[0], message="off", **check)])


def broken(message, status=Status.ERROR):
    return replace(result("a", status=status, message=message), outputs=[])


@pytest.mark.parametrize(
    ("base", "new", "kinds"),
    [
        (wrong(), wrong(max_abs_error=1.5e-4), ["still failing"]),
        (wrong(), wrong(max_abs_error=0.5), ["different failure"]),
        (wrong(), wrong(non_finite=4, max_abs_error=None), ["different failure"]),
        (wrong(Status.XFAIL), wrong(Status.XFAIL, non_finite=4), ["different failure"]),
        (wrong(Status.XFAIL), wrong(Status.XFAIL), []),
        (wrong(), broken("killed", Status.CRASH), ["different failure"]),
        (
            broken("/a/m.onnx: f.cc:12 Load(int x) no Foo"),
            broken("/b/m.onnx: f.cc:97 Load(long y) no Foo"),
            ["still failing"],
        ),
        (broken("no kernel for Foo"), broken("no kernel for Bar"), ["different failure"]),
    ],
)
def test_only_the_same_failure_is_known(base, new, kinds):
    found = compare_runs(run(base), run(new), str)
    assert [change.kind for change in found.changes] == kinds
    assert (found.exit_code == 1) == (kinds == ["different failure"])


def test_an_expected_failure_that_only_varies_is_undecided():
    (change,) = compare_runs(run(wrong(Status.XFAIL)), run(wrong(Status.XFAIL, max_abs_error=0.5)), str).changes
    assert (change.kind, change.effect) == ("different failure", "inconclusive")


def test_a_timing_with_no_base_is_undecided_when_strict():
    base, new = run(result("a", 1)), run(result("a", 1), result("b", 1))
    assert [compare_runs(base, new, str, strict=strict).exit_code for strict in (False, True)] == [0, 4]


def test_steady_timings_on_a_virtual_cpu_show_more_the_more_there_are():
    def found(pairs, ms):
        base, new = (run(*suite([first] + [10] * (pairs - 1), virtual_cpu=True)) for first in (10, ms))
        return compare_runs(base, new, str).changes[0].effect

    assert [found(1, 16), found(1, 20), found(4, 13)] == ["inconclusive", "worse", "worse"]


def test_a_slowdown_that_more_rounds_cannot_clear_still_counts():
    first = LatencyVerdict("worse", "", Ratio(3, 2, 4))
    seen, gone = (LatencyVerdict("inconclusive", "", Ratio(value, 0.5, 9)) for value in (2, 1))
    assert [_keep_slowdown(first, again, 0.05).effect for again in (seen, gone)] == ["worse", "inconclusive"]


def test_bisect_skips_a_point_whose_base_could_not_be_timed():
    both = run(result("a"))
    failed = {both.results[0].key: LatencyVerdict("inconclusive", "", None, kind=NOT_CHECKED)}
    found = Qualification(both, both, compare_runs(both, both, str, None, failed))
    assert _judged(found, "good", None, slowdown=True).verdict == SKIPPED


@pytest.mark.parametrize(
    ("level", "disturbed", "steps"), [([10, 10.1], False, 1), ([10, 10.1], True, 0), ([8, 12], False, 0)]
)
def test_the_history_takes_one_doubled_night_for_a_step_only_where_nothing_explains_it(level, disturbed, steps):
    assert len(sudden_step([*level * 10, 20], [], disturbed=disturbed)) == steps


@pytest.mark.parametrize(
    ("ratios", "expected", "rounds"),
    [
        ([1, 1.01, 0.99, 1], None, 4),
        ([1.5, 1.4] * 5, "worse", 6),
        ([1.5] * 4 + [1, 1.01] * 3, None, 6),  # only the second measurement can fail it
        ([1.08] * 4 + [1.05, 1.25, 1.15] * 8, "worse", 16),
        ([0.6, 1.6] * 14, "inconclusive", 24),
    ],
)
def test_rounds_go_on_until_they_decide_or_run_out(ratios, expected, rounds):
    found, played = decide((Round(ratio, []) for ratio in ratios), 24, 0.05, 1)
    assert (found.effect, len(played), "--max-rounds" in found.text) == (expected, rounds, expected == "inconclusive")


@pytest.mark.parametrize(
    ("repeats", "virtual", "expected", "processes"),
    [
        ([10, 10.1, 9.9], False, None, 3),
        ([15, 15.1, 14.9], False, "worse", 3),
        ([16, 20, 26], False, "worse", 3),  # its own jitter is no excuse
        ([15, 15.1, 14.9] * 8, True, "worse", 13),  # many that agree show a virtual machine to be quiet
        ([10, 18, 17], True, "inconclusive", 3),  # and no number of them could decide here
    ],
)
def test_without_the_base_build_more_processes_are_timed_while_that_can_help(repeats, virtual, expected, processes):
    base, first, *more = (result("a", ms, timing={"virtual_cpu": virtual}) for ms in [10, 15, *repeats])
    found = judge_repeats(TimingPair(base.timing, first.timing, 0.25 if virtual else 0.014), iter(more), 24, 0.05, 1)
    assert found.effect == expected and f"over {processes} more processes" in found.text


def test_a_failure_while_measuring_again_is_worse():
    first = TimingPair(result("a", 10).timing, result("a", 15).timing, 0.02)
    assert (
        judge_repeats(first, chain([result("a", 10)], repeat(broken("killed", Status.CRASH))), 24, 0.05, 1).effect
        == "worse"
    )
