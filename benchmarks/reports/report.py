"""How long Chromium takes to open a report of 10,000 results, beside one of ten.

    python -m benchmarks.reports.report RESULT_DIR

The results are copies of those in RESULT_DIR, which should hold a mismatch.
"""

import shutil
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

from playwright.sync_api import sync_playwright

from modeltests.reports.html.report import render
from modeltests.results.folder import ResultFolder


def main(source):
    folder = ResultFolder(Path(source))
    run = folder.read()
    failed, passed = (next(each for each in run.results if each.status.value == word) for word in ("mismatch", "pass"))
    with tempfile.TemporaryDirectory() as name, sync_playwright() as driver:
        browser, path = driver.chromium.launch(executable_path=shutil.which("chromium")), Path(name, "report.html")
        for total, failures in ((10, 1), (10_000, 500), (10_000, 10_000)):
            results = [
                replace(failed if n < failures else passed, case=f"model-{n}", target="cpu") for n in range(total)
            ]
            path.write_bytes(render(replace(run, results=results), folder.path))
            page, started = browser.new_page(), time.perf_counter()
            page.goto(path.as_uri())
            page.evaluate("new Promise(done => requestAnimationFrame(() => setTimeout(done)))")  # it has been drawn
            seconds, size = time.perf_counter() - started, path.stat().st_size / 1e6
            print(f"{total} results, {failures} failing: {seconds:.2f} s, {size:.1f} MB")


if __name__ == "__main__":
    main(*sys.argv[1:])
