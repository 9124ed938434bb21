"""The work of `modeltests post`, `history` and `dashboard`."""

import logging
from collections.abc import Sequence
from pathlib import Path

from modeltests.common.errors import UserError
from modeltests.history import acceptance, posting
from modeltests.history.dashboard import Dashboard
from modeltests.history.database import open_history, shown_address, writing
from modeltests.history.location import address_of
from modeltests.history.posting import Origin
from modeltests.history.reading import History
from modeltests.history.records import ConcernGroup, Review, ShiftGroup
from modeltests.history.steps import MIN_EFFECT
from modeltests.old_harness.csv_import import csv_files, read_csv_folder
from modeltests.options.settings import RERUN_FOLDER
from modeltests.results.folder import QUALIFICATION, RESULTS, ResultFolder
from modeltests.results.run import Run

log = logging.getLogger(__name__)


def post(folder: Path, database: str | None, origin: Origin, *, amend: bool = False) -> list[tuple[str, Run, bool]]:
    """Store a result folder, or one that holds one for each group. With each run, say whether it was written."""
    if not folder.is_dir():
        raise UserError(f"{folder}: no such folder. Give a folder of results.")
    if (folder / QUALIFICATION).is_file() and not (folder / RESULTS).is_file():
        remedy = "To post one of them, name its folder: base or new."
        raise UserError(f"{folder}: this is a qualification, whose two builds would be posted as one. {remedy}")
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
    return folder.is_dir() and ((folder / RESULTS).is_file() or any(csv_files(folder).values()))


def review(
    database: str | None, min_effect: float, branch: str | None, latest: bool = False, stale_after: float = 0.0
) -> Review:
    """Judge every series: of all branches, of `branch`, or with `latest` of the branch that was posted to last."""
    with open_history(database) as engine, engine.connect() as connection:
        history = History(connection, min_effect, stale_after)
        if latest and history.runs:
            branch = max(history.runs, key=lambda run: run.number).branch
        return history.review(branch)


def clear(
    database: str | None, found: Review, names: Sequence[str], reason: str
) -> tuple[list[ShiftGroup], list[ConcernGroup]]:
    """Accept the slowdowns and set aside the concerns that are named, and return those.

    A slowdown is named by its id, the start of its first slow commit, or `all`; a concern by its id, or `stale`.
    """
    slowdowns, concerns = dict[int, ShiftGroup](), dict[int, ConcernGroup]()
    for name in map(str.lower, names):
        slower = {id(each): each for each in found.slowdowns if _is_named(each, name)}
        others = {id(each): each for each in found.open_concerns if name == each.id or name == each.kind == "stale"}
        if not slower and not others and name not in ("all", "stale"):
            raise UserError(f"no open finding is named '{name}'. 'modeltests history' lists their ids.")
        slowdowns |= slower
        concerns |= others
    if slowdowns or concerns:
        with open_history(database) as engine, writing(engine) as connection:
            acceptance.accept(connection, (shift for group in slowdowns.values() for shift in group.shifts), reason)
            acceptance.set_aside(connection, list(concerns.values()), reason)
    return list(slowdowns.values()), list(concerns.values())


def _is_named(group: ShiftGroup, name: str) -> bool:
    commit = group.first_after.commit
    return name in ("all", group.id, commit.lower()) or (len(name) >= 7 and commit.startswith(name))


def write_dashboard(
    database: str | None,
    min_effect: float,
    folder: Path,
    commit_url: str,
    branch: str | None = None,
    stale_after: float = 0.0,
) -> int:
    """Write the site, and return the number of models."""
    with open_history(database) as engine, engine.connect() as connection, ResultFolder(folder).claimed():
        history = History(connection, min_effect, stale_after)
        site = Dashboard(folder, [run for run in history.runs if branch in (None, run.branch)], commit_url)
        flags = ["--db", shown_address(address_of(database))]
        if branch is not None:
            flags += ["--branch", branch]
        if min_effect != MIN_EFFECT:
            flags += ["--min-effect", f"{100 * min_effect:g}%"]
        if stale_after:
            flags += ["--stale-after", f"{stale_after:g}"]
        return site.write_index(history.review(branch, site.add_model), flags)
