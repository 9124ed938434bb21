"""Make trial models, run them on the candidate's target, and score them as a plain comparison would."""

import math
from collections.abc import Generator, Iterable, Iterator
from contextlib import ExitStack, closing
from dataclasses import replace
from itertools import chain, islice

import numpy as np

from modeltests.model_pair.batch_runner import BatchOutputs, BatchRunner
from modeltests.model_pair.metrics.group import MOST_ERROR
from modeltests.model_pair.metrics.intervals import of_share
from modeltests.model_pair.metrics.requirements import TOP_K
from modeltests.model_pair.metrics.tallies import Share
from modeltests.model_pair.models import BASE, NEW, Side, SideFailed, claim
from modeltests.model_pair.options import OwnMetrics
from modeltests.model_pair.records import Metric, Requirement
from modeltests.model_pair.repair import samples
from modeltests.model_pair.repair.candidate import Candidate
from modeltests.model_pair.repair.search import OutOfTime, Score, Units
from modeltests.model_pair.samples.batches import Column
from modeltests.model_pair.samples.sources import Named
from modeltests.model_pair.totals import Totals
from modeltests.worker.parent.locks import DeviceLock

QUICK_SAMPLES = 8
_TRIAL_SHARE = 1 / 30  # of the budget, beyond which a trial takes no more samples
_MARGIN = 1.28 / 1.96  # the normal quantile for nine times in ten, over that of an interval's end
_MAGNIFIED = 3  # times its errors, at which a trial's near misses are counted


class Trials:
    """Scores trials on the choosing samples, which wait in a folder with the base's answers."""

    def __init__(self, sides: list[Side], candidate: Candidate, required: list[Requirement], own: OwnMetrics) -> None:
        self._sides, self._candidate, self._own, self._folder = sides, candidate, own, candidate.folder
        self._required = [each for each in required if not each.is_on_speed]
        self._end, self._batches = math.inf, 0
        self.samples, self.held_out, self.count = 0, 0, 0
        self.failure = ""  # of the first trial that could not be run

    def start(self, choosing: Iterable[Named], total: int, budget_s: float) -> None:
        """Start the clock, and have the base answer as many of these samples as a trial has time for."""
        self._end = DeviceLock.unwaited_s() + budget_s
        with closing(self._run(self._sides[BASE], choosing)) as answers:
            first = next(answers)
            enough = self.seconds_left() - budget_s * _TRIAL_SHARE
            self.exact = self._totals(first, OwnMetrics())  # the base against itself
            for batch in chain([first], answers):
                samples.save(self._folder / f"samples-{self._batches}", batch.names, batch.samples)
                samples.save(self._folder / f"answers-{self._batches}", batch.names, batch.base)
                self.exact.add(batch)
                self._batches, self.samples = self._batches + 1, self.exact.count
                if self.samples >= QUICK_SAMPLES and self.seconds_left() < enough:
                    break
        self.held_out = total - self.samples

    def seconds_left(self) -> float:
        """Say how much of the budget is left. Waiting for another run's timing spends none."""
        return self._end - DeviceLock.unwaited_s()

    def score(self, restored: Units, *, quick: bool = False) -> Score:
        """Score the candidate with these units restored. Raises OutOfTime."""
        self._require_time()
        self.count += 1
        inputs, expected = (self._stored(kind, QUICK_SAMPLES if quick else None) for kind in ("samples", "answers"))
        model, totals = self._candidate.write(restored, f"trial-{self.count}.onnx"), None  # engines are kept by name
        near, wants_near = None, not quick and any(TOP_K.fullmatch(each.metric) for each in self._required)
        try:
            with closing(self._run(self._sides[NEW].with_model(model), inputs)) as answers:
                for batch in answers:
                    base = samples.stacked([values for _, values in islice(expected, len(batch.names))])
                    batch = replace(batch, base=base)
                    totals = totals or self._totals(batch, OwnMetrics() if quick else self._own)
                    totals.add(batch)
                    if wants_near and not batch.windows:  # a window has positions enough to count
                        near = near or self._totals(batch, OwnMetrics())
                        near.add(replace(batch, new={name: magnified(base[name], batch.new[name]) for name in base}))
                    self._require_time()
        except SideFailed as failure:
            self._require_time()
            self.failure = self.failure or str(failure)
            return Score(MOST_ERROR, {})
        finally:
            model.unlink()
        assert totals
        return self._judged(totals, near)

    def split(self) -> tuple[Units, list[int]]:
        """Give the units that every trial of the search restores, and the others."""
        inputs = samples.stacked([values for _, values in self._stored("samples", QUICK_SAMPLES)])
        return self._candidate.split(inputs, self.seconds_left())

    def _stored(self, kind: str, most: int | None) -> Iterator[Named]:
        """Yield the choosing "samples", or the base's "answers" to them."""
        return islice(samples.load(self._folder / f"{kind}-{number}" for number in range(self._batches)), most)

    def _require_time(self) -> None:
        if self.seconds_left() <= 0:
            raise OutOfTime

    def _run(self, side: Side, inputs: Iterable[Named]) -> Generator[BatchOutputs, None, None]:
        with ExitStack() as stack, claim(self._sides):
            yield from BatchRunner(stack, [side.limited_to(self.seconds_left())]).run(samples.Replay("", inputs))

    def _totals(self, first: BatchOutputs, own: OwnMetrics) -> Totals:
        return Totals(first, [each.metric for each in self._required], self._sides[NEW].pair.decision.tolerances, own)

    def _judged(self, totals: Totals, near: Totals | None) -> Score:
        error = math.sqrt(totals.squared_errors / totals.count)
        shown = {
            each: totals.tallies[each.metric].metric(self.held_out or None)
            for each in self._required
            if each.metric in totals.tallies
        }
        meets = not totals.ruined and all(m.value is not None and each.is_met_by(m.value) for each, m in shown.items())
        likely = meets and all(each.shown_by(metric) for each, metric in shown.items())
        safe = likely and all(self._has_margin(each, metric, near) for each, metric in shown.items())
        return Score(error, {each.metric: metric.value for each, metric in shown.items()}, meets, likely, safe)

    def _has_margin(self, requirement: Requirement, metric: Metric, near: Totals | None) -> bool:
        tally = self.exact.tallies.get(requirement.metric)
        exact = tally.metric(self.held_out or None) if tally else None
        share = near.tallies[requirement.metric] if near and TOP_K.fullmatch(requirement.metric) else None
        if isinstance(share, Share) and not share.is_a_mean(metric.count):
            metric = with_near_misses(metric, share.metric())
        return bool(requirement.shown_by(metric)) and has_margin(requirement, metric, exact, self.samples)


