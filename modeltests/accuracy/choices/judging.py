"""Judge the choice that a node made, given the values that it chose from. Any way to break a near tie is right."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx
from onnx import helper

from modeltests.accuracy.comparing.elementwise import Tensor

_IOU_STEPS, _LEAST_IOU_SLACK = 20, 1e-4  # an overlap is worked out from eight coordinates
_OF_ONE = {"Floor": np.floor, "Ceil": np.ceil, "Round": np.rint}


def fault_in_choice(node: onnx.NodeProto, inputs: Sequence[Any], choice: Tensor, step: float) -> str:
    """Say what is wrong with a choice, if anything. The node may have rounded each value by `step` of its size."""
    given = {attribute.name: helper.get_attribute_value(attribute) for attribute in node.attribute}
    values = [None if each is None else np.asarray(each, np.float64) for each in inputs]
    with np.errstate(all="ignore"):
        if node.op_type == "NonMaxSuppression":
            return _suppression(values, choice, bool(given.get("center_point_box")), step)
        if node.op_type == "TopK":
            scores = inputs[0].astype(np.float64) * (1 if given.get("largest", 1) else -1)
            return _ranking(scores, choice, given.get("axis", -1), step, in_order=bool(given.get("sorted", 1)))
        if node.op_type in ("ArgMax", "ArgMin"):
            scores, axis = inputs[0].astype(np.float64) * (1 if node.op_type == "ArgMax" else -1), given.get("axis", 0)
            return _ranking(scores, choice if given.get("keepdims", 1) else np.expand_dims(choice, axis), axis, step)
        return _threshold(node.op_type, values, choice, step)


def _ranking(scores: Tensor, chosen: Tensor, axis: int, step: float, *, in_order: bool = True) -> str:
    scores, chosen = np.moveaxis(scores, axis, -1), np.moveaxis(chosen, axis, -1)
    if ((chosen < 0) | (chosen >= scores.shape[-1])).any():
        return "it chose an index that does not exist"
    if (np.diff(np.sort(chosen)) == 0).any():
        return "it chose one index twice"
    got = np.take_along_axis(scores, chosen, -1)
    got = got if in_order else -np.sort(-got)
    best = -np.sort(-scores)[..., : chosen.shape[-1]]
    wrong = ~np.isclose(got, best, 2 * step, 0, equal_nan=True)
    return (
        f"it chose a value of {abs(got[wrong][0]):g} in place of one of {abs(best[wrong][0]):g}" if wrong.any() else ""
    )


def _threshold(operator: str, values: Sequence[Any], choice: Tensor, step: float) -> str:
    if operator in _OF_ONE:
        low, high = (_OF_ONE[operator](values[0] + sign * step * np.abs(values[0])) for sign in (-1, 1))
        wrong = (choice < low) | (choice > high)
    else:
        above, below = values if operator.startswith("Greater") else values[::-1]
        right = above >= below if operator.endswith("OrEqual") else above > below
        wrong = (choice != right) & ~np.isclose(above, below, 2 * step, 0)
    return f"{np.count_nonzero(wrong)} of its {choice.size} results are wrong" if wrong.any() else ""


def _suppression(values: Sequence[Any], chosen: Tensor, centred: bool, step: float) -> str:
    boxes, scores, *settings = values
    given = [None if each is None else each.item() for each in [*settings, None, None, None]]
    most, max_iou, least = given[0] or 0, given[1] or 0.0, -np.inf if given[2] is None else given[2]
    if ((chosen < 0) | (chosen >= scores.shape)).any():
        return "it chose a box that does not exist"
    first, second = boxes[..., :2], boxes[..., 2:]
    if centred:
        first, second = first - second / 2, first + second / 2
    corners = np.concatenate([np.minimum(first, second), np.maximum(first, second)], -1)
    for image, label in np.ndindex(scores.shape[:2]):
        kept = chosen[(chosen[:, 0] == image) & (chosen[:, 1] == label), 2]
        if fault := _one_class(corners[image], scores[image, label], kept, (most, max_iou, least), step):
            return f"in class {label}, {fault}"
    return ""


def _one_class(corners: Tensor, scores: Tensor, kept: Tensor, limits: tuple[float, float, float], step: float) -> str:
    """Follow the greedy selection, and see that each box that it kept was the best one left."""
    (most, max_iou, least), slack = limits, 2 * step * np.abs(scores)
    iou_slack = max(_LEAST_IOU_SLACK, _IOU_STEPS * step)
    if len(kept) > most:
        return f"it kept {len(kept)} boxes, where {most:g} are allowed"
    allowed, due = scores + slack >= least, scores - slack > least  # those that it may keep, and those that it must
    for box in kept:
        if not allowed[box]:
            return f"it kept box {box}, which it should have dropped"
        if (scores - slack)[due].max(initial=-np.inf) > scores[box]:
            return f"it kept box {box} before a better one"
        overlaps = _overlaps(corners, corners[box])
        allowed &= ~(overlaps > max_iou + iou_slack)
        due &= ~(overlaps > max_iou - iou_slack)
        allowed[box] = due[box] = False
    return f"it dropped box {due.argmax()}, which it should have kept" if due.any() and len(kept) < most else ""


def _overlaps(boxes: Tensor, box: Tensor) -> Tensor:
    shared = (np.minimum(boxes[:, 2:], box[2:]) - np.maximum(boxes[:, :2], box[:2])).clip(0).prod(axis=1)
    return np.asarray(shared / ((boxes[:, 2:] - boxes[:, :2]).prod(axis=1) + (box[2:] - box[:2]).prod() - shared))
