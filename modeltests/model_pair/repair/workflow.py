"""`qualify --repair`: judge the candidate, choose a repair on some samples, and judge that once on the others."""

import math
import random
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from modeltests.backends.failures import TaskFailed
from modeltests.common.activity import doing
from modeltests.common.errors import UserError
from modeltests.common.text import counted
from modeltests.model_pair.metrics import requirements
from modeltests.model_pair.models import BASE, NEW, Side, SideFailed
from modeltests.model_pair.options import REPAIR_BUDGET_S, QualifyRequest
from modeltests.model_pair.records import DECODE_SPEEDUP, SPEEDUP, ModelQualification
from modeltests.model_pair.repair import samples, search
from modeltests.model_pair.repair.candidate import Candidate
from modeltests.model_pair.repair.output import publish
from modeltests.model_pair.repair.records import Repair
from modeltests.model_pair.repair.trials import Trials
from modeltests.model_pair.samples.sources import Source
from modeltests.suites.model_file import external_files

Judge = Callable[[list[Side], Source], ModelQualification]
_CHOOSING_SHARE, _MOST_CHOOSING = 1 / 4, 512
_OUT_OF_TIME = "the time ran out before a trial passed. Give a larger --repair-budget"


class _NoRepair(Exception):
    """There is no model to judge, for the reason that it gives. The candidate's verdict stands."""


