"""The steps that bring a history of any earlier version up to the newest."""

from collections.abc import Callable

from sqlalchemy import Connection, inspect

from modeltests.common.errors import UserError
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


# The step at index N takes version N to N + 1. MySQL cannot roll one back, so each must be safe to do again.
MIGRATIONS: list[Callable[[Connection], None]] = [_to_version_1, _to_version_2, _to_version_3]
