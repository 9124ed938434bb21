"""What each kind of output, and each kind of damage to it, does to the metrics of two models."""

import numpy as np
import pytest

from modeltests.common.errors import CaseError
from modeltests.model_pair.metrics.scoring import Scorer
from modeltests.results.tolerances import Override, Tolerances

LOGITS = np.random.default_rng(0).normal(size=(40, 1, 10)).astype(np.float32)
PICKED = LOGITS.argmax(-1)
BOXES = np.float32([[0, 0, 10, 10], [20, 20, 30, 30], [40, 40, 50, 50], [60, 60, 70, 70]])
FOUND = {"boxes": BOXES, "scores": np.float32([0.9, 0.8, 0.7, 0.6]), "labels": np.int64([1, 2, 3, 4])}


def scored(base, new, labels=None, required=(), rule=None):
    base, new = (each if isinstance(each, dict) else {"y": each} for each in (base, new))
    rules = Tolerances((Override(rule or {}),))
    scorer = Scorer({k: v[:1] for k, v in base.items()}, None if labels is None else labels[:1], required, rules)
    scores = scorer.add(base, new, labels)
    return {name: each.metric().value for name, each in scorer.tallies.items()}, scores, scorer


def with_value(value, index=(3, 0, 0)):
    changed = LOGITS.copy()
    changed[index] = value
    return changed


def test_identical_outputs():
    values, scores, _ = scored(LOGITS, LOGITS, PICKED)
    assert values == dict.fromkeys(values, 1) | {"psnr": 200} and len(values) == 7 and not scores.errors.any()


def test_a_changed_class():
    values, scores, _ = scored(LOGITS, with_value(99, (3, 0, (PICKED[3, 0] + 1) % 10)), PICKED)
    assert values["top1_agreement"] == values["accuracy"] == values["relative_accuracy"] == 39 / 40
    assert values["top5_agreement"] == values["base_accuracy"] == 1 and list(scores.changed) == [3]


def test_a_constant_output_wins_no_tie():
    values, _, _ = scored(LOGITS, np.zeros_like(LOGITS))
    assert (values["top1_agreement"], values["top5_agreement"]) == ((PICKED == 0).mean(), (PICKED < 5).mean())
    assert values["cosine"] == 0


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_a_value_that_is_not_finite_agrees_with_nothing(value):
    values, scores, _ = scored(LOGITS, with_value(value, (3, 0, PICKED[3, 0])))
    assert list(scores.ruined) == [3] and values["top1_agreement"] == values["top5_agreement"] == 39 / 40
    assert values["cosine"] == pytest.approx(39 / 40) and values["psnr"] < 40


def test_nan_on_both_sides_is_no_agreement():
    values, scores, _ = scored(*[np.full_like(LOGITS, np.nan)] * 2, PICKED)
    assert set(values.values()) == {None} and not scores.usable.any()


@pytest.mark.parametrize("fill", [-np.inf, -3e38])
def test_a_mask_neither_hides_an_error_nor_is_one(fill):
    base = with_value(fill, (..., 0))
    assert scored(base, with_value(-65504, (..., 0)))[0]["psnr"] == 200
    assert scored(base, np.where(base < -99, base, -base))[0]["cosine"] == pytest.approx(-1)
    assert len(scored(base, LOGITS)[1].ruined) == 40


def test_another_shape_is_ruined_and_a_dropped_batch_axis_is_not():
    assert "[1, 9], and the base's is float32 [1, 10]" in scored(LOGITS, LOGITS[..., :9])[1].ruined[0]
    assert scored(LOGITS, LOGITS[:, 0])[0]["cosine"] == 1


def test_the_worst_output_counts_however_small_it_is():
    values, _, _ = scored({"y": 1e6 * LOGITS, "z": LOGITS}, {"y": 1e6 * LOGITS, "z": -LOGITS})
    assert values["cosine"] == pytest.approx(-1) and values["psnr"] < 10


def test_an_output_may_be_the_class_itself():
    names = np.array(list("abcdefghij"), object)
    values, _, _ = scored(
        names[PICKED], names[np.where(np.arange(40)[:, None] < 10, PICKED - 1, PICKED)], names[PICKED]
    )
    assert values["top1_agreement"] == values["accuracy"] == 0.75 and "cosine" not in values


def test_five_scores_are_not_taken_for_a_detection():
    scores = np.abs(LOGITS[..., :5]) / 10
    assert set(scored(scores, scores)[0]) == {"top1_agreement", "cosine", "psnr"}
    tokens = np.repeat(scores, 3, axis=1)
    assert scored(tokens, tokens, required=["top1_agreement"])[0]["top1_agreement"] == 1


def test_one_number_has_no_cosine():
    assert list(scored(LOGITS[..., :1], 100 * LOGITS[..., :1])[0]) == ["psnr"]


@pytest.mark.parametrize(
    ("labels", "said"), [(None, "no 'labels'"), (np.eye(10)[PICKED], "one-hot"), (PICKED + 10, "Use 0 to 9")]
)
def test_labels_that_do_not_fit_give_no_accuracy(labels, said):
    assert said in scored(LOGITS, LOGITS, labels)[2].lacking["relative_accuracy"]


def test_a_later_label_that_does_not_fit_is_refused():
    with pytest.raises(CaseError, match="the label 10"):
        scored(LOGITS, LOGITS, np.where(np.arange(40)[:, None] == 7, 10, PICKED))


@pytest.mark.parametrize(
    ("new", "rule", "share"),
    [
        ({name: value[::-1] for name, value in FOUND.items()}, None, 1),
        (FOUND | {"boxes": BOXES + 1, "scores": FOUND["scores"] - 0.05}, None, 1),
        (FOUND | {"boxes": BOXES + 1}, {"min_iou": 0.9}, 0),
        (FOUND | {"scores": FOUND["scores"] - 0.2}, None, 0),
        (FOUND | {"labels": np.int64([1, 2, 3, 5])}, None, 0.75),
        ({name: value[:2] for name, value in FOUND.items()}, None, 0.5),
        ({name: value[:0] for name, value in FOUND.items()}, None, 0),
        ({name: np.concatenate([value, value[:1]]) for name, value in FOUND.items()}, None, 0.8),
        (FOUND | {"boxes": BOXES.astype(np.float16)}, None, 1),
        (FOUND | {"boxes": BOXES * np.nan}, None, 0),
    ],
)
def test_detections(new, rule, share):
    values, _, _ = scored(*({name: value[None] for name, value in each.items()} for each in (FOUND, new)), rule=rule)
    assert values == {"detection_agreement": pytest.approx(share)}


def test_two_detectors_that_find_nothing_show_nothing():
    nothing = {name: value[None, :0] for name, value in FOUND.items()}
    assert scored(nothing, nothing)[0] == {"detection_agreement": None}