class Repairing:
    """One repair. `judge` is the plain comparison, and `open_source` gives the samples from their start."""

    def __init__(
        self, sides: list[Side], request: QualifyRequest, judge: Judge, open_source: Callable[[ExitStack], Source]
    ) -> None:
        assert request.repair
        self._sides, self._request, self._judge, self._open_source = sides, request, judge, open_source
        self._output, self._record = request.repair, Repair(str(request.repair))
        self._set_aside: set[int] = set()  # the numbers of the choosing samples
        self._notes: list[str] = []  # about the search

    def run(self) -> ModelQualification:
        """Give the verdict on the repaired model, or on the candidate if there is none. Only a go is written."""
        try:
            with ExitStack() as stack:
                found = self._repair(Candidate(stack, self._sides))
        except TaskFailed as failure:
            raise UserError(f"{self._request.models[NEW]} cannot be repaired. {failure}") from None
        if not self._record.written and self._output.exists():
            found.notes.append(f"{self._output} is left from before, and this verdict is not about it")
        found.notes += self._notes
        found.repair = self._record
        return found

    def _repair(self, candidate: Candidate) -> ModelQualification:
        model = self._request.models[NEW]
        if not candidate.units:
            remedy = "Give --new a quantised or FP16 file that was made from it."
            raise UserError(f"{model}: no node is in lower precision than the base's. {remedy}")
        found = self._judge_candidate(candidate.folder)
        if found.go:
            self._record.outcome = f"the candidate needs no repair, so {self._output} is the same model"
            if external_files(model):  # they must take its new name
                model = candidate.write(search.Units(), self._output.name, stands_alone=True)
        else:
            try:
                model = candidate.write(self._choose(found, candidate), self._output.name, stands_alone=True)
                found = self._judge_repaired(found, model)
            except _NoRepair as reason:
                self._record.outcome = f"nothing was written, because {reason}"
        if found.go:
            publish(model, self._output)
            self._record.written = True
        return found

    def _judge_candidate(self, folder: Path) -> ModelQualification:
        with ExitStack() as stack:
            source = self._open_source(stack)
            if callable(self._request.samples):
                source = recording = samples.Recording(source, folder)
                self._open_source = lambda _: recording.again()
            return self._judge(self._sides, source)

    def _choose(self, found: ModelQualification, candidate: Candidate) -> search.Units:
        """Search on a part of the samples, which is taken from all over them. Raises _NoRepair."""
        _require_cure(found)
        total = found.distinct_samples
        if total < found.samples:
            self._notes.append(f"a repair counts each sample once, and only {total} of {found.samples} differ")
        numbers = random.Random(0).sample(range(total), min(_MOST_CHOOSING, math.ceil(total * _CHOOSING_SHARE)))
        with ExitStack() as stack:
            choosing = samples.set_aside(self._open_source(stack), numbers, candidate.folder)
        trials = Trials(self._sides, candidate, found.requirements, self._request.own)
        with doing(lambda: f"repairing, in trial {trials.count}, with {max(0, trials.seconds_left()):.0f} s left"):
            try:
                trials.start(choosing, total, self._request.repair_budget_s or REPAIR_BUDGET_S)
                _require_enough(found, trials)
                tried = {search.Units(): trials.score(search.Units())}
                start, others = trials.split()
            except (search.OutOfTime, SideFailed, TaskFailed) as failure:
                raise _NoRepair(_OUT_OF_TIME if trials.seconds_left() <= 0 else failure) from None
            repairs = search.fewest(trials, others, start)
        out_of_time = trials.seconds_left() <= 0
        chosen = search.best({each: score for each, score in repairs.items() if candidate.keeps_enough(each)})
        self._set_aside = set(numbers[: trials.samples])
        found.search = candidate.searched(trials.samples, tried | repairs, chosen)
        if trials.failure:
            self._notes.append(f"a trial failed: {trials.failure}")
        if chosen is None:
            if out_of_time:
                raise _NoRepair(_OUT_OF_TIME)
            if trials.failure:
                raise _NoRepair("no trial passed, and not all could be run")
            raise _NoRepair("only the base itself would pass. Quantise it another way, or require less")
        if out_of_time:
            self._notes.append("the time ran out, so a larger --repair-budget may find a repair that restores less")
        return chosen

    def _judge_repaired(self, before: ModelQualification, model: Path) -> ModelQualification:
        """Judge the one model that was chosen. A second choice after this would make the intervals too narrow."""
        repaired = self._sides[NEW].with_model(model)
        with ExitStack() as stack:
            held_out = samples.all_but(self._open_source(stack), self._set_aside)
            found = self._judge([self._sides[BASE], repaired], held_out)
        found.new = replace(found.new, model=str(self._output) if found.go else f"{before.new.model}, repaired")
        found.search = before.search
        record, sides = self._record, {"base": self._sides[BASE], "candidate": self._sides[NEW], "repaired": repaired}
        record.bytes = {name: side.pair.case.size() or 0 for name, side in sides.items()}
        for name, each in {"candidate": before, "repaired": found}.items():
            if (speedup := each.metrics.get(SPEEDUP) or each.metrics.get(DECODE_SPEEDUP)) and speedup.value:
                record.speedups[name] = speedup.value
        basis = f"was chosen on {counted(len(self._set_aside), 'sample')} and judged on the others"
        if found.go:
            record.outcome = f"the repair {basis}, and is in {self._output}"
        else:
            record.outcome = f"nothing was written, because the repair, which {basis}, did not pass"
        return found


def _require_cure(found: ModelQualification) -> None:
    """Raise _NoRepair unless what stands in the way of a go is the candidate's quality."""
    if found.unchecked or not found.metrics:
        raise _NoRepair("the two models could not be compared in full")
    if not found.falls_short:
        raise _NoRepair("the candidate lacks only speed, and a repair gives up speed for quality")


def _require_enough(found: ModelQualification, trials: Trials) -> None:
    """Raise _NoRepair unless the held-out samples could show the requirements of a model with no error at all."""
    if not trials.held_out:
        raise _NoRepair("one sample cannot both choose a repair and judge it. Give more")
    for requirement in found.requirements:
        if tally := trials.exact.tallies.get(requirement.metric):
            exact = requirements.decide(requirement, tally.metric(trials.held_out), tally.metric)
            if exact.holds:
                continue
            if not exact.needed or not requirement.is_met_by(tally.metric().value or 0):
                raise _NoRepair(f"not even the base would show {requirement}. Require less")
            total = math.ceil(min(exact.needed / (1 - _CHOOSING_SHARE), exact.needed + _MOST_CHOOSING))
            raise _NoRepair(f"too few samples would be left to show {requirement}. Give at least {total}")
