"""Draw a model's data sets, and run each on the CPU. A draw that the CPU cannot answer gives way to a tamer one."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from modeltests.accuracy.comparing.elementwise import is_float
from modeltests.accuracy.comparing.outputs import Values
from modeltests.backends.failures import Failure, kind_of
from modeltests.common.errors import CaseError
from modeltests.results.records import in_words
from modeltests.suites.inputs.drawing import Draw, Drawer, Recipe

Run = Callable[[str, dict[str, Any]], list[Any]]  # gives the outputs for a data set's name and inputs
Evaluate = Callable[[dict[str, Any]], Values | None]  # gives onnx.reference's outputs, if it has an opinion
Test = Callable[[Any], Any]
_REMEDY = "If these do not suit it, set sizes with --dim or values with `inputs` in a model list, or give it test data."


class Answered(NamedTuple):
    """One draw, with its outputs."""

    name: str
    draw: Draw
    outputs: list[Any]


class Attempts:
    """The draws of one model, with notes on those that were replaced or left out."""

    def __init__(self, drawer: Drawer, run: Run, evaluate: Evaluate = lambda _: None) -> None:
        """Take a way to run a draw. One whose outputs are not finite is still kept if those of `evaluate` are."""
        self._drawer, self._run, self._evaluate = drawer, run, evaluate
        self._first_error: tuple[Draw, Exception] | None = None
        self._first_unusable: Answered | None = None
        self.notes: list[str] = []

    def answered(self, plan: Iterable[tuple[str, list[Recipe]]]) -> Iterator[Answered]:
        """Yield the first draw of each data set that has finite outputs. Raises CaseError if no draw runs at all.

        If none has, infinities are allowed, since a mask's output may always hold some.
        """
        plan = list(plan)
        for is_bad in (lambda values: ~np.isfinite(values), np.isnan):
            self.notes, found = [], False
            for answer in filter(None, (self._first_usable(name, recipes, is_bad) for name, recipes in plan)):
                found = True
                yield answer
            if found:
                return
            if not self._first_unusable:
                raise self._failure()
        self.notes = ["every draw gave NaN, so only one is kept"]
        if self._first_unusable:
            yield self._first_unusable

    def _first_usable(self, name: str, recipes: list[Recipe], is_bad: Test) -> Answered | None:
        tried, why = list[dict[str, str]](), ""
        for draw in map(self._drawer.draw, recipes):
            if draw.described in tried:
                continue
            tried.append(draw.described)
            try:
                answer = Answered(name, draw, self._run(name, draw.inputs))
            except Exception as error:
                if isinstance(error, CaseError) or kind_of(error) is Failure.OUT_OF_MEMORY:
                    raise
                self._first_error = self._first_error or (draw, error)
                why = why or f"failed ({' '.join(str(error).split())[-200:]})"
                continue
            if not _holds(answer.outputs, is_bad) or (not why and self._is_the_runtimes_fault(draw, is_bad)):
                if why:
                    self.notes.append(f"{name} was drawn again, since the first draw {why}")
                return answer
            self._first_unusable, why = self._first_unusable or answer, why or "gave NaN or infinity"
        self.notes.append(f"{name} was left out, since its draw {why}")
        return None

    def _is_the_runtimes_fault(self, draw: Draw, is_bad: Test) -> bool:
        return (outputs := self._evaluate(draw.inputs)) is not None and not _holds(outputs, is_bad)

    def _failure(self) -> CaseError:
        assert self._first_error
        draw, error = self._first_error
        said = " ".join(str(error).split()).rstrip(".")
        return CaseError(f"it failed on every draw of inputs: {said}. Drawn: {in_words(draw.described)}. {_REMEDY}")


def _holds(value: Any, is_bad: Test) -> bool:
    """Say whether any float in a value is bad."""
    if isinstance(value, list | dict):
        return any(_holds(item, is_bad) for item in (value.values() if isinstance(value, dict) else value))
    array = np.asarray(value)
    return is_float(array.dtype) and bool(is_bad(array).any())
