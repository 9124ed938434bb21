"""The report claims no more than the run showed."""

from dataclasses import replace

import pytest

from modeltests.results.changes import Change, Comparison, Effect
from modeltests.results.records import Status
from tests.support import runs

pytestmark = pytest.mark.xdist_group("report")
PLACED = runs.result("sound", placement={"CUDAExecutionProvider": 3})
BROKEN = runs.result("broken", status=Status.ERROR)
GREEN, AMBER, RED = "rgb(17, 106, 53)", "rgb(217, 142, 0)", "rgb(173, 29, 29)"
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
        assert "DequantizeLinear" in text and text.count("not measured") == 2 and "\t0%" not in text


def header(report, run):
    with report(run) as page:
        colour = page.eval_on_selector("header", "header => getComputedStyle(header).borderLeftColor")
        return page.inner_text("h1")[0], colour


@pytest.mark.parametrize(
    ("results", "effect", "shown"),
    [
        ([PLACED], "better", ("✓", GREEN)),
        ([PLACED], "inconclusive", ("?", AMBER)),
        ([PLACED], "worse", ("✕", RED)),
        ([PLACED, BROKEN], "inconclusive", ("✕", RED)),
    ],
)
def test_the_header_is_amber_if_a_comparison_is_in_doubt_and_nothing_failed(report, results, effect, shown):
    run = runs.run(*results)
    run.baseline = Comparison([], [], 1, 0, [Change("latency", Effect(effect), "zoo", "sound", "cuda", "")])
    assert header(report, run) == shown


def test_the_header_of_a_run_with_an_unchecked_result_is_amber(report):
    assert header(report, runs.run(PLACED, runs.result("vague", status=Status.UNCHECKED))) == ("?", AMBER)
