"""What a model with state is fed at each step, and how its outputs are laid out to be compared.

Every output is laid out with time as its first axis, so the right outputs up to any step are the start of the whole.
"""

from collections.abc import Callable, Iterator
from itertools import cycle, islice
from pathlib import Path
from typing import Any

import numpy as np

from modeltests.accuracy.comparing.elementwise import is_float
from modeltests.accuracy.comparing.outputs import Values
from modeltests.accuracy.steps.tasks import ALONE, AT_ONCE, PADDED, StepInputs
from modeltests.suites.data.data_sets import as_float_type, open_data_sets, read_signature
from modeltests.suites.data.values import dtype_of
from modeltests.suites.inputs.drawing import Drawer
from modeltests.suites.inputs.sizes import labels
from modeltests.suites.state.draws import PROMPT, STEPS, chunks
from modeltests.suites.state.finding import find_state
from modeltests.suites.state.loop import Loop, Run, padded

Call = Callable[[dict[str, Any]], list[Any]]  # one file of a model, as `Session.run`
_PADDING = 3  # tokens, in the second row of a padded batch
_MOST_PADDED = 128  # tokens in a prompt
_FEW_TOKENS = 100  # stand in for a vocabulary that is not known


def by_file(open_file: Callable[[Path], Call]) -> Run:
    """Give a function that runs any file of a model. A file is opened when it is first called."""
    opened = {}

    def run(file: Path, feeds: dict[str, Any]) -> dict[str, Any]:
        if file not in opened:
            opened[file] = open_file(file), read_signature(file)
        call, signature = opened[file]
        return dict(zip((port.name for port in signature.outputs), call(feeds), strict=True))

    return run


def in_types_of(model: Path, call: Call) -> Call:
    """Give a call that first turns FP32 and FP16 feeds into the type that the model declares."""
    tensors = (port for port in read_signature(model).inputs if port.type.HasField("tensor_type"))
    types = {port.name: dtype_of(port.type) for port in tensors}
    return lambda feeds: call(feeds | {name: as_float_type(feeds[name], types[name]) for name in types.keys() & feeds})


