from contextlib import contextmanager
from pathlib import Path

import pytest

from modeltests.reports.html.report import render
from modeltests.results.folder import ResultFolder
from tests.support.browser import chromium, opened


@pytest.fixture(scope="module")
def browser():
    with chromium() as started:
        yield started


@pytest.fixture
def h100():
    """Four models of a real run on an H100, with -e cpu,cuda,cuda-fp16 --timing-mode device."""
    return ResultFolder(Path(__file__).with_name("h100")).read()


@pytest.fixture
def report(browser, tmp_path):
    """Open the report of a run."""

    @contextmanager
    def show(run, **options):
        (path := tmp_path / "report.html").write_bytes(render(run, tmp_path))
        with opened(browser, path, **options) as page:
            yield page

    return show
