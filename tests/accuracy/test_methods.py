import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from modeltests.accuracy.comparing.elementwise import CHUNK
from modeltests.accuracy.comparing.outputs import check_outputs
from modeltests.results.tolerances import Override, Tolerances

BOXES = np.float32([[0.1, 0.1, 0.4, 0.5], [0.5, 0.5, 0.9, 0.8], [0.2, 0.6, 0.3, 0.9], [0.6, 0.1, 0.8, 0.2]])
ROWS = np.column_stack([BOXES, [0.9, 0.9, 0.6, 0.3004], [1, 2, 0, 1]]).astype(np.float32)


def checks(expected, actual, **rule):
    named = ({"y": np.float32(each)} if not isinstance(each, dict) else each for each in (expected, actual))
    return check_outputs("set", *named, Tolerances((Override(rule),)))


def message(expected, actual, **rule):
    return next((check.message for check in checks(expected, actual, **rule) if check.message), "")


def ssd(rows):
    return {"labels": rows[None, :, 5].astype(np.int64), "bboxes": rows[None, :, :4], "scores": rows[None, :, 4]}


def r_cnn(rows):
    masks = np.broadcast_to(rows[:, 4, None, None, None], (len(rows), 1, 2, 2))
    return {"6568": rows[:, :4] * 800, "6570": rows[:, 5].astype(np.int64), "6572": rows[:, 4], "6887": masks}


