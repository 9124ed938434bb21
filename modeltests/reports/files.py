"""The files of a result folder that are made from a run."""

from collections.abc import Callable
from functools import partial

from modeltests.common.files import write_atomically
from modeltests.legacy import csv_files
from modeltests.reports import junit, markdown
from modeltests.results.folder import JUNIT, SUMMARY, ResultFolder
from modeltests.results.records import Run

REPORTS: dict[str, Callable[[Run], bytes | None]] = {
    JUNIT: junit.render,
    SUMMARY: markdown.render,
    **{name: partial(csv_files.render, name) for name in csv_files.NAMES},
}


def publish(run: Run, folder: ResultFolder) -> None:
    folder.write(run)
    for name, render in REPORTS.items():
        if (content := render(run)) is None:
            (folder.path / name).unlink(missing_ok=True)
        else:
            write_atomically(folder.path / name, content)
