"""Compare a candidate model with its original: stream the samples, time both, decide, and look inside."""

from collections.abc import Mapping
from contextlib import ExitStack, closing
from dataclasses import replace
from itertools import chain
from pathlib import Path

from modeltests.backends.failures import TaskFailed
from modeltests.backends.session import SessionRequest
from modeltests.common.activity import doing
from modeltests.common.errors import CaseError, UserError
from modeltests.model_pair import blind_spots, speed
from modeltests.model_pair.batch_runner import BatchRunner
from modeltests.model_pair.metrics import requirements
from modeltests.model_pair.metrics.requirements import NEED_LABELS, SPEEDUP
from modeltests.model_pair.metrics.tallies import Tally
from modeltests.model_pair.models import BASE, NEW, ModelOnTarget, SideFailed, device_of, set_up
from modeltests.model_pair.options import OwnMetrics, QualifyRequest
from modeltests.model_pair.records import ModelQualification, ModelSide, Requirement
from modeltests.model_pair.samples import batches, sources
from modeltests.model_pair.tasks import FindErrorGrowth
from modeltests.model_pair.totals import Totals
from modeltests.options.settings import Settings
from modeltests.reports.wording import describe
from modeltests.runner.pair_session import open_pair_session
from modeltests.suites.data.npz import LABELS
from modeltests.worker.parent.pool import Need, Pool

_LOOKED_INSIDE = 4  # of the samples that differ most


def compare_models(
    stack: ExitStack, request: QualifyRequest, required: list[Requirement], settings: Settings, pool: Pool
) -> ModelQualification:
    """Compare the two models. Raises UserError or CaseError for what does not fit them."""
    notes: list[str] = []
    sides = set_up(request.models, settings, pool, notes)
    source, runner = _source(stack, request, sides[BASE], pool.scratch), BatchRunner(stack, sides, settings, pool)
    base, new = map(_shown, sides)
    found = ModelQualification(base, new, source.place, request.samples is None, requirements=required, notes=notes)
    if request.models[BASE].samefile(request.models[NEW]) and found.base.target == found.new.target:
        found.unchecked.append("both sides are the same file on the same target. Give --new another, or -e two targets")
    try:
        totals = _gather(found, runner, source, sides, request.own, pool)
        sessions = [runner.opened[side].session for side in (BASE, NEW)]
        _judge(found, totals.tallies, totals.scorer.meanings)
        if not found.failures:
            found.unchecked += blind_spots.reasons(found.requirements, totals)
        _look_inside(found, totals, sides, sessions, settings, pool)
        if settings.timed:
            _time(found, speed.Speedup(sides, sessions, settings, pool), totals)
    except SideFailed as failure:
        (found.failures if failure.side == NEW else found.unchecked).append(str(failure))
        if found.drawn:
            notes.append("drawn inputs may not suit these models: give --samples, or set sizes with --dim")
    placed = {side: seen.placement.counts for side, seen in runner.opened.items()}
    found.base, found.new = (
        replace(each, placement=placed.get(n, {})) for n, each in enumerate((found.base, found.new))
    )
    notes += source.notes + runner.warnings
    return found


def _shown(side: ModelOnTarget) -> ModelSide:
    return ModelSide(str(side.pair.case.model), side.pair.setup.target.name, describe(side.pair.setup.environment))


def _source(stack: ExitStack, request: QualifyRequest, base: ModelOnTarget, scratch: Path) -> sources.Source:
    samples, model = request.samples, request.models[BASE]
    if samples is None:
        return sources.drawn(model, base.signature, base.pair.draws)
    if callable(samples):
        return sources.given(samples, base.signature)
    if samples.is_dir():
        return sources.data_sets(samples, model, base.signature)
    return sources.Arrays(stack, samples, base.signature, scratch)


def _gather(
    found: ModelQualification,
    runner: BatchRunner,
    source: sources.Source,
    sides: list[ModelOnTarget],
    own: OwnMetrics,
    pool: Pool,
) -> Totals:
    """Score every sample. The first batch shows which metrics suit the models."""
    required, answers = [each.metric for each in found.requirements], runner.run(source)
    with (
        pool.lock.shared(device_of(sides)),
        doing(lambda: f"comparing the two models, after {found.samples} samples"),
        closing(answers),
    ):
        totals = Totals(first := next(answers), required, sides[NEW].pair.decision.tolerances, own)
        lacking = totals.scorer.lacking
        if name := next((name for name in required if name in lacking), None):
            raise UserError(f"{name} cannot be computed for {found.base.model} on {found.source}: {lacking[name]}.")
        if LABELS in first.samples and NEED_LABELS[0] in lacking and not own.names:
            found.notes.append(f"the labels are not used: {lacking[NEED_LABELS[0]]}")
        for batch in chain([first], answers):
            try:
                totals.add(batch)
            except CaseError as error:
                raise UserError(f"{found.source}: {error}") from None
            found.samples = totals.count
    found.differing = [each.shown for each in totals.worst]
    if totals.ruined:
        where = f"{totals.ruined} of {found.samples} samples"
        found.failures.append(f"the new model gives no usable answer for {where}: in {totals.first_ruined}")
    if totals.unusable:
        text = f"the base gives NaN for {totals.unusable} of {found.samples} samples, such as {totals.first_unusable}"
        is_the_draws_fault = found.drawn and totals.unusable < found.samples
        (found.notes if is_the_draws_fault else found.unchecked).append(f"{text}, and they count for no metric")
    return totals


def _judge(found: ModelQualification, tallies: Mapping[str, Tally], meanings: Mapping[str, str]) -> None:
    """Add these metrics, and decide the requirements on them."""
    for name, tally in tallies.items():
        found.metrics[name] = replace(tally.metric(), meaning=meanings.get(name, "the mean of your own metric"))
    found.requirements = [
        requirements.decide(each, found.metrics[each.metric], tallies[each.metric].metric)
        if each.metric in tallies
        else each
        for each in found.requirements
    ]


def _time(found: ModelQualification, timing: speed.Speedup, totals: Totals) -> None:
    with doing("timing the two models in turns"):
        timing.measure(totals.first_samples, [each for each in found.requirements if each.metric == SPEEDUP])
    _judge(found, {SPEEDUP: timing}, {SPEEDUP: speed.MEANING})
    found.base = replace(found.base, latency_ms=timing.latency_ms(BASE))
    found.new = replace(found.new, latency_ms=timing.latency_ms(NEW))


def _look_inside(
    found: ModelQualification,
    totals: Totals,
    sides: list[ModelOnTarget],
    sessions: list[SessionRequest],
    settings: Settings,
    pool: Pool,
) -> None:
    """Find the nodes where the error grows. That only explains the verdict, so a failure here is a note."""
    if not (worst := totals.worst[:_LOOKED_INSIDE]):
        return
    with open_pair_session(pool, sides[NEW].pair, settings) as new, pool.lock.shared(device_of(sides)):
        inputs = {name: [each.inputs[name] for each in worst] for name in sides[BASE].input_names}
        batches.write(new.folder / "inputs", inputs)
        names = [side.input_names for side in sides]
        task = FindErrorGrowth(sessions, names, sides[NEW].output_names, new.folder / "inputs", new.folder)
        try:
            found.nodes = new.call(task, Need.FRESH)
        except TaskFailed as failure:
            found.notes.append(f"the nodes where the error grows were not found: {failure}")
