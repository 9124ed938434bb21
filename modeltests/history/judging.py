"""Judge one series: its steps, its newest timings, and whatever else keeps it from being cleared."""

import math
import statistics
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, takewhile

from modeltests.builds.variables import environment_changes
from modeltests.common.text import gist
from modeltests.history.acceptance import Accepted, id_of_mean
from modeltests.history.means import mean_of
from modeltests.history.records import Concern, Nights, Point, Posted, Series, Shift
from modeltests.history.steps import LEAST_POINTS, Step, find_steps, night_spread
from modeltests.results import ratios
from modeltests.results.changes import LARGE_SLOWDOWN, Effect
from modeltests.results.ratios import MOST_EXPLAINED, Estimate
from modeltests.results.records import Environment, Status

_NEARBY = 2  # points by which a step may move as more runs come in, and still be the one that was accepted
_NEAR_A_MEAN = 6  # likewise for a step that was found in the mean, and is hard to place in one noisy series
_LEVEL = 20  # points that make the level before
_DOUBLING, _STEADY = 1.8, 0.08  # a doubling less its noise; and a spread that is far too small to explain one
_MEDIAN = math.pi / 2  # the variance of a median, over that of a mean


def timed_points(points: Sequence[Point]) -> list[Point]:
    """Keep the points with a timing. A run that was resumed and posted again repeats some, and each counts once."""
    timed = (point for point in points if point.latency_ms and point.latency_ms > 0)
    return list({(point.run.commit, point.latency_ms): point for point in timed}.values())


@dataclass(frozen=True)
class Judge:
    """What every series is judged by. `comparisons` is how many are judged, which widens each one's interval."""

    nights: Nights
    environments: Mapping[str, Environment]
    accepted: Accepted
    min_effect: float
    comparisons: int

    def judged(self, series: Series, keys: Sequence[int]) -> Series:
        """Add the shifts and concerns to a series. `keys` are its ids."""
        timed = timed_points(series.points)
        values = [point.latency_ms or 0.0 for point in timed]
        steps = find_steps(values, self.min_effect)
        steps += sudden_step(values, steps, disturbed=bool(timed) and timed[-1].unstable)
        shifts = [self._shift(series, keys, steps[number:], timed) for number in range(len(steps))]
        if series.replaced:
            return replace(series, shifts=shifts)
        concerns = self._gaps(series, keys[0], values)
        if not concerns and timed and (found := _doubt(values, steps, self.min_effect, self.comparisons)):
            kind, count, ratio = found
            text = str(ratio)
            before, since = timed[-count - 1].run, timed[-count].run
            if count > 1:
                text += f" over {count} runs"
            if timed[-1].unstable:
                text += "; the timing is unstable"
            concerns = [
                Concern(keys[0], series.subject, kind, before, since, timed[-1].run.number, text, ratio=ratio.value)
            ]
        if series.models:  # its models say for themselves that they are stale, new or noisy
            concerns = [each for each in concerns if each.kind == "unconfirmed"]
        reasons = {each.kind: self.accepted.reason(keys, each.lasts_with, each.kind) for each in concerns}
        if reasons.get("stale") is not None:  # it is retired, and so is its failure
            concerns = [each for each in concerns if each.kind == "stale"]
        concerns = [replace(each, reason=reasons[each.kind]) for each in concerns]
        return replace(series, shifts=shifts, concerns=concerns)

    def _gaps(self, series: Series, key: int, timings: Sequence[float]) -> list[Concern]:
        points, last, found = series.points, series.points[-1], []

        def streak(kind: str, holds: Callable[[Point], bool], text: str) -> Concern:
            first = len(points) - len(list(takewhile(holds, reversed(points))))
            before, since = points[first - 1].run if first else None, points[first].run
            return Concern(key, series.subject, kind, before, since, since.number, text)

        def latest(kind: str, text: str) -> Concern:
            return Concern(key, series.subject, kind, None, last.run, last.run.number, text)

        if last.failed:
            text = f"{last.status}: {last.message}" if last.message else last.status
            found.append(Concern(key, series.subject, "failing", *_onset(points), last.run.number, text))
        elif last.status == Status.UNCHECKED:
            found.append(streak("unchecked", lambda each: each.status == Status.UNCHECKED, last.message or last.status))
        if self.nights.is_stale(last.run):
            return [*found, latest("stale", f"last result: {last.status}")]
        if found or not (timings or series.earlier_ms):
            return found
        if not last.latency_ms:
            return [streak("untimed", lambda each: not each.latency_ms, f"last result: {last.status}")]
        if len(timings) >= LEAST_POINTS:
            return []
        before = statistics.median(timings[:-1] or [series.earlier_ms or last.latency_ms])
        ratio, text = last.latency_ms / before, f"{len(timings)} of {LEAST_POINTS} timings"
        if ratio >= LARGE_SLOWDOWN:
            text += f"; {before:.4g} to {last.latency_ms:.4g} ms, {ratio:.3g} times"
        return [replace(latest("short", text), ratio=ratio)]

    def _shift(self, series: Series, keys: Sequence[int], steps: Sequence[Step], timed: list[Point]) -> Shift:
        """Describe the first of `steps`, given those after it."""
        step, reason = steps[0], None
        if step.after < step.before:
            state = "faster"
        elif min(each.after for each in steps) < step.before * (1 + self.min_effect):
            state = "recovered"
        else:
            reason = self._reason(series, keys, step, timed)
            state = "open" if reason is None else "accepted"
        ends = (self.environments.get(timed[n].environment, Environment()) for n in (step.earliest - 1, step.latest))
        changed = environment_changes(*ends)
        if not timed[step.index - 1].unstable and all(each.unstable for each in timed[step.index :][:3]):
            changed.append("the timings became unstable")
        # A change that came in parts fits no narrower range, so no other series' range may stand for it.
        earliest, latest = (step.index, step.index) if step.left < step.arrived else (step.earliest, step.latest)
        return Shift(
            series=keys[0],
            subject=series.subject,
            last_before=timed[step.left - 1].run,
            first_after=timed[step.arrived].run,
            span=(timed[earliest].run, timed[latest].run),
            before_ms=step.before,
            after_ms=step.after,
            changed=changed,
            state=state,
            reason=reason or "",
            models=series.models,
        )

    def _reason(self, series: Series, keys: Sequence[int], step: Step, timed: list[Point]) -> str | None:
        """Find why a step was accepted, by itself or as a part of a step in its mean. None if it was not."""
        means = self.accepted.steps([id_of_mean(mean_of(series.subject))])
        own = [(*each, _NEARBY) for each in self.accepted.steps([] if series.models else keys)]
        shared = [(run, step.before * ratio, reason, _NEAR_A_MEAN) for run, ratio, reason in means]
        for run, level, reason, reach in own + shared:
            near = timed[max(0, min(step.earliest, step.index - reach)) : max(step.latest, step.index + reach) + 1]
            same = any(self.nights.of[point.run.number] == self.nights.of.get(run) for point in near)
            if same and step.after <= level * (1 + 2 * self.min_effect):
                return reason
        return None


