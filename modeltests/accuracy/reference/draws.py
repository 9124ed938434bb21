"""Draw a model's data sets, and run each on the CPU. A draw that the CPU cannot answer gives way to a tamer one."""

from collections.abc import Callable, Iterable, Iterator
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np

from modeltests.accuracy.comparing.elementwise import is_float
from modeltests.accuracy.comparing.outputs import Values
from modeltests.accuracy.reference.working_sizes import WorkingSizes
from modeltests.backends.failures import Failure, failed_operator, is_not_implemented, kind_of
from modeltests.common.errors import CaseError
from modeltests.results.records import in_words
from modeltests.suites.inputs.drawing import Draw, Drawer, Recipe
from modeltests.suites.inputs.recipes import RESIZED

Run = Callable[[str, dict[str, Any]], list[Any]]  # gives the outputs for a data set's name and inputs
Evaluate = Callable[[dict[str, Any]], Values | None]  # gives independent outputs, if they cover every node
Test = Callable[[Any], Any]
# NumPy answers these for arguments that their specification forbids, such as a count or an index that is too large.
# Attention's says nothing of an empty batch, which ONNX Runtime refuses on purpose.
_TAKEN_TOO_FREELY = """Attention AveragePool Conv ConvTranspose Div GatherElements GRU LSTM MaxPool Mod Pad Range Resize
    ReverseSequence RNN Split TopK Upsample""".split()  # noqa: SIM905
_REMEDY = "If these do not suit it, set sizes with --dim or values with `inputs` in a model list, or give it test data."


class EarlierCallFailed(Exception):
    """A call that was to make a draw's state failed."""


class Answered(NamedTuple):
    """One draw, with its outputs."""

    name: str
    draw: Draw
    outputs: list[Any]


class Attempts:
    """The draws of one model, with notes on those that were replaced or left out."""

    def __init__(self, drawer: Drawer, run: Run, evaluate: Evaluate = lambda _: None, *, deep: bool = False) -> None:
        """Take a way to run a draw. If `evaluate` answers one that gives NaN, it is kept, to fail its test.

        With `deep`, so is one that the runtime refuses.
        """
        self._deep = deep
        self._drawer, self._run, self._evaluate = drawer, run, evaluate
        self._first_error: tuple[Draw, Exception] | None = None
        self._first_unusable: Answered | None = None
        self._sizes = WorkingSizes(drawer)
        self.notes: list[str] = []

    def answered(self, plan: Iterable[tuple[str, list[Recipe]]]) -> Iterator[Answered]:
        """Yield the first draw of each data set that has finite outputs. Raises CaseError if no draw runs at all.

        If none has, infinities are allowed, since a mask's output may always hold some.
        """
        plan = list(plan)
        for is_bad in (_is_not_finite, np.isnan):
            self.notes, found = [], False
            for answer in filter(None, (self._first_usable(name, recipes, is_bad) for name, recipes in plan)):
                found = True
                yield answer
            if found:
                self.notes += self._sizes.notes()
                return
            if not self._first_unusable:
                raise self._failure()
        self.notes = ["every draw gave NaN, so only one is kept"]
        if self._first_unusable:
            yield self._first_unusable

    def valid(self, plan: Iterable[tuple[str, list[Recipe]]]) -> Iterator[Answered]:
        """Yield the first draw of each data set that the evaluator answers. There may be none."""
        for name, recipes in plan:
            if answer := self._first_usable(name, recipes, _is_not_finite, must_be_valid=True):
                yield answer

    def _first_usable(
        self, name: str, recipes: list[Recipe], is_bad: Test, *, must_be_valid: bool = False
    ) -> Answered | None:
        tried, why = list[dict[str, str]](), ""
        for recipe in recipes:
            try:
                draw = self._drawer.draw(recipe)
            except EarlierCallFailed as failure:
                self._first_error = self._first_error or (Draw({}, {"the calls before": name}), failure)
                why = why or f"failed in an earlier call ({' '.join(str(failure).split())[-200:]})"
                continue
            if draw.described in tried:
                continue
            tried.append(draw.described)
            test = np.isnan if recipe.is_rare else is_bad
            right = cache(partial(self._right_outputs, draw, test))
            if (must_be_valid or recipe.is_rare) and right() is None:
                continue  # the runtime may do anything with it, even crash
            try:
                answer = Answered(name, draw, self._run(name, draw.inputs))
            except Exception as error:
                if isinstance(error, CaseError) or kind_of(error) is Failure.OUT_OF_MEMORY:
                    raise
                if self._deep and self._may_be_a_fault(error) and (outputs := right()) is not None:
                    self.notes.append(f"{name} is a valid input, and the CPU provider fails on it")
                    return Answered(name, draw, outputs)
                if name == RESIZED:
                    self._sizes.add(draw, error)
                self._first_error = self._first_error or (draw, error)
                why = why or f"failed ({' '.join(str(error).split())[-200:]})"
                continue
            if not recipe.is_rare:
                self._sizes.add(draw)
            if not _holds(answer.outputs, test) or right() is not None:
                if why:
                    self.notes.append(f"{name} was drawn again, since the first draw {why}")
                return answer
            self._first_unusable, why = self._first_unusable or answer, why or "gave NaN or infinity"
        if why:
            self.notes.append(f"{name} was left out, since its draw {why}")
        return None

    def _right_outputs(self, draw: Draw, is_bad: Test) -> list[Any] | None:
        """Give the evaluator's outputs, if it has good ones. That shows the draw to be valid."""
        outputs = self._evaluate(draw.inputs)
        return None if outputs is None or _holds(list(outputs.values()), is_bad) else list(outputs.values())

    def _may_be_a_fault(self, error: Exception) -> bool:
        """Say whether the runtime must take all that the evaluator does, at the node where it failed."""
        operator = failed_operator(error)
        is_its_own = self._drawer.uses.operators.get(operator, "") not in ("", "ai.onnx.ml")  # it sets their limits
        return not (is_its_own or operator in _TAKEN_TOO_FREELY or is_not_implemented(error))

    def _failure(self) -> CaseError:
        assert self._first_error
        draw, error = self._first_error
        said = " ".join(str(error).split()).rstrip(".")
        if sizes := ", ".join(f"{name}={size}" for name, size in self._drawer.dims.items()):
            return CaseError(f"it cannot take {sizes}: {said}. Drawn: {in_words(draw.described)}. Try another --dim.")
        return CaseError(f"it failed on every draw of inputs: {said}. Drawn: {in_words(draw.described)}. {_REMEDY}")


def _holds(value: Any, is_bad: Test) -> bool:
    """Say whether any float in a value is bad."""
    if isinstance(value, list | dict):
        return any(_holds(item, is_bad) for item in (value.values() if isinstance(value, dict) else value))
    array = np.asarray(value)
    return is_float(array.dtype) and bool(is_bad(array).any())


def _is_not_finite(values: Any) -> Any:
    return ~np.isfinite(values)
