"""A suite is a named list of cases."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from modeltests.suites.case import Case
from modeltests.suites.downloads.remote import Downloads


@dataclass(frozen=True)
class Suite:
    """A list of cases, whose files may not exist until `obtain` is called."""

    spec: str  # what to type to get this suite again
    cases: list[Case]
    generate: Callable[[list[Case]], list[Case]] = list  # writes the files of these cases
    more: list[Case] = field(default_factory=list)  # cases that run only when -k names them
    downloads: Downloads | None = None
    whole: list[Case] = field(default_factory=list)  # all that it could run, whatever -k and the filters keep
    left_out: frozenset[str] = frozenset()  # the ids of its cases that -k or a filter did not keep
    unused: tuple[Path, ...] = ()  # files that look like a model, an archive or test data, and are no case's

    def obtain(self, cases: list[Case]) -> list[Case]:
        """Generate or download the files of these cases, and return the cases with their paths filled in."""
        return self.downloads.obtain(self.generate(cases)) if self.downloads else self.generate(cases)