class Script:
    """The seeded tokens of a decoder, or the chunks of a streaming model."""

    def __init__(self, inputs: StepInputs) -> None:
        stateful = find_state(inputs.model, inputs.draws.state)
        assert stateful
        self.stateful, self._signature = stateful, read_signature(inputs.model)
        self._growing = {each.output: each.grows for each in stateful.carried if each.grows is not None}
        self.prompt, self.steps = 0, STEPS
        if not stateful.is_decoder:
            self._chunks = self._chunks_of(inputs)
            return
        asked = inputs.draws.dims.get(stateful.prompt_dimension, PROMPT)
        context = stateful.context or asked + STEPS
        self.prompt = 1 if stateful.one_token else max(1, min(asked, context - STEPS))
        self.steps = min(STEPS, context - self.prompt)
        self._tokens = np.random.RandomState(0).randint(stateful.vocabulary or _FEW_TOKENS, size=self.length)
        self._rows = stateful.fixed_batch or 1  # which all get the same tokens

    @property
    def can_pad(self) -> bool:
        """Whether a decoder takes a padded batch, and its prompt is neither too short nor too dear for one."""
        return bool(self.stateful.padding) and not self.stateful.fixed_batch and _PADDING < self.prompt <= _MOST_PADDED

    @property
    def length(self) -> int:
        return self.prompt + self.steps

    @property
    def prompt_mask(self) -> Any:
        """Which places of the padded batch's prompt hold a token."""
        return self._padded_prompt()[1].astype(bool)

    def _padded_prompt(self) -> tuple[Any, Any]:
        return padded(self.stateful, [self._tokens[: self.prompt], self._tokens[: self.prompt - _PADDING]])

    def _padded_places(self, step: int) -> list[int]:
        """Give the places in the sequence that the two rows are at in a step. The second lags by its padding."""
        if not step:
            return [*range(self.prompt), *range(self.prompt - _PADDING)]
        return [self.prompt + step - 1, self.prompt + step - 1 - _PADDING]

    def _chunks_of(self, inputs: StepInputs) -> list[dict[str, Any]]:
        if not inputs.data_sets:
            return list(chunks(Drawer.of(inputs.model, inputs.draws), self.stateful, STEPS + 1))
        stored = [data.inputs() for data in open_data_sets(inputs.data_sets, self._signature)[: STEPS + 1]]
        shapes = [[np.shape(value) for value in each.values()] for each in stored]
        alike = [each for each, own in zip(stored, shapes, strict=True) if own == shapes[0]]
        return list(islice(cycle(alike), STEPS + 1))

    def in_one_call(self, run: Run) -> dict[str, Any]:
        """Give a decoder's outputs for all its tokens at once, if each token gets one row of logits."""
        outputs = Loop(self.stateful).step(run, np.tile(self._tokens, (self._rows, 1)))
        laid_out = self._laid_out(outputs, self.length)
        if self._rows > 1 or len(laid_out.get(self.stateful.logits, ())) != self.length:
            return {}
        return self._as_answer(laid_out)

    def step_by_step(self, run: Run) -> dict[str, Any]:
        """Give the outputs of every step, with the state carried."""
        return self._as_answer(self.up_to(self.steps, ALONE, run))

    def _as_answer(self, laid_out: Values) -> dict[str, Any]:
        """Leave out a cache that has blanked its oldest tokens, since it does not show what it held earlier."""
        return {name: value for name, value in laid_out.items() if name not in self._growing or value[0].any()}

    def walk(self, way: str, run: Run) -> Iterator[dict[str, Any]]:
        """Step the model, which carries its own state. Yield what each step gives, laid out."""
        loop = Loop(self.stateful)
        if way == AT_ONCE:
            yield from self._split(loop.step(run, self._joined_chunks()))
        elif way == PADDED:
            logits = self.stateful.logits
            yield self._laid_out({logits: loop.step(run, *self._padded_prompt())[logits][self.prompt_mask]})
            for step in range(1, self.steps + 1):
                yield self._laid_out({logits: loop.step(run, self._tokens[self._padded_places(step), None])[logits]})
        elif self.stateful.is_decoder:
            for tokens in np.split(np.tile(self._tokens, (self._rows, 1)), range(self.prompt, self.length), axis=1):
                yield self._laid_out(loop.step(run, tokens), loop.length)
        else:
            yield from (self._laid_out(loop.step(run, chunk)) for chunk in self._chunks)

    def joined(self, steps: list[dict[str, Any]]) -> dict[str, Any]:
        """Give the growing state after the last of these steps, and the other outputs of them all."""
        every = (name for name in steps[-1] if name not in self._growing)
        return steps[-1] | {name: np.concatenate([step[name] for step in steps if name in step]) for name in every}

    def up_to(self, step: int, way: str, run: Run) -> dict[str, Any]:
        """Step the model as far as this, and join its outputs."""
        return self.joined(list(islice(self.walk(way, run), step + 1)))

    def calls(self, step: int, way: str, run: Run) -> list[tuple[Path, dict[str, Any], Values]]:
        """Step the model as far as this, and list the file, the feeds and the outputs of each call."""
        calls = []

        def recorded(file: Path, feeds: dict[str, Any]) -> Values:
            calls.append((file, feeds, run(file, feeds)))
            return calls[-1][2]

        self.up_to(step, way, recorded)
        return calls

    def expected(self, way: str, answer: Values, actual: Values) -> dict[str, Any]:
        """Cut the answer to the outputs that a way has given so far."""
        if way == PADDED:
            places = [place for step in range(self.steps + 1) for place in self._padded_places(step)]
            return {name: answer[name][places[: len(value)]] for name, value in actual.items()}
        return {name: answer[name][: len(value)] for name, value in actual.items() if name in answer}

    def as_given(self, name: str, laid_out: Any, like: Any) -> Any:
        """Give the end of a laid-out output the axes that it has in a call, which gave `like`."""
        if name in self._growing:
            return np.moveaxis(laid_out, 0, self._growing[name]).astype(like.dtype)
        return laid_out.ravel()[-like.size :].reshape(like.shape).astype(like.dtype)

    def all_at_once(self, laid_out: Any, like: Any) -> Any:
        """Give a streaming model's output for all chunks the axes that it has in one call, which gave `like`."""
        (axis,) = self._time_axes(like)
        shape = np.split(like, self.steps + 1, axis)[0].shape
        return np.concatenate(list(laid_out.reshape(-1, *shape)), axis).astype(like.dtype)

    def _time_axes(self, output: Any) -> list[int]:
        return [axis for axis, size in enumerate(np.shape(output)) if size and not size % (self.steps + 1)]

    def _laid_out(self, outputs: Values, length: int = 0) -> dict[str, Any]:
        """Lay out the floats that can be compared. A cache that holds only a window of the tokens cannot."""
        laid_out = {}
        for name, given in outputs.items():
            value = given.numpy() if hasattr(given, "numpy") else given  # it is on the device
            if not (isinstance(value, np.ndarray) and is_float(value.dtype) and value.size):
                continue
            value = value.astype(np.promote_types(np.float32, value.dtype) if value.itemsize > 2 else np.float32)
            if (axis := self._growing.get(name)) is None:
                if name == self.stateful.logits or not self.stateful.is_decoder:
                    laid_out[name] = value.reshape(-1, *value.shape[-1:])
            elif value.shape[axis] >= length > 0:  # a shared buffer has room to spare
                laid_out[name] = np.moveaxis(value, axis, 0)[:length]
        return laid_out

    def _joined_chunks(self) -> dict[str, Any]:
        """Join the chunks along their time axis: the only one with a name that is no batch's, and that no state has."""
        axes = {port.name: labels(port.type) for port in self._signature.inputs}
        of_state = {label for each in self.stateful.carried for label in axes.pop(each.input)}
        joined = dict(self._chunks[0])
        for name, own in axes.items():
            times = [label for label in own if label and label not in of_state and "batch" not in label.lower()]
            if len(times) == 1:
                joined[name] = np.concatenate([chunk[name] for chunk in self._chunks], own.index(times[0]))
            elif np.asarray(joined[name]).dtype.kind != "f":
                raise ValueError(f"'{name}' may count the frames of a chunk")
            elif not all(np.array_equal(chunk[name], joined[name]) for chunk in self._chunks):
                raise ValueError(f"'{name}' has no time axis")
        return joined

    def _split(self, outputs: Values) -> Iterator[dict[str, Any]]:
        """Cut the outputs of one call on all the chunks into those of each step."""
        steps = self.steps + 1
        parts = {}
        for name in outputs.keys() - {each.output for each in self.stateful.carried}:
            if len(axes := self._time_axes(outputs[name])) == 1:
                parts[name] = np.split(outputs[name], steps, axes[0])
        return (self._laid_out({name: each[step] for name, each in parts.items()}) for step in range(steps))
