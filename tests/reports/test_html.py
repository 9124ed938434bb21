from dataclasses import replace

import pytest

from modeltests.results.folder import ResultFolder
from modeltests.results.records import AppliedRule
from modeltests.runner.output import publish
from tests.support import models
from tests.support.browser import DESKTOP, PHONE, assert_legible, contrast, opened
from tests.support.command import Command

pytestmark = pytest.mark.xdist_group("report")
NASTY = "<script>alert(1)<!--\"'><img src=x onerror=alert(2)>"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    cli = Command(tmp_path_factory.mktemp("report"))
    for name in ("a10", "a9", "skipped"):
        models.good(cli.home / "suite" / name)
    models.off_by(cli.home / "suite" / f"z{NASTY}", 0.05)
    rules = models.write_rules(
        cli.home / "rules.json", {"atol": 0.002, "reason": f"</script>{NASTY}"}, {"case": "skipped", "action": "skip"}
    )
    cli("run", "suite", "-e", "cpu", "-t", 5, "--time-budget", 0.1, "--skips", rules)
    return cli.folder


def names(page):
    return page.locator("#models tbody tr:visible th").all_inner_texts()


def test_it_opens_on_the_verdict_with_failures_first_and_shows_all_about_them(browser, folder):
    with opened(browser, folder / "report.html") as page:
        assert page.inner_text("h1") == "✕ FAILED" and names(page) == [f"z{NASTY}", "skipped", "a9", "a10"]
        failure = page.inner_text("#failures details")
        for words in (
            "Cause: all providers agree",
            "8.4\t8\t",
            f"</script>{NASTY}",
            "--rules",
            "experiment, the same again",
        ):
            assert words in failure
        assert "0 within it, 4 beyond it" in page.get_attribute("#failures svg", "aria-label")
        assert page.locator("#latency svg").count() == 2 and "onnxruntime build" in page.inner_text("#environment")
        assert page.locator("#models .status").all_inner_texts() == ["✕ mismatch", "○ skipped", "✓ pass", "✓ pass"]


def test_it_filters_and_sorts_by_keyboard(browser, folder):
    with opened(browser, folder / "report.html") as page:
        while page.evaluate("document.activeElement.type") != "search":
            page.keyboard.press("Tab")
        page.keyboard.type("A1")
        assert names(page) == ["a10"]
        for key in ("Backspace", "Backspace", "Tab", "p"):
            page.keyboard.press(key)
        assert names(page) == ["a9", "a10"]
        for key in ("Tab", "Enter", "Enter"):
            page.keyboard.press(key)
        assert names(page) == ["a10", "a9"] and page.get_attribute("#models th", "aria-sort") == "descending"


def test_it_is_legible_in_light_and_dark(browser, folder):
    backgrounds = set()
    for scheme in ("light", "dark"):
        with opened(browser, folder / "report.html", color_scheme=scheme) as page:
            assert (
                min(contrast(page, part) for part in (".status.good", ".status.bad", "#remarks .status", ".muted", "a"))
                >= 4.5
            )
            backgrounds.add(page.evaluate("getComputedStyle(document.body).backgroundColor"))
    assert len(backgrounds) == 2


def test_any_of_many_failures_can_be_reached(browser, folder, tmp_path):
    run = ResultFolder(folder).read()
    run.results = [replace(run.results[-1], case=f"net-{number}") for number in range(300)]
    publish(run, ResultFolder(tmp_path))
    with opened(browser, tmp_path / "report.html") as page:
        assert len(names(page)) == 200
        page.fill("#models input", "net-299")
        page.click("#models tr:visible a")
        page.wait_for_selector("[id='net-299@cpu'] svg")
        assert f"</script>{NASTY}" in page.inner_text("[id='net-299@cpu']")


@pytest.mark.parametrize("viewport", [DESKTOP, PHONE], ids=["desktop", "phone"])
def test_a_real_gpu_run_fits_the_screen_with_every_status_in_view(report, h100, viewport):
    with report(h100, viewport=viewport) as page:
        assert_legible(page)
        assert page.locator("#models .status:visible").count() == len(h100.results)
        label = page.eval_on_selector("#models td:last-child", "cell => getComputedStyle(cell, '::before').content")
        assert (label == '"cuda-fp16"') == (viewport is PHONE)


@pytest.mark.parametrize("viewport", [DESKTOP, PHONE], ids=["desktop", "phone"])
def test_failures_and_long_names_fit_the_screen(report, folder, viewport):
    run, long = ResultFolder(folder).read(), "long_" * 30
    run.environments = {key: replace(each, image=long) for key, each in run.environments.items()}
    run.results = [replace(each, case=each.case + long, warnings=[long]) for each in run.results]
    (check,) = run.results[-1].outputs
    run.results[-1].outputs[0] = replace(check, name=long, portrait=replace(check.portrait, histogram=[1234567] * 8))
    timed = next(each for each in run.results if each.timing)
    targets = ("cuda", "cuda-fp16", "tensorrt", "tensorrt-fp16", "trt-native", "trt-native-fp16")
    run.results += [replace(timed, target=target, reference="cpu") for target in targets]
    with report(run, viewport=viewport) as page:
        assert_legible(page)
        assert page.is_visible("#failures svg")


def test_settings_and_shapes_are_not_shown_as_code(report, folder):
    run, settings = ResultFolder(folder).read(), {"output": ["y", "z"], "post_processing": True, "axis": None}
    run.results = [replace(run.results[-1], case="net", reproduce=None, rules=[AppliedRule("mine", "why", settings)])]
    with report(run) as page:
        assert page.inner_text("#failures li") == "mine output: y, z; post_processing: on; axis: none why"
        assert "Errors of y (1\N{MULTIPLICATION SIGN}4)" in page.inner_text("#failures")
        assert not set("[]{}") & set(page.inner_text("body"))
