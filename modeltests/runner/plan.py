"""The plan: every case on every target, with the rules and the options resolved."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from modeltests.backends.options import Option, check_options, options_for, parse_option
from modeltests.backends.registry import PROVIDERS
from modeltests.backends.session import Mode
from modeltests.backends.session_settings import Setting, merged, read_setting
from modeltests.common.errors import UserError, suggestion
from modeltests.options.settings import Settings
from modeltests.results.calibration import Arithmetic, Conversion, Role
from modeltests.results.records import DECODE, PHASES, label_of
from modeltests.rules.decide import Decision, Policy
from modeltests.rules.reading import Rule, read_model_config
from modeltests.rules.selectors import Scope
from modeltests.runner import sweeps
from modeltests.runner.machine import Setup
from modeltests.suites import model_file
from modeltests.suites.case import Case
from modeltests.suites.catalogue import GENERATED
from modeltests.suites.inputs.choices import Choices, read_config
from modeltests.suites.selection import require_targets
from modeltests.suites.suite import Suite

log = logging.getLogger(__name__)

_DEVICE_KEYS = tuple({key for provider in PROVIDERS.values() for key in provider.device_options})


@dataclass(frozen=True)
class Pair:
    """One case on one target, with its rules and options resolved."""

    spec: str  # of its suite
    case: Case
    setup: Setup
    decision: Decision
    options: dict[str, str]
    tf32: bool
    mode: Mode
    optimisation: str = "all"
    opset: int | None = None
    batch: int | None = None
    draws: Choices = field(default_factory=Choices)  # for a case that has no test data
    session_settings: dict[str, str] = field(default_factory=dict)
    concurrency: int | None = None  # how many threads call its session at once
    conversion: Conversion | None = None  # to FP16, once a session has made it
    dims: dict[str, int] = field(default_factory=dict)  # those that its result is named by; `draws` has them too
    data_set: str | None = None  # the stored one that it times, if that is not the first
    data_set_place: int = 0  # of that one among them
    phase: str | None = None  # PREFILL or DECODE
    prompt_length: int | None = None  # in tokens, if it has a phase

    @property
    def label(self) -> str:
        return label_of(self.case.id, self.variant)

    @property
    def only_times(self) -> bool:
        """Whether it adds a timing to the pair before it in the plan, whose check it shares."""
        return bool(self.phase or self.data_set)

    def shares_check_of(self, other: "Pair") -> bool:
        """Say whether this pair needs no check once the other has had one."""
        mine, its = ((each.case, each.setup.target, each.batch, each.draws, each.concurrency) for each in (self, other))
        return self.only_times and mine == its

    @property
    def needs_fp16_model(self) -> bool:
        return self.setup.target.fp16 and not self.setup.provider.lowers_precision(self.setup.environment)

    @property
    def fp16_case(self) -> Case | None:
        """The FP16 model that its list gives, if this pair runs that one."""
        return self.case.fp16 if self.needs_fp16_model else None

    @property
    def casts_floats(self) -> bool:
        """Whether its data may be another model's, with FP32 where this one has FP16, or the reverse."""
        return self.fp16_case is not None or self.case.shares_data

    @property
    def arithmetic(self) -> Arithmetic:
        """How its target rounds."""
        provider = self.setup.provider
        converted = not provider.lowers_precision(self.setup.environment)
        lowered_to, kept = (
            provider.lowered_to(self.setup.target, self.options),
            self.conversion and self.conversion.kept,
        )
        return Arithmetic(self.tf32, lowered_to, converted, provider.lowered_sums, kept or ())

    def calibration_role(self, stored: bool) -> Role:
        """Say what `calibrate: auto` means here. `stored` says whether the case came with its outputs."""
        provider = self.setup.provider
        if provider.compiles or self.arithmetic.reduced:
            return Role.BOUND_ONLY if provider.rounding_measured else Role.EITHER
        return Role.RECORD_ONLY if stored and not self.case.reduced else Role.EITHER_WITH_WARNING

    def timed_as(self, mode: Mode) -> "Pair":
        """Return the pair in this timing mode, as far as its provider and its options allow."""
        if self.concurrency or self.phase:  # threads cannot share tensors on the device, and tokens go by the host
            return replace(self, mode=Mode.END_TO_END)
        return replace(self, mode=self.setup.provider.timing_mode(mode, self.options))

    @property
    def variant(self) -> dict[str, Any]:
        """What sets this result apart from others of its case and target. Defaults are left out."""
        mode = None if self.mode is Mode.END_TO_END else self.mode.value
        level = None if self.optimisation == "all" else self.optimisation
        chosen = {
            "batch": self.batch,
            "dims": self.dims,
            "data_set": self.data_set,
            "phase": self.phase,
            "concurrency": self.concurrency,
            "timing_mode": mode,
            "optimisation": level,
            "options": self.options,
        }
        chosen["session"] = self.session_settings
        precision = {"tf32": self.tf32} if self.setup.provider.has_tf32 else {}
        return precision | {key: value for key, value in chosen.items() if value}


