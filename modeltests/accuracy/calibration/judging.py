"""Judge the outputs of one data set by their calibrated bounds, by their fixed tolerances, or by both."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from modeltests.accuracy.calibration.bounds import Excess, excess, floats_of
from modeltests.accuracy.calibration.ties import without_ties
from modeltests.accuracy.comparing.fills import fills_among_values, with_expected_fills
from modeltests.accuracy.comparing.outputs import Values, check_by_rules, clamped
from modeltests.results.calibration import RMS_FACTOR, WORST_FACTOR, Band, Bound, Role, is_too_wide, role_of
from modeltests.results.records import OutputCheck, Rounding
from modeltests.results.tolerances import TABLES, Tolerance, Tolerances

_WEAKEST_FIRST = (Role.NONE, Role.RECORD_ONLY, Role.EITHER_WITH_WARNING, Role.EITHER, Role.BOUND_ONLY)


@dataclass(frozen=True)
class Bounds:
    """The calibration of one data set."""

    precision: str
    by_output: Mapping[str, Bound | None]
    role: Role  # for the outputs whose `calibrate` is "auto"


def check_calibrated(
    data_set: str,
    expected: Values,
    actual: Values,
    tolerances: Tolerances,
    bounds: Bounds,
    decoys: Sequence[Values] = (),
    *,
    summarise: bool = True,
) -> list[OutputCheck]:
    """Do as `check_outputs` does, with each output's calibrated bound in its role."""
    rules = {name: tolerances.of(name) for name in {**actual, **expected}}
    roles = {
        name: role_of(name, tolerances, bounds.role) if bounds.by_output.get(name) else Role.NONE for name in rules
    }
    for method in TABLES:  # the outputs of a table share a verdict
        members = [name for name in rules if rules[name].compare == method]
        roles |= dict.fromkeys(
            members, min(map(roles.__getitem__, members), key=_WEAKEST_FIRST.index, default=Role.NONE)
        )
    judge = _Judge(expected, actual, rules, bounds, decoys)
    calibrated = judge.check(data_set, [name for name in rules if roles[name] is not Role.NONE], summarise)
    if all(roles[check.name] is Role.BOUND_ONLY for check in calibrated):
        return [_explained(check) for check in calibrated]
    fixed = {
        check.name: check for check in check_by_rules(data_set, expected, actual, rules, decoys, summarise=summarise)
    }
    return [_verdict(roles[check.name], fixed[check.name], check, tolerances) for check in calibrated]


def _verdict(role: Role, fixed: OutputCheck, calibrated: OutputCheck, tolerances: Tolerances) -> OutputCheck:
    if role is Role.NONE or not (rounding := calibrated.rounding):
        return fixed
    if role in (Role.EITHER, Role.EITHER_WITH_WARNING):
        least = _least_failing_either(fixed, calibrated, tolerances)
        fixed, calibrated = (replace(check, least_failing_error=least) for check in (fixed, calibrated))
    if role is Role.BOUND_ONLY or (role is not Role.RECORD_ONLY and calibrated.passed and not fixed.passed):
        return _explained(calibrated)
    proves_less = calibrated.passed and calibrated.weak and not fixed.weak
    if is_too_wide(fixed, tolerances) and not proves_less:
        return _explained(replace(calibrated, rounding=replace(rounding, tightened=True)))
    return _explained(replace(fixed, rounding=replace(rounding, decided=False)))


def _least_failing_either(fixed: OutputCheck, calibrated: OutputCheck, tolerances: Tolerances) -> float | None:
    """Give the least error that fails where passing either check is enough, unless the fixed one is too wide."""
    if is_too_wide(fixed, tolerances):
        return calibrated.least_failing_error
    if fixed.least_failing_error is None or calibrated.least_failing_error is None:
        return None
    return max(fixed.least_failing_error, calibrated.least_failing_error)


def _explained(check: OutputCheck) -> OutputCheck:
    """End a failure's message with what rounding explains, unless it is of a kind that no rounding could."""
    rounding = check.rounding
    if check.passed or not rounding or (rounding.ratio is None and not rounding.explained):
        return check
    return replace(check, message=f"{check.message}; {rounding}")


