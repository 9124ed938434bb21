import itertools

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from modeltests.accuracy.rows import in_expected_order
from modeltests.results.tolerances import Tolerance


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
