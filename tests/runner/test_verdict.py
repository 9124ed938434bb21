import pytest

from modeltests.backends.failures import TaskFailed
from modeltests.results.records import Status
from modeltests.runner.steps import verdict


@pytest.mark.parametrize(("placement", "share"), [({"CPU": 3}, 0), ({"GPU": 1, "CPU": 899}, 0.5)])
def test_too_few_nodes_are_a_fallback(placement, share):
    with pytest.raises(TaskFailed, match=f"GPU ran {placement.get('GPU', 0)} of") as failure:
        verdict.require_placement(placement, "GPU", share)
    assert failure.value.status is Status.FALLBACK


@pytest.mark.parametrize(("placement", "share"), [({}, 1), ({"GPU": 1, "CPU": 9}, 0), ({"GPU": 1, "CPU": 1}, 0.5)])
def test_enough_nodes_or_none_at_all_are_not(placement, share):
    assert verdict.require_placement(placement, "GPU", share) is None


def test_comparing_nothing_is_no_pass():
    with pytest.raises(TaskFailed, match="no output"):
        verdict.require_agreement([])
