"""The places that samples come from. Each gives batches that are keyed by the base's inputs, and perhaps `labels`."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from itertools import count, islice
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from modeltests.common.errors import UserError
from modeltests.model_pair.samples import batches, folders
from modeltests.model_pair.samples.batches import Batch
from modeltests.suites.data import npz
from modeltests.suites.data.arrays import load_arrays
from modeltests.suites.data.data_sets import Signature, open_data_sets
from modeltests.suites.data.npz import LABELS
from modeltests.suites.data.values import dims_of, dtype_of, fitted, read_value
from modeltests.suites.inputs.choices import Choices
from modeltests.suites.inputs.drawing import Drawer
from modeltests.suites.inputs.recipes import usual
from modeltests.suites.inputs.sizes import dimension_names

DRAWS = 500  # enough to show an agreement of 99%
Named = tuple[str, Mapping[str, Any]]  # one sample, after its name


class Source:
    """Samples for one model. Whatever does not fit it raises UserError or CaseError."""

    def __init__(self, place: str, signature: Signature, spare: Sequence[str] = ()) -> None:
        """`spare` names the arrays that are passed on if they are there, as the labels are."""
        self.place, self.notes, self._signature, self._spare = place, list[str](), signature, (*spare, LABELS)

    def take(self, most: int) -> tuple[list[str], Batch]:
        """Give the names and the values of the next samples. At the end there are no names."""
        raise NotImplementedError

    def note(self, text: str) -> None:
        """Add a note once."""
        if text not in self.notes:
            self.notes.append(text)

    def _keys(self, stored: Collection[str], place: str) -> dict[str, str]:
        """Find the key for each input, and for the labels. A model's only input takes the only array."""
        inputs, arrays = (
            [port.name for port in self._signature.inputs],
            [key for key in stored if key not in self._spare],
        )
        keys = {name: name for name in (*inputs, *self._spare) if name in stored}
        if len(inputs) == len(arrays) == 1 and inputs[0] not in keys:
            keys[inputs[0]] = arrays[0]
        if lacking := [name for name in inputs if name not in keys]:
            found = f"it has {list(stored)}, and nothing for the input '{lacking[0]}'"
            raise UserError(f"{place}: {found}. Name an array after each of {inputs}, and the labels '{LABELS}'.")
        if unused := [key for key in stored if key not in keys.values()]:
            self.note(f"these are neither inputs nor '{LABELS}', and are not used: {', '.join(map(str, unused))}")
        return keys

    def _fitted(self, stacks: Batch, place: str) -> Batch:
        """Give stacks of samples the model's batch axis if they lack it, and check them against its inputs."""
        for port in self._signature.inputs:
            dims, stack = dims_of(port.type), stacks[port.name]
            if dims and stack.ndim == len(dims):
                stacks[port.name] = stack = stack[:, None]
            fitted(stack[0, ...], port, f"a sample of {place}")
        return stacks


class Arrays(Source):
    """An .npz file, with one array for each input and the samples along the first axis."""

    def __init__(
        self, stack: ExitStack, path: Path, signature: Signature, scratch: Path, spare: Sequence[str] = ()
    ) -> None:
        super().__init__(str(path), signature, spare)
        stored = npz.open_arrays(stack, path, scratch)
        keys = self._keys(stored, self.place)
        self._arrays, self._taken = {name: stored[key] for name, key in keys.items()}, 0
        self._count = batches.common_length({key: stored[key].shape for key in keys.values()}, self.place)

    def take(self, most: int) -> tuple[list[str], Batch]:
        """Read the next rows of each array."""
        start, self._taken = self._taken, min(self._count, self._taken + most)
        if start == self._taken:
            return [], {}
        stacks = {name: rows[start : self._taken] for name, rows in self._arrays.items()}
        return [f"sample {number}" for number in range(start, self._taken)], self._fitted(stacks, self.place)