def _onset(points: Sequence[Point]) -> tuple[Posted | None, Posted]:
    """Give the last run that did not have the last point's failure, and the first that had it.

    A run that could not have shown it is neither.
    """
    last = first = points[-1]
    for point in reversed(points):
        if point.status == Status.SKIPPED or (point.status, last.status) == (Status.UNCHECKED, Status.MISMATCH):
            continue
        if not _fails_alike(point, last):
            return point.run, first.run
        first = point
    return None, first.run


def _fails_alike(earlier: Point, last: Point) -> bool:
    """Say whether an earlier point has the same failure. An expected one does not store its kind, but its message."""
    if earlier.status == Status.XFAIL:
        if last.status == Status.MISMATCH and (earlier.tolerance_used or 0) > 1:
            return True
    elif earlier.status != last.status:
        return False
    elif last.status != Status.ERROR:
        return True
    before, after = (gist(each.message.partition(". Cause: ")[0]) for each in (earlier, last))
    return before == after and last.status != Status.XPASS


def sudden_step(values: Sequence[float], steps: Sequence[Step], *, disturbed: bool = True) -> list[Step]:
    """Find, after the last of `steps`, a lasting slowdown that no noise explains. One timing on each side is enough.

    In a series that is known to be steady, a doubling is such a slowdown, unless its newest timing was `disturbed`.
    """
    start = steps[-1].index if steps else 0
    if not values or values[-1] <= _DOUBLING * min(values[start:]):
        return []
    steady = len(values) > LEAST_POINTS and not disturbed and night_spread(values[:-1], steps) < _STEADY
    least = _DOUBLING if steady else MOST_EXPLAINED
    lowest_from = list(accumulate(reversed(values), min))[::-1]
    for index in range(start + 1, len(values)):
        level = statistics.median(values[max(start, index - _LEVEL) : index])
        if lowest_from[index] > least * level:
            return [Step(index, index, index, level, statistics.geometric_mean(values[index:]), index, index)]
    return []


def _doubt(
    values: Sequence[float], steps: Sequence[Step], min_effect: float, comparisons: int
) -> tuple[str, int, ratios.Ratio] | None:
    """Say why the newest timings are not cleared: "unconfirmed" or "noisy", how many they are, and by what ratio.

    A timing within the noise is cleared as in `compare`, whose smallest effect is the least that one run can resolve.
    """
    current, spread = values[steps[-1].index if steps else 0 :], night_spread(values, steps)

    def ratio(count: int) -> ratios.Ratio:
        before = current[-count - _LEVEL : -count]
        centre = math.log(statistics.geometric_mean(current[-count:]) / statistics.median(before))
        return Estimate(centre, spread * math.sqrt(1 / count + _MEDIAN / len(before))).ratio(comparisons)

    if len(current) < 2:  # it is a sudden step, and reported already
        return None
    last = ratio(1)
    if len(current) > 2 and (both := ratio(2)).effect(min_effect) == Effect.WORSE:
        alike = min(current[-2:]) / statistics.geometric_mean(current[-2:]) > 1 / math.sqrt(both.value)
        if alike:  # or only one of the two is slower
            return "unconfirmed", 2, both
    if last.effect(min_effect) == Effect.WORSE:
        return "unconfirmed", 1, last
    if last.effect(max(min_effect, ratios.MIN_EFFECT)) == Effect.UNDECIDED:
        return "noisy", 1, last
    return None
