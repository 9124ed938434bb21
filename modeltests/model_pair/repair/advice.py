"""After a no-go, try for a few seconds which nodes it helps to restore."""

import shlex
from contextlib import ExitStack

from modeltests.backends.failures import TaskFailed
from modeltests.common.activity import doing
from modeltests.common.errors import CaseError
from modeltests.model_pair.models import NEW, Side, SideFailed
from modeltests.model_pair.options import OwnMetrics, QualifyRequest
from modeltests.model_pair.records import ModelQualification
from modeltests.model_pair.repair import search
from modeltests.model_pair.repair.candidate import Candidate
from modeltests.model_pair.repair.trials import QUICK_SAMPLES, Trials
from modeltests.model_pair.totals import Totals
from modeltests.suites.compiled import form_of
from modeltests.worker.parent.locks import DeviceLock

_BUDGET_S = 15.0
_WORST_SAMPLES = 2  # so that a fault which few samples show is among them


def advise(found: ModelQualification, sides: list[Side], totals: Totals, request: QualifyRequest) -> None:
    """Add the trials that helped, and the command that repairs. A failure here is only a note."""
    if request.builds or any(map(form_of, request.models)) or not found.falls_short:
        return
    inputs = [*totals.first_samples[: QUICK_SAMPLES - _WORST_SAMPLES], *(each.inputs for each in totals.worst)]
    chosen = [(f"sample {number}", each) for number, each in enumerate(inputs[:QUICK_SAMPLES])]
    with ExitStack() as stack, doing("trying which nodes it helps to restore"):
        try:
            end = DeviceLock.unwaited_s() + _BUDGET_S
            candidate = Candidate(stack, sides, _BUDGET_S)
            if not candidate.units:
                return
            found.repair_command = _command(request, sides[NEW])
            trials = Trials(sides, candidate, found.requirements, OwnMetrics())
            trials.start(chosen, len(chosen), end - DeviceLock.unwaited_s())
            start, others = trials.split()
            steps = dict(search.helpful_steps(trials, others, start))
            steps = {restored: score for restored, score in steps.items() if candidate.keeps_enough(restored)}
        except (TaskFailed, SideFailed, CaseError) as failure:
            found.notes.append(f"no nodes were tried in higher precision: {failure}")
            return
    if len(steps) > 1:
        found.search = candidate.searched(trials.samples, steps, max(steps, key=len))
    elif trials.failure:
        found.notes.append(f"no nodes were tried in higher precision: {trials.failure}")
    else:
        found.notes.append("a short search found no nodes that it helps to restore")


def _command(request: QualifyRequest, new: Side) -> str:
    """Write the command that repairs, or the keyword if the samples or the metrics are a program's."""
    base, model = request.models
    output = str(model.with_name(f"{model.stem}-repaired.onnx"))
    if callable(request.samples) or request.own.names:
        return f"modeltests.qualify(..., repair={output!r})"
    words = ["modeltests", "qualify", "--base", str(base), "--new", str(model)]
    if request.samples:
        words += ["--samples", str(request.samples)]
    if request.text:
        words += ["--text", str(request.text)]
    for text in request.require:
        words += ["--require", text]
    return shlex.join([*words, *new.settings.arguments(), "--repair", output])
