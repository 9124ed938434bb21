"""Find the models in a folder, and the data sets that belong to each."""

import os
from dataclasses import dataclass, field, replace
from itertools import takewhile
from pathlib import Path

from modeltests.common.text import natural_order
from modeltests.results.evidence import FAILURES
from modeltests.suites.case import Case
from modeltests.suites.compiled import original_name
from modeltests.suites.data.file_names import ROLES
from modeltests.suites.data.layout import files_for
from modeltests.suites.discovery import names
from modeltests.suites.discovery.case_data import PICTURES_AND_PROSE, case_in, case_with_data
from modeltests.suites.discovery.entries import Entry
from modeltests.suites.discovery.unread import with_unread_as_problem
from modeltests.suites.ort_format import is_ort

_NOTES = (*PICTURES_AND_PROSE, ".txt", ".json")  # neither a model nor its data
_Models = dict[Entry, list[Entry]]  # by folder


@dataclass
class _Found:
    """What lies in each folder."""

    models: dict[Entry, list[Entry]] = field(default_factory=dict)
    orts: dict[Entry, list[Entry]] = field(default_factory=dict)  # the models in ORT format
    data: dict[Entry, list[Entry]] = field(default_factory=dict)  # data sets, then what cannot be checked against
    folders: dict[Entry, list[Entry]] = field(default_factory=dict)
    parents: dict[Entry, Entry] = field(default_factory=dict)
    broken: dict[Entry, str] = field(default_factory=dict)
    others: list[tuple[Entry, Entry]] = field(default_factory=list)  # what only looks usable, after its folder


def scan(root: Path, suite: str) -> list[Case]:
    """Make a case of each model under `root`. Data that no model claims is an error, since a model may be missing."""
    return survey(root, suite)[0]


def survey(root: Path, suite: str) -> tuple[list[Case], list[Path]]:
    """Do as `scan` does, and also list the files that look like a model, an archive or data, and are no case's."""
    found, top = _find(Entry.at(root)), str(root)
    owned: dict[Entry, list[Entry]] = {}
    problems: dict[Entry, str] = {}
    variants: dict[Entry, list[str]] = {}
    originals: dict[Entry, list[Entry]] = {}  # of the models in ORT format that share their data
    everything = {home: found.models.get(home, []) + found.orts.get(home, []) for home in found.models | found.orts}
    for folder, data in found.data.items():
        owners, copies = _owners_and_copies(folder, found, everything)
        if not owners:
            found.broken[folder] = "test data with no model. Add the .onnx file, or remove the data"
        for owner in owners + copies:
            owned.setdefault(owner, []).extend(data)
        originals |= dict.fromkeys(copies, owners)
        if len(owners) < 2:
            continue
        if names.are_variants(paths := [_inside(model.location, top) for model in owners]):
            variants |= dict.fromkeys(owners, paths)
        else:
            remedy = "Give each model its own folder, or use a model list."
            problem = f"{folder.path}: the test data could belong to any of {', '.join(paths)}. {remedy}"
            problems |= dict.fromkeys(owners + copies, problem)
    cases = []
    for home, models in everything.items():
        for model in models:
            name, data = _id(model.location, top, suite), owned.get(model, [])
            case = case_in(home, suite, name, model.path, data, problems.get(model, ""))
            beside = [each for each in models if each.is_model or model.is_ort]
            if case.data_sets and model in originals:  # which may lie in another folder, so only the names count
                case = _with_shared_data(case, model.name, [each.name for each in (model, *originals[model])])
            elif case.data_sets and (len(beside) > 1 or model in variants):
                paths = variants.get(model) or [_inside(each.location, top) for each in beside]
                case = _with_shared_data(case, _inside(model.location, top), paths)
            cases.append(case)
    cases = _renamed(cases, root)
    for entry, why in found.broken.items():
        missing = entry.path / "model.onnx"
        cases.append(Case(suite, _id(str(missing), top, suite), missing, problem=f"{entry.path}: {why}."))
    unused = _unused(found, cases)
    return sorted(_with_unused_as_problems(cases, unused), key=lambda case: natural_order(case.id)), unused


def single(model: Path) -> Case:
    """Make a case of one model file and the data near it."""
    is_plain = model.name.lower() == "model.onnx"
    name = model.parent.name if model.name.lower() in ("model.onnx", "model.ort") else model.stem
    case = case_with_data(name, model.name if is_ort(model) else name, model, data_beside(model))
    entries = Entry.at(model.parent).readable_children
    free = (entry for entry in entries if not (entry.is_data_set or entry.has_a_model_within(1)))
    deeper = (each.path for entry in free for each in entry.readable_children if each.is_data_set)
    case = replace(case, unread=(*case.unread, *(path for path in deeper if path not in case.data_sets)))
    case = with_unread_as_problem(case, case.unread)
    beside = (entry.name for entry in entries if entry.is_model or entry.name == model.name)
    if case.data_sets and (paths := [each for each in beside if names.are_variants([each, model.name])])[1:]:
        case = _with_shared_data(case, model.name, paths)
    known = names.model_name(model.parent) if is_plain else name
    return case if known == name else replace(case, id=known, former_id=name)


