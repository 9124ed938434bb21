"""Find the models in a folder, and the data sets that belong to each."""

import os
from dataclasses import dataclass, field
from itertools import takewhile
from pathlib import Path

from modeltests.common.text import natural_order
from modeltests.suites.case import Case
from modeltests.suites.discovery.case_data import PICTURES_AND_PROSE, case_in, case_with_data
from modeltests.suites.discovery.entries import Entry

_NOTES = (*PICTURES_AND_PROSE, ".txt", ".json")  # neither a model nor its data


@dataclass
class _Found:
    """What lies in each folder."""

    models: dict[Entry, list[Entry]] = field(default_factory=dict)
    data: dict[Entry, list[Entry]] = field(default_factory=dict)  # data sets, then what cannot be checked against
    folders: dict[Entry, list[Entry]] = field(default_factory=dict)
    parents: dict[Entry, Entry] = field(default_factory=dict)
    broken: dict[Entry, str] = field(default_factory=dict)


def scan(root: Path, suite: str) -> list[Case]:
    """Make a case of each model under `root`. Data that no model claims is an error, since a model may be missing."""
    found, top = _find(Entry.at(root)), str(root)
    owned: dict[Entry, list[Entry]] = {}
    problems: dict[Entry, str] = {}
    for folder, data in found.data.items():
        if not (owners := _owners(folder, found)):
            found.broken[folder] = "test data with no model. Add the .onnx file, or remove the data"
        for owner in owners:
            owned.setdefault(owner, []).extend(data)
            if len(owners) > 1:
                names = ", ".join(_inside(model.location, top) for model in owners)
                remedy = "Give each model its own folder, or use a model list."
                problems[owner] = f"{folder.path}: the test data could belong to any of {names}. {remedy}"
    cases = [
        case_in(home, suite, _id(model.location, top, suite), model.path, owned.get(model, []), problems.get(model, ""))
        for home, models in found.models.items()
        for model in models
    ]
    for entry, why in found.broken.items():
        model = entry.path / "model.onnx"
        cases.append(Case(suite, _id(str(model), top, suite), model, problem=f"{entry.path}: {why}."))
    return sorted(cases, key=lambda case: natural_order(case.id))


def single(model: Path) -> Case:
    """Make a case of one model file and the data near it."""
    name = model.parent.name if model.name.lower() == "model.onnx" else model.stem
    return case_with_data(name, name, model, data_beside(model))


def data_beside(model: Path) -> list[Path]:
    """Find a model's data: in its folder, or else one folder down or two up, where no other model could own it."""

    def inside(folder: Entry, *, unless_owned: bool) -> list[Path]:
        entries = folder.readable_children
        if unless_owned:
            entries = [] if folder.holds_a_model else [entry for entry in entries if entry.is_named_as_data]
        return [entry.path for entry in entries if entry.is_data_set or entry.is_unread]

    home = Entry.at(model.parent)
    below = (data for folder in home.readable_children for data in inside(folder, unless_owned=True))
    free = takewhile(lambda folder: not folder.holds_a_model, map(Entry.at, model.parents[1:3]))
    above = (inside(folder, unless_owned=True) for folder in free)
    return inside(home, unless_owned=False) or list(below) or next(filter(None, above), [])


def data_under(path: Path) -> list[Path]:
    """Find the test data at or below a path, with the data sets first."""
    if not (folder := Entry.at(path)).is_dir:
        return [path] if folder.is_packed else []
    data = [entry for entries in _find(folder).data.values() for entry in entries]
    if folder.holds_data_files and not any(entry.is_data_set for entry in data):
        return [path]
    data.sort(key=lambda entry: (not entry.is_data_set, natural_order(entry.location)))
    return [entry.path for entry in data]


def _find(root: Entry) -> _Found:
    _walk(root, os.path.realpath(root.location), frozenset(), found := _Found())
    return found


def _walk(folder: Entry, real: str, above: frozenset[str], found: _Found) -> None:
    """Note the models and the data in a folder and below it. Links to folders are followed, but never in a circle."""
    try:
        entries = [] if real in above else folder.children
    except OSError as error:
        found.broken[folder] = f"cannot be read: {error.strerror}. Check its permissions"
        return
    unread = []
    for entry in entries:
        if entry.is_data_set:
            found.data.setdefault(folder, []).append(entry)
            continue
        if entry.is_unread:
            unread.append(entry)
        elif entry.is_model:
            found.models.setdefault(folder, []).append(entry)
        if entry.is_dir and not entry.is_lost:
            own = os.path.realpath(entry.location) if entry.is_link else f"{real}/{entry.name}"
            found.folders.setdefault(folder, []).append(entry)
            found.parents[entry] = folder
            _walk(entry, own, above | {real}, found)
        elif entry.is_link and not (entry.is_lost or entry.path.exists() or entry.suffix in (".onnx", *_NOTES)):
            found.broken[entry] = "a broken link. Restore its target, or remove it"
    if unread:
        found.data.setdefault(folder, []).extend(unread)


def _owners(folder: Entry, found: _Found) -> list[Entry]:
    """Find the models beside a folder's data sets, or else the nearest below or above it that have none."""
    if folder in found.models:
        return found.models[folder]
    if below := [model for place in _below(folder, found) for model in found.models[place]]:
        return below
    above = found.parents.get(folder)
    while above and above not in found.models:
        above = found.parents.get(above)
    return found.models[above] if above and above not in found.data else []


def _below(folder: Entry, found: _Found) -> list[Entry]:
    """List the folders at or under this one that hold a model and no data."""
    own = [folder] if folder in found.models and folder not in found.data else []
    return own + [place for child in found.folders.get(folder, ()) for place in _below(child, found)]


def _inside(location: str, root: str) -> str:
    return location[len(root) :].lstrip("/")


def _id(model: str, root: str, suite: str) -> str:
    folder, _, name = (inside := _inside(model, root)).rpartition("/")
    return (folder or suite) if name.lower() == "model.onnx" else inside[: -len(".onnx")]