class OneByOne(Source):
    """Samples that come singly, and may differ in shape."""

    def __init__(
        self, place: str, signature: Signature, take: Callable[[int], list[Named]], spare: Sequence[str]
    ) -> None:
        super().__init__(place, signature, spare)
        self._take, self._has_labels = take, dict[bool, str]()

    def take(self, most: int) -> tuple[list[str], Batch]:
        """Check the next samples, and stack them where they are alike."""
        taken = self._take(most)
        samples = [self._checked(f"{self.place}: {name}", values) for name, values in taken]
        columns = {key: batches.column([each[key] for each in samples]) for key in samples[0]} if samples else {}
        return [name for name, _ in taken], columns

    def _checked(self, place: str, values: Mapping[str, Any]) -> dict[str, Any]:
        keys, ports = self._keys(values, place), {port.name: port for port in self._signature.inputs}
        self._has_labels.setdefault(LABELS in keys, place)
        if len(self._has_labels) > 1:
            raise UserError(f"{self._has_labels[False]}: it has no '{LABELS}', and others do. Give them for all.")
        stacks = {name: _as_array(values[key], ports.get(name), place)[None] for name, key in keys.items()}
        return batches.sample(self._fitted(stacks, place), 0)


def data_sets(folder: Path, model: Path, signature: Signature, spare: Sequence[str] = ()) -> Source:
    """Open a folder in which each folder of inputs, or each .npz file, is one sample."""
    found, others = folders.list_samples(folder, model, signature)

    def samples() -> Iterator[Named]:
        for path in found:
            yield from _in_data_set(path, signature, source.notes)
        if others:
            source.notes.append(f"{len(others)} of its files and folders are no samples, such as {others[0].name}")

    stream = samples()
    source = OneByOne(str(folder), signature, lambda most: list(islice(stream, most)), spare)
    return source


def _in_data_set(path: Path, signature: Signature, notes: list[str]) -> Iterator[Named]:
    if path.is_file() and LABELS in (arrays := load_arrays(path)):
        yield path.name, arrays
        return
    labels = {}
    if (file := path / f"{LABELS}.npy").is_file():
        labels[LABELS] = load_arrays(file)[""]
    elif (file := path / f"{LABELS}.pb").is_file():
        labels[LABELS] = read_value(file, onnx.TypeProto())[1]
    for data in open_data_sets([path], signature):
        yield data.name, data.inputs() | labels
        if not notes:  # every data set would have the same ones
            notes += data.warnings


def drawn(model: Path, signature: Signature, choices: Choices, spare: Sequence[str] = ()) -> Source:
    """Draw inputs as for a model with no test data, each with a seed of its own."""
    drawer = Drawer.of(model, choices)
    known = dimension_names(drawer.ports)
    if name := next((name for name in choices.dims if name not in known), None):
        raise UserError(f"--dim {name}: {model} has no such dimension. It has: {', '.join(known) or 'none'}.")
    recipes = (replace(usual(seed)[0], fitted=True) for seed in range(DRAWS))
    stream = ((f"seed {recipe.seed}", drawer.draw(recipe).inputs) for recipe in recipes)
    return OneByOne("drawn inputs", signature, lambda most: list(islice(stream, most)), spare)


def given(take: Callable[[int], list[Mapping[str, Any]]], signature: Signature, spare: Sequence[str] = ()) -> Source:
    """Take samples from a caller, who gives at most as many as are asked for."""
    names = (f"sample {number}" for number in count())
    return OneByOne("the caller's samples", signature, lambda most: [(next(names), each) for each in take(most)], spare)


def _as_array(value: Any, port: onnx.ValueInfoProto | None, place: str) -> Any:
    """Make an array of a value. Whole numbers that are no array yet may stand for floats."""
    try:
        array = np.asarray(value)
    except ValueError as error:
        raise UserError(f"{place}: {error} Give each value one shape.") from None
    if array.dtype.kind in "SUO":
        if not all(isinstance(each, str | bytes) for each in array.flat):
            raise UserError(f"{place}: a value holds a {type(array.flat[0]).__name__}. Give numbers or strings.")
        texts = [each.decode() if isinstance(each, bytes) else str(each) for each in array.flat]
        return np.array(texts, object).reshape(array.shape)
    if port and not isinstance(value, np.ndarray) and dtype_of(port.type).kind == "f":
        return array.astype(np.float64)
    return array.astype(np.float32) if array.dtype.kind == "V" else array