def _with_shared_data(case: Case, path: str, paths: list[str]) -> Case:
    """Mark a case whose data also serves the other variants of its model. `path` is its own among their `paths`."""
    if case.problem or all(original_name(each) == path for each in paths):  # the others were compiled from it
        return case
    words = names.precision_words(path, paths)
    folders = (each for each in case.data_sets if each.is_dir() and names.mean_16_bits(words))
    read = (file.path for each in folders for role in ROLES for file in files_for(each, role, case.model))
    if raw := next((each for each in read if each.suffix.lower() == ".bin"), None):
        remedy = "Save it as a .npy file, or give each model its own folder."
        return replace(
            case, problem=f"{raw}: it does not say its type, which may differ in {', '.join(paths)}. {remedy}"
        )
    return replace(case, shares_data=True, reduced=bool(words))


def _renamed(cases: list[Case], root: Path) -> list[Case]:
    """Name each `NAME/onnx/model.onnx` after NAME, unless another case has that id."""
    taken, renamed, top = {case.id for case in cases}, [], root.name
    for case in cases:
        above, _, last = case.id.rpartition("/")
        name = case.id
        if (last.lower() == "onnx" or case.id == top) and case.model.name.lower() == "model.onnx":
            name = above or names.model_name(case.model.parent)
            name = case.suite if name == top else name  # an archive's folder has a temporary name
        renamed.append(case if name in taken else replace(case, id=name, former_id=case.id))
        taken.add(name)
    return renamed


def _unused(found: _Found, cases: list[Case]) -> list[Path]:
    """List the files that only look usable, less weights, a result folder's evidence and what a case accounts for."""
    places = {path for case in cases for path in (*case.data_sets, *case.unread)} if found.others else set()
    unused = []
    for folder, entry in found.others:
        above = [folder]
        while parent := found.parents.get(above[-1]):
            above.append(parent)
        if entry.path in places or any(each.name == FAILURES for each in above[:-1]):
            continue
        is_weights = any(entry.name in each.external_names for each in above)
        if not is_weights and (entry.is_model_or_archive or folder.path not in places):
            unused.append(entry.path)
    return unused


def _with_unused_as_problems(cases: list[Case], unused: list[Path]) -> list[Case]:
    """Hold each file that is no case's against the model nearest to it, unless several different ones are as near."""
    if not unused:
        return cases
    below: dict[Path, list[Path]] = {}
    for case in cases:
        for folder in case.model.parents:
            below.setdefault(folder, []).append(case.model)
    by_folder: dict[Path, list[Path]] = {}
    for path in unused:
        if nearest := next((folder for folder in path.parents if folder in below), None):
            by_folder.setdefault(nearest, []).append(path)
    by_model: dict[Path, list[Path]] = {}
    for folder, paths in by_folder.items():
        if names.are_variants(map(str, below[folder])):
            for model in below[folder]:
                by_model.setdefault(model, []).extend(paths)
    return [with_unread_as_problem(case, by_model.get(case.model, ())) for case in cases]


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
        elif entry.is_ort:
            found.orts.setdefault(folder, []).append(entry)
        elif entry.is_model_or_archive or entry.looks_like_data:
            found.others.append((folder, entry))
        if entry.is_dir and not entry.is_lost:
            own = os.path.realpath(entry.location) if entry.is_link else f"{real}/{entry.name}"
            found.folders.setdefault(folder, []).append(entry)
            found.parents[entry] = folder
            _walk(entry, own, above | {real}, found)
        elif entry.is_link and not (entry.is_lost or entry.path.exists() or entry.suffix in (".onnx", ".ort", *_NOTES)):
            found.broken[entry] = "a broken link. Restore its target, or remove it"
    if unread:
        found.data.setdefault(folder, []).extend(unread)


def _owners_and_copies(folder: Entry, found: _Found, everything: _Models) -> tuple[list[Entry], list[Entry]]:
    """Find the owners of a folder's data sets, and the models in ORT format that share them as their variants.

    A model in ORT format is an owner only if no ONNX model is at the folder, below it, or named like it.
    """
    plain = _owners(folder, found, found.models)
    orts = [model for model in _owners(folder, found, everything) if model.is_ort] if found.orts else []
    copies = [ort for ort in orts if any(names.are_variants([ort.name, model.name]) for model in plain)]
    near = any(model.location.startswith(f"{folder.location}/") for model in plain)
    apart = not any(ort.path.parent == model.path.parent for ort in orts for model in plain)
    return (orts, []) if orts and apart and not (copies or near) else (plain, copies)


def _owners(folder: Entry, found: _Found, models: _Models) -> list[Entry]:
    """Find the models beside a folder's data sets, or else the nearest below or above it that have none."""
    if folder in models:
        return models[folder]
    if below := [model for place in _below(folder, found, models) for model in models[place]]:
        return below
    above = found.parents.get(folder)
    while above and above not in models:
        above = found.parents.get(above)
    return models[above] if above and above not in found.data else []


def _below(folder: Entry, found: _Found, models: _Models) -> list[Entry]:
    """List the folders at or under this one that hold a model and no data."""
    own = [folder] if folder in models and folder not in found.data else []
    return own + [place for child in found.folders.get(folder, ()) for place in _below(child, found, models)]


def _inside(location: str, root: str) -> str:
    return location[len(root) :].lstrip("/")


def _id(model: str, root: str, suite: str) -> str:
    """Name a case after its path. `.ort` stays, so that the id is the same with or without an original beside it."""
    folder, _, name = (inside := _inside(model, root)).rpartition("/")
    if name.lower().endswith(".ort"):
        return inside
    return (folder or suite) if name.lower() == "model.onnx" else inside[: -len(".onnx")]
