"""Run as many draws as one data set needs, and bound each of its outputs."""

from bisect import bisect_left
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from modeltests.accuracy.calibration import bounds
from modeltests.accuracy.calibration.errors import Errors
from modeltests.accuracy.calibration.formats import FP32, Format
from modeltests.accuracy.calibration.ties import find_ties
from modeltests.accuracy.comparing.elementwise import Tensor
from modeltests.accuracy.comparing.outputs import Values, check_by_rules, clamped
from modeltests.accuracy.comparing.values import compare
from modeltests.results.calibration import WORST_FACTOR, Band, Bound
from modeltests.results.tolerances import TABLES, Tolerance

FEWEST_DRAWS, MOST_DRAWS = 4, 16
_MOST_BYTES = 1 << 30  # no further draws are made once their outputs add up to this
_TIE_DRAWS, _TIE_GAIN = 8, 8.0  # each is made with both signs, and a tie shows in one of them
_LADDER = [2.0 ** (halves / 2) for halves in range(-40, -7)]  # the tolerances that are tried on a table
_WEAK_TABLE = 0.05  # one tolerance serves all the columns, so a wider one proves little about the small ones

Draw = Callable[[int, float], Values | None]  # gives the outputs for a number and a gain, or None if the run failed


class Draws:
    """The emulated runs of one data set."""

    def __init__(
        self,
        exact: Values,
        draw: Draw,
        rules: Mapping[str, Tolerance],
        *,
        most: int = MOST_DRAWS,
        relative: bool = True,
    ) -> None:
        """Make up to `most` draws. `relative` is as for `bounds.fit`."""
        self._exact, self._draw, self._rules, self._relative = self._as_checked(exact, rules), draw, rules, relative
        alone = {
            name: bounds.floats_of(value) for name, value in self._exact.items() if rules[name].compare not in TABLES
        }
        self._floats = {name: row for name, row in alone.items() if row is not None}
        self._errors = {name: Errors(row) for name, row in self._floats.items()}
        self._cosine_distance = dict.fromkeys(self._floats, 0.0)
        self._rungs: dict[str, list[int]] = {rule.compare: [] for rule in rules.values() if rule.compare in TABLES}
        for number in range(most):
            if number == FEWEST_DRAWS and not self._needs_more():
                break
            if number >= FEWEST_DRAWS and number * sum(row.nbytes for row in self._floats.values()) > _MOST_BYTES:
                break
            self._add(self._as_checked(draw(number, 1.0) or {}, rules))
        self._amplified: list[Values] | None = None

    @staticmethod
    def _as_checked(outputs: Values, rules: Mapping[str, Tolerance]) -> Values:
        return {name: clamped(value) if rules[name].post_processing else value for name, value in outputs.items()}

    def _add(self, outputs: Values) -> None:
        if not outputs:  # the run failed
            return
        for name, exact in self._floats.items():
            if (row := bounds.floats_of(outputs[name])) is not None and row.size == exact.size:
                self._errors[name].add(row)
                if self._rules[name].compare == "cosine":  # with no least cosine, the share used is the distance
                    found = compare(self._exact[name], outputs[name], replace(self._rules[name], min_cosine=0.0))
                    self._cosine_distance[name] = max(self._cosine_distance[name], min(1.0, found.tolerance_used))
        for method, rungs in self._rungs.items():
            rungs.append(self._lowest_rung(method, outputs))

    def _needs_more(self) -> bool:
        drawn = (errors.draws for errors in self._errors.values())
        unsure = (len(draws) < FEWEST_DRAWS or bounds.needs_more_draws(draws) for draws in drawn)
        return bool(self._rungs) or any(unsure)

    def _lowest_rung(self, method: str, outputs: Values) -> int:
        """Find the least tolerance at which a table passes. Its rows may have moved, so errors say nothing."""
        names = [name for name in self._exact if self._rules[name].compare == method]
        want, got = ({name: side[name] for name in names} for side in (self._exact, outputs))

        def passes(step: float) -> bool:
            bands = {name: self._band(name, step) for name in names}
            rules = {name: replace(self._rules[name], atol=band.atol, rtol=band.rtol) for name, band in bands.items()}
            return all(check.passed for check in check_by_rules("", want, got, rules, summarise=False))

        return bisect_left(_LADDER, True, key=passes)

    def _band(self, name: str, step: float) -> Band:
        row = bounds.floats_of(self._exact[name])
        largest = 0.0 if row is None else float(np.abs(row[np.isfinite(row)]).max(initial=0))
        return Band(step * min(1.0, largest or 1.0), step)

    def allow_for(self, stored: Values) -> None:
        """Widen the bounds of tables to the distance of these stored outputs, if that is small."""
        if not stored.keys() >= self._exact.keys():
            return
        for method, rungs in self._rungs.items():
            if (rung := self._lowest_rung(method, stored)) < bisect_left(_LADDER, bounds.STORED_LIMIT) and rungs:
                rungs[0] = max(rungs[0], rung)

    def bound(self, name: str, held_in: Format | None, stored: Tensor | None = None) -> Bound | None:
        """Bound one output, or return None if the draws do not allow it. The distance of `stored` is allowed for."""
        if (rungs := self._rungs.get(self._rules[name].compare)) is not None:
            if len(rungs) < FEWEST_DRAWS or max(rungs) == len(_LADDER):
                return None
            slack = WORST_FACTOR * (step := _LADDER[max(rungs)])
            return Bound([self._band(name, step)], weak=slack > _WEAK_TABLE, slack=slack)
        if name not in self._floats:
            return self._ties(name)
        if len(self._errors[name].draws) < FEWEST_DRAWS:
            return None
        own = min(held_in or FP32, FP32)
        exact, errors, offset = self._errors[name].side_by_side(stored)
        bound = bounds.fit(exact, errors, 2.0**-own.bits, own.tiny, offset, relative=self._relative)
        return replace(bound, cosine_distance=self._cosine_distance[name])

    def _ties(self, name: str) -> Bound:
        if not _is_integer(exact := self._exact[name]):
            return Bound()  # such as text, which must be equal
        if self._amplified is None:
            runs = (self._draw(number, sign * _TIE_GAIN) or {} for number in range(_TIE_DRAWS) for sign in (1, -1))
            self._amplified = [{name: value for name, value in run.items() if _is_integer(value)} for run in runs]
        return find_ties(
            exact, [run[name] for run in self._amplified if name in run and run[name].shape == exact.shape]
        )


def _is_integer(value: Any) -> bool:
    return isinstance(value, np.ndarray) and value.dtype.kind in "iub"
