import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from modeltests.accuracy.comparing import matching
from modeltests.accuracy.comparing.outputs import check_outputs
from modeltests.accuracy.comparing.rows import in_expected_order
from modeltests.results.tolerances import Override, Tolerance, Tolerances


@given(st.lists(st.tuples(st.integers(0, 5), st.integers(0, 5)), min_size=1, max_size=5))
def test_an_order_that_agrees_is_found_whenever_there_is_one(pairs):
    want, got = np.float32(pairs).T
    found = in_expected_order({"y": want}, {"y": got}, {"y": Tolerance(1, 0)})["y"]
    assert sorted(found) == sorted(got)
    assert all(abs(found - want) <= 1) == any(all(abs(order - want) <= 1) for order in itertools.permutations(got))


def test_the_coordinates_of_a_lone_box_are_not_rows():
    for box in (np.float32([[1, 2, 3, 4]]), np.float32([[[1, 2, 3, 4]]])):
        found = in_expected_order({"box": box}, {"box": box[..., ::-1]}, {"box": Tolerance()})
        assert found["box"].reshape(-1).tolist() == [4, 3, 2, 1]


def passes(expected, actual, method):
    checks = check_outputs("set", expected, actual, Tolerances((Override({"compare": method}),)))
    return not any(check.message for check in checks)


def test_the_rows_of_a_flat_batch_of_one_move_together():
    right = {"scores": np.float32([[0.9, 0.7, 0.7, 0.2]]), "names": np.array([list("abcd")], object)}
    moved = {name: value[:, [2, 0, 3, 1]] for name, value in right.items()}
    assert passes(right, moved, "rows") and passes({"y": right["scores"]}, {"y": moved["scores"]}, "rows")
    assert not passes(right, right | {"names": moved["names"]}, "rows")


@given(st.data(), st.sampled_from([np.float16, np.float64, np.complex64]))
def test_extreme_values_find_their_partners(data, kind):
    largest = float(np.finfo(kind).max)
    values = st.sampled_from([0, 1e-4, 1, -3, largest, -largest, np.inf, -np.inf, np.nan])
    want = np.array(data.draw(st.lists(st.tuples(values, values), min_size=2, max_size=8)), kind)
    assert passes({"y": want}, {"y": want[data.draw(st.permutations(range(len(want))))]}, "rows")


@given(st.lists(st.lists(st.integers(0, 4), max_size=3), max_size=6))
def test_no_row_goes_without_while_earlier_ones_could_make_room(listed):
    def all_fit(rows):
        return any(len(set(chosen)) == len(rows) for chosen in itertools.product(*(listed[row] for row in rows)))

    served = []
    for row in range(len(listed)):
        served += [row] * all_fit([*served, row])
    count = 1 + max((other for own in listed for other in own), default=0)
    anywhere = np.arange(count), np.zeros(len(listed), int), np.full(len(listed), count)
    candidates = matching.Candidates(*anywhere, lambda row, some: some[np.isin(some, listed[row])], int)
    partner = matching.pair_off(range(len(listed)), candidates)
    assert sorted(partner) == served and len(set(partner.values())) == len(served)
    assert all(other in listed[row] for row, other in partner.items())


@pytest.mark.parametrize("method", ["rows", "detections"])
@pytest.mark.parametrize("change", ["none", "order", "noise", "lost row", "other padding", "no padding"])
def test_the_work_grows_with_the_rows_and_not_with_their_square(monkeypatch, method, change):
    count, random, tried, build = 2000, np.random.RandomState(0), [], matching.Candidates.__init__

    def counting(self, order, starts, stops, fitting, content):
        build(self, order, starts, stops, lambda row, some: tried.append(len(some)) or fitting(row, some), content)

    monkeypatch.setattr(matching.Candidates, "__init__", counting)
    want, real = np.zeros((count, 6), np.float32), count if change == "no padding" else 20
    corners = random.rand(real, 2)
    want[:real] = np.column_stack([corners, corners + 0.1, random.rand(real), random.randint(0, 9, real)])
    want[real:, 4] = 1e-6 * random.rand(count - real) * (change == "noise")
    got = want.copy()
    got[0] *= change != "lost row"
    got[real:, 5] = change == "other padding"
    got = got if change == "none" else got[random.permutation(count)]
    assert passes({"y": want}, {"y": got}, method) == (change not in ("lost row", "other padding"))
    assert sum(tried) < 10 * count
