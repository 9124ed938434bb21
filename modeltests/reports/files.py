"""The files of a result folder that are made from a run."""

from collections.abc import Callable

from modeltests.common.files import write_atomically
from modeltests.reports import junit
from modeltests.results.folder import JUNIT, ResultFolder
from modeltests.results.records import Run

REPORTS: dict[str, Callable[[Run], bytes]] = {JUNIT: junit.render}


def publish(run: Run, folder: ResultFolder) -> None:
    folder.write(run)
    for name, render in REPORTS.items():
        write_atomically(folder.path / name, render(run))
