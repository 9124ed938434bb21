"""`"compare": "detections"`: boxes, labels and scores match as whole rows, in any order, the boxes by their overlap."""

import math
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from modeltests.accuracy.comparing.elementwise import Difference, Tensor, compare_tensors, errors, is_float
from modeltests.accuracy.comparing.layouts import Layout, Outputs, Table
from modeltests.accuracy.comparing.matching import Candidates, agreeing, pair_off
from modeltests.results.tolerances import Tolerance

_CONFIDENT = 0.5  # a full list excuses no detection above this
_SAME_PLACE = Tolerance(1e-5, 1e-5)  # for a box with no area, which overlaps nothing


def compare_detections(
    layout: Layout, expected: Outputs, actual: Outputs, tolerances: Mapping[str, Tolerance]
) -> Difference:
    """Match the two tables.

    `total` counts the expected detections that had to be found, less padding. It is 0 where the check proves nothing.
    """
    want = layout.read(expected)
    for name in layout.names:
        if not isinstance(actual.get(name), np.ndarray) or actual[name].dtype != expected[name].dtype:
            return _unreadable(want, f"{name} is not of the type {expected[name].dtype}")
        if is_float(actual[name].dtype) and np.isfinite(expected[name]).all() and not np.isfinite(actual[name]).all():
            bad = int(np.count_nonzero(~np.isfinite(actual[name])))
            return replace(_unreadable(want, f"{name} is not finite"), non_finite=bad)
    try:
        got = layout.read(actual)
    except (ValueError, IndexError) as error:
        return _unreadable(want, str(error))
    return _Pairing(want, got, tolerances[layout.names[0]], tolerances[layout.scores], tolerances).judge()


def padding(table: Table, score: Tolerance) -> Tensor:
    """Mark the rows that only fill a list: one value for all four coordinates, and no score."""
    scoreless = ~(table.scores > 0) | agreeing(table.scores, np.zeros_like(table.scores), score)
    return np.asarray(scoreless & agreeing(table.boxes[:, :1], table.boxes, _SAME_PLACE))


def _unreadable(want: Table, why: str) -> Difference:
    rows = max(1, len(want.scores))
    return Difference(rows, rows, math.inf, math.inf, worst=f"the outputs are not detections: {why}", counted=False)


