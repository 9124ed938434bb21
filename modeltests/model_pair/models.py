"""Set up the two sides: each a model, a build and a target, and which of its ports stand for which of the other's."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import onnx

from modeltests.backends.failures import TaskFailed
from modeltests.backends.provider import HOST
from modeltests.backends.registry import TARGETS
from modeltests.backends.targets import Target
from modeltests.common.errors import UserError
from modeltests.gate.builds import with_its_provider
from modeltests.options.settings import Settings
from modeltests.runner import machine
from modeltests.runner.pair_session import PairSession, open_pair_session
from modeltests.runner.plan import Pair, Planner
from modeltests.runner.rule_names import with_rule_names
from modeltests.suites.case import Case
from modeltests.suites.data.data_sets import Ports, Signature, read_signature
from modeltests.suites.data.values import converted, described, dims_of, dtype_of, write_data_set
from modeltests.suites.state.finding import find_state
from modeltests.suites.state.loop import Loop
from modeltests.suites.state.stateful import Feed, Stateful
from modeltests.suites.suite import Suite
from modeltests.worker.parent.pool import Pool

BASE, NEW = 0, 1


@dataclass(frozen=True)
class Side:
    """One model, on the workers of one build and on one target."""

    pair: Pair
    pool: Pool
    settings: Settings
    signature: Signature
    input_names: dict[str, str]  # the base's name for each of its inputs
    output_names: dict[str, str]  # its own name for each of the base's outputs
    is_new: bool
    subject: str  # what the two sides differ in: "model" or "build"
    decoder: Stateful | None = None  # if its samples are only tokens, and its one answer is its logits
    carried: dict[str, str] = field(default_factory=dict)  # of a streaming model: the output that feeds each input

    @property
    def name(self) -> str:
        return f"the new {self.subject}" if self.is_new else "the base"

    @property
    def decoder_file(self) -> Path | None:
        """The file from which a worker learns the same. A trial or a conversion has no configuration beside it."""
        return self.decoder.model if self.decoder else None

    def session(self) -> AbstractContextManager[PairSession]:
        """Open a session with a scratch folder of its own."""
        return open_pair_session(self.pool, self.pair, self.settings)

    def with_model(self, model: Path) -> "Side":
        """Return this side with another model, whose ports have the same names."""
        pair = replace(self.pair, case=replace(self.pair.case, model=model))
        return replace(self, pair=pair, signature=read_signature(model))

    def write_sample(self, folder: Path, sample: Mapping[str, Any]) -> Path:
        """Write a sample as a data set of this side's model, and return the folder."""
        ports = self.signature.inputs
        inputs = {own: sample[name] for own, name in self.input_names.items()}
        if self.decoder:
            inputs = Loop(self.decoder).feeds(inputs[self.decoder.tokens])
        values = [converted(inputs[port.name], port, "a sample") for port in ports]
        write_data_set(folder, "input", ports, values)
        return folder

    def limited_to(self, seconds: float) -> "Side":
        """Return this side with no more time than this for a task."""
        return replace(self, settings=replace(self.settings, timeout_s=min(self.settings.timeout_s, max(seconds, 0.1))))

    @contextmanager
    def blamed(self) -> Iterator[None]:
        """Raise SideFailed for a task that fails in the block."""
        try:
            yield
        except TaskFailed as failure:
            raise SideFailed(self, failure) from None


class SideFailed(Exception):
    """A side could not be run."""

    def __init__(self, side: Side, failure: TaskFailed) -> None:
        super().__init__(f"{side.name} could not be run: {failure.status.value}: {failure}")
        self.side = NEW if side.is_new else BASE


def claim(sides: Sequence[Side]) -> AbstractContextManager[object]:
    """Claim the sides' device for work. A claim on the host keeps timings off every other device too."""
    devices = {side.pair.setup.device for side in sides}
    return sides[BASE].pool.lock.shared(devices.pop() if len(devices) == 1 else HOST)


def sameness(sides: Sequence[Side]) -> list[str]:
    """Say whether the two sides are one and the same, which proves nothing. Two paths may lead to one build."""
    base, new = (side.pair for side in sides)
    builds = [replace(pair.setup.environment, python=None, numpy=None, onnx=None) for pair in (base, new)]
    if base.setup.target != new.setup.target or not base.case.model.samefile(new.case.model):
        return []
    if sides[NEW].subject == "model":
        return ["both sides are the same file on the same target. Give --new another, or -e two targets"]
    return ["both sides have the same build of ONNX Runtime. Give --new another"] if builds[BASE] == builds[NEW] else []


def find_decoders(models: Sequence[Path], *, required: bool) -> Sequence[Stateful | None]:
    """Describe both models as decoders of text, or neither. Raises UserError if they must be, or differ in tokens."""
    found = []
    for model in models:
        state = find_state(model)
        if not (state and any(port.feed is Feed.TOKENS for port in state.ports)):
            why = "it is no decoder that takes tokens and a cache. Export it with its cache, or give --samples"
        elif state.after_encoder or state.first != state.model or state.one_token or (state.fixed_batch or 1) > 1:
            why = "it cannot take a prompt on its own. Give a merged decoder that has no encoder, or --samples"
        else:
            found.append(state)
            continue
        if required:
            raise UserError(f"{model}: --text does not apply, because {why}.")
        return [None, None]
    base, new = (each.vocabulary for each in found)
    if base and new and base != new:
        sizes = f"{models[BASE]} has {base} tokens, and {models[NEW]} has {new}"
        raise UserError(f"the two models have different vocabularies: {sizes}. Compare two forms of one model.")
    return found


