"""A choice is right if it is one way to break the near ties among the values that it was made from."""

import numpy as np
import pytest
from onnx import helper

from modeltests.accuracy.choices.judging import fault_in_choice

STEP = 2.0**-10
SCORES = np.float32([[0.2, 0.9, 0.5, 0.5001, 0.1]])
BOXES = np.float32([[[0, 0, 1, 1], [0, 0, 1, 0.9], [2, 2, 3, 3], [4, 4, 5, 5], [6, 6, 7, 7]]])


def fault(operator, inputs, choice, **attributes):
    return fault_in_choice(helper.make_node(operator, [], [], **attributes), inputs, np.array(choice), STEP)


@pytest.mark.parametrize(
    ("chosen", "words"),
    [
        ([1, 3], ""),
        ([1, 2], ""),
        ([3, 1], "in place of"),
        ([1, 0], "in place of"),
        ([1, 1], "twice"),
        ([1, 5], "exist"),
    ],
)
def test_top_k(chosen, words):
    found = fault("TopK", [SCORES], [chosen])
    assert words in found and bool(found) == bool(words)


def test_the_attributes_of_a_ranking_count():
    assert not fault("TopK", [SCORES], [[3, 1]], sorted=0) and not fault("TopK", [SCORES], [[4, 0]], largest=0)
    assert not fault("ArgMin", [SCORES], [4], axis=1, keepdims=0) and fault("ArgMax", [SCORES], [[4]], axis=1)


@pytest.mark.parametrize(
    ("kept", "most", "words"),
    [
        ([1, 3, 2], 9, ""),
        ([1, 2, 3], 9, ""),
        ([1, 2], 2, ""),
        ([1, 3, 2], 2, "are allowed"),
        ([1, 3], 9, "dropped box 2"),
        ([1, 3, 2, 0], 9, "kept box 0"),
        ([1, 3, 2, 4], 9, "kept box 4"),
        ([3, 1, 2], 9, "before a better one"),
        ([1, 7], 9, "does not exist"),
    ],
)
def test_suppression(kept, most, words):
    inputs = [BOXES, SCORES[None], np.array([most]), np.float32([0.5]), np.float32([0.15])]
    found = fault("NonMaxSuppression", inputs, [[0, 0, box] for box in kept])
    assert words in found and bool(found) == bool(words)


def test_thresholds():
    half = np.float32(0.5)
    assert not fault("Greater", [SCORES, half], [[False, True, True, False, False]])
    assert fault("Less", [SCORES, half], [[False, True, True, False, False]])
    assert not fault("Floor", [np.float32([1.9999, 2.5])], [2, 2]) and fault("Floor", [np.float32([1.9, 2.5])], [2, 2])
