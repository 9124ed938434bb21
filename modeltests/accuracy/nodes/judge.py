"""Recompute nodes on the CPU from the target's tensors, and hold each output to one operator's rounding."""

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from modeltests.accuracy.calibration.bounds import ANY_FLOAT, EQUAL, excess, floats_of, is_repeated
from modeltests.accuracy.calibration.draws import FEWEST_DRAWS, MOST_DRAWS, Draws
from modeltests.accuracy.calibration.emulator import Emulator
from modeltests.accuracy.calibration.formats import FP16_MAX, FP32, LAST_BIT
from modeltests.accuracy.calibration.ties import without_ties
from modeltests.accuracy.comparing.elementwise import Tensor, is_float
from modeltests.accuracy.comparing.fills import FILL_RTOL, MASK, fills_in, without_fills
from modeltests.accuracy.comparing.outputs import Values
from modeltests.accuracy.comparing.values import compare
from modeltests.accuracy.nodes.tensors import relative_error
from modeltests.backends.ort.types import with_types
from modeltests.common.nodes import CONTROL_FLOW
from modeltests.results.calibration import VARIES, Arithmetic, Bound
from modeltests.results.records import Rounding
from modeltests.results.tolerances import Tolerance
from modeltests.worker.graphs import OWN, Graph, may_be_random

MARGIN = 2.0  # on top of a whole model's factors: a kernel may round in many steps, and there are thousands of nodes
_MARGINS = dict.fromkeys(("LSTM", "GRU", "RNN"), 6.0)  # a kernel may round its gates too, at every step
_OPINION_MARGIN = 4.0  # on top of those, since the evaluator rounds in its own way
# Below these shares of an element and of the largest one, it is not worth asking whether rounding explains a dispute.
_OF_ELEMENT, _OF_LARGEST = 2e-3, 1e-4

# The error that needs no draws, as shares of the largest element and of the RMS. Any bound allows FP16 this much.
_LAST_BITS = {"float16": (2.0**-9, 2.0**-10), "float32": (2.0**-18, 2.0**-20), "float64": (2.0**-18, 2.0**-20)}


class Finding(NamedTuple):
    """The verdict on one tensor."""

    tensor: str
    used: float = 0.0  # the share of its bound
    message: str = ""  # what is wrong, if anything
    judged: bool = True  # not if it is random, or if rounding changes its shape
    second_opinion: bool = False  # whether it was computed independently too


def is_plainly_right(opinion: Any, got: Any) -> bool:
    """Say whether a tensor is within a few last bits of its independent value."""
    if not (isinstance(opinion, np.ndarray) and isinstance(got, np.ndarray)):
        return False
    if (opinion.shape, opinion.dtype) != (got.shape, got.dtype):
        return False
    if np.array_equal(opinion, got):
        return True
    if got.dtype.name not in _LAST_BITS:
        return False
    of_largest, of_rms = _LAST_BITS[got.dtype.name]
    with np.errstate(all="ignore"):
        size = np.abs(opinion, dtype=np.promote_types(got.dtype, np.float32)).ravel()
        error = np.abs(np.subtract(opinion, got, dtype=size.dtype)).ravel()
        if not (0 < (largest := size.max()) < MASK and error.max() <= of_largest * largest):
            return False
        return bool(np.square(error / largest).sum() <= of_rms**2 * np.square(size / largest).sum())


def judge_nodes(
    graph: Graph, indices: Sequence[int], inputs: Values, made: Values, arithmetic: Arithmetic, opinions: Values
) -> Iterator[Finding]:
    """Judge the tensors that the target `made` with these nodes from `inputs`.

    They are held to the CPU provider's, or to those of `opinions` where the two disagree.
    """
    judge = _Judge(graph, indices, inputs, made, arithmetic)
    opinions = judge.add_opinions(opinions)
    findings = {name: Finding(name) for name in made}
    suspects = [name for name in made if not judge.is_close(name)]
    findings |= (varying := judge.varying_among(suspects))
    suspects = [name for name in suspects if name not in varying]
    for most in (FEWEST_DRAWS, MOST_DRAWS):  # more draws only widen a bound, so they are for those that fail
        if not suspects:
            break
        findings |= judge.against_draws(suspects, most)
        suspects = [name for name in suspects if findings[name].message]
    yield from (finding._replace(second_opinion=name in opinions) for name, finding in findings.items())


