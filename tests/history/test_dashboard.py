"""The dashboard, in Chromium, at the widths of a desktop and of a phone."""

import re
import shlex
from dataclasses import replace

import pytest

from modeltests.history.dashboard import COMMIT_URL
from modeltests.history.workflow import clear, review, write_dashboard
from modeltests.results.folder import ResultFolder
from modeltests.results.records import Status
from tests.history.test_database import NASTY, post
from tests.support.browser import PHONE, assert_legible, chromium, contrast, opened
from tests.support.command import ROOT
from tests.support.runs import commit, result, run

pytestmark = pytest.mark.xdist_group("dashboard")
LONG = "vision/" + "a_long_name_" * 8
# Lists what is outside its card, or cut off by a part that scrolls.
OUTSIDE = """() => [...document.querySelectorAll("h1, h2, th, td, .status, svg.chart text, pre")].filter((each) => {
    const own = each.getBoundingClientRect();
    const around = each.closest("svg.chart, .scroll, section, header").getBoundingClientRect();
    return own.width && (own.left < around.left - 1 || own.right > Math.min(around.right, innerWidth) + 1);
}).map((each) => each.textContent)"""


def night(day):
    results = [
        result("slower", 12345.6 if day < 20 else 14000),
        result("faster", 0.0123 if day < 15 else 0.01),
        result("accepted", 10 if day < 10 else 11),
        result(LONG, 5, timing={"unstable": ["noise"] * (day > 25)}),
        result("broken", 3) if day < 24 else result("broken", status=Status.MISMATCH, message=NASTY + "x" * 200),
        *[result("gone", 2)] * (day < 18),
        *[result("new", 2)] * (day > 26),
    ]
    return run(*(replace(each, variant={"tf32": True}) for each in results), day=day)


def written(folder, *runs):
    post(db := str(folder / "history.db"), *runs)
    write_dashboard(db, 0.02, folder / "site", COMMIT_URL)
    return folder / "site/index.html"


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dashboard")
    post(db := str(folder / "history.db"), *map(night, range(29)))
    clear(db, review(db, 0.02, None), [commit(10)], f"exact now {NASTY}")
    return written(folder, night(29), run(result("slower", 1), day=29, gpu="NVIDIA H100 80GB HBM3"))


@pytest.fixture(scope="module")
def browser():
    with chromium() as started:
        yield started


@pytest.mark.parametrize(
    ("last", "colour", "words"),
    [
        ([result("a", 10), result("b", 1)], "good", "2 not worse"),
        ([result("a", 10), result("b", status=Status.MISMATCH)], "bad", "1 failing"),
        ([result("a", 100), result("b", 1)], "bad", "1 open slowdown"),
        ([result("a", 12), result("b", 1)], "warn", "1 unconfirmed"),
        ([result("a", 10), result("b", status=Status.UNCHECKED)], "warn", "1 unchecked"),
        ([result("a", 10)], "warn", "1 stale"),
        ([result("a", 10), result("b")], "warn", "1 not judged"),
        ([result("a", 10), result("b", 1), result("c", 1)], "warn", "1 not judged"),
    ],
)
def test_the_header_is_green_only_if_all_is_well(tmp_path, last, colour, words):
    index = written(tmp_path, *(run(result("a", 10), result("b", 1), day=day) for day in range(10)), run(*last, day=10))
    assert re.search(f'<header class="{colour}">\\s*<h1>.*\\s*<p>.*{words}', index.read_text())


def test_the_header_is_not_green_if_nothing_was_timed(tmp_path):
    assert '<header class="warn">' in written(tmp_path, run(result("a"))).read_text()


def test_findings_say_since_when_and_why(browser, site):
    with opened(browser, site) as page:
        assert page.inner_text("h1") == "✕ WORSE"
        assert "; 1 open slowdown, 1 failing, 1 stale, 2 not judged" in page.inner_text("header")
        failing = page.inner_text("[id$=failing]")
        assert f"failing since {commit(24)[:12]} of 2026-01-24" in failing and f"mismatch: {NASTY}" in failing
        for kind, day in (("failing", 24), ("open", 20)):
            link = page.get_attribute(f"[id$={kind}] >> text=the commits in this range", "href")
            assert link == f"https://github.com/microsoft/onnxruntime/compare/{commit(day - 1)}...{commit(day)}"
        assert f"exact now {NASTY}" in page.inner_text("[id$=accepted] summary")
        assert "Stale since 2026-01-17" in page.inner_text("#latest tr[data-name^=gone]")
        assert page.locator("#latest tr[data-name^=gone] .good").count() == 0
        assert "unstable" in page.inner_text("#latest tr[data-name^=vision]")
        assert "Too new" in page.inner_text("#latest tr[data-name^=new]")


