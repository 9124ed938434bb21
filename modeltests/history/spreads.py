"""Look up how much each timing of a run varies between nights, for the gates that compare two runs."""

from collections import defaultdict
from collections.abc import Iterator

from sqlalchemy import Connection, bindparam, select

from modeltests.history.database import open_history
from modeltests.history.posting import series_row
from modeltests.history.steps import LEAST_POINTS, RECENT, night_spread
from modeltests.history.tables import results, runs, series
from modeltests.results.records import Environment
from modeltests.results.run import Run

_ALIKE = ("suite", "model", "target", "variant", "device")


def night_to_night(database: str | None, run: Run) -> dict[str, float]:
    """Return the relative standard deviation of each timed result's series, by `Result.key`.

    A result is left out if no branch has eight timings of it. Its own branch is preferred, then the one with the most.
    A database that cannot be opened raises UserError. It is only read: the tables of version 1 are enough.
    """
    with open_history(database, migrate=False) as engine, engine.connect() as connection:
        return {key: night_spread(values) for key, values in _recent_timings(connection, run)}


def _recent_timings(connection: Connection, run: Run) -> Iterator[tuple[str, list[float]]]:
    """Yield each timed result's key with the timings of one branch, oldest first, where there are enough."""
    stored: dict[tuple[str, ...], dict[str, list[int]]] = defaultdict(lambda: defaultdict(list))
    for row in connection.execute(select(series)).mappings():
        stored[tuple(row[name] for name in _ALIKE)][row["branch"]].append(row["id"])
    query = (
        select(runs.c.commit_id, results.c.median_ms)
        .join_from(results, runs, results.c.run == runs.c.number)
        .where(results.c.series.in_(bindparam("keys", expanding=True)), results.c.median_ms > 0)
        .order_by(runs.c.commit_date.desc(), runs.c.started.desc(), runs.c.number.desc())
        .limit(RECENT)
    )

    def timings(keys: list[int]) -> list[float]:
        once = dict.fromkeys(connection.execute(query, {"keys": keys}))  # a resumed run repeats its timings
        return [row.median_ms for row in reversed(once)]

    for result in (result for result in run.results if result.timing):
        environment = run.environments.get(result.environment, Environment())
        subject = series_row(result, environment, environment.onnxruntime_branch or "")
        branches = stored[tuple(subject[name] for name in _ALIKE)]
        values = timings(branches[subject["branch"]])
        if len(values) < LEAST_POINTS:
            values = max(map(timings, branches.values()), key=len)
        if len(values) >= LEAST_POINTS:
            yield result.key, values