class _Judge:
    def __init__(self, graph: Graph, indices: Sequence[int], inputs: Values, made: Values, how: Arithmetic) -> None:
        model = with_types(graph.each_alone(dict.fromkeys(inputs), dict.fromkeys(made), indices), graph.folder)
        self._fed = {
            port.name: made[port.name] if port.name in made else inputs[port.name] for port in model.graph.input
        }
        self._emulator, self._made, self._lowered = Emulator(model, graph.folder, how), made, how.lowered_to == "fp16"
        self._names = [port.name.removesuffix(OWN) for port in model.graph.output]
        self._formats = dict(zip(self._names, self._emulator.output_formats, strict=True))
        self._operators = {name: graph.nodes[graph.maker[name]].op_type for name in made}
        self._random = {name for name in made if may_be_random([graph.nodes[graph.maker[name]]])}
        self._exact = self._run_exactly()
        self._disputed: dict[str, Any] = {}  # the second opinions that differ from those

    def add_opinions(self, opinions: Values) -> Values:
        """Note where a second opinion differs from the CPU provider, and return the opinions that can be used."""
        usable = {}
        for name in self._made:
            opinion, exact = opinions.get(name), self._exact[name]
            if isinstance(opinion, np.ndarray) and isinstance(exact, np.ndarray):
                with np.errstate(all="ignore"):
                    usable[name] = opinion.astype(exact.dtype, copy=False)
            elif isinstance(opinion, list) and isinstance(exact, list):
                usable[name] = _in_type_of(exact, opinion)
        self._disputed = {
            name: value for name, value in usable.items() if not _agree(value, self._exact[name], self._operators[name])
        }
        return usable

    def _run_exactly(self) -> dict[str, Any]:
        """Give each node's own answer, in the target's type."""
        values = dict(zip(self._names, self._emulator.exact(self._fed), strict=True))
        return {name: _in_type_of(self._made[name], value) for name, value in values.items()}

    def is_close(self, name: str) -> bool:
        """Say whether a tensor is right to its last bits, so that no draws are needed."""
        exact, got, own = (
            self._disputed.get(name, self._exact[name]),
            self._made[name],
            min(self._formats[name] or FP32, FP32),
        )
        if compare(exact, got, Tolerance(own.tiny, 2.0 ** (1 - own.bits))).passed:
            return True
        integers = isinstance(got, np.ndarray) and got.dtype.kind in "iu"
        return integers and relative_error(exact, got) == 0  # a quantised operator may round a few the other way

    def varying_among(self, names: Sequence[str]) -> dict[str, Finding]:
        """Judge those of the tensors that the CPU itself does not give twice. Only a random node has an excuse."""
        runs = [self._run_exactly() for _ in range(2)] if names else []  # the seeds 0 and 1 draw alike
        found = {}
        for name in names:
            if name in self._random:
                if not all(compare(self._exact[name], run[name], EQUAL).passed for run in runs):
                    found[name] = Finding(name, judged=False)
            elif not all(is_repeated(self._exact[name], run[name]) for run in runs):
                found[name] = Finding(name, math.inf, VARIES)
        return found

    def against_draws(self, names: Sequence[str], most: int) -> dict[str, Finding]:
        """Hold these tensors to what up to `most` draws explain."""
        masks = {name: fills_in(self._exact[name]) for name in names}
        reshaped: set[str] = set()

        def draw(number: int, gain: float) -> Values | None:
            random = np.random.RandomState(number)
            fed = {name: _shaken(value, random, gain) for name, value in self._fed.items()}
            attempts = (self._emulator.attempt(each, number + 1, gain) for each in (fed, self._fed))
            if not (outputs := next(filter(None, attempts), None)):  # some node may refuse a shaken input
                return None
            values = {name: value for name, value in zip(self._names, outputs, strict=True) if name in masks}
            reshaped.update(name for name in names if _shape(values[name]) != _shape(self._exact[name]))
            return {name: without_fills(masks[name], value) for name, value in values.items()}

        exact = {name: without_fills(masks[name], self._exact[name]) for name in names}
        draws = Draws(exact, draw, dict.fromkeys(names, Tolerance()), most=most, relative=False)
        bounds = {name: draws.bound(name, self._formats[name]) for name in names}
        return {  # a size that rounding can change, such as that of a list of boxes, allows no verdict
            name: self._verdict(name, bound, masks[name])
            if bound
            and name not in reshaped
            and not (bound.weak and self._operators[name] in CONTROL_FLOW)  # a whole model
            else Finding(name, judged=False)
            for name, bound in bounds.items()
        }

    def _verdict(self, name: str, bound: Bound, fills: Tensor | None) -> Finding:
        margin = _MARGINS.get(self._operators[name], MARGIN)
        if name not in self._disputed:
            return self._against(self._exact[name], name, bound, fills, margin)
        opinion = self._disputed[name]
        found = self._against(opinion, name, bound, fills_in(opinion), _OPINION_MARGIN * margin)
        return found._replace(message=found.message and f"the independent answer differs: {found.message}")

    def _against(self, exact: Any, name: str, bound: Bound, fills: Tensor | None, margin: float) -> Finding:
        got = self._made[name]
        if bound.ties and _shape(exact) == _shape(got):
            got = without_ties(exact, got, bound.ties)[0]
        if self._lowered and fills is not None:  # such a target clamps a mask's fill
            exact, got = exact.clip(-FP16_MAX, FP16_MAX), got.clip(-FP16_MAX, FP16_MAX)
        found = compare(exact, got, ANY_FLOAT)
        if found.passed and fills is not None:
            found = compare(exact[fills], got[fills], Tolerance(0.0, FILL_RTOL))
        if not found.passed:
            return Finding(name, math.inf, found.worst)
        want, given = floats_of(without_fills(fills, exact)), floats_of(without_fills(fills, got))
        if want is None or given is None:
            return Finding(name)
        error = excess(want, given, bound.bands)
        if (used := error.share / margin) <= 1:
            return Finding(name, used)
        precision = min(self._formats[name] or FP32, self._emulator.coarsest_for[name + OWN]).name
        worst = compare(without_fills(fills, exact), without_fills(fills, got), EQUAL).max_abs_error
        rounding = Rounding(precision, explained=False, decided=True, ratio=error.ratio)
        return Finding(name, used, f"it is off by up to {worst:.3g}; {rounding}")


