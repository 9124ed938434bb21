"""Turn a phase of a decoder into one call that can be timed: reading the prompt, or the few tokens after it."""

import copy
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from modeltests.accuracy.validation import judge
from modeltests.backends.registry import load_backend, provider_of
from modeltests.backends.session import Cache, Session
from modeltests.common.errors import CaseError
from modeltests.results.records import DECODE, OutputCheck
from modeltests.suites.data.data_sets import DataSet, read_signature
from modeltests.suites.state.finding import find_state
from modeltests.suites.state.loop import Loop, Run, Values
from modeltests.suites.state.sharing import shared_buffers
from modeltests.suites.state.stateful import Stateful
from modeltests.timing.tasks import Measure


class Phase:
    """A decoder, run as a generator runs it. Its tokens are fixed, so every call covers the same positions."""

    def __init__(self, task: Measure, session: Session, inputs: Values) -> None:
        """Take the task's open session, and the inputs of a prompt. Raises CaseError."""
        request, stateful = task.session, _decoder(task)
        self._task, self._stateful, self._decodes = task, stateful, task.phase == DECODE
        rows, length = len(inputs[stateful.tokens]), task.prompt or _prompt_length(stateful, inputs)
        total = length + task.steps if self._decodes else length
        stateful.require_room(rows, total, task.free_bytes, at_once=length)
        self.prompt, self._later = np.split(_tokens(stateful, inputs[stateful.tokens], total), [length], axis=1)
        self.input_shapes = {stateful.tokens: [rows, length]}
        self.tokens_at_once = rows if self._decodes else rows * length  # that one latency stands for

        sessions = {stateful.model: session}
        if stateful.first != stateful.model:
            sessions[stateful.first] = load_backend(request.target).open_session(replace(request, model=stateful.first))
        self.session = session if self._decodes else sessions[stateful.first]  # the one that is timed
        cache = Cache(stateful.logits, shared_buffers(request.model, stateful, rows, total))
        self._plain = _by_name({file: each.run for file, each in sessions.items()})
        self._bound = _by_name({file: each.keeping(cache) for file, each in sessions.items()})
        self._empty = Loop(stateful, inputs)
        self._empty.feeds(self.prompt)  # it makes the first state, which no sample should pay for
        self._first: list[Any] = []

    def start(self) -> None:
        """Read the prompt, and remember where it ends."""
        self._after_prompt, logits = self._read_prompt(self._bound)
        if not self._decodes:
            self._first = logits

    def call(self) -> list[Any]:
        """Run the phase once, and give the logits from which each of its tokens would be chosen."""
        if not self._decodes:
            return self._read_prompt(self._bound)[1]
        logits = self._one_by_one(copy.copy(self._after_prompt), self._bound, self._later)
        self._first = self._first or logits
        return logits

    def checks(self, data: DataSet) -> list[OutputCheck]:
        """Hold the first call and one more to the logits of plain calls, within the bounds of the data set."""
        answers = {"first": self._first, "last": self.call()}
        loop, right = self._read_prompt(self._plain)
        if self._decodes:
            right = self._one_by_one(loop, self._plain, self._later)
        name, checks = self._stateful.logits, []
        for which, logits in answers.items():
            expected, actual = {name: np.stack(right, axis=1)}, {name: np.stack(logits, axis=1)}
            (check,) = judge(data, expected, actual, self._task.check)
            checks.append(replace(check, data_set=f"the {which} {self._task.phase} with a bound cache"))
        return checks

    def _read_prompt(self, run: Run) -> tuple[Loop, list[Any]]:
        loop = copy.copy(self._empty)
        if self._stateful.one_token:
            return loop, self._one_by_one(loop, run, self.prompt)[-1:]
        return loop, [self._step(loop, run, self.prompt)]

    def _one_by_one(self, loop: Loop, run: Run, tokens: Any) -> list[Any]:
        return [self._step(loop, run, tokens[:, place : place + 1]) for place in range(tokens.shape[1])]

    def _step(self, loop: Loop, run: Run, tokens: Any) -> Any:
        logits = loop.step(run, tokens)[self._stateful.logits]
        return logits[:, -1] if logits.ndim > 2 else logits


def _decoder(task: Measure) -> Stateful:
    """Describe the decoder as it is stored, since our copy in FP16 has none of its files beside it."""
    if provider_of(target := task.session.target).compiles:
        raise CaseError(f"{target.name} would build again as the cache grows, so it has no phases. Use cuda or cpu")
    may_be_a_copy = target.fp16 and not task.check.cast_floats
    model = task.check.model if may_be_a_copy and task.check.model else task.session.model
    stateful = find_state(model, task.state)
    if not stateful or not stateful.is_decoder:
        raise CaseError(f"{model} is no decoder with a cache, so it has no {task.phase} to time")
    return stateful


def _prompt_length(stateful: Stateful, inputs: Values) -> int:
    """Count a data set's tokens, or those in its cache if it is a later step's."""
    cached = [inputs[each.input].shape[each.grows] for each in stateful.carried if each.grows is not None]
    return int(max([inputs[stateful.tokens].shape[1], *cached]))


def _tokens(stateful: Stateful, given: Any, length: int) -> Any:
    """Go on from a data set's tokens with seeded ones."""
    tokens = np.random.RandomState(0).randint(stateful.vocabulary or 2, size=(len(given), length))
    if given.dtype.kind in "iu":  # and not embeddings
        tokens[:, : given.shape[1]] = given[:, :length]
    return tokens


def _by_name(calls: dict[Path, Callable[[Values], list[Any]]]) -> Run:
    """Join the calls of a decoder's files into what a loop takes."""
    names = {file: [port.name for port in read_signature(file).outputs] for file in calls}
    return lambda file, inputs: dict(zip(names[file], calls[file](inputs), strict=True))
