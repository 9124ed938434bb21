"""Compare two models, or one on two builds: stream the samples, time both, and decide."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import partial
from itertools import chain

from modeltests.common.activity import doing
from modeltests.common.errors import CaseError, ExitCode, UserError
from modeltests.model_pair import blind_spots, operators, speed, streaming
from modeltests.model_pair.batch_runner import BatchRunner
from modeltests.model_pair.language import steps, windows
from modeltests.model_pair.language.vocabulary import NoTokenizer, Vocabulary
from modeltests.model_pair.metrics import requirements
from modeltests.model_pair.metrics.requirements import NEED_LABELS
from modeltests.model_pair.metrics.tallies import Tally
from modeltests.model_pair.models import BASE, NEW, Side, SideFailed, claim, find_decoders, sameness, set_up
from modeltests.model_pair.options import OwnMetrics, QualifyRequest
from modeltests.model_pair.records import DifferingSample, ModelQualification, ModelSide, Requirement
from modeltests.model_pair.repair.advice import advise
from modeltests.model_pair.repair.workflow import Repairing
from modeltests.model_pair.samples import sources
from modeltests.model_pair.totals import Totals, Worst
from modeltests.options.settings import Settings
from modeltests.suites.data.data_sets import Signature
from modeltests.suites.data.npz import LABELS
from modeltests.worker.parent.pool import Pool

_LOOKED_INSIDE = 4  # of the samples that differ most
_PASSAGE = 64  # tokens
_TIMED_SAMPLES = 8


def compare_models(
    stack: ExitStack, request: QualifyRequest, required: list[Requirement], settings: Settings, pools: Sequence[Pool]
) -> ModelQualification:
    """Set up the two sides, each on its pool, and compare them. Raises UserError or CaseError for what does not fit."""
    notes: list[str] = []
    decoders = find_decoders(request.models, required=bool(request.text))
    vocabulary = _vocabulary(request) if all(decoders) else None
    sides = set_up(request.models, decoders, settings, pools, notes)
    open_source = partial(_source, request=request, sides=sides, vocabulary=vocabulary)

    def judge(sides: list[Side], source: sources.Source) -> ModelQualification:
        with ExitStack() as sessions:
            return compare(sessions, sides, source, request, required, vocabulary)

    found = Repairing(sides, request, judge, open_source).run() if request.repair else judge(sides, open_source(stack))
    found.notes[:0] = notes
    return found


def compare(
    stack: ExitStack,
    sides: list[Side],
    source: sources.Source,
    request: QualifyRequest,
    required: list[Requirement],
    vocabulary: Vocabulary | None,
) -> ModelQualification:
    """Judge the new side against the base, on these samples."""
    speedups, runner = speed.names_for(sides, required), BatchRunner(stack, sides)
    base, new = map(runner.shown, (BASE, NEW))
    found = ModelQualification(base, new, source.place, not (request.samples or request.text), requirements=required)
    found.unchecked += sameness(sides)
    latencies: dict[str | None, tuple[float, float]] = {}  # by the phase, if the models are decoders
    try:
        totals = _gather(found, runner, source, sides, request.own)
        found.differing = [_with_passage(each, vocabulary) if vocabulary else each.shown for each in totals.worst]
        _judge(found, totals.tallies, totals.scorer.meanings)
        requests = [seen.session for seen in runner.opened.values()]
        if sides[NEW].carried:
            streaming.judge(found, sides, totals.first_samples, request.own)
        elif not sides[NEW].decoder:
            steps.judge_on_seeded_tokens(found, sides, request.models, requests)
        if not found.failures:
            found.unchecked += blind_spots.reasons(found.requirements, totals, found.subject)
            found.notes += blind_spots.what_few_show(found.requirements, totals, found.subject)
        if found.exit_code is ExitCode.FAILED:
            found.overflows = runner.overflows([each.inputs for each in totals.worst[:_LOOKED_INSIDE]])
        found.operators = operators.differing(sides, runner.opened)
        found.notes += operators.unfused(sides)
        if sides[NEW].settings.timed:
            for name in speedups:
                timing = speed.Speedup(sides, requests, name)
                latencies[timing.phase] = _time(found, name, timing, totals)
        if found.exit_code is ExitCode.FAILED and not request.repair:
            advise(found, sides, totals, request)
    except SideFailed as failure:
        (found.failures if failure.side == NEW else found.unchecked).append(str(failure))
        if found.drawn:
            found.notes.append("drawn inputs may not suit these models: give --samples, or set sizes with --dim")
    found.base, found.new = (_with_times(runner.shown(side), side, latencies) for side in (BASE, NEW))
    found.unchecked += runner.unchecked
    found.notes += source.notes + runner.warnings
    return found


def _with_times(shown: ModelSide, side: int, latencies: Mapping[str | None, tuple[float, float]]) -> ModelSide:
    own = {phase: both[side] for phase, both in latencies.items()}
    return replace(shown, latency_ms=own.get(None), phases_ms={phase: ms for phase, ms in own.items() if phase})


def _vocabulary(request: QualifyRequest) -> Vocabulary | None:
    """Read the tokenizer. Samples that are tokens already need it only to be shown."""
    try:
        return Vocabulary(request.models)
    except NoTokenizer:
        if request.text:
            raise
        return None


def _source(
    stack: ExitStack, request: QualifyRequest, sides: list[Side], vocabulary: Vocabulary | None
) -> sources.Source:
    samples, model, base = request.samples, request.models[BASE], sides[BASE]

    def stored(signature: Signature, spare: Sequence[str] = ()) -> sources.Source:
        if samples is None:
            return sources.drawn(model, signature, base.pair.draws, spare)
        if callable(samples):
            return sources.given(samples, signature, spare)
        if samples.is_dir():
            return sources.data_sets(samples, model, signature, spare)
        return sources.Arrays(stack, samples, signature, base.pool.scratch, spare)

    if request.text and vocabulary:
        return windows.of_text(request.text, vocabulary, sides)
    return windows.of_samples(stored, sides) if base.decoder else stored(base.signature)


def _with_passage(window: Worst, vocabulary: Vocabulary) -> DifferingSample:
    """Add the text around the position that diverges most."""
    if not window.tokens:
        return window.shown
    changed, divergence = window.tokens
    (tokens,) = (value[0].tolist() for name, value in window.inputs.items() if name != LABELS)
    start = max(0, min(int(divergence.argmax()) - _PASSAGE // 2, len(tokens) - _PASSAGE))
    shown = slice(start, start + _PASSAGE)
    return replace(window.shown, passage=vocabulary.passage(tokens[shown], [False, *changed.tolist()][shown]))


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
        kept = streaming.CALLS if sides[NEW].carried else _TIMED_SAMPLES
        totals = Totals(first := next(answers), required, sides[NEW].pair.decision.tolerances, own, kept)
        lacking = totals.scorer.lacking
        if name := next((name for name in required if name in lacking), None):
            raise UserError(f"{name} cannot be computed for {found.base.model} on {found.source}: {lacking[name]}.")
        if LABELS in first.samples and NEED_LABELS[0] in lacking and not own.names:
            found.notes.append(f"the labels are not used: {lacking[NEED_LABELS[0]]}")
        if first.windows:
            steps.judge(found, sides, first, runner.in_steps(first))
        for batch in chain([first], answers):
            try:
                totals.add(batch)
            except CaseError as error:
                raise UserError(f"{found.source}: {error}") from None
            found.samples, found.distinct_samples = totals.count, totals.inputs.count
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


def _time(found: ModelQualification, name: str, timing: speed.Speedup, totals: Totals) -> tuple[float, float]:
    """Measure and judge one speed-up. Return the two latencies."""
    with doing(f"timing the two {found.subject}s in turns"):
        required = [each for each in found.requirements if each.metric == name]
        timing.measure(totals.first_samples[:_TIMED_SAMPLES], required)
    _judge(found, {name: timing}, {name: timing.meaning})
    return timing.latency_ms(BASE), timing.latency_ms(NEW)
