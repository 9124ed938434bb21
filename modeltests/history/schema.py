"""The steps that bring a history of any earlier version up to the newest."""

import json
from collections.abc import Callable

from sqlalchemy import Connection, inspect, select

from modeltests.common.errors import UserError
from modeltests.common.privacy import shown_variables
from modeltests.common.text import shown_url
from modeltests.history import views
from modeltests.history.tables import (
    accepted,
    environments,
    metadata,
    results,
    roundings,
    runs,
    series,
    set_aside,
    stored_notes,
    version,
    workloads,
)


def _to_version_1(connection: Connection) -> None:
    if taken := sorted(set(views.VIEWS) & set(inspect(connection).get_table_names())):
        raise UserError(
            f"the table {taken[0]} has the name of one of our views, and is left as it is. "
            f"Rename it and the other ep_* tables, or name another database."
        )
    metadata.create_all(connection, [version, runs, environments, series, results, accepted])
    views.create(connection)


def _to_version_2(connection: Connection) -> None:
    metadata.create_all(connection, [workloads, set_aside])


def _to_version_3(connection: Connection) -> None:
    metadata.create_all(connection, [roundings])


def _to_version_4(connection: Connection) -> None:
    """Show unchecked results in the views, and erase the secrets that earlier releases stored."""
    views.create(connection)
    if connection.dialect.name == "sqlite":
        connection.exec_driver_sql("PRAGMA secure_delete = ON")  # or the file would keep them in its free space
    for number, url, notes in connection.execute(select(runs.c.number, runs.c.url, runs.c.notes)).all():
        harmless = {"url": shown_url(url), "notes": stored_notes(json.loads(notes))}
        if harmless != {"url": url, "notes": notes}:
            connection.execute(runs.update().filter_by(number=number).values(harmless))
    for key, text in connection.execute(select(environments)).all():
        facts = json.loads(text)
        facts["variables"] = shown_variables(facts.get("variables", {}))
        connection.execute(environments.update().filter_by(id=key).values(facts=json.dumps(facts)))


# The step at index N takes version N to N + 1. MySQL cannot roll one back, so each must be safe to do again.
MIGRATIONS: list[Callable[[Connection], None]] = [_to_version_1, _to_version_2, _to_version_3, _to_version_4]