class _Pairing:
    def __init__(
        self, want: Table, got: Table, rule: Tolerance, score: Tolerance, extras: Mapping[str, Tolerance]
    ) -> None:
        self._want, self._got, self._rule, self._score, self._extras = want, got, rule, score, extras
        forms = {rule.box_format, "centre-size"}
        self._corners = {form: (_corners(want.boxes, form), _corners(got.boxes, form)) for form in forms}

    def judge(self) -> Difference:
        want, got = self._want, self._got
        needed, needless = ~self._at_the_edge(want, got), self._at_the_edge(got, want)
        partner = pair_off(np.argsort(-want.scores.astype(float), kind="stable").tolist(), self._candidates())
        lost = [row for row in range(len(want.scores)) if row not in partner]
        extra = sorted(set(range(len(got.scores))) - set(partner.values()))
        missing, spurious = [row for row in lost if needed[row]], [row for row in extra if not needless[row]]
        rows, others = np.array(list(partner), int), np.array(list(partner.values()), int)
        boxes = compare_tensors(want.boxes[rows], got.boxes[others], self._rule)
        used = boxes.tolerance_used
        if self._rule.min_iou is not None:
            used = (1 - float(self._overlaps(rows, others).min(initial=1))) / max(1 - self._rule.min_iou, 1e-12)
        used = max(used, float(errors(want.scores[rows], got.scores[others], self._score)[1].max(initial=0)))
        excused = len(lost) + len(extra) - len(missing) - len(spurious)
        found = replace(
            boxes,
            total=int((needed & ~padding(want, self._score)).sum()),
            differing=max(len(missing), len(spurious)),
            tolerance_used=used,
            worst="",
            counted=False,
            note=f"{excused} unmatched at the edge of the list are allowed" if excused else "",
        )
        if not (missing or spurious):
            disorder = self._out_of_order(rows, others) if self._rule.min_iou is None else ""
            return replace(found, tolerance_used=math.inf, worst=disorder) if disorder else found
        if missing:
            first = self._why_lost(max(missing, key=want.scores.__getitem__), extra)
        else:
            first = f"unexpected {_row(got, spurious[0])}"
        tally = f"{len(missing)} of {len(want.scores)} detections are missing, and {len(spurious)} are unexpected"
        return replace(found, tolerance_used=math.inf, worst=f"{first}. {tally}")

    def _out_of_order(self, rows: Tensor, others: Tensor) -> str:
        """Describe the first detection that has changed places with one whose score is no near tie."""
        rows, others = np.sort(rows), np.sort(others)
        in_place = agreeing(self._want.scores[rows], self._got.scores[others], self._score)
        if in_place.all():
            return ""
        row, other = rows[in_place.argmin()], others[in_place.argmin()]
        return f"the order differs: expected {_row(self._want, row)} at place {row + 1}, got {_row(self._got, other)}"

    def _at_the_edge(self, table: Table, other: Table) -> Tensor:
        """Mark the rows that rounding could have pushed out of the other list: below its threshold, or off its end."""
        threshold = -np.inf if self._rule.score_threshold is None else self._rule.score_threshold
        floor = np.full(len(table.scores), threshold)
        for image in np.unique(other.images):
            if len(rivals := other.scores[other.images == image]) == self._rule.max_detections:
                ours = table.images == image
                floor[ours] = np.maximum(floor[ours], min(float(rivals.min()), _CONFIDENT))
        margin = self._rule.score_margin
        with np.errstate(invalid="ignore"):
            edge = floor + (self._score.atol + self._score.rtol * np.abs(floor) if margin is None else margin)
            return np.asarray(table.scores.astype(float) <= edge)

    def _overlaps(self, rows: Tensor | int, others: Tensor) -> Tensor:
        """Give the IoU of each pair, or of one row with several others.

        Corners must point the same way. Backward ones may be a centre and a size, so both readings must fit.
        """
        overlaps = self._overlaps_as(rows, others, self._rule.box_format)
        if self._rule.box_format != "corners":
            return overlaps
        want, got = self._want.boxes[rows], self._got.boxes[others]
        backwards = want[..., 2:] < want[..., :2]
        turned = ((got[:, 2:] < got[:, :2]) != backwards).any(axis=1)
        if backwards.any():
            as_centres = np.minimum(overlaps, self._overlaps_as(rows, others, "centre-size"))
            overlaps = np.where(backwards.any(axis=-1), as_centres, overlaps)
        return np.where(turned, 0.0, overlaps)

    def _overlaps_as(self, rows: Tensor | int, others: Tensor, form: str) -> Tensor:
        got = self._corners[form][1][others]
        want = np.broadcast_to(self._corners[form][0][rows], got.shape)
        shared = (np.minimum(want[:, 2:], got[:, 2:]) - np.maximum(want[:, :2], got[:, :2])).clip(0).prod(axis=1)
        union = (want[:, 2:] - want[:, :2]).prod(axis=1) + (got[:, 2:] - got[:, :2]).prod(axis=1) - shared
        return np.asarray(np.where(agreeing(want, got, _SAME_PLACE), 1.0, shared / np.where(union > 0, union, 1)))

    def _candidates(self) -> Candidates:
        """Offer each row those with about its score, the highest first."""
        want, got = self._want, self._got
        order, scores = np.argsort(-got.scores.astype(float), kind="stable"), want.scores.astype(float)
        keys, (ours, theirs) = -got.scores.astype(float)[order], self._corners[self._rule.box_format]
        with np.errstate(all="ignore"):
            reach = np.where(np.isfinite(scores), 1.001 * (self._score.atol + self._score.rtol * np.abs(scores)), 0)
            leeway = self._leeway(ours)

        def fitting(row: int, others: Tensor) -> Tensor:
            others = others[~(np.abs(theirs[others, 0] - ours[row, 0]) > leeway[row])]
            others = others[(got.images[others] == want.images[row]) & (got.labels[others] == want.labels[row])]
            if others.size:
                others = others[self._in_one_place(row, others)]
                others = others[agreeing(want.scores[row], got.scores[others], self._score)]
                for name, column in want.extras.items():
                    others = others[agreeing(column[row], got.extras[name][others], self._extras.get(name, self._rule))]
            return np.asarray(others)

        def content(row: int) -> bytes:
            columns = (want.boxes, want.scores, want.labels, want.images, *want.extras.values())
            return b"".join(column[row].tobytes() for column in columns)

        starts, stops = keys.searchsorted(-scores - reach), keys.searchsorted(-scores + reach, "right")
        return Candidates(order, starts, stops, fitting, content)

    def _leeway(self, corners: Tensor) -> Tensor:
        """Say how far the left edge of each box may be from its partner's."""
        rule = self._rule
        if rule.min_iou is None:
            return np.asarray(2 * (rule.atol + rule.rtol * np.abs(self._want.boxes.astype(float)).max(axis=1)))
        by_overlap = np.abs(corners[:, 2] - corners[:, 0]) / rule.min_iou * (1.001 - rule.min_iou)
        return np.asarray(by_overlap + 2 * (_SAME_PLACE.atol + _SAME_PLACE.rtol * np.abs(corners[:, 0])))

    def _in_one_place(self, row: int, others: Tensor) -> Tensor:
        if self._rule.min_iou is None:
            return agreeing(self._want.boxes[row], self._got.boxes[others], self._rule)
        return self._overlaps(row, others) >= self._rule.min_iou

    def _why_lost(self, row: int, spare: list[int]) -> str:
        overlaps = self._overlaps(row, np.arange(len(self._got.scores)))
        near = [other for other in spare if overlaps[other] > 0 and self._got.images[other] == self._want.images[row]]
        if not near:
            return f"expected {_row(self._want, row)}, and no spare detection overlaps it"
        other = max(near, key=overlaps.__getitem__)
        rule = self._rule
        limit = f"atol={rule.atol:g}, rtol={rule.rtol:g}" if rule.min_iou is None else f"min_iou={rule.min_iou:g}"
        detail = f"IoU {overlaps[other]:.3f}, {limit}"
        for name, column in self._want.extras.items():
            found = compare_tensors(column[row], self._got.extras[name][other], self._extras.get(name, self._rule))
            if not found.passed:
                detail += f"; {name} differs: {found.worst}"
                break
        return f"expected {_row(self._want, row)}, got {_row(self._got, other)} ({detail})"


def _corners(boxes: Tensor, form: str) -> Tensor:
    """Return each box as its low and its high corner, whichever axis comes first."""
    first, second = np.nan_to_num(boxes[:, :2].astype(np.float64)), np.nan_to_num(boxes[:, 2:].astype(np.float64))
    if form == "corners":
        return np.hstack([np.minimum(first, second), np.maximum(first, second)])
    low = first - second / 2 if form == "centre-size" else first
    return np.hstack([low, low + second])


def _row(table: Table, row: int) -> str:
    box = ", ".join(f"{float(value):.4g}" for value in table.boxes[row])
    return f"label {float(table.labels[row]):g} at [{box}] with score {float(table.scores[row]):.4g}"
