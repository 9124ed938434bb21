"""`modeltests post`, `history` and `dashboard`."""

import logging
from collections.abc import Sequence
from pathlib import Path

from modeltests.common.errors import UserError
from modeltests.history import findings, posting
from modeltests.history.csv_import import csv_files, read_csv_folder
from modeltests.history.database import open_history, writing
from modeltests.history.posting import Origin
from modeltests.history.reading import History, can_be_judged
from modeltests.results.folder import RESULTS, ResultFolder
from modeltests.results.records import Run
from modeltests.results.trends import Finding
from modeltests.runner.settings import RERUN_FOLDER

log = logging.getLogger(__name__)


def post(folder: Path, database: str | None, origin: Origin, *, amend: bool = False) -> list[tuple[str, Run, bool]]:
    """A result folder, or one that holds a result folder for each group. With each run, whether it was new."""
    if not folder.is_dir():
        raise UserError(f"{folder}: no such folder. Give a folder of results.")
    places = [folder] if _holds_results(folder) else sorted(filter(_holds_results, folder.iterdir()))
    groups = []
    for place in (place for place in places if place.name != RERUN_FOLDER or place == folder):
        run = ResultFolder(place).read() if (place / RESULTS).exists() else read_csv_folder(place)
        if not run.run.complete:
            log.warning("%s: this run is incomplete%s", place, "" if run.results else ", and has nothing to post")
        if run.results:
            groups.append((run.results[0].suite if place.name == "result" else place.name, run))
    if not places:
        raise UserError(
            f"{folder}: neither it nor a folder in it holds {RESULTS} or the old CSV files. Check the path."
        )
    if not groups:
        return []
    with open_history(database, create=True) as engine:
        written = posting.post(engine, groups, origin, amend=amend)
    return [(*group, new) for group, new in zip(groups, written, strict=True)]


def _holds_results(folder: Path) -> bool:
    return folder.is_dir() and bool((folder / RESULTS).is_file() or csv_files(folder))


def find_changes(
    database: str | None, min_effect: float, branch: str | None, latest: bool = False
) -> tuple[list[Finding], list[bool]]:
    """And for each series that has timings, whether they are enough to judge it."""
    with open_history(database) as engine, engine.connect() as connection:
        history, shifts, timed = History(connection, min_effect), [], []
        if latest and history.runs:
            branch = max(history.runs, key=lambda run: run.number).branch
        for model in history.models(branch):
            shifts += [shift for series in model for shift in series.shifts]
            timed += [can_be_judged(each) for each in model if any(point.latency_ms for point in each.points)]
    return findings.group(shifts), timed


def accept(database: str | None, found: Sequence[Finding], names: Sequence[str], reason: str) -> list[Finding]:
    """A name is a finding's id, the start of its first slow commit, or `all`."""
    waiting, chosen = [finding for finding in found if finding.state == "open"], dict[int, Finding]()
    for name in map(str.lower, names):
        named = [
            each
            for each in waiting
            if name in ("all", each.id, each.first_after.commit.lower())
            or (len(name) >= 7 and each.first_after.commit.startswith(name))
        ]
        if not named and name != "all":
            raise UserError(f"no open finding is named '{name}'. 'modeltests history' lists their ids.")
        chosen |= {id(each): each for each in named}
    if chosen:
        with open_history(database) as engine, writing(engine) as connection:
            findings.accept(connection, list(chosen.values()), reason)
    return list(chosen.values())


def write_dashboard(database: str | None, min_effect: float, folder: Path, commit_url: str) -> int:
    """Returns the number of models."""
    from modeltests.reports.html.dashboard import Site

    with open_history(database) as engine, engine.connect() as connection:
        history, shifts = History(connection, min_effect), []
        site = Site(folder, history.runs, commit_url)
        for model in history.models():
            site.add_model(model)
            shifts += [shift for series in model for shift in series.shifts]
        return site.finish(findings.group(shifts))
