"""The places that one command may use for its suites."""

from dataclasses import dataclass
from pathlib import Path

from modeltests.common.cache import Cache


@dataclass(frozen=True)
class Workspace:
    """Where a suite may keep files, and where it may get them."""

    scratch: Path
    cache: Cache
    mirror: str | None = None
    offline: bool = False
    roots: tuple[Path, ...] = ()  # where a model list's paths may start, besides its own folder
