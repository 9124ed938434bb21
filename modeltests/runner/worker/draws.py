"""Draw a model's data sets, and run each on the CPU. A draw that the CPU cannot answer gives way to a tamer one."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from modeltests.accuracy.elementwise import is_float
from modeltests.backends.failures import Failure, kind_of
from modeltests.common.errors import CaseError
from modeltests.results.drawn import in_words
from modeltests.suites.inputs.drawing import Draw, Drawer, Recipe

Run = Callable[[str, dict[str, Any]], list[Any]]  # gives the outputs for a data set's name and inputs
_REMEDY = "If these do not suit it, set sizes with --dim or values with `inputs` in a model list, or give it test data."


class Answered(NamedTuple):
    """One draw, with its outputs."""

    name: str
    draw: Draw
    outputs: list[Any]


class Attempts:
    """The draws of one model, with notes on those that were replaced or left out."""

    def __init__(self, drawer: Drawer, run: Run) -> None:
        self._drawer, self._run = drawer, run
        self.notes: list[str] = []

    def answered(self, plan: Iterable[tuple[str, list[Recipe]]]) -> Iterator[Answered]:
        """Yield the first draw of each data set that has finite outputs. Raises CaseError if no draw runs at all."""
        found, not_finite, errors = 0, list[Answered](), list[tuple[Draw, Exception]]()
        for name, recipes in plan:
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
                    errors, why = errors or [(draw, error)], why or f"failed ({' '.join(str(error).split())[-200:]})"
                    continue
                if _is_finite(answer.outputs):
                    self.notes += [f"{name} was drawn again, since the first draw {why}"] if why else []
                    found += 1
                    yield answer
                    break
                not_finite, why = not_finite or [answer], why or "gave NaN or infinity"
            else:
                self.notes.append(f"{name} was left out, since its draw {why}")
        if not (found or not_finite):
            draw, first = errors[0]
            said = " ".join(str(first).split()).rstrip(".")
            raise CaseError(f"it failed on every draw of inputs: {said}. Drawn: {in_words(draw.described)}. {_REMEDY}")
        if not found:  # as a mask's output may be
            self.notes = ["every draw gave NaN or infinity, so only one is kept"]
            yield not_finite[0]


def _is_finite(value: Any) -> bool:
    if isinstance(value, list | dict):
        return all(map(_is_finite, value.values() if isinstance(value, dict) else value))
    array = np.asarray(value)
    return not is_float(array.dtype) or bool(np.isfinite(array).all())
