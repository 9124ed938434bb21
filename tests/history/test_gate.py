"""`history` as a gate: each series ends as worse, not worse or undecided."""

import json
from dataclasses import replace

import numpy as np
import pytest

from modeltests.common.errors import UserError
from modeltests.history.text import render_review
from modeltests.history.workflow import clear, review
from modeltests.results.changes import MEAN
from modeltests.results.records import Drawn, Status
from tests.history.test_database import post
from tests.support.runs import commit, result, run


@pytest.fixture
def db(tmp_path):
    return str(tmp_path / "history.db")


def nights(db, days, levels, noise=0.01, seed=0):
    """Post a run a day. `levels` gives that day's latency of each model."""
    random = np.random.default_rng(seed)
    made = (
        run(*(result(case, ms * float(np.exp(random.normal(0, noise)))) for case, ms in levels(day).items()), day=day)
        for day in days
    )
    post(db, *made)


def judged(db, **options):
    return review(db, 0.02, None, **options)


def kinds(found):
    return {(each.kind, each.subject.case) for notice in found.concern_groups for each in notice.concerns}


@pytest.mark.parametrize(
    ("newest", "counts", "codes"),
    [
        ([10], "0 worse, 2 not worse, 0 undecided", (0, 0)),
        ([5], "0 worse, 2 not worse, 0 undecided", (0, 0)),
        ([100, 10], "0 worse, 2 not worse, 0 undecided", (0, 0)),
        ([12], "0 worse, 1 not worse, 1 undecided", (0, 4)),
        ([14, 14], "0 worse, 1 not worse, 1 undecided", (0, 4)),
        ([16, 16], "0 worse, 1 not worse, 1 undecided", (4, 4)),
        ([20], "1 worse, 1 not worse, 0 undecided", (1, 1)),
        ([12, 12, 12], "1 worse, 1 not worse, 0 undecided", (1, 1)),
        ([100], "1 worse, 1 not worse, 0 undecided", (1, 1)),
        ([12, 100], "1 worse, 1 not worse, 0 undecided", (1, 1)),
    ],
)
def test_the_newest_timings_are_judged(cli, db, newest, counts, codes):
    values = [10] * 20 + newest
    nights(db, range(len(values)), lambda day: {"a": values[day], "b": 3})
    plain, strict = cli("history", "--db", db), cli("history", "--db", db, "--strict", "--json")
    assert f": {counts}" in plain.out.splitlines()[-1] and (plain.code, strict.code) == codes
    assert [each["state"] for each in json.loads(strict.out)] == ["open"] * (codes[0] == 1) and counts in strict.err


@pytest.mark.parametrize("before", [1, 3, 6, 20])
def test_a_tenfold_slowdown_is_open_at_once_and_every_night_after(db, before):
    nights(db, range(before), lambda day: {"a": 10})
    for day in range(before, before + 12):
        nights(db, [day], lambda day: {"a": 100}, seed=day)
        assert judged(db).counts == {"worse": 1}, day


def test_a_sudden_slowdown_stays_accepted_once_it_is_a_step(db):
    nights(db, range(21), lambda day: {"a": 100 if day == 20 else 10})
    clear(db, judged(db), ["all"], "known")
    for day in range(21, 26):
        nights(db, [day], lambda day: {"a": 100}, seed=day)
        assert [(each.state, each.shifts[0].reason) for each in judged(db).shift_groups] == [("accepted", "known")]


def test_a_series_is_judged_by_its_own_noise(db):
    nights(db, range(30), lambda day: {"steady": 13 if day == 29 else 10, "noisy": 10 + 3 * (day % 2)})
    assert kinds(judged(db)) == {("unconfirmed", "steady"), ("noisy", "noisy")}


def test_an_unchanged_suite_is_cleared_night_after_night(db):
    def levels(day):
        return {f"m{n}": 1 + n for n in range(42)}

    nights(db, range(20), levels)
    codes = []
    for day in range(20, 40):
        nights(db, [day], levels, seed=day)
        codes.append(judged(db).verdict(strict=True).exit_code)
    assert codes.count(0) >= 19