def magnified(base: Column, new: Column) -> Column:
    """Give a trial's scores with their errors magnified. Any other output stays as it is."""
    if isinstance(base, list) or isinstance(new, list) or base.shape != new.shape or new.dtype.kind != "f":
        return new
    with np.errstate(all="ignore"):
        further = new + (_MAGNIFIED - 1) * (new - base)
    return np.where(np.isfinite(further), further, new)


def with_near_misses(agreement: Metric, near: Metric) -> Metric:
    """Lower an agreement to what its near misses predict. `near` is that agreement with the errors magnified.

    A few samples may have no miss by luck. Misses grow about as the errors do, so magnified errors show more of them.
    """
    share = min(agreement.value or 0, 1 - (1 - (near.value or 0)) / _MAGNIFIED)
    return Metric(share, *of_share(share * agreement.count, agreement.count), agreement.count)


def has_margin(requirement: Requirement, metric: Metric, exact: Metric | None, choosing: int) -> bool:
    """Say whether a requirement would be shown even if chance had favoured the choosing samples over the others.

    `metric` is what the others would show if they were alike, and `exact` is the same for the base. The width of its
    interval measures that chance, less the width that a share keeps for a model with no error at all.
    """
    reach = chance = _reach(requirement, metric)
    if exact and exact.value == 1:
        chance = max(0.0, chance - _reach(requirement, exact))
    room = abs((metric.value or 0) - requirement.limit)
    return room >= reach + chance * _MARGIN * math.sqrt(1 + metric.count / choosing)


def _reach(requirement: Requirement, metric: Metric) -> float:
    """Measure an interval from its value to the end that the requirement looks at."""
    end = metric.low if requirement.operator == ">=" else metric.high
    return 0.0 if end is None or metric.value is None else abs(metric.value - end)
