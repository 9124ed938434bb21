"""The report claims no more than the run showed."""

from dataclasses import replace

import pytest

from modeltests.results.records import Status
from tests.support import runs

pytestmark = pytest.mark.xdist_group("report")
PLACED = runs.result("sound", placement={"CUDAExecutionProvider": 3})
BROKEN = runs.result("broken", status=Status.ERROR)
NONE_LEFT = "No node was left to another provider than its target's"


@pytest.mark.parametrize(
    ("results", "sentences"),
    [
        ([], ["Not measured."]),
        ([BROKEN], ["Not measured."]),
        ([PLACED], [f"{NONE_LEFT}."]),
        ([PLACED, BROKEN], [f"{NONE_LEFT}, where that was measured.", "Not measured for broken on cuda."]),
    ],
)
def test_placement_is_given_only_where_it_was_measured(report, results, sentences):
    with report(runs.run(*results)) as page:
        assert page.locator("#placement p").all_inner_texts() == sentences


def test_a_share_of_time_that_was_not_measured_is_not_zero(report, h100):
    h100.results = [replace(result, time_share={}) for result in h100.results]
    with report(h100) as page:
        text = page.inner_text("#placement")
        assert "DequantizeLinear" in text and "not measured" in text and "%" not in text
