"""Real Chromium, with no network."""

import shutil
from contextlib import contextmanager

import pytest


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
