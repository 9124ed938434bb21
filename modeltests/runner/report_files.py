"""Write a run's results and every report into its folder."""

from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from pathlib import Path

from modeltests.common.files import write_atomically
from modeltests.old_harness import csv_files
from modeltests.reports import junit, markdown
from modeltests.results.folder import JUNIT, PAGE, SUMMARY, ResultFolder
from modeltests.results.run import Run


def _html(run: Run, folder: Path) -> bytes | None:
    """Render the page, unless Jinja is missing, as in an old image. The host then writes all the reports again."""
    if not find_spec("jinja2"):
        return None
    from modeltests.reports.html.report import render

    return render(run, folder)


REPORTS: dict[str, Callable[[Run, Path], bytes | None]] = {
    JUNIT: lambda run, _: junit.render(run),
    SUMMARY: lambda run, _: markdown.render(run),
    PAGE: _html,
    **{name: partial(csv_files.render, name) for name in csv_files.NAMES},
}


def publish(run: Run, folder: ResultFolder) -> None:
    """Write results.json and all the reports, and delete any report that this run does not have."""
    rendered = {name: render(run, folder.path) for name, render in REPORTS.items()}
    folder.write(run, {name: content for name, content in rendered.items() if content is not None})
    for name, content in rendered.items():
        if content is None:
            (folder.path / name).unlink(missing_ok=True)
        else:
            write_atomically(folder.path / name, content)