def _agree(opinion: Any, exact: Any, operator: str) -> bool:
    if operator.startswith(("QLinear", "QGemm")) and opinion.shape == exact.shape:  # a tie may go either way
        return bool((np.abs(opinion.astype(np.int32) - exact) <= 1).all())
    if isinstance(exact, np.ndarray) and not is_float(exact.dtype):
        return compare(opinion, exact, EQUAL).passed
    largest = compare(without_fills(fills_in(opinion), opinion), exact, ANY_FLOAT).largest or 0.0
    return compare(opinion, exact, Tolerance(_OF_LARGEST * largest, _OF_ELEMENT)).passed


def _shape(value: Any) -> object:
    return getattr(value, "shape", None)


def _in_type_of(like: Any, value: Any) -> Any:
    if isinstance(like, list) and isinstance(value, list) and len(like) == len(value):
        return list(map(_in_type_of, like, value))
    if not (isinstance(like, np.ndarray) and isinstance(value, np.ndarray) and is_float(like.dtype)):
        return value
    with np.errstate(over="ignore"):
        return value.astype(like.dtype, copy=False)


def _shaken(value: Any, random: np.random.RandomState, gain: float) -> Any:
    """Move each float by about its last bit, which shows how much a node amplifies the rounding inside it."""
    if not isinstance(value, np.ndarray) or not (step := LAST_BIT.get(value.dtype.name)):
        return value
    wide = value.astype(np.float32)
    with np.errstate(all="ignore"):
        noise = np.resize(random.uniform(-step, step, min(wide.size, 65521)).astype(np.float32), wide.shape)
        movable = np.abs(wide) < MASK
        if value.itemsize == 4:
            movable &= np.rint(wide * 4) != wide * 4  # not sizes, indices and masks
        return np.asarray(np.where(movable, wide + wide * noise * np.float32(gain), wide)).astype(value.dtype)
