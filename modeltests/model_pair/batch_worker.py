"""Keep one session open, and run batches of samples through it."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp
from typing import Any

import numpy as np

from modeltests.accuracy.fp16.emulation import first_overflow
from modeltests.accuracy.steps.answers import on_the_cpu
from modeltests.accuracy.steps.script import Call, by_file, in_types_of
from modeltests.backends.session import Placement, Session, SessionRequest
from modeltests.common.errors import CaseError
from modeltests.model_pair import true_fp16
from modeltests.model_pair.samples import batches
from modeltests.model_pair.samples.batches import Batch
from modeltests.model_pair.tasks import FindOverflow, OpenedStream, OpenStream, RunBatch, RunSteps
from modeltests.suites.data.data_sets import Signature, read_signature
from modeltests.suites.data.values import converted
from modeltests.suites.state.draws import STEPS
from modeltests.suites.state.finding import find_state
from modeltests.suites.state.loop import Loop, Run
from modeltests.suites.state.stateful import Stateful
from modeltests.worker.opening import open_for
from modeltests.worker.tasks import Progress

_PROFILED_RUNS = 4  # a profile leaves out the first three
Values = dict[str, Any]

_held: list[tuple[Session, Signature, OpenStream, Values]] = []  # the last is the state that is carried


def open_stream(task: OpenStream, progress: Progress) -> OpenedStream:
    """Open the session, run the first batch, and report where the nodes ran. That ends the tracing, which is slow."""
    progress(f"loading {task.session.model}")
    signature = read_signature(task.session.model)
    first = list(feeds(batches.read(task.first.inputs), signature, task.input_names, task.decoder))
    named = [(f"sample {number}", each) for number, each in enumerate(first)]
    operators = _operators_run(task.session, signature, named[:1]) if task.counts_operators else {}
    not_emulated = ""
    try:
        folder = task.first.outputs.with_suffix(".emulation")
        if task.emulates_fp16 and (emulation := true_fp16.emulation_of(task.session, folder)):
            _held[:] = [(open_for(emulation, signature, lambda: named).session, signature, task, {})]
            run_batch(task.first, progress)
            placement = Placement({task.session.target.provider: operators})
            return OpenedStream(task.session, placement, [], operators, emulation)
    except Exception as error:  # no fault of the model's, whose own session is tried next
        not_emulated = str(error) or type(error).__name__
    session, request, warnings, _ = open_for(task.session, signature, lambda: named, trace=True)
    _held[:] = [(session, signature, task, {})]
    run_batch(task.first, progress)
    return OpenedStream(request, session.placement(), warnings, operators, not_emulated=not_emulated)


def _operators_run(request: SessionRequest, signature: Signature, sample: list[tuple[str, Values]]) -> dict[str, int]:
    """Count the nodes in a profile. A placement will not do, since it is recorded before most fusions."""
    session = open_for(replace(request, profiled=True, shares_cores=True), signature, lambda: sample).session
    for _ in range(_PROFILED_RUNS):
        session.run(sample[0][1])
    return dict(Counter(node.operator for node in session.node_times()[0] if not node.compiled))


def run_batch(task: RunBatch, progress: Progress) -> None:
    """Run each sample on its own, since a quantised model's answer may depend on the others in its batch."""
    ((session, signature, opened, state),) = _held
    progress(f"running {opened.session.model} on {task.name}")
    samples = feeds(batches.read(task.inputs), signature, opened.input_names, opened.decoder)
    outputs = [port.name for port in signature.outputs]
    if opened.decoder and (decoder := find_state(opened.decoder)):

        def run(_: Path, inputs: Values) -> Values:
            return dict(zip(outputs, session.run(inputs), strict=True))

        logits = [_logits(run, decoder, each[decoder.tokens], task.in_steps) for each in samples]
        batches.write(task.outputs, {decoder.logits: batches.column(logits)})
        return
    answers = []
    for inputs in samples:
        fitting = {name: value for name, value in state.items() if value.shape == inputs[name].shape}
        answers.append(session.run(inputs | fitting))
        for name, output in opened.carried.items():
            state[name] = answers[-1][outputs.index(output)].astype(inputs[name].dtype)
    columns = {
        port.name: batches.column([_as_tensor(value, port.name) for value in values])
        for port, values in zip(signature.outputs, zip(*answers, strict=True), strict=True)
    }
    batches.write(task.outputs, columns)


