"""Which of a folder's files are its inputs and its outputs, going by their names."""

import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from modeltests.suites.data import polygraphy

DATA_FILE = re.compile(r"(input|output)s?(?:_?([0-9]+))?\.(pb|np[yz]|bin)", re.IGNORECASE)
FLAT_FILE = re.compile(r"(test_data_?[0-9]+)_(input|output)(?:_?([0-9]+))?\.(?:pb|npy)", re.IGNORECASE)
RECORDED = "recorded.json"  # in a data set that `record` wrote: where its outputs came from
ROLES = ("input", "output")
_ONE_TENSOR = (".pb", ".npy", ".bin")

PortNames = tuple[set[str], set[str]]  # of a model's inputs, and of its outputs


class DataFile(NamedTuple):
    """A file of a data set, and what its name says that it holds. Polygraphy's has neither a number nor a name."""

    path: Path
    number: int | None = None
    name: str = ""


def polygraphy_role(path: Path) -> str | None:
    """Give the role of a file that holds all of Polygraphy's iterations. Those of a folder of iterations have none."""
    if path.suffix.lower() != ".json" or path.name == RECORDED or re.fullmatch("[0-9]{10}", path.stem):
        return None
    return polygraphy.role_in(path)


def choose(folder: Path, role: str, ports: Callable[[], PortNames]) -> list[DataFile]:
    """List the files of one role: the numbered ones in order, else the named ones, else Polygraphy's.

    `ports` is called only if a name needs it.
    """
    names = sorted(name for name in os.listdir(folder) if not name.startswith("."))
    numbered, named = [], []
    for name in names:
        stem, suffix = os.path.splitext(name)
        if suffix.lower() == ".bin" and any(stem + other in names for other in (".pb", ".npy", ".npz")):
            continue  # the external data of that file, or a copy of it for trtexec
        if found := DATA_FILE.fullmatch(name):
            if found[1].lower() == role:
                numbered.append(DataFile(folder / name, int(found[2] or 0)))
        elif suffix.lower() in _ONE_TENSOR and (port := port_in(stem, role, ports())):
            named.append(DataFile(folder / name, name=port))
    numbered.sort(key=lambda file: file.number or 0)
    if numbered and (named or [file.number for file in numbered] != list(range(len(numbered)))):
        own = ports()[ROLES.index(role)]
        if all(file.path.stem in own for file in numbered):  # such as Keras's input_1
            return [DataFile(file.path, name=file.path.stem) for file in numbered] + named
    return numbered or named or [DataFile(folder / name) for name in names if polygraphy_role(folder / name) == role]


def flat_files(member: Path, role: str) -> list[DataFile]:
    """List the files of one role that belong with one named like `test_data_0_input.pb`. Any other has none."""
    if not ((own := FLAT_FILE.fullmatch(member.name)) and member.is_file()):
        return []
    found = filter(None, map(FLAT_FILE.fullmatch, os.listdir(member.parent)))
    alike = ((int(each[3] or 0), each[0]) for each in found if each[1] == own[1] and each[2].lower() == role)
    return [DataFile(member.with_name(name), number) for number, name in sorted(alike)]


def port_in(stem: str, role: str, ports: PortNames) -> str:
    """Find the name in `NAME` or `input_NAME`. The second may be none of the model's. Any other stem gives ""."""
    own, others = ports if role == "input" else ports[::-1]
    prefixed = re.fullmatch(r"(input|output)[_-](.+)", stem, re.IGNORECASE)
    if whole := _closest_name(stem, own):
        return whole
    if prefixed and prefixed[1].lower() == role and not _closest_name(stem, others):
        return _closest_name(prefixed[2], own) or prefixed[2]
    return ""


def _closest_name(text: str, names: set[str]) -> str:
    """Find the one name that a file's name stands for. It may differ in letter case and punctuation."""
    alike = [text] if text in names else [name for name in names if _plain(name) == _plain(text)]
    return alike[0] if len(alike) == 1 else ""


def _plain(name: str) -> str:
    return re.sub(r"[\W_]+", "_", name).strip("_").lower()