def test_a_models_page_marks_what_is_unstable_and_draws_no_speed_up_in_red(browser, site):
    colours = {}
    for model in ("slower", "faster", LONG):
        with opened(browser, site) as page:
            page.click(f"#latest a:text-is('{model}')")
            assert "cuda (TF32) on NVIDIA A10 main" in page.locator("h2").all_inner_texts()
            assert page.locator("circle.unstable").count() == 4 * (model == LONG)
            colours[model] = page.eval_on_selector_all(".step", "all => all.map((e) => getComputedStyle(e).fill)")
    (red,), (green,) = ([list(map(int, re.findall(r"\d+", each))) for each in colours[n]] for n in ("slower", "faster"))
    assert red[0] > red[1] and green[1] > green[0]


@pytest.mark.parametrize(
    ("width", "scheme"), [(1280, "light"), (390, "dark"), pytest.param(390, "light", marks=pytest.mark.slow)]
)
def test_every_page_fits_and_is_legible(browser, site, width, scheme):
    for path in site.parent.rglob("*.html"):
        with opened(browser, path, viewport={"width": width, "height": 800}, color_scheme=scheme) as page:
            page.evaluate("document.querySelectorAll('details').forEach((each) => { each.open = true; })")
            assert page.evaluate("document.documentElement.scrollWidth") <= width and page.evaluate(OUTSIDE) == [], path
            heights = page.eval_on_selector_all("svg text", "all => all.map((e) => e.getBoundingClientRect().height)")
            assert min(heights, default=12) >= 12 and '{"' not in page.inner_text("body")
            if path == site:
                assert min(contrast(page, f".status{kind}") for kind in (".bad", ".good", ".plain")) >= 4.5


def test_phases_sizes_unchecked_answers_and_long_findings_can_be_read_and_acted_on(browser, cli):
    def night(day):
        slower = 1.25 if day >= 6 else 1
        phases = [
            replace(result("llm", ms * size * slower), variant={"dims": {"length": size}, "phase": phase})
            for size in (1, 2)
            for phase, ms in (("prefill", 100), ("decode", 20))
        ]
        vague = [result(f"vague{n}", status=Status.UNCHECKED) for n in range(52 if day == 9 else 0)]
        return run(*phases, *vague, day=day)

    post(db := str(cli.home / "my history.db"), *map(night, range(10)))
    write_dashboard(db, 0.1, cli.home / "site", COMMIT_URL)
    with opened(browser, cli.home / "site/index.html", viewport=PHONE, color_scheme="dark") as page:
        assert "50 to 40 tokens a second" in page.inner_text("[id$=open]")
        assert "250 ms to the first token" in page.inner_text("#latest")
        assert page.locator("#sizes tbody td").all_inner_texts() == ["40.0", "20.0", "125", "250"]
        colour = page.eval_on_selector("#latest [data-name^=vague] .status", "each => getComputedStyle(each).color")
        red, green, blue = map(int, re.findall(r"\d+", colour))
        assert red > green > 1.5 * blue

        for summary in page.locator("[id$=unchecked] summary").all():
            assert not page.is_visible("#findings a:text-is('vague51')")
            summary.press("Enter")
        assert page.is_visible("#findings a:text-is('vague51')")
        assert_legible(page)
        command = shlex.split(page.inner_text("[id$=open] pre"))
        page.press("#latest a:text-is('llm [length=1, decode]')", "Enter")
        page.wait_for_selector("svg[aria-label='Median, tokens a second']")
    assert cli(*command[1:]).out == "Accepted 1 finding\n" and not review(db, 0.1, None).slowdowns


@pytest.mark.parametrize("width", [1280, 390])
def test_a_real_gpu_run_is_shown_and_its_one_night_is_not_called_fine(browser, tmp_path, width):
    index = written(tmp_path, ResultFolder(ROOT / "tests/reports/h100").read())
    for path in index.parent.rglob("*.html"):
        with opened(browser, path, viewport={"width": width, "height": 800}) as page:
            assert page.evaluate("document.documentElement.scrollWidth") <= width and page.evaluate(OUTSIDE) == [], path
            if path == index:
                assert page.get_attribute("header", "class") == "warn" and "H100" in page.inner_text("#latest")
