"""Recognise results that were posted before, and correct what was said of them."""

from collections.abc import Callable, Mapping, Sequence
from datetime import datetime
from typing import Any

from sqlalchemy import Connection, RowMapping, select

from modeltests.history import tables

_NAMES = {
    "commit_id": "commit",
    "commit_date": "commit date",
    "branch": "branch",
    "url": "URL",
    "pipeline_commit": "pipeline's commit",
}


def under_other_commits(
    connection: Connection, started: datetime, commit: str, identity: Callable[[str], str]
) -> list[RowMapping]:
    """List the stored runs with the same results. `identity` gives the digest of those results under a commit."""
    runs = tables.runs
    rows = connection.execute(select(runs).where(runs.c.started == started, runs.c.commit_id != commit)).mappings()
    return [row for row in rows if row["digest"] == identity(row["commit_id"])]


def differences(stored: RowMapping, said: Mapping[str, Any]) -> str:
    """Word each fact in `said` that is not as stored."""
    changed = [key for key in _NAMES if key in said and said[key] != stored[key]]
    return "; ".join(f"{_NAMES[key]} '{stored[key]}', now '{said[key]}'" for key in changed)


def remove(connection: Connection, numbers: Sequence[int]) -> None:
    """Delete runs and their results."""
    connection.execute(tables.results.delete().where(tables.results.c.run.in_(numbers)))
    connection.execute(tables.runs.delete().where(tables.runs.c.number.in_(numbers)))
