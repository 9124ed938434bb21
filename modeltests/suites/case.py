"""A case is a model with its data sets. A suite is a named list of cases."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:  # a worker imports this module, and lacks what the cache needs
    from modeltests.common.cache import Cache


@dataclass(frozen=True)
class Case:
    suite: str
    id: str
    model: Path
    data_sets: tuple[Path, ...] = ()
    problem: str = ""  # why it cannot run; this becomes its `error`
    opset: int | None = None  # where it is known without the model
    unread: tuple[Path, ...] = ()  # files that look like test data, but are not checked against
    fp16: "Case | None" = None  # a model list's own FP16 model, perhaps with data of its own
    options: tuple[tuple[str, str], ...] = ()  # each as for --option, with the place where it was written

    @property
    def config(self) -> Path:
        return self.model.with_name("config.txt")

    def has_outputs(self) -> bool:
        files = (path for folder in self.data_sets for path in folder.iterdir())
        return any(re.fullmatch(r"output.*\.(pb|np[yz])", path.name.lower()) for path in files)

    def data_files(self) -> list[Path]:
        """At any depth, since a tensor may keep its content in another file."""
        return [
            path
            for folder in self.data_sets
            for path in sorted(folder.glob("*") if folder == self.model.parent else folder.rglob("*"))
            if not path.name.startswith(".") and not path.is_dir()
        ]


@dataclass(frozen=True)
class Stores:
    """Where a suite may keep files, and where it may get them."""

    scratch: Path
    cache: "Cache"
    mirror: str | None = None
    offline: bool = False


@dataclass(frozen=True)
class Suite:
    spec: str  # what to type to get this suite again
    cases: list[Case]
    obtain: Callable[[list[Case]], list[Case]] = list  # downloads or generates the files of these cases
