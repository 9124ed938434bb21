"""Finding a failure in the report, linking to it, and coming back."""

import pytest

from modeltests.results.records import Cause, Status
from tests.support import runs
from tests.support.browser import expect

pytestmark = pytest.mark.xdist_group("report")
TF32, ORDER = Cause("tf32", "it passes with TF32 off"), Cause("order", "the same rows came in another order")
RUN = runs.run(
    runs.result("bert", status=Status.MISMATCH, causes=[TF32], reproduce="modeltests run bert", log="bert.txt"),
    runs.result("gpt", status=Status.CRASH),
    runs.result("resnet", status=Status.MISMATCH),
    runs.result("ssd", status=Status.MISMATCH, causes=[ORDER, TF32]),
    runs.result("yolo", status=Status.ERROR),
)


def failures(page):
    return page.locator("#failures summary b:visible")


def test_the_address_follows_the_failure_that_is_opened(report):
    with report(RUN) as page:
        page.click("#models a[href='#ssd@cuda']")
        page.click("[id='yolo@cuda'] summary b")
        assert page.url.endswith("#yolo@cuda")
        page.reload()
        assert page.is_visible("[id='yolo@cuda'] > div") and not page.is_visible("[id='ssd@cuda'] > div")
        page.press("[id='ssd@cuda'] summary", "Enter")
        assert page.url.endswith("#ssd@cuda")
        page.click("[id='yolo@cuda'] summary")
        assert page.url.endswith("#ssd@cuda")
        page.click("[id='ssd@cuda'] summary")
        assert page.url.endswith("report.html")
        page.click("[id='gpt@cuda'] >> text=Link to this failure")
        assert page.url.endswith("#gpt@cuda")


def test_failures_are_filtered_by_cause_and_status(report):
    with report(RUN) as page:
        page.select_option("#failures [name=causes]", "tf32")
        assert failures(page).all_inner_texts() == ["bert", "ssd"]
        page.select_option("#failures [name=causes]", "unknown")
        assert failures(page).all_inner_texts() == ["gpt", "resnet", "yolo"]
        page.select_option("#failures [name=statuses]", "mismatch")
        assert failures(page).all_inner_texts() == ["resnet"]
        page.click("#models a[href='#yolo@cuda']")
        expect(failures(page)).to_have_text(["resnet", "yolo"])
        page.go_back()
        expect(failures(page)).to_have_text(["resnet"])


def test_filters_hold_after_back(report, tmp_path):
    (tmp_path / "bert.txt").write_text("the log")
    with report(RUN) as page:
        page.fill("#models input", "res")
        page.select_option("#failures [name=causes]", "tf32")
        page.click("text=The whole log")
        page.wait_for_url("**/bert.txt")
        page.go_back()
        expect(page.locator("#models tbody th:visible")).to_have_text(["resnet"])
        expect(failures(page)).to_have_text(["bert", "ssd"])
        assert page.input_value("#models input") == "res"


def test_the_copy_button_copies_and_resets(report):
    with report(RUN, permissions=["clipboard-read", "clipboard-write"]) as page:
        page.clock.install(time=0)
        page.clock.pause_at(3600)
        page.click("[data-copy]")
        expect(page.locator("[data-copy]")).to_have_text("Copied")
        assert page.evaluate("navigator.clipboard.readText()") == "modeltests run bert"
        page.clock.run_for(2000)
        assert page.inner_text("[data-copy]") == "Copy"
