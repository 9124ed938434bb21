"""What the reports show of each pass, of an unchecked result, and of what a run left out."""

import sys
from dataclasses import replace
from pathlib import Path

import pytest
from junitparser import JUnitXml

from modeltests.common.errors import Interrupted
from modeltests.reports import console, junit, markdown
from modeltests.reports.html.report import render
from modeltests.results.records import Covered, NodeCheck, Status, Stepped
from tests.support import runs
from tests.support.browser import PHONE, assert_legible, contrast, expect, opened

pytestmark = pytest.mark.xdist_group("report")
X = "\N{MULTIPLICATION SIGN}"
VAGUE = runs.result("vague", status=Status.UNCHECKED, message="zeros would pass too")
BROKEN = runs.result("nets/é #1", status=Status.CRASH)
UNUSED = [f"/suite/{number}.zip" for number in range(40)]


@pytest.fixture(scope="module")
def page(browser, tmp_path_factory):
    """The report of one interrupted run, on a phone."""
    stepped = Stepped(8, 32, ["step by step", "in a padded batch"], "independent", True, 0.25)
    decoder = runs.result("decoder", reference="independent", covered=Covered(40, 42), nodes=NodeCheck(42))
    decoder = replace(decoder, stepped=stepped, outputs=[replace(decoder.outputs[0], least_failing_error=0.00112)])
    placed = {"placement": {"CUDA": 41, "CPU": 59}, "time_share": {"CUDA": 0.72, "CPU": 0.28}}
    run = runs.run(
        *(runs.result("net", ms, target) for target, ms in (("cpu", 40), ("cuda", 10), ("cuda-fp16", 5))),
        *(runs.result("close", ms, target) for target, ms in (("cuda", 10), ("cuda-fp16", 10))),
        runs.result("split", reference="cpu", reference_from_base=True, fell_back={"CPU": {"Det": 59}}, **placed),
        *(decoder, VAGUE, BROKEN),
    )
    run.run = replace(run.run, complete=False, planned=12, problem=str(Interrupted(2)), unused=UNUSED)
    path = tmp_path_factory.mktemp("evidence") / "report.html"
    path.write_bytes(render(run, path.parent))
    with opened(browser, path, viewport=PHONE) as shown:
        yield shown


def test_a_pass_leads_to_its_evidence(page):
    page.press("#models a[href='#decoder@cuda']", "Enter")
    assert page.locator("#proofs tr:target td").all_inner_texts() == [
        "cuda",
        "an independent answer",
        "1 output on 1 data set, 40 of 42 nodes computed independently, 42 nodes checked one by one, "
        "32 steps (step by step, in a padded batch)",
        "25%",
        "0.12%",
    ]
    _, against, _, used, least = page.locator("[id='split@cuda'] td").all_text_contents()
    assert (against, used, least) == ("the base build's CPU provider, with optimisation off", "10%", "")


def test_the_evidence_of_any_of_many_passes_can_be_reached(report):
    with report(runs.run(*(runs.result(f"net-{number}", reference="stored") for number in range(210)))) as many:
        many.fill("#models input", "net-209")
        many.click("#models a:visible")
        expect(many.locator("#proofs tr:target")).to_contain_text("stored outputs")
        many.fill("#proofs input", "net-208")
        expect(many.locator("#proofs tbody th:visible")).to_have_text(["net-208"])


def test_any_two_targets_are_compared_and_the_fastest_is_named(page):
    assert page.locator(".fastest").all_inner_texts() == [
        "Fastest: cuda-fp16",
        "Fastest: cuda, or cuda-fp16 (too close to call)",
    ]
    gains = page.locator("#latency tbody").first.locator("[data-against]:visible")
    for against, expected in {
        "": ["baseline", f"4.00{X}", f"8.00{X}"],
        "cuda": [f"0.250{X}", "baseline", f"2.00{X}"],
    }.items():
        page.select_option("[name=against]", against)
        assert [text.split()[0] for text in gains.all_inner_texts()] == expected


def test_bars_keep_their_proportions_in_a_narrow_column(page):
    squeeze = "bar => { bar.parentNode.style.width = '40px'; return bar.getBoundingClientRect().width; }"
    phone = page.viewport_size
    page.set_viewport_size({"width": 1200, "height": 900})
    widths = [bar.evaluate(squeeze) for bar in page.locator("#latency tbody").first.locator("rect.bar").all()]
    page.set_viewport_size(phone)
    assert widths == pytest.approx([40, 10, 5], abs=0.5)


def test_a_link_names_the_case_and_the_target_whatever_else_ran(page):
    link = page.get_attribute("#failures >> text=Link to this failure", "href")
    assert link == "#nets/%C3%A9%20%231@cuda" and f'id="{link[1:]}"'.encode() in render(runs.run(BROKEN), Path())
    page.click("#failures summary")
    page.click("#models a.bad")
    page.wait_for_selector("#failures details[open]:target")
    twins = render(runs.run(BROKEN, replace(BROKEN, suite="other")), Path()).decode()
    assert f'id="zoo@{link[1:]}"' in twins and f'id="other@{link[1:]}"' in twins


def test_an_interrupted_run_has_its_whole_headline(page):
    assert page.inner_text("h1") == "✕ INCOMPLETE"
    detail = page.inner_text("header p")
    assert detail.startswith("9 of 12 results") and detail.endswith(str(Interrupted(2)))


def test_unused_files_are_named_and_more_leads_to_the_rest(page):
    page.press("#unused >> text=And 30 more", "Enter")
    assert [text.split()[0] for text in page.locator("#unused li:visible").all_inner_texts()] == UNUSED
    page.click("#placement >> text=And 3 more")
    assert page.locator("#placement li:visible").count() == 3
    assert_legible(page)


def test_the_shares_of_nodes_and_of_time_are_told_apart(page):
    row = page.locator("#placement tr", has_text="72%")
    assert row.locator("[data-label='share of nodes']").inner_text().strip() == "41% 41 of 100"
    assert row.locator("[data-label='share of time']").inner_text().strip() == "72%"


def test_unchecked_is_amber_on_the_page(page):
    assert page.locator(".status.warn").all_inner_texts() == ["? unchecked"] * 3
    assert contrast(page, ".status.warn") >= 4.5


def test_unchecked_is_amber_in_the_other_reports_under_the_verdicts_headline(capsys, monkeypatch):
    run = runs.run(runs.result("sound"), VAGUE)
    summary, amber = markdown.render(run).decode(), "\N{LARGE ORANGE CIRCLE}"
    assert f"## {run.verdict.line} {amber}" in summary and f"| UNCHECKED {amber} |" in summary
    tests = {case.name: case.result for suite in JUnitXml.fromstring(junit.render(run)) for case in suite}
    assert [(type(each).__name__, each.message) for each in tests["vague"] + tests["run"]] == [
        ("Skipped", "unchecked: zeros would pass too"),
        ("Error", run.verdict.line),
    ]
    for is_terminal, no_colour, count in ((True, "", 2), (True, "1", 0), (False, "", 0)):
        monkeypatch.setattr(sys.stdout, "isatty", lambda answer=is_terminal: answer)
        monkeypatch.setenv("NO_COLOR", no_colour)
        console.show(run, Path())
        text = capsys.readouterr().out
        assert text.count("\x1b[33mUNCHECKED\x1b[0m") == count
        assert ("\x1b[33mUNDECIDED\x1b[0m: 1 pass" in text) == bool(count)
