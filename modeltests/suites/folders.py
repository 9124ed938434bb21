"""Find the models in a folder, and the data sets that belong to each."""

import json
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import takewhile
from pathlib import Path

from modeltests.common.text import natural_order
from modeltests.results.evidence import FAILURES
from modeltests.suites.case import Case
from modeltests.suites.layout import (
    DATA_FILE,
    DATA_SUFFIXES,
    RECORDED,
    fits_no_input,
    holds_outputs,
    inputs_hash,
    is_packed,
)

_PICTURES_AND_PROSE = (".md", ".log", ".jpg", ".png")
_NOTES = (*_PICTURES_AND_PROSE, ".txt", ".json")  # neither a model nor its data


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
    """The data in the model's folder; else one folder down or two up, where no other model could own it."""

    def inside(folder: Path, *, unless_owned: bool) -> list[Path]:
        entries = _readable_entries(folder)
        if unless_owned:
            named = [path for path in entries if path.name.lower().startswith("test_data")]
            entries = [] if any(map(_is_model, entries)) else named
        return [path for path in entries if _is_data_set(path) or _is_unread(path) or _is_lost(path)]

    below = (data for path in _readable_entries(model.parent) for data in inside(path, unless_owned=True))
    above = (inside(folder, unless_owned=True) for folder in takewhile(_has_no_model, model.parents[1:3]))
    return inside(model.parent, unless_owned=False) or list(below) or next(filter(None, above), [])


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
    if problem:
        return Case(suite, name, model, data_sets, problem)
    usable = tuple(data for data in data_sets if len(data_sets) == 1 or not fits_no_input(data, model)) or data_sets
    case = Case(suite, name, model, _without_superseded(usable, model))
    unread = [path for path in data if path not in usable and path.parent not in usable]
    unread += [path for path in case.data_files() if _is_stray(path, case)]
    near = [path for path in _loose_data(model.parent, {*data_sets, *data}, 2) if path.parent not in usable]
    if (unread or (near and data_sets)) and not case.has_outputs():  # the CPU's answers must not replace stored ones
        remedy = "Save expected outputs as output_N.pb in the data set's folder, or remove the file."
        return replace(case, problem=f"{(unread or near)[0]}: this test data is not read. {remedy}")
    return replace(case, unread=tuple(dict.fromkeys(unread + near)))


def _without_superseded(data_sets: tuple[Path, ...], model: Path) -> tuple[Path, ...]:
    """Inputs alone have nothing to add once `record` has stored them with outputs."""
    answered = set()
    for data in data_sets if len(data_sets) > 1 else ():
        with suppress(OSError, ValueError, KeyError, TypeError):
            answered.add(json.loads((data / RECORDED).read_bytes())["inputs"])
    with suppress(OSError):  # reading the data reports it
        return tuple(
            data
            for data in data_sets
            if not answered or holds_outputs(data, model) or inputs_hash(data) not in answered
        )
    return data_sets


def _is_stray(path: Path, case: Case) -> bool:
    if path in case.data_sets or (path.parent in case.data_sets and DATA_FILE.fullmatch(path.name)):
        return False
    named_as_output = re.match("output|expected|golden", path.name.lower()) and not path.with_suffix(".pb").exists()
    return path.suffix.lower() in DATA_SUFFIXES or bool(
        named_as_output and path.suffix.lower() not in _PICTURES_AND_PROSE
    )


def _loose_data(folder: Path, known: set[Path], depth: int) -> Iterator[Path]:
    """Files that could be test data, in a model's folder and in those below it that hold no other model."""
    for path in (path for path in _readable_entries(folder) if path not in known):
        if path.suffix.lower() in DATA_SUFFIXES:
            yield path
        elif depth and path.is_dir() and _has_no_model(path):
            yield from () if _is_data_set(path) or path.name == FAILURES else _loose_data(path, known, depth - 1)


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


def _has_no_model(folder: Path) -> bool:
    return not any(map(_is_model, _readable_entries(folder)))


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
