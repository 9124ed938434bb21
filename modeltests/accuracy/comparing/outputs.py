"""Judge all the outputs of one data set, each by the method that its rules choose."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import cycle
from typing import Any

import numpy as np

from modeltests.accuracy.comparing.detections import compare_detections, padding
from modeltests.accuracy.comparing.elementwise import Difference
from modeltests.accuracy.comparing.layouts import find_layout
from modeltests.accuracy.comparing.rows import in_expected_order
from modeltests.accuracy.comparing.values import as_check, check_output
from modeltests.results.records import OutputCheck
from modeltests.results.tolerances import Tolerance, Tolerances

Values = Mapping[str, Any]


def check_outputs(
    data_set: str,
    expected: Values,
    actual: Values,
    tolerances: Tolerances,
    decoys: Sequence[Values] = (),
    *,
    summarise: bool = True,
) -> list[OutputCheck]:
    """Return a check for each output that is stored or was produced. `decoys` are answers that must not pass."""
    rules = {name: tolerances.of(name) for name in {**actual, **expected}}
    return check_by_rules(data_set, expected, actual, rules, decoys, summarise=summarise)


def check_by_rules(
    data_set: str,
    expected: Values,
    actual: Values,
    rules: Mapping[str, Tolerance],
    decoys: Sequence[Values] = (),
    *,
    summarise: bool = True,
) -> list[OutputCheck]:
    """Do as `check_outputs` does, given the tolerance of each output."""
    got = {name: clamped(value) if rules[name].post_processing else value for name, value in actual.items()}
    methods, checks = {rule.compare for rule in rules.values()}, []
    if "rows" in methods:
        got |= in_expected_order(expected, got, {name: rules[name] for name in got if rules[name].compare == "rows"})
    detections = _as_detections(data_set, expected, got, rules, decoys) if "detections" in methods else {}
    for name in {**detections, **rules}:
        rule, wrong = rules[name], [decoy.get(name) for decoy in decoys]
        check = detections.get(name) or check_output(
            data_set, name, expected.get(name), got.get(name), rule, wrong, summarise=summarise
        )
        if rule.compare == "detections" and name not in detections:
            check = replace(check, compare="elementwise", note="it is no part of a known layout of detections")
        if name not in expected or name not in got:
            lacking = "the model gave no such output" if name in expected else "the data set has no file for it"
            counts = f"output count mismatch, expected {len(expected)}, got {len(actual)}"
            check = replace(check, message=f"{counts}: {lacking}", max_abs_error=None, tolerance_used=None)
        checks.append(check)
    return checks


def shaped_like(expected: Any, other: Any) -> Any:
    """Repeat or cut another draw's outputs to the expected sizes, so that only their values tell the two apart."""
    if isinstance(expected, dict) and isinstance(other, dict):
        return {key: shaped_like(expected.get(key), value) for key, value in other.items()}
    if isinstance(expected, list) and isinstance(other, list) and other:
        return list(map(shaped_like, expected, cycle(other)))
    if isinstance(expected, np.ndarray) and isinstance(other, np.ndarray) and other.size:
        return other if other.shape == expected.shape else np.resize(other, expected.shape)
    return other


def clamped(value: Any) -> Any:
    """Clamp a float tensor to 0..255, as `post_processing` asks."""
    floats = isinstance(value, np.ndarray) and value.dtype.kind == "f"
    return np.where(np.isfinite(value), value.clip(0, 255), value) if floats else value


def _as_detections(
    data_set: str, expected: Values, actual: Values, rules: Mapping[str, Tolerance], decoys: Sequence[Values]
) -> dict[str, OutputCheck]:
    """Judge the outputs that form a table of detections. They share one verdict, which the first one describes."""
    layout = find_layout({name: value for name, value in expected.items() if rules[name].compare == "detections"})
    if not layout:
        return {}
    found = compare_detections(layout, expected, actual, rules)
    wrong = [compare_detections(layout, expected, decoy, rules) for decoy in decoys]
    weak = not found.total or any(each.passed for each in wrong)
    trivial = bool(padding(layout.read(expected), rules[layout.scores]).all()) or any(each.identical for each in wrong)
    boxes, *others = (name for name in layout.names if name not in layout.indexed)
    checks = {boxes: as_check(data_set, boxes, found, rules[boxes], weak=weak, trivial=trivial)}
    for name in filter(actual.__contains__, layout.indexed):
        plain = replace(rules[name], compare="elementwise")
        checks[name] = check_output(data_set, name, expected[name], actual[name], plain)
    pointer = "" if found.passed else f"see {boxes}"
    verdict = Difference(found.total, found.differing, math.inf, found.tolerance_used, worst=pointer, counted=False)
    return checks | {
        name: as_check(data_set, name, verdict, rules[name], weak=weak, trivial=trivial) for name in others
    }