Plan = list[list[Pair]]  # the pairs of each case, which stay together because they share its reference


def key_of(pairs: list[Pair]) -> tuple[str, str]:
    """Identify the case of these pairs within a plan."""
    return pairs[0].spec, pairs[0].case.id


def check_suite_options(suites: Sequence[Suite]) -> None:
    """Raise UserError for a bad provider option or session setting in a model list."""
    for case in (case for suite in suites for case in suite.cases):
        _own_settings(case)
        check_options(options := _own_options(case))
        for option in options:
            if option.loads_code:
                raise option.error("a model list cannot name a library to load. Give this with --option.")
            if option.key.endswith(_DEVICE_KEYS):
                raise option.error(f"a GPU is chosen for the whole run. Use --option TARGET:{option.key}=...")


@dataclass(frozen=True)
class Planner:
    """Makes the pairs of a run."""

    setups: Sequence[Setup]
    policy: Policy
    settings: Settings

    def plan(self, suites: Sequence[Suite]) -> Plan:
        """Pair each case with each target, and warn of options that no target takes."""
        for option in self.settings.options:
            if not any(setup.target.is_named_by(option.target) for setup in self.setups):
                log.warning("--option %s is not used, because this run has no such target", option)
        for setup in self.setups:
            if self.settings.concurrency and not setup.provider.thread_safe:
                log.warning("--concurrency leaves out %s, whose session is for one thread", setup.target.name)
            if (self.settings.session_settings or self.settings.custom_ops) and not setup.provider.uses_onnxruntime:
                log.warning("%s does not use ONNX Runtime, so it gets no --session or --custom-ops", setup.target.name)
        if not (self.settings.targets or self.settings.ray):  # only now are the targets known
            cases = [case for suite in suites for case in suite.cases]
            require_targets(cases, self.settings.patterns, [setup.target.name for setup in self.setups])
        return list(filter(None, (self._pairs(suite.spec, case) for suite in suites for case in suite.cases)))

    def with_files(self, pairs: list[Pair], case: Case) -> list[Pair]:
        """Make a case's pairs again, now that its files are downloaded or generated."""
        pairs = pairs if case == pairs[0].case else self._pairs(pairs[0].spec, case)
        if case.problem or not pairs:
            return pairs
        pairs = self.at_each_size(pairs)
        shared, counts = [pair for pair in pairs if pair.setup.provider.thread_safe], self.settings.concurrency
        if self.settings.timed or self.settings.timed_later:
            pairs = _with_further_timings(pairs)
        return pairs + [replace(pair, concurrency=count, mode=Mode.END_TO_END) for count in counts for pair in shared]

    def at_each_size(self, pairs: list[Pair]) -> list[Pair]:
        """Give a case's pairs at each size of --dim and of --batch-sizes. Stored data keeps its own pairs too.

        A result is named by its sizes, unless it is the only one of a case with no data.
        """
        spec, case, settings = pairs[0].spec, pairs[0].case, self.settings
        if settings.dims:
            combinations = settings.combinations(sweeps.dimensions(case) or ())
            if not case.data_sets:
                drawn, pairs = pairs, []
            else:
                drawn = self._pairs(spec, sweeps.without_data(case)) if any(combinations) else []
            named = bool(pairs) or len(combinations) > 1
            pairs = pairs + [
                replace(pair, dims=dims if named else {}, draws=replace(pair.draws, dims=dims))
                for dims in combinations
                for pair in drawn
            ]
        if settings.batch_sizes and sweeps.takes_batches(case, pairs[-1].draws.dims):
            pairs = pairs + [replace(pair, batch=batch) for batch in settings.batch_sizes for pair in pairs]
        return pairs

    def _pairs(self, spec: str, case: Case) -> list[Pair]:
        own: list[Rule] = []
        try:
            own = read_model_config(case.config) if case.config.is_file() else []
        except UserError as error:
            case = replace(case, problem=str(error))
        opset = case.opset or model_file.opset(case.model)
        setups = (setup for setup in self.setups if self.settings.wants(case, setup.target))
        return [self._pair(spec, case, setup, own, opset) for setup in setups]

    def _pair(self, spec: str, case: Case, setup: Setup, own: list[Rule], opset: int | None) -> Pair:
        target = setup.target
        options = options_for(target, [*_own_options(case), *self.settings.options])
        tf32 = setup.tf32 and options.get("use_tf32") != "0"
        scope = Scope(
            case=case.id,
            target=target.name,
            target_aliases=target.aliases,
            gpu=setup.gpu.name if setup.gpu else None,
            capability=(setup.gpu and setup.gpu.capability) or None,
            tf32=tf32,
            onnxruntime=setup.environment.onnxruntime,
            opset=opset,
            suite=case.suite,
            former_case=case.former_id,
            case_aliases=case.aliases,
        )
        decision = self.policy.decide(scope, own)
        for rule in self.policy.for_outputs_of_one_case(decision):
            case = _with_outputs_of(rule, case)
        optimisation = self.settings.optimisation if setup.provider.uses_onnxruntime else "all"
        pair = Pair(spec, case, setup, decision, options, tf32, Mode.END_TO_END, optimisation, opset)
        if (given := [*_own_settings(case), *self.settings.session_settings]) and setup.provider.uses_onnxruntime:
            pair = replace(pair, session_settings=merged(given))
        if not case.data_sets or self.settings.deep:
            dims, resize = {} if case.data_sets else dict(self.settings.dims), not setup.provider.compiles
            draws = Choices(case.hints, dims, read_config(case.model), self.settings.deep, resize, case.state)
            pair = replace(pair, draws=draws)
        return pair.timed_as(self.settings.timing_mode) if self.settings.timed or self.settings.timed_later else pair