class _Judge:
    """Judges by the calibrated bounds alone."""

    def __init__(
        self, expected: Values, actual: Values, rules: Mapping[str, Tolerance], bounds: Bounds, decoys: Sequence[Values]
    ) -> None:
        self._expected, self._actual, self._rules = expected, dict(actual), dict(rules)
        self._bounds, self._decoys = bounds, decoys
        self._excess: dict[str, Excess] = {}
        self._ties: dict[str, int] = {}

    def check(self, data_set: str, names: Sequence[str], summarise: bool) -> list[OutputCheck]:
        """Check every output. Only those of `names` are held to a bound, and get a `rounding`."""
        bounds = {name: bound for name in names if (bound := self._bounds.by_output[name])}
        for name, bound in bounds.items():
            self._apply(name, bound)
        checks = check_by_rules(data_set, self._expected, self._actual, self._rules, self._decoys, summarise=summarise)
        return [self._finish(check, bounds[check.name]) if check.name in bounds else check for check in checks]

    def _apply(self, name: str, bound: Bound) -> None:
        """Turn a bound into the output's tolerance, or take its near ties out of the output."""
        want, got, rule = self._expected.get(name), self._actual.get(name), self._rules[name]
        if bound.ties and isinstance(want, np.ndarray) and isinstance(got, np.ndarray):
            if (want.shape, want.dtype) == (got.shape, got.dtype):
                self._actual[name], self._ties[name] = without_ties(want, got, bound.ties)
        elif bound.bands:
            band = bound.bands[0]
            if rule.compare not in TABLES and name in self._actual:
                self._actual[name] = got = with_expected_fills(want, got)
            if rule.compare not in TABLES and (found := self._measure(name, got, bound.bands)):
                self._excess[name] = found
                band = found.band if rule.compare == "elementwise" else band
            cosine = min(rule.min_cosine, 1 - RMS_FACTOR**2 * bound.cosine_distance)  # it goes with the error's square
            self._rules[name] = replace(
                rule, atol=WORST_FACTOR * band.atol, rtol=WORST_FACTOR * band.rtol, min_cosine=cosine
            )

    def _measure(self, name: str, value: object, bands: Sequence[Band]) -> Excess | None:
        want = floats_of(self._expected.get(name))
        got = floats_of(clamped(value) if self._rules[name].post_processing else value)
        return None if want is None or got is None or want.size != got.size else excess(want, got, bands)

    def _finish(self, check: OutputCheck, bound: Bound) -> OutputCheck:
        """Add the bound on the overall error, and the record of the ratio."""
        found, precision = self._excess.get(check.name), self._bounds.precision
        if check.tolerance_used is None or check.non_finite:  # a shape, a type, a NaN or an integer is wrong
            found = None
        message, used, weak, note = check.message, check.tolerance_used, check.weak, check.note
        if found and check.compare == "elementwise":
            used = max(found.share, used or 0.0)
            if check.passed and found.share > 1:
                message = f"the errors are too large as a whole, with an RMS of {found.rms_error:g}"
            if weak:  # by the worst element alone, which the overall bound may make up for
                wrong = (self._measure(check.name, decoy.get(check.name), bound.bands) for decoy in self._decoys)
                weak = check.expected_non_finite == check.total or any(each and each.share <= 1 for each in wrong)
        if bound.weak and check.largest != 0:
            note = f"{precision} rounding moves it so much that the check proves little"
        elif ties := self._ties.get(check.name):
            note = f"{ties} of {check.total} differ at near ties, which {precision} rounding explains"
        ratio = found.ratio if found and found.ratio < Rounding.MOST_RATIO else None
        rms_error = found.rms_error if found and math.isfinite(found.rms_error) else None
        weak |= bound.weak
        predicted_rms = bound.rms_error if found else None
        rounding = Rounding(precision, not message, True, ratio, rms_error, predicted_rms, weak, bound.slack)
        check = replace(check, message=message, tolerance_used=used, weak=weak, note=note, rounding=rounding)
        return replace(check, least_failing_error=self._least_failing_error(check, bound))

    def _least_failing_error(self, check: OutputCheck, bound: Bound) -> float | None:
        """Give the share by which an output may be scaled. Zeros are off by the whole, and use the bound in step."""
        expected = self._expected.get(check.name)
        if bound.ties or fills_among_values(expected) is not None:  # some elements may move further
            return None
        if not (check.least_failing_error and bound.bands) or (want := floats_of(expected)) is None:
            return check.least_failing_error
        share = excess(want, np.broadcast_to(np.zeros((), want.dtype), want.shape), bound.bands).share
        return 1 / share if share > 1e-300 else None