def changing_suite(factor):
    """Slow models join and quick ones leave, with one model missing every night. All slow down on day 30."""

    def levels(day):
        present = [n for n in range(day // 2, 40 + day // 2 + 30 * (day >= 15)) if n != day]
        return {f"m{n}": (1 + n) ** 2 * (factor if day >= 30 else 1) for n in present}

    return levels


def test_models_that_join_and_leave_do_not_move_the_mean(db):
    nights(db, range(40), changing_suite(1), noise=0.05)
    assert not [each for finding in judged(db).shift_groups for each in finding.shifts if each.models]


def test_a_broad_slowdown_within_each_series_noise_is_found_and_can_be_accepted(db):
    levels = changing_suite(1.05)
    nights(db, range(31), levels, noise=0.05)
    assert ("unconfirmed", MEAN) in kinds(judged(db))
    nights(db, range(31, 35), levels, noise=0.05, seed=1)
    found = judged(db)
    (mean,) = (each for finding in found.shift_groups for each in finding.shifts if each.models)
    assert (mean.state, mean.first_after.commit, found.verdict().exit_code) == ("open", commit(30), 1)
    assert mean.change == pytest.approx(0.05, abs=0.015)
    clear(db, found, ["all"], "a new driver")
    assert judged(db).verdict().exit_code == 0


def test_accepting_a_mean_covers_the_same_step_in_its_models_but_no_larger_one(db):
    def levels(day):
        return {f"m{n}": 10 * (1.03 if day >= 30 else 1) for n in range(60)}

    nights(db, range(33), levels, noise=0.015)
    clear(db, judged(db), ["all"], "known")
    nights(db, range(33, 70), lambda day: levels(day) | {"m0": 13}, noise=0.015, seed=1)
    shifts = [each for finding in judged(db).shift_groups for each in finding.shifts]
    assert {each.subject.case for each in shifts if each.state == "open"} == {"m0"} and len(shifts) > 40


def test_one_models_step_is_no_finding_of_the_mean(db):
    nights(db, range(30), lambda day: {"a": 20 if day >= 20 else 10, "b": 1, "c": 2, "d": 3, "e": 4})
    assert judged(db).counts == {"worse": 1, "not worse": 4}


def test_the_shards_of_a_night_make_one_mean(db):
    for shard in range(3):
        nights(
            db, range(40), lambda day, s=shard: {f"m{s}-{n}": 1 + 0.04 * (day >= 30) for n in range(20)}, 0.04, shard
        )
    assert [each.models for finding in judged(db).shift_groups for each in finding.shifts if each.models] == [60]


def test_a_failing_series_is_named_and_not_cleared(cli, db):
    nights(db, range(10), lambda day: {"a": 10})
    post(db, *(run(result("a", status=Status.MISMATCH, message=f"wrong {day}"), day=day) for day in (10, 11)))
    done = cli("history", "--db", db)
    assert done.code == 1 and f"failing since {commit(10)[:12]}" in done.out and "mismatch: wrong 11" in done.out
    assert "WORSE: 1 worse, 0 not worse, 0 undecided, of 1 series; 1 failing" in done.out
    with pytest.raises(UserError, match="xfail"):
        clear(db, found := judged(db), [found.concern_groups[0].id], "")
    post(db, run(result("a", 10), day=12, onnxruntime_branch="next"))
    clear(db, found := judged(db), [found.concern_groups[0].id], "the branch is closed")
    assert judged(db).counts == {"undecided": 1} and review(db, 0.02, "main").verdict(strict=True).exit_code == 5


OUTCOMES = {
    "pass": result("a", 10),
    "skip": result("a", status=Status.SKIPPED),
    "unchecked": result("a", status=Status.UNCHECKED),
    "wrong": result("a", status=Status.MISMATCH, error=1, message="y differs"),
    "xwrong": result("a", status=Status.XFAIL, error=1, message="z differs [expected: known]"),
    "error": result("a", status=Status.ERROR, message="no kernel at 12"),
    "xerror": result("a", status=Status.XFAIL, message="no kernel at 34 [expected: known]"),
    "memory": result("a", status=Status.ERROR, message="out of memory"),
    "xpass": result("a", status=Status.XPASS),
}


@pytest.mark.parametrize(
    ("outcomes", "before", "since"),
    [
        ("pass skip skip wrong", 0, 3),
        ("pass wrong skip wrong", 0, 1),
        ("pass unchecked wrong", 0, 2),
        ("pass unchecked error", 1, 2),
        ("pass xwrong xwrong wrong", 0, 1),
        ("pass xerror error", 0, 1),
        ("pass xerror wrong", 1, 2),
        ("pass error wrong wrong", 1, 2),
        ("pass memory error error", 1, 2),
        ("pass xwrong xpass", 1, 2),
    ],
)
def test_a_failure_is_dated_from_where_that_failure_began(db, outcomes, before, since):
    post(db, *(run(OUTCOMES[word], day=day) for day, word in enumerate(outcomes.split())))
    found = judged(db)
    assert f"began in {commit(before)[:12]}..{commit(since)[:12]}" in render_review(found, found.verdict())


@pytest.mark.parametrize(
    ("gap", "after", "ranges"),
    [(4, 16, [(23, 24), (19, 20)]), (4, 3, [(19, 24)]), (1, 16, [(19, 21)])],
)
def test_two_close_steps_are_two_findings_or_one_that_holds_both(db, gap, after, ranges):
    levels = [10] * 20 + [11] * gap + [12.1] * after
    nights(db, range(len(levels)), lambda day: {"a": levels[day]})
    found = [(each.last_before.commit, each.first_after.commit) for each in judged(db).slowdowns]
    assert found == [(commit(first), commit(last)) for first, last in ranges]


def test_another_models_step_does_not_hide_the_second_of_two_close_ones(db):
    def levels(day):
        return {"a": 10 if day < 20 else 11, "two": 10 if day < 20 else 11 if day < 22 else 12.1}

    nights(db, range(40), levels)
    of_two = [each for each in judged(db).slowdowns if any(shift.subject.case == "two" for shift in each.shifts)]
    assert max(each.first_after.commit for each in of_two) >= commit(22)


@pytest.mark.parametrize(("ms", "status"), [(14, Status.PASS), (None, Status.SKIPPED)])
def test_the_timings_of_a_replaced_model_do_not_clear_its_successor(db, ms, status):
    post(db, *(run(result("a", 10, content="old"), day=day) for day in range(10)))
    post(db, run(result("a", ms, status=status, content="new"), day=10))
    assert judged(db).verdict().exit_code == 4


@pytest.mark.parametrize("variant", [{}, {"phase": "decode"}])
def test_a_failure_stays_in_its_series_whether_or_not_its_inputs_were_drawn(db, variant):
    drawn = Drawn({}, timed_shapes="not the plain ones")
    passed = replace(result("a", 10, content="same"), variant=variant, drawn=None if variant else drawn)
    failed = replace(passed, status=Status.ERROR, timing=None, drawn=drawn if variant else None)
    post(db, *(run(passed if day < 10 else failed, day=day) for day in range(11)))
    (group,) = judged(db).concern_groups
    assert (group.kind, group.last_before.commit, group.since.commit) == ("failing", commit(9), commit(10))


@pytest.mark.parametrize(
    ("status", "kind"), [(Status.MISMATCH, "failing"), (Status.UNCHECKED, "unchecked"), (Status.PASS, "untimed")]
)
def test_a_model_that_was_exported_again_is_replaced_even_if_it_has_no_timing(db, status, kind):
    post(db, *(run(result("a", 10, content="old"), day=day) for day in range(10)))
    post(db, run(result("a", status=status, content="new"), day=10))
    assert kinds(judged(db)) == {(kind, "a")}


def test_a_replaced_model_is_left_out_and_its_successor_is_judged_in_time(db):
    def night(day):
        return run(result("a", 10 if day < 10 else 50, content="old" if day < 10 else "new"), day=day)

    post(db, *map(night, range(12)))
    assert kinds(judged(db)) == {("short", "a")}
    post(db, *map(night, range(12, 18)))
    assert judged(db).counts == {"not worse": 1}


@pytest.mark.parametrize("content", [None, "same", "changed"])
def test_a_skip_does_not_clear_a_series_until_it_is_accepted(db, content):
    post(db, *(run(result("a", 10, content="same"), result("b", 1), day=day) for day in range(10)))
    skipped = result("a", status=Status.SKIPPED, content=content)
    post(db, run(skipped, result("b", 1), day=10))
    found = judged(db)
    assert found.counts == {"undecided": 1, "not worse": 1}
    clear(db, found, [found.concern_groups[0].id], "skipped on purpose")
    post(db, run(skipped, result("b", 1), day=11))
    assert judged(db).counts == {"not worse": 1}


def test_a_device_that_missed_the_latest_commit_is_stale_unless_it_is_given_time(db):
    post(db, *(run(result("a", 10), day=day) for day in range(14)))
    post(db, *(run(result("a", 5), day=day, gpu="weekly") for day in range(10)))
    assert [judged(db, stale_after=days).verdict(strict=True).exit_code for days in (0, 3, 7)] == [4, 4, 0]


def test_a_model_goes_stale_while_the_commit_stays_the_same(db):
    for day in range(1, 13):
        made = run(result("a", 10 + day / 1000), *[result("gone", 1 + day / 1000)] * (day < 11))
        post(db, replace(made, run=replace(made.run, started=f"2026-06-{day:02}T01:00:00Z")))
    assert kinds(judged(db)) == {("stale", "gone")}
