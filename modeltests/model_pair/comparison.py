"""Compare two models, or one on two builds: stream the samples, time both, and decide."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import partial
from itertools import chain

from modeltests.common.activity import doing
from modeltests.common.errors import CaseError, ExitCode, UserError
from modeltests.model_pair import blind_spots, operators, speed
from modeltests.model_pair.batch_runner import BatchRunner
from modeltests.model_pair.metrics import requirements
from modeltests.model_pair.metrics.requirements import NEED_LABELS, SPEEDUP
from modeltests.model_pair.metrics.tallies import Tally
from modeltests.model_pair.models import BASE, NEW, Side, SideFailed, claim, sameness, set_up
from modeltests.model_pair.options import OwnMetrics, QualifyRequest
from modeltests.model_pair.records import ModelQualification, Requirement
from modeltests.model_pair.repair.advice import advise
from modeltests.model_pair.repair.workflow import Repairing
from modeltests.model_pair.samples import sources
from modeltests.model_pair.totals import Totals
from modeltests.options.settings import Settings
from modeltests.suites.data.npz import LABELS
from modeltests.worker.parent.pool import Pool

_LOOKED_INSIDE = 4  # of the samples that differ most


def compare_models(
    stack: ExitStack, request: QualifyRequest, required: list[Requirement], settings: Settings, pools: Sequence[Pool]
) -> ModelQualification:
    """Set up the two sides, each on its pool, and compare them. Raises UserError or CaseError for what does not fit."""
    notes: list[str] = []
    sides = set_up(request.models, settings, pools, notes)
    open_source = partial(_source, request=request, base=sides[BASE])

    def judge(sides: list[Side], source: sources.Source) -> ModelQualification:
        with ExitStack() as sessions:
            return compare(sessions, sides, source, request, required)

    found = Repairing(sides, request, judge, open_source).run() if request.repair else judge(sides, open_source(stack))
    found.notes[:0] = notes
    return found


def compare(
    stack: ExitStack, sides: list[Side], source: sources.Source, request: QualifyRequest, required: list[Requirement]
) -> ModelQualification:
    """Judge the new side against the base, on these samples."""
    runner = BatchRunner(stack, sides)
    base, new = map(runner.shown, (BASE, NEW))
    found = ModelQualification(base, new, source.place, request.samples is None, requirements=required)
    found.unchecked += sameness(sides)
    timing = None
    try:
        totals = _gather(found, runner, source, sides, request.own)
        _judge(found, totals.tallies, totals.scorer.meanings)
        if not found.failures:
            found.unchecked += blind_spots.reasons(found.requirements, totals, found.subject)
            found.notes += blind_spots.what_few_show(found.requirements, totals, found.subject)
        if found.exit_code is ExitCode.FAILED:
            found.overflows = runner.overflows([each.inputs for each in totals.worst[:_LOOKED_INSIDE]])
        found.operators = operators.differing(sides, runner.opened)
        found.notes += operators.unfused(sides)
        if sides[NEW].settings.timed:
            timing = _time(found, speed.Speedup(sides, [seen.session for seen in runner.opened.values()]), totals)
        if found.exit_code is ExitCode.FAILED and not request.repair:
            advise(found, sides, totals, request)
    except SideFailed as failure:
        (found.failures if failure.side == NEW else found.unchecked).append(str(failure))
        if found.drawn:
            found.notes.append("drawn inputs may not suit these models: give --samples, or set sizes with --dim")
    found.base, found.new = (
        replace(runner.shown(side), latency_ms=timing.latency_ms(side) if timing else None) for side in (BASE, NEW)
    )
    found.unchecked += runner.unchecked
    found.notes += source.notes + runner.warnings
    return found


def _source(stack: ExitStack, request: QualifyRequest, base: Side) -> sources.Source:
    samples, model = request.samples, request.models[BASE]
    if samples is None:
        return sources.drawn(model, base.signature, base.pair.draws)
    if callable(samples):
        return sources.given(samples, base.signature)
    if samples.is_dir():
        return sources.data_sets(samples, model, base.signature)
    return sources.Arrays(stack, samples, base.signature, base.pool.scratch)


def _gather(
    found: ModelQualification, runner: BatchRunner, source: sources.Source, sides: list[Side], own: OwnMetrics
) -> Totals:
    """Score every sample. The first batch shows which metrics suit the models."""
    required, answers = [each.metric for each in found.requirements], runner.run(source)
    with (
        claim(sides),
        doing(lambda: f"comparing the two {found.subject}s, after {found.samples} samples"),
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
            found.samples, found.distinct_samples = totals.count, totals.inputs.count
    found.differing = [each.shown for each in totals.worst]
    if totals.ruined:
        where = f"{totals.ruined} of {found.samples} samples"
        found.failures.append(f"the new {found.subject} gives no usable answer for {where}: in {totals.first_ruined}")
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


def _time(found: ModelQualification, timing: speed.Speedup, totals: Totals) -> speed.Speedup:
    with doing(f"timing the two {found.subject}s in turns"):
        timing.measure(totals.first_samples, [each for each in found.requirements if each.metric == SPEEDUP])
    _judge(found, {SPEEDUP: timing}, {SPEEDUP: timing.meaning})
    return timing
