"""The files of a result folder that are made from a run."""

from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from pathlib import Path

from modeltests.common.files import write_atomically
from modeltests.reports import csv_files, junit, markdown
from modeltests.results.folder import JUNIT, PAGE, SUMMARY, ResultFolder
from modeltests.results.records import Run


def _html(run: Run, folder: Path) -> bytes | None:
    """An image from before this report lacks Jinja. The host then writes the page, as it does all the others again."""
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
    folder.write(run)
    for name, render in REPORTS.items():
        if (content := render(run, folder.path)) is None:
            (folder.path / name).unlink(missing_ok=True)
        else:
            write_atomically(folder.path / name, content)
