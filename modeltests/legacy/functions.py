"""What a release offered to programs and modeltests itself no longer uses. `moved` gives each its old place."""

from collections import Counter
from collections.abc import Sequence

from sqlalchemy import Connection

from modeltests.common.text import counted
from modeltests.history import acceptance
from modeltests.reports.history import shift_group_text
from modeltests.reports.html.dashboard import Dashboard
from modeltests.reports.wording import paragraphs
from modeltests.results.ratios import Ratio, from_rounds
from modeltests.results.trends import Review, ShiftGroup
from modeltests.workflows.history import clear, review

Found = tuple[str, str, str, float | None]  # the kind, effect, text and ratio of a change


def of_rounds(ratios: Sequence[float], comparisons: int, alpha: float = 0.05) -> Ratio:
    """Return the interval for the ratios of interleaved rounds."""
    return from_rounds(ratios).ratio(comparisons, alpha)


def find_changes(
    database: str | None, min_effect: float, branch: str | None, latest: bool = False
) -> tuple[list[ShiftGroup], list[bool]]:
    """Return the groups of shifts, and for each series that has timings, whether they are enough to judge it."""
    found = review(database, min_effect, branch, latest)
    return found.shift_groups, found.judged


def accept(database: str | None, found: Sequence[ShiftGroup], names: Sequence[str], reason: str) -> list[ShiftGroup]:
    """Accept slowdowns, each named by its id, the start of its first slow commit, or `all`."""
    return clear(database, Review(list(found)), names, reason)[0]


def store_accepted(connection: Connection, findings: Sequence[ShiftGroup], reason: str) -> None:
    """Store every shift of these groups as accepted."""
    acceptance.accept(connection, (shift for group in findings for shift in group.shifts), reason)


def render_findings(findings: Sequence[ShiftGroup], judged: Sequence[bool]) -> str:
    """Put what `find_changes` returns into words."""
    sections, waiting = list(map(shift_group_text, findings)), len(Review(list(findings)).slowdowns)
    if unjudged := judged.count(False):
        sections.append(f"{unjudged} series cannot be judged: too few timings, or none in the latest run.")
    tally = f"{counted(waiting, 'open slowdown')} in {sum(judged)} series."
    return paragraphs(*sections, tally if waiting or any(judged) else "NOTHING WAS JUDGED")


class Site(Dashboard):
    """A dashboard whose index is written from the groups of shifts alone."""

    def finish(self, findings: Sequence[ShiftGroup]) -> int:
        """Write the index and the list of runs, and return the number of models."""
        verdicts = (series.verdict for row in self._latest.values() for series in row.by_device.values())
        return self.write_index(Review(list(findings), counts=Counter(filter(None, verdicts))))