def run_steps(task: RunSteps, progress: Progress) -> None:
    """Open each of the decoder's files, and run the tokens both ways."""
    progress(f"running {task.session.model} token by token")
    decoder = find_state(task.decoder)
    assert decoder
    tokens = np.tile(task.tokens, (decoder.fixed_batch or 1, 1))

    def open_file(file: Path) -> Call:
        model = task.session.model if file == task.decoder else file
        request = replace(task.session, model=model, scratch=Path(mkdtemp(dir=task.outputs.parent)), shares_cores=True)
        return in_types_of(model, open_for(request, read_signature(model), lambda: calls_to(file)).session.run)

    def calls_to(file: Path) -> list[tuple[str, Values]]:  # for a provider that builds an engine to fit
        calls, cpu = [], on_the_cpu(task.outputs.parent)

        def recorded(called: Path, inputs: Values) -> Mapping[str, Any]:
            if called == file:
                calls.append(("a step", inputs))
            return cpu(called, inputs)

        both_ways(recorded)
        return calls

    def both_ways(run: Run) -> list[Any]:
        return [_logits(run, decoder, tokens, in_steps)[0] for in_steps in (False, True)]

    at_once, in_steps = both_ways(by_file(open_file))
    batches.write(task.outputs, {"at_once": at_once[-len(in_steps) :], "in_steps": in_steps})


def _logits(run: Run, decoder: Stateful, tokens: Any, in_steps: bool) -> Any:
    """Give the logits at each position that has a next token, or in steps at the last of them. The cache stays here."""
    loop, length = Loop(decoder), tokens.shape[1]

    def step(part: Any) -> Any:
        logits = _as_tensor(loop.step(run, part)[decoder.logits], decoder.logits)
        if logits.shape[:-1] != part.shape:
            raise CaseError(f"'{decoder.logits}' is {list(logits.shape)}. Export it with logits for every token")
        return logits

    if not in_steps:
        return step(tokens)[:, :-1]
    prompt = max(length - 1 - STEPS, math.ceil(length / 4))
    step(tokens[:, :prompt])
    return np.concatenate([step(tokens[:, at : at + 1]) for at in range(prompt, length - 1)], axis=1)


def find_overflow(task: FindOverflow, progress: Progress) -> str:
    """Try the samples in turn, until a node overflows."""
    if not true_fp16.uses_fp16(task.model):
        return ""
    progress(f"looking for a node of {task.model} that overflows in FP16")
    for inputs in feeds(batches.read(task.inputs), read_signature(task.model), task.input_names, task.decoder):
        with TemporaryDirectory(dir=task.folder) as folder:
            if found := first_overflow(task.model, Path(folder, "graph"), inputs):
                return found
    return ""


def feeds(batch: Batch, signature: Signature, names: dict[str, str], decoder: Path | None) -> Iterator[Values]:
    """Yield each sample's inputs in the model's own types. `names` has the batch's name for each of its inputs."""
    if decoder and (state := find_state(decoder)):
        return (Loop(state).feeds(tokens) for tokens in batch[names[state.tokens]])
    typed = {}
    for port in signature.inputs:
        values = batch[names[port.name]]
        parts = [converted(each, port, "a sample") for each in (values if isinstance(values, list) else [values])]
        typed[port.name] = parts if isinstance(values, list) else parts[0]
    return (batches.sample(typed, index) for index in range(batches.size(batch)))


def _as_tensor(value: Any, name: str) -> Any:
    """Turn an output into a tensor of one of numpy's own types. Maps give their values, and a sequence is joined."""
    if isinstance(value, np.ndarray):
        return value if value.dtype.isbuiltin == 1 else value.astype(np.float32)
    if isinstance(value, dict):
        return np.array([value[key] for key in sorted(value)])
    if not isinstance(value, list):
        raise CaseError(f"its output '{name}' is empty, so it cannot be compared")
    parts = [_as_tensor(each, name) for each in value]
    return np.array(parts) if len({each.shape for each in parts}) < 2 else np.concatenate(parts, axis=None)