def padded(rows):
    full = np.concatenate([rows, np.random.RandomState(len(rows)).rand(8 - len(rows), 6).astype(np.float32) // 0.5])
    named = {
        "detection_boxes": full[None, :, :4],
        "detection_classes": full[None, :, 5],
        "detection_scores": full[None, :, 4],
    }
    return named | {"num_detections": np.float32([len(rows)])}


def changed(row, column, by):
    rows = ROWS.copy()
    rows[row, column] += by
    return rows


@pytest.mark.parametrize(
    "layout",
    [
        *(ssd, r_cnn, padded),
        lambda rows: {"packed": rows[None]},
        lambda rows: {"label-first": rows[:, [5, 4, 0, 1, 2, 3]] * np.float32([1, 1, 500, 500, 500, 500])},
        lambda rows: {"dets": rows[None, :, :5], "labels": rows[None, :, 5].astype(np.int64)},
    ],
)
def test_detections_may_come_in_any_order_and_must_all_be_there(layout):
    def found(rows, **rule):
        return message(layout(ROWS), layout(rows), compare="detections", **rule)

    assert not found(ROWS[::-1]) and not found(changed(0, 2, 0.004))
    assert "IoU 0.750" in found(changed(0, 2, 0.1)[::-1])
    assert "got label 2" in found(changed(0, 5, 1))
    assert "with score 0.8" in found(changed(0, 4, -0.1))
    assert "1 of 4 detections are missing" in found(ROWS[1:], score_threshold=0.3)
    assert "1 are unexpected" in found(ROWS[[0, 0, 1, 2, 3]], score_threshold=0.3)
    assert "4 of 4" in found(ROWS[:0]) and "not finite" in found(changed(3, 0, np.nan), score_threshold=0.3)
    assert found(ROWS[:3]) and not found(ROWS[:3], score_threshold=0.3) and found(ROWS[:3], score_threshold=0.29)


def test_yolos_index_triples_may_come_in_any_order_and_what_they_index_is_still_checked():
    scores = np.zeros((1, 3, 4), np.float32)
    triples = np.int32([[0, row[5], n] for n, row in enumerate(ROWS)])
    scores[tuple(triples.T)] = ROWS[:, 4]
    right = {"a": BOXES[None], "b": scores, "c": triples}

    def found(**changes):
        return message(right, right | changes, compare="detections", score_threshold=0.3)

    assert not found(c=triples[::-1]) and not found(c=triples[:3])
    assert "missing" in found(c=triples[1:]) and "missing" in found(c=triples * np.int32([1, 0, 1]))
    assert "not detections" in found(c=triples + 9) and "differ" in found(b=np.maximum(scores, 0.1))


def test_a_box_must_point_the_same_way_and_one_that_may_be_a_centre_is_held_to_both_readings():
    assert message(ssd(ROWS), ssd(ROWS[:, [2, 3, 0, 1, 4, 5]]), compare="detections")
    box, moved = (np.float32([[left, 400, 20, 20, 0.9]]) for left in (500, 525))
    assert message(box, moved, compare="detections") and not message(box, box + np.float32(1e-4), compare="detections")


def test_top_k_ranks_classes_and_never_the_batch():
    assert message([[0.9], [0.1], [0.8]], [[0.09], [0.01], [0.08]], compare="top-k")
    pixels = np.arange(12.0).reshape(1, 3, 2, 2)
    assert message(pixels, pixels[:, ::-1], compare="top-k") and not message(
        pixels, pixels[:, ::-1], compare="top-k", axis=3
    )


@pytest.mark.parametrize("shape", [(4, 2), (2, 2, 2), (1, 2, 2, 2), (8, 1)])
def test_a_changed_class_is_seen_at_any_rank(shape):
    scores = np.where(np.indices(shape)[1 if len(shape) == 4 else -1] == 0, 0.52, 0.48)
    changes = [checks(scores, other)[0].portrait.changes_class for other in (1 - scores, scores + 0.01)]
    assert changes == [True, False]


def test_the_last_place_of_a_full_list_may_go_to_another_box():
    rival = changed(3, 0, -0.5)
    assert message(ssd(ROWS), ssd(rival), compare="detections", max_detections=5)
    assert not message(ssd(ROWS), ssd(rival), compare="detections", max_detections=4)
    assert message(ssd(ROWS), ssd(changed(2, 0, -0.5)), compare="detections", max_detections=4)


def test_a_rows_other_columns_count_and_no_detections_prove_nothing():
    wrong = r_cnn(ROWS) | {"6887": r_cnn(ROWS[::-1])["6887"]}
    assert "6887 differs" in message(r_cnn(ROWS), wrong, compare="detections")
    assert "not detections" in message(ssd(ROWS), ssd(ROWS) | {"scores": ROWS[None, :3, 4]}, compare="detections")
    assert all(check.weak for check in checks(ssd(ROWS[:0]), ssd(ROWS[:0]), compare="detections"))
    (plain,) = checks([1, 2], [2, 1], compare="detections")
    assert plain.message and "no part of a known layout" in plain.note


def test_boxes_as_a_centre_and_a_size():
    box, wider = (np.float32([[500, 500, width, 10, 0.9]]) for width in (10, 20))
    assert "IoU 0.500" in message(box, wider, compare="detections", box_format="centre-size")


@pytest.mark.parametrize(
    ("actual", "passes"),
    [
        ([9, 5, 5.1, 0, 1], True),  # the second and the third tie, and the rest is beyond k
        ([5, 9, 5, 1, 0], False),
        ([9, 5, 0, 5, 1], False),
        ([0, 0, 0, 0, 0], False),  # it ranks nothing, though the first class is the right one
        ([9, 5, 5, 1, np.nan], False),
    ],
)
def test_top_k(actual, passes):
    shaped = (np.reshape(each, (1, 5, 1, 1)) for each in ([0.6, 0.1501, 0.15, 0.05, 0.01], actual))
    assert (not message(*shaped, compare="top-k", k=3)) == passes


def test_cosine_judges_each_row():
    rows = np.random.RandomState(0).randn(500, 64)
    noisy = rows + 0.01 * np.random.RandomState(1).randn(500, 64)
    assert message(rows, noisy) and not message(rows, noisy, compare="cosine")
    for spoilt in (0, -rows[321], rows[0]):
        noisy[321] = spoilt
        assert "in row 321" in message(rows, noisy, compare="cosine")


def test_outliers_are_bounded_in_number_and_in_size():
    def found(count, size):
        return message(np.ones(2000), 1 + size * (np.arange(2000) < count), compare="outliers")

    assert not found(2, 0.015) and "2 outliers are allowed" in found(3, 0.015) and "past the cap" in found(1, 0.03)
    assert "non-finite" in message(np.ones(2000), [np.inf, *np.ones(1999)], compare="outliers", outlier_cap=1e30)


@pytest.mark.parametrize("method", ["top-k", "cosine", "outliers"])
def test_integers_stay_exact(method):
    assert message({"y": np.arange(5000)}, {"y": np.arange(5000) + (np.arange(5000) == 7)}, compare=method)


@given(st.integers(0, 2**31), st.sampled_from([1e-20, 1e-3, 1, 1e20]), st.sampled_from([0, 1e-3]))
def test_the_figures_are_those_of_plain_float64(seed, scale, atol):
    random = np.random.RandomState(seed)
    want = (random.randn(CHUNK + 100) * scale).astype(np.float32)
    allowed = atol + 1e-3 * np.abs(want.astype(float))
    got = (want + allowed * random.choice([0.5, 1, 1, 2], want.size)).astype(np.float32)  # half are on the very edge
    (check,) = checks(want, got, atol=atol)
    want, got = want.astype(float), got.astype(float)
    error = np.abs(want - got)
    assert check.differing == np.count_nonzero(error > allowed) and sum(check.portrait.histogram) == want.size
    assert (check.max_abs_error, check.mean_abs_error) == pytest.approx((error.max(), error.mean()), rel=1e-4)
    assert check.cosine == pytest.approx(want @ got / np.linalg.norm(want) / np.linalg.norm(got), abs=1e-4)
    assert check.portrait.worst[0].tolerance_used == pytest.approx((error / allowed).max(), rel=1e-4)


@pytest.mark.parametrize("layout", [ssd, r_cnn, padded, lambda rows: {"packed": rows[None]}])
def test_a_list_of_nothing_but_padding_is_weak(layout):
    def weak(rows):
        found = checks(layout(rows), layout(rows), compare="detections")
        assert not any(check.message for check in found)
        return {check.weak for check in found}

    blank = np.zeros((5, 6), np.float32)
    assert weak(blank) == weak(blank - np.float32([1, 1, 1, 1, 0, 1])) == {True}
    assert weak(np.vstack([ROWS[:1], blank])) == {False}
