"""Tell which runs belong together, as the groups, shards and devices of one nightly build do."""

from collections.abc import Sequence
from datetime import datetime, timedelta

from modeltests.results.trends import Posted

_NIGHT = timedelta(hours=20)


class Nights:
    """A night is the runs of one branch and commit that started within 20 hours. It is known by its first run."""

    def __init__(self, runs: Sequence[Posted], stale_after: float = 0.0) -> None:
        self.of: dict[int, int] = {}  # by a run's number, the place in `runs` of its night
        self.runs, self._stale_after = runs, stale_after
        self.newest = {run.branch: run for run in runs}
        current: dict[tuple[str, str], int] = {}
        for place, run in enumerate(runs):
            key = (run.branch, run.commit)
            if abs(_between(runs[current.setdefault(key, place)].started, run.started)) > _NIGHT:
                current[key] = place
            self.of[run.number] = current[key]

    def is_stale(self, run: Posted) -> bool:
        """Say whether the run's branch has a later night, by at least `stale_after` days."""
        newest = self.newest[run.branch]
        age = max(_between(run.commit_date, newest.commit_date), _between(run.started, newest.started))
        return self.of[run.number] != self.of[newest.number] and age / timedelta(days=1) >= self._stale_after


def _between(earlier: str, later: str) -> timedelta:
    return datetime.fromisoformat(later.removesuffix("Z")) - datetime.fromisoformat(earlier.removesuffix("Z"))
