"""What a result keeps of an answer is enough to tell a change from rounding."""

import numpy as np
import pytest

from modeltests.accuracy.reference.answers import summarise_answer
from modeltests.gate.answers import changed_answer
from tests.support import runs

VALUES = np.random.RandomState(0).standard_normal((300, 400)).astype(np.float32)


def change(old, new, jumps=False, inputs="same"):
    before = runs.result("net").updated(answers=[summarise_answer("seed_0", "y", "same", old, jumps=jumps)])
    return changed_answer(before, before.updated(answers=[summarise_answer("seed_0", "y", inputs, new, jumps=jumps)]))


@pytest.mark.parametrize(
    "new", [VALUES * 1.01, -VALUES, VALUES[::-1], VALUES[:10], np.where(np.arange(400) == 7, 0, VALUES)]
)
def test_a_changed_answer_is_seen(new):
    assert change(VALUES, new).startswith("seed_0: 'y' ")


def test_rounding_a_flipped_choice_and_other_inputs_are_no_change():
    assert not change(VALUES, VALUES * np.float32(1.0001))
    assert not change(VALUES, VALUES[::-1], jumps=True) and change(VALUES, VALUES * 1.5, jumps=True)
    assert not change(VALUES, -VALUES, inputs="other")


def test_labels_count():
    assert change(np.array(["cat", "dog"], object), np.array(["cat", "cat"], object))
    assert change(np.array([3]), np.array([4])) and not change(np.array([0]), np.array([0]))


@pytest.mark.parametrize(("was", "now", "seen"), [(1, 3, False), (100, 90, False), (40, 3, True), (5, 200, True)])
def test_a_list_of_detections_may_change_its_length_only_a_little(was, now, seen):
    assert bool(change(VALUES[:was], VALUES[:now], jumps=True)) is seen
