"""Set up the two models: each on its target, and which of its ports stand for which of the other's."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import onnx

from modeltests.backends.failures import TaskFailed
from modeltests.backends.provider import HOST
from modeltests.backends.registry import TARGETS
from modeltests.common.errors import UserError
from modeltests.options.settings import Settings
from modeltests.runner import machine
from modeltests.runner.plan import Pair, Planner
from modeltests.runner.plugins import targets_of
from modeltests.runner.rule_names import with_rule_names
from modeltests.suites.case import Case
from modeltests.suites.data.data_sets import Ports, Signature, read_signature
from modeltests.suites.data.values import described, dims_of, dtype_of
from modeltests.suites.suite import Suite
from modeltests.worker.parent.pool import Pool

BASE, NEW = 0, 1


@dataclass(frozen=True)
class ModelOnTarget:
    """One model on its target."""

    pair: Pair
    signature: Signature
    input_names: dict[str, str]  # the base's name for each of its inputs
    output_names: dict[str, str]  # its own name for each of the base's outputs


class SideFailed(Exception):
    """A model could not be run."""

    def __init__(self, side: int, failure: TaskFailed) -> None:
        super().__init__(f"{('the base', 'the new model')[side]} could not be run: {failure.status.value}: {failure}")
        self.side = side


@contextmanager
def on(side: int) -> Iterator[None]:
    """Blame this side for a task that fails in the block."""
    try:
        yield
    except TaskFailed as failure:
        raise SideFailed(side, failure) from None


def device_of(sides: Sequence[ModelOnTarget]) -> str:
    """Name the device to claim. A claim on the host keeps timings off every other device too."""
    devices = {side.pair.setup.device for side in sides}
    return devices.pop() if len(devices) == 1 else HOST


def set_up(models: Sequence[Path], settings: Settings, pool: Pool, notes: list[str]) -> list[ModelOnTarget]:
    """Match the ports of the two models, and prove that their targets work. Raises UserError or CaseError."""
    base, new = map(read_signature, models)
    inputs = _matched("inputs", base.inputs, new.inputs, models, notes)
    outputs = _matched("outputs", base.outputs, new.outputs, models, notes)
    _check_inputs(base.inputs, {port.name: port for port in new.inputs}, inputs, models)
    pairs = _pairs(models, settings, pool)
    names = [({name: name for name in inputs}, {name: name for name in outputs})]
    names += [({own: name for name, own in inputs.items()}, outputs)]
    return [
        ModelOnTarget(pair, signature, *own) for pair, signature, own in zip(pairs, (base, new), names, strict=True)
    ]


def _pairs(models: Sequence[Path], settings: Settings, pool: Pool) -> list[Pair]:
    targets = settings.targets or (targets_of(machine.survey(pool, []).plugins) if settings.plugins else [])[:1]
    settings = replace(settings, targets=targets or [TARGETS["cpu"]])
    setups = machine.set_up_all(pool, machine.survey(pool, settings.targets), settings)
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
