"""Add recorded data sets to a model's folder, so that each appears whole or not at all."""

import re
import shutil
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from modeltests.common.files import copy_files
from modeltests.common.locks import locked
from modeltests.common.scratch import temporary_folder

_UNFINISHED = ".recording-"


def numbered_sets(home: Path) -> dict[Path, int]:
    """Find the data sets in the zoo's layout, each with its number."""
    found = ((path, re.fullmatch(r"(?i)test_data_set_([0-9]+)", path.name)) for path in sorted(home.iterdir()))
    return {path: int(name[1]) for path, name in found if name}


def add_data_sets(made: Sequence[Path], home: Path) -> Iterator[Path]:
    """Add data sets after the highest number in a folder that the caller has locked."""
    _delete_unfinished(home)
    with temporary_folder(home, _UNFINISHED) as hidden:
        for number, folder in enumerate(made, max(numbered_sets(home).values(), default=-1) + 1):
            copy_files(folder, hidden / "data")
            yield (hidden / "data").rename(home / f"test_data_set_{number}")


def sweep(homes: Iterable[Path]) -> None:
    """Delete what a killed `record` left in these folders, unless one is at work there."""
    for home in homes:
        with suppress(OSError):
            if _unfinished(home):
                with locked(home, wait=False):
                    _delete_unfinished(home)


def _unfinished(home: Path) -> list[Path]:
    return [path for path in home.iterdir() if re.fullmatch(rf"\{_UNFINISHED}[0-9a-f]{{16}}", path.name)]


def _delete_unfinished(home: Path) -> None:
    for path in _unfinished(home):
        shutil.rmtree(path, ignore_errors=True)
