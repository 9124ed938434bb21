"""Real Chromium, with no network."""

import shutil
from contextlib import contextmanager

import pytest

DESKTOP, PHONE = {"width": 1280, "height": 900}, {"width": 390, "height": 844}
_ILLEGIBLE = """() => {
    const faults = new Set(), root = document.documentElement, range = document.createRange();
    if (root.scrollWidth > root.clientWidth) faults.add(`the page is ${root.scrollWidth} px wide`);
    for (const texts = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT); texts.nextNode(); ) {
        const parent = texts.currentNode.parentElement, text = texts.currentNode.data.trim().slice(0, 40);
        range.selectNode(texts.currentNode);
        const box = range.getBoundingClientRect();
        if (!text || !box.width || !parent.checkVisibility()) continue;
        const size = parseFloat(getComputedStyle(parent).fontSize) * (parent.getScreenCTM?.().a ?? 1);
        if (size < 9.95) faults.add(`"${text}" is drawn at ${size.toFixed(1)} px`);
        const frame = parent.closest("svg, .scroll, section, header, body");
        const { left, right } = frame.getBoundingClientRect();
        if (box.left < left - 1 || box.right > right + 1) faults.add(`"${text}" overflows its ${frame.localName}`);
    }
    return [...faults];
}"""


def expect(locator):
    from playwright import sync_api  # a machine that runs only the GPU tests need not have it

    return sync_api.expect(locator)


@contextmanager
def chromium():
    if not (program := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("Chromium is not on PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=program, args=["--disable-background-networking"])
        yield browser
        browser.close()


@contextmanager
def opened(browser, path, **options):
    """It fails on a script's error, a dialog, or a request for anything but a local file."""
    page, problems = browser.new_page(offline=True, **options), []
    page.on("pageerror", problems.append)
    page.on("dialog", lambda dialog: (problems.append(dialog.message), dialog.dismiss()))
    page.on("request", lambda request: request.url.startswith(("file:", "data:")) or problems.append(request.url))
    page.goto(path.as_uri())
    yield page
    page.close()
    assert not problems


def assert_legible(page):
    """Fail if the page scrolls sideways, or visible text leaves its card, table or chart, or is drawn under 10 px."""
    faults = page.evaluate(_ILLEGIBLE)
    assert not faults, "\n".join(faults[:20])


def contrast(page, selector):
    """WCAG's ratio between an element's text and the nearest background."""
    colours = page.eval_on_selector(
        selector,
        """element => {
            let back = element;
            while (getComputedStyle(back).backgroundColor.startsWith("rgba")) back = back.parentElement;
            return [getComputedStyle(element).color, getComputedStyle(back).backgroundColor];
        }""",
    )
    shares = [[int(part) / 255 for part in colour[4:-1].split(",")] for colour in colours]
    linear = [
        [part / 12.92 if part <= 0.04045 else ((part + 0.055) / 1.055) ** 2.4 for part in each] for each in shares
    ]
    dark, light = sorted(0.2126 * red + 0.7152 * green + 0.0722 * blue + 0.05 for red, green, blue in linear)
    return light / dark
