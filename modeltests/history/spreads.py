"""Tell the other gates how much each timing varies between nights. Nothing heavy is imported without a history."""

from modeltests.history.location import has_history
from modeltests.results.records import Run


def night_to_night(database: str | None, run: Run) -> dict[str, float]:
    """Give the relative standard deviation of each timed result's series, by `Result.key`.

    A result is left out if no branch has eight timings of it. Its own branch is preferred, then the one with the most.
    A database that cannot be opened raises UserError. It is only read: the tables of version 1 are enough.
    """
    if not any(result.timing for result in run.results) or not has_history(database):
        return {}
    from modeltests.history.database import open_history
    from modeltests.history.recent import recent_timings
    from modeltests.history.steps import RECENT, night_spread

    with open_history(database, migrate=False) as engine, engine.connect() as connection:
        return {key: night_spread(values) for key, values in recent_timings(connection, run, RECENT)}