def _with_further_timings(pairs: list[Pair]) -> list[Pair]:
    """Put after each of a case's pairs those that only time it: a decoder's phases, or else other stored shapes."""
    if all(pair.decision.action == "skip" for pair in pairs):
        return pairs
    case, planned = pairs[0].case, dict[tuple[str, str], Pair]()
    decoder = sweeps.decoder_of(case)
    shapes = {} if decoder or pairs[0].spec in GENERATED else sweeps.other_shapes(case)
    for pair in pairs:
        provider, further = pair.setup.provider, []
        if decoder and provider.uses_onnxruntime and not provider.compiles:
            dims, length = sweeps.prompt_sizes(decoder, pair.draws.dims)
            # A split export's prompt goes to another file, of which this pair has no FP16 copy.
            phases = [DECODE] if pair.needs_fp16_model and decoder.first != decoder.model else PHASES
            further = [
                replace(pair, dims=dims, prompt_length=length, phase=each, mode=Mode.END_TO_END) for each in phases
            ]
        elif not (pair.dims or pair.batch or (pair.fp16_case and pair.fp16_case.data_sets)):
            further = [replace(pair, data_set=name, data_set_place=place) for place, name in shapes.items()]
        for each in [pair] if pair.decision.action == "skip" else [pair, *further]:
            planned.setdefault((each.label, each.setup.target.name), each)
    return list(planned.values())


def _with_outputs_of(rule: Rule, case: Case) -> Case:
    """Give a case a problem if its rule names none of its outputs, which a download shows only now."""
    outputs = sorted(model_file.port_names(case.model)[1])
    if case.problem or not outputs or any(map(rule.covers, outputs)):
        return case
    glob = rule.outputs[0]
    return replace(case, problem=f"{rule.source}: no output is named '{glob}'. {suggestion(glob, outputs)}")


def _own_settings(case: Case) -> list[Setting]:
    settings = []
    for key, value, place in case.session_settings:
        try:
            settings.append(read_setting(key, value, in_a_list=True))
        except ValueError as error:
            raise UserError(f"{place}: {error}.") from None
    return settings


def _own_options(case: Case) -> list[Option]:
    return [option for text, place in case.options for option in parse_option(text, place)]
