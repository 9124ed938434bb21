"""Find the models in a folder, and the data sets that belong to each."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from modeltests.common.text import natural_order
from modeltests.suites.case import Case

DATA_FILE = re.compile(r"(input|output)s?(?:_?([0-9]+))?\.(pb|np[yz])", re.IGNORECASE)


@dataclass
class _Found:
    models: list[Path] = field(default_factory=list)
    data_sets: list[Path] = field(default_factory=list)
    unread: list[Path] = field(default_factory=list)  # test data in a form that cannot be checked against
    broken: dict[Path, str] = field(default_factory=dict)


def scan(root: Path, suite: str) -> list[Case]:
    """Every model under `root`. Data that no model claims is an error, since a model may have gone missing."""
    found = _find(root)
    owned: dict[Path, list[Path]] = {model: [] for model in found.models}
    by_folder: dict[Path, list[Path]] = {}
    for model in found.models:
        by_folder.setdefault(model.parent, []).append(model)
    with_siblings = {data.parent for data in (*found.data_sets, *found.unread)}
    problems: dict[Path, str] = {}
    for data in (*found.data_sets, *found.unread):
        owners = _owners(data.parent, root, by_folder, with_siblings)
        if not owners:
            found.broken[data.parent] = "test data with no model. Add the .onnx file, or remove the data"
        for owner in owners:
            owned[owner].append(data)
            if len(owners) > 1:
                names = ", ".join(str(model.relative_to(root)) for model in owners)
                problems[owner] = (
                    f"{data.parent}: the test data could belong to any of {names}. "
                    "Give each model its own folder, or use a model list."
                )
    cases = [
        case_with_data(suite, _case_id(model, root, suite), model, data, problems.get(model, ""))
        for model, data in owned.items()
    ]
    for path, why in found.broken.items():
        model = path / "model.onnx"
        cases.append(Case(suite, _case_id(model, root, suite), model, problem=f"{path}: {why}."))
    return sorted(cases, key=lambda case: natural_order(case.id))


def single(model: Path) -> Case:
    name = model.parent.name if model.name.lower() == "model.onnx" else model.stem
    return case_with_data(name, name, model, data_beside(model))


def data_beside(model: Path) -> list[Path]:
    entries = _entries(model.parent) if os.access(model.parent, os.R_OK) else []
    return [path for path in entries if _is_data_set(path) or _is_unread(path) or _is_lost(path)]


def data_under(folder: Path) -> list[Path]:
    found = _find(folder)
    return [folder] if _holds_data_files(folder) and not found.data_sets else found.data_sets + found.unread


def case_with_data(suite: str, name: str, model: Path, data: list[Path], problem: str = "") -> Case:
    data_sets = tuple(path for path in data if path.is_dir())
    if data and not data_sets and _holds_data_files(model.parent):
        data_sets = (model.parent,)
    if data and not data_sets:
        problem = f"{data[0]}: this form of test data is not read. Save it as test_data_set_N/input_N.pb."
    for lost in filter(_is_lost, data):
        problem = f"{lost}: this test data cannot be reached. Check the link or the permissions."
    return Case(suite, name, model, data_sets, problem)


def _find(root: Path) -> _Found:
    found = _Found()
    for path in _walk(root, frozenset(), found.broken):
        if _is_data_set(path):
            found.data_sets.append(path)
        elif _is_unread(path) or _is_lost(path):
            found.unread.append(path)
        elif _is_model(path):
            found.models.append(path)
    return found


def _walk(folder: Path, above: frozenset[Path], broken: dict[Path, str]) -> Iterator[Path]:
    """Follows links to folders, but never in a circle."""
    real = folder.resolve()
    try:
        entries = [] if real in above else _entries(folder)
    except OSError as error:
        broken[folder] = f"cannot be read: {error.strerror}. Check its permissions"
        return
    for path in entries:
        yield path
        if _is_lost(path):
            continue
        if path.is_dir() and not _is_data_set(path):
            yield from _walk(path, above | {real}, broken)
        elif not path.exists() and not path.suffix:
            broken[path] = "a broken link. Restore its target, or remove it"


def _entries(folder: Path) -> list[Path]:
    visible = (path for path in folder.iterdir() if not path.name.startswith((".", "__MACOSX")))
    return sorted(visible, key=lambda path: natural_order(path.name))


def _is_model(path: Path) -> bool:
    return path.suffix.lower() == ".onnx" and not path.is_dir()


def _is_data_set(path: Path) -> bool:
    if not path.is_dir() or not os.access(path, os.R_OK | os.X_OK):
        return False
    entries = _entries(path)
    if any(map(_is_model, entries)):
        return False
    named = path.name.lower().startswith("test_data") and not any(entry.is_dir() for entry in entries)
    return named or _holds_data_files(path)


def _holds_data_files(folder: Path) -> bool:
    return any(DATA_FILE.fullmatch(path.name) for path in _entries(folder))


def _is_unread(path: Path) -> bool:
    """A file of test data that lies outside any data set's folder."""
    return bool(re.fullmatch(r"test_data.*\.np[yz]", path.name.lower()) or DATA_FILE.fullmatch(path.name))


def _is_lost(path: Path) -> bool:
    return path.name.lower().startswith("test_data") and not os.access(path, os.R_OK)


def _owners(folder: Path, root: Path, by_folder: dict[Path, list[Path]], with_data: set[Path]) -> list[Path]:
    """The models beside a folder's data sets, or else the nearest below or above it that have none."""
    if folder in by_folder:
        return by_folder[folder]
    free = [place for place in by_folder if place not in with_data]
    below = [model for place in free if folder in place.parents for model in by_folder[place]]
    above = next((place for place in folder.parents if place in by_folder and place.is_relative_to(root)), None)
    return below or (by_folder[above] if above is not None and above in free else [])


def _case_id(model: Path, root: Path, suite: str) -> str:
    inside = model.relative_to(root)
    if model.name.lower() != "model.onnx":
        return inside.as_posix()[: -len(".onnx")]
    return suite if model.parent == root else inside.parent.as_posix()