def set_up(
    models: Sequence[Path],
    decoders: Sequence[Stateful | None],
    settings: Settings,
    pools: Sequence[Pool],
    notes: list[str],
) -> list[Side]:
    """Match the ports of the two models, and prove that their targets work. Raises UserError or CaseError."""
    base, new = map(read_signature, models)
    ours, theirs = decoders
    carried = {}
    if ours and theirs:
        inputs, outputs = {ours.tokens: theirs.tokens}, {ours.logits: theirs.logits}
    else:
        inputs = _matched("inputs", base.inputs, new.inputs, models, notes)
        outputs = _matched("outputs", base.outputs, new.outputs, models, notes)
        _check_inputs(base.inputs, {port.name: port for port in new.inputs}, inputs, models)
        if (state := find_state(models[BASE])) and not state.is_decoder:
            carried = {each.input: each.output for each in state.carried}
    pairs, subject = _pairs(models, settings, pools), "model" if pools[BASE] is pools[NEW] else "build"
    same_inputs, same_outputs = ({name: name for name in ports} for ports in (inputs, outputs))
    own_inputs = {own: name for name, own in inputs.items()}
    own_carried = {inputs[name]: outputs[output] for name, output in carried.items()}
    return [
        Side(pairs[BASE], pools[BASE], settings, base, same_inputs, same_outputs, False, subject, ours, carried),
        Side(pairs[NEW], pools[NEW], settings, new, own_inputs, outputs, True, subject, theirs, own_carried),
    ]


def _targets(settings: Settings, pools: Sequence[Pool]) -> list[Target]:
    """Choose each side's target: the one that -e names, or else a plugin's, or else the CPU."""
    targets = settings.targets
    for pool in reversed(pools):
        if not targets and (pool.build.plugin or settings.plugins):
            targets = with_its_provider(pool, [])[:1]
    targets = targets or [TARGETS["cpu"]]
    chosen = [targets[0], targets[-1]]
    for pool, target in zip(pools, chosen, strict=True):
        if pool.build.plugin:
            with_its_provider(pool, [target])
    return chosen


def _pairs(models: Sequence[Path], settings: Settings, pools: Sequence[Pool]) -> list[Pair]:
    targets = _targets(settings, pools)
    settings = replace(settings, targets=list(dict.fromkeys(targets)))
    places = dict.fromkeys(zip(pools, targets, strict=True))
    setups = [machine.set_up(pool, machine.survey(pool, settings.targets), target, settings) for pool, target in places]
    cases = [Case("qualify", path.parent.name if path.stem == "model" else path.stem, path) for path in models]
    suites = with_rule_names([Suite(str(case.model), [case]) for case in cases], settings)
    base, new = Planner(setups, settings.policy(), settings).plan(suites)
    if problem := base[0].case.problem or new[0].case.problem:
        raise UserError(problem)
    return [base[0], new[-1]]


def _matched(role: str, base: Ports, new: Ports, models: Sequence[Path], notes: list[str]) -> dict[str, str]:
    """Give the candidate's name for each of the base's ports: the same, or else that of the next one left over."""
    ours, theirs = [port.name for port in base], [port.name for port in new]
    lost, added = [name for name in ours if name not in theirs], [name for name in theirs if name not in ours]
    if len(lost) != len(added) and (lost or role == "inputs"):
        found = f"{models[NEW]} has the {role} {theirs}, and {models[BASE]} has {ours}"
        raise UserError(f"{found}. Export both with the same {role}.")
    if added:
        how = f"stand for the base's {lost}, by position" if lost else "are not compared, since the base lacks them"
        notes.append(f"the new model's {role} {added} {how}")
    return {name: name for name in ours} | dict(zip(lost, added, strict=False))


def _check_inputs(
    base: Ports, new: dict[str, onnx.ValueInfoProto], names: dict[str, str], models: Sequence[Path]
) -> None:
    if not base:
        raise UserError(f"{models[BASE]}: it has no inputs, so it can have no samples. Use `modeltests run`.")
    for ports in ((port, new[names[port.name]]) for port in base):
        for model, port in zip(models, ports, strict=True):
            if not port.type.HasField("tensor_type"):
                raise UserError(f"{model}: its input '{port.name}' is no tensor. Only tensors can be samples.")
        kinds = {"float" if "float" in (kind := dtype_of(port.type).name) else kind.strip("u123468") for port in ports}
        ours, theirs = (dims_of(port.type) for port in ports)
        fits = ours is None or theirs is None or len(ours) == len(theirs)
        fits &= all(None in sizes or len({*sizes}) == 1 for sizes in zip(ours or (), theirs or (), strict=False))
        if len(kinds) > 1 or not fits:
            found = f"the input '{ports[BASE].name}' is {described(ports[BASE].type)} in {models[BASE]}"
            remedy = "Export both with inputs of one shape, which may differ only in precision."
            raise UserError(f"{found}, and {described(ports[NEW].type)} in {models[NEW]}. {remedy}")
