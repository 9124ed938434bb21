"""The inputs that threads get, and how their answers are judged."""

import threading
from itertools import count

import numpy as np
import pytest

from modeltests.common.errors import CaseError, UserError
from modeltests.options.keywords import settings_from
from modeltests.results.tolerances import Tolerances
from modeltests.suites.data.data_sets import open_data_sets, read_signature
from modeltests.timing.load import Load, Threads, varied
from modeltests.worker.tasks import Check, Reference
from tests.support import models


@pytest.fixture
def load(tmp_path):
    """Makes the load on a session that answers with a function of its input."""
    sets = (models.good(tmp_path) / "test_data_set_0",)
    data_sets = open_data_sets(sets, read_signature(tmp_path / "model.onnx"))

    def make(answer, threads=3):
        session = type("Session", (), {"run": lambda _, inputs: [answer(inputs["x"])]})()
        return Load(session, data_sets, Check(Reference(sets, "stored"), Tolerances()), threads)

    return make


def in_a_thread():
    return threading.current_thread() is not threading.main_thread()


def test_rounding_that_varies_from_call_to_call_is_no_fault(load):
    calls = count()
    made = load(lambda x: x * np.float32(1 + next(calls) % 3 * 1e-6))
    made.check_for(0)
    assert made.checked >= 3 and not made.wrong and made.tells_apart


def test_one_wrong_answer_among_many_is_caught(load):
    calls = count()
    made = load(lambda x: -x if next(calls) == 200 else x)
    made.check_for(60)
    assert made.wrong and made.cause.text.endswith("3 threads call the session at once")


def test_the_answer_to_another_input_is_named(load):
    made = load(lambda x: models.X if in_a_thread() else x)
    made.check_for(0)
    assert made.cause.text.endswith("a thread got the answer to another input")


def test_a_session_that_stays_wrong_is_named(load):
    spoilt = []
    made = load(lambda x: (spoilt.extend([1] * in_a_thread()), x + bool(spoilt))[1])
    made.check_for(0)
    assert made.cause.text.endswith("stayed wrong for a single caller")


def test_a_constant_answer_proves_nothing_and_a_random_one_cannot_be_checked(load):
    assert not load(lambda x: models.X).tells_apart
    with pytest.raises(CaseError, match="change from run to run"):
        load(lambda x, calls=count(): x + next(calls))  # noqa: B008


def test_inputs_keep_their_shapes_types_and_range_and_sizes_stay_as_they_are():
    image, sizes, scales = np.ones((2, 8), np.float16), np.int64([1, 2]), np.float32([1, 2])
    made = [varied({"image": image, "sizes": sizes, "scales": scales}, number) for number in range(1, 40)]
    assert len({each["image"].tobytes() for each in made}) == 39
    for each in made:
        assert (each["image"].shape, each["image"].dtype) == (image.shape, image.dtype) and 0 < each["image"].max() < 1
        assert each["sizes"] is sizes and each["scales"] is scales
    tokens = varied({"ids": np.arange(16), "sizes": sizes}, 1)
    assert sorted(tokens["ids"]) == list(range(16)) != list(tokens["ids"]) and tokens["sizes"] is sizes


def test_threads_really_overlap_and_each_makes_its_runs():
    meeting = threading.Barrier(4, timeout=30)
    with Threads(4) as threads:
        assert len(threads.time([meeting.wait] * 4, runs=5).seconds) == 20


@pytest.mark.parametrize(
    "keywords", [{"concurrency": "0"}, {"concurrency": 5000}, {"concurrency": 2, "targets": "trt-native"}]
)
def test_threads_that_cannot_be_had_are_refused(keywords):
    with pytest.raises(UserError, match="--concurrency"):
        settings_from(keywords)
