"""Keep and look up what users have accepted."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from sqlalchemy import Connection, select

from modeltests.common.codec import digest
from modeltests.common.errors import UserError
from modeltests.common.text import printable
from modeltests.history import tables
from modeltests.history.posting import this_moment
from modeltests.history.records import ConcernGroup, Shift, Subject


def id_of_mean(subject: Subject) -> int:
    """Give the id under which a mean's steps are accepted. No stored series has a negative one."""
    return -int(digest(subject)[:15], 16)


def accept(connection: Connection, shifts: Iterable[Shift], reason: str) -> None:
    """Store these shifts as accepted, each with the level that it reached."""
    note = {"accepted": this_moment(), "reason": printable(reason)}
    table = tables.accepted
    for shift in shifts:
        run, level = shift.first_after.number, shift.after_ms / (shift.before_ms if shift.models else 1)
        connection.execute(table.delete().where(table.c.series == shift.series, table.c.run == run))
        connection.execute(table.insert(), {"series": shift.series, "run": run, "level_ms": level, **note})


def set_aside(connection: Connection, concern_groups: Sequence[ConcernGroup], reason: str) -> None:
    """Leave these concerns out of the verdict. A failure can be left out only on an earlier branch."""
    note = {"accepted": this_moment(), "reason": printable(reason)}
    table, runs = tables.set_aside, tables.runs.c
    latest = connection.scalar(select(runs.branch).order_by(runs.number.desc()).limit(1))
    failing = [each for each in concern_groups if each.kind == "failing" and each.branch == latest]
    if failing:
        raise UserError(
            f"'{failing[0].id}' is a failure on the branch that was posted to last, and cannot be accepted. "
            f"Give it an xfail rule, or if it no longer runs, accept it as stale."
        )
    for concern in (concern for group in concern_groups for concern in group.concerns):
        key = {"series": concern.series, "run": concern.lasts_with, "kind": concern.kind}
        connection.execute(table.delete().filter_by(**key))
        connection.execute(table.insert(), key | note)


class Accepted:
    """The accepted shifts and the concerns that were set aside, as they are stored."""

    def __init__(self, connection: Connection) -> None:
        self._steps: dict[int, list[tuple[int, float, str]]] = defaultdict(list)
        for row in connection.execute(select(tables.accepted)):
            self._steps[row.series].append((row.run, row.level_ms, row.reason))
        rows = connection.execute(select(tables.set_aside))
        self._aside = {(row.series, row.run, row.kind): row.reason for row in rows}

    def steps(self, keys: Iterable[int]) -> list[tuple[int, float, str]]:
        """List the run, level and reason of each accepted step of these series."""
        return [each for key in keys for each in self._steps.get(key, ())]

    def reason(self, keys: Iterable[int], run: int, kind: str) -> str | None:
        """Give the reason for which a concern was set aside, or None if it was not."""
        return next((self._aside[key, run, kind] for key in keys if (key, run, kind) in self._aside), None)
