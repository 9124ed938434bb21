"""Find the models in a folder, and the data sets that belong to each."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from modeltests.common.files import sha256
from modeltests.common.text import natural_order
from modeltests.suites.case import Case
from modeltests.suites.layout import DATA_FILE, DATA_SUFFIXES, RECORDED, holds_outputs, is_packed

_NOTES = (".md", ".txt", ".json", ".log", ".jpg", ".png")  # neither a model nor its data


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
    """The data in the model's folder; else one folder down or up, where no other model could own it."""

    def inside(folder: Path, *, unless_owned: bool) -> list[Path]:
        entries = _readable_entries(folder)
        if unless_owned:
            named = [path for path in entries if path.name.lower().startswith("test_data")]
            entries = [] if any(map(_is_model, entries)) else named
        return [path for path in entries if _is_data_set(path) or _is_unread(path) or _is_lost(path)]

    below = (data for path in _readable_entries(model.parent) for data in inside(path, unless_owned=True))
    return inside(model.parent, unless_owned=False) or list(below) or inside(model.parent.parent, unless_owned=True)


def data_under(folder: Path) -> list[Path]:
    if not folder.is_dir():
        return [folder] if is_packed(folder) else []
    found = _find(folder)
    return [folder] if _holds_data_files(folder) and not found.data_sets else found.data_sets + found.unread


def case_with_data(suite: str, name: str, model: Path, data: list[Path], problem: str = "") -> Case:
    data_sets = tuple(path for path in data if path.is_dir() or is_packed(path))
    if data and not data_sets and _holds_data_files(model.parent):
        data_sets = (model.parent,)
    if data and not data_sets:
        why = (
            "it holds pickled objects, which are never loaded" if data[0].suffix == ".npz" else "this form is not read"
        )
        problem = f"{data[0]}: {why}. Save the data as test_data_set_N/input_N.pb or input_N.npy."
    for lost in filter(_is_lost, data):
        problem = f"{lost}: this test data cannot be reached. Check the link or the permissions."
    case = Case(suite, name, model, data_sets if problem else _without_superseded(data_sets, model), problem)
    unread = [] if problem else [path for path in data if path not in data_sets and path.parent not in data_sets]
    unread += [] if problem else [path for path in case.data_files() if _is_stray(path, case)]
    if unread and not case.has_outputs():  # the CPU's answers must not stand in for stored ones
        remedy = "Save expected outputs as output_N.pb in the data set's folder, or remove the file."
        return replace(case, problem=f"{unread[0]}: this test data is not read. {remedy}")
    near = [path for path in _readable_entries(model.parent) if path.suffix.lower() in DATA_SUFFIXES]
    return replace(case, unread=tuple(dict.fromkeys(unread if data_sets else near)))


def _without_superseded(data_sets: tuple[Path, ...], model: Path) -> tuple[Path, ...]:
    """A folder of inputs alone has nothing to add once `record` has stored the same inputs with outputs."""
    bare = [data for data in data_sets if data.is_dir() and not holds_outputs(data, model)]
    if len(bare) in (0, len(data_sets)):
        return data_sets

    def inputs(folder: Path) -> dict[str, str]:
        return {path.name: sha256(path) for path in _entries(folder) if path.name.lower().startswith("input")}

    with suppress(OSError):  # reading the data reports it
        answered = [inputs(data) for data in data_sets if data not in bare and (data / RECORDED).is_file()]
        return tuple(data for data in data_sets if data not in bare or not inputs(data) or inputs(data) not in answered)
    return data_sets


def _is_stray(path: Path, case: Case) -> bool:
    if path in case.data_sets or (path.parent in case.data_sets and DATA_FILE.fullmatch(path.name)):
        return False
    named_as_output = path.name.lower().startswith("output") and not path.with_suffix(".pb").exists()
    return path.suffix.lower() in DATA_SUFFIXES or (named_as_output and path.suffix.lower() not in _NOTES)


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
        elif not path.exists() and path.suffix.lower() not in (".onnx", *_NOTES):
            broken[path] = "a broken link. Restore its target, or remove it"


def _entries(folder: Path) -> list[Path]:
    visible = (path for path in folder.iterdir() if not path.name.startswith((".", "__MACOSX")))
    return sorted(visible, key=lambda path: natural_order(path.name))


def _readable_entries(folder: Path) -> list[Path]:
    return _entries(folder) if folder.is_dir() and os.access(folder, os.R_OK | os.X_OK) else []


def _is_model(path: Path) -> bool:
    return path.suffix.lower() == ".onnx" and not path.is_dir()


def _is_data_set(path: Path) -> bool:
    if not path.is_dir() or not os.access(path, os.R_OK | os.X_OK):
        return is_packed(path)
    entries = _entries(path)
    if any(map(_is_model, entries)):
        return False
    if any(map(is_packed, entries)) and not _holds_data_files(path):
        return False
    holds_data = any(entry.suffix.lower() in DATA_SUFFIXES for entry in entries)
    named = path.name.lower().startswith("test_data") and (holds_data or not any(map(Path.is_dir, entries)))
    return named or _holds_data_files(path)


def _holds_data_files(folder: Path) -> bool:
    return any(DATA_FILE.fullmatch(path.name) for path in _entries(folder))


def _is_unread(path: Path) -> bool:
    """A file of test data that lies outside any data set's folder."""
    return bool(
        re.fullmatch(r"test_data.*\.(np[yz]|pb|tar|gz|tgz|zip)", path.name.lower()) or DATA_FILE.fullmatch(path.name)
    )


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
