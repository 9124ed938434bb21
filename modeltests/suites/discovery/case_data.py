"""Make a case of a model and the data that belongs to it, and notice any data that would go unread."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from modeltests.common.errors import CaseError
from modeltests.results.evidence import FAILURES
from modeltests.suites import model_file
from modeltests.suites.case import Case
from modeltests.suites.compiled import original_beside
from modeltests.suites.data import polygraphy
from modeltests.suites.data.file_names import ROLES
from modeltests.suites.data.layout import (
    DATA_SUFFIXES,
    RECORDED,
    files_for,
    fits_no_input,
    holds_outputs,
    inputs_hash,
    parts_of,
)
from modeltests.suites.discovery.entries import Entry
from modeltests.suites.discovery.names import are_variants
from modeltests.suites.discovery.unread import with_unread_as_problem

PICTURES_AND_PROSE = (".md", ".log", ".jpg", ".png")


def case_with_data(
    suite: str, name: str, model: Path, data: list[Path], problem: str = "", chosen: Path | None = None
) -> Case:
    """Make a case of a model and the paths of its data. If the user has `chosen` their folder, no other matters."""
    case = _case_in(Entry.at(model.parent), suite, name, model, list(map(Entry.at, data)), problem)
    return with_unread_as_problem(case, (path for path in case.unread if not chosen or path.is_relative_to(chosen)))


def case_in(home: Entry, suite: str, name: str, model: Path, data: list[Entry], problem: str) -> Case:
    """Make a case of a model in the folder `home`. Data that cannot be read becomes its `problem` or its `unread`."""
    case = _case_in(home, suite, name, model, data, problem)
    return with_unread_as_problem(case, case.unread)


def _case_in(home: Entry, suite: str, name: str, model: Path, data: list[Entry], problem: str) -> Case:
    data = [entry for entry in data if entry.suffix != ".bin" or entry.name not in home.external_names]
    known = {entry.location for entry in data}
    loose = [(folder, entry) for folder, entry in _loose_data(home, known, 2) if _is_no_weights(entry, folder, home)]
    sets = [entry for entry in data if entry.is_dir or entry.is_packed]
    if not sets:
        sets = list(map(Entry.at, dict.fromkeys(entry.path.parent for entry in data if entry.is_data_file)))
    if loose and not data and are_variants([model.name, *(child.name for child in home.children if child.is_model)]):
        sets = [folder for folder in dict.fromkeys(folder for folder, _ in loose) if _is_named_for(model, folder.path)]
    if data and not sets:
        pickled = data[0].suffix == ".npz"
        why = "it holds pickled objects, which are never loaded" if pickled else "this form is not read"
        problem = f"{data[0].path}: {why}. Save the data as test_data_set_N/input_N.pb or input_N.npy."
    if lost := [entry for entry in data if entry.is_lost]:
        problem = f"{lost[-1].path}: this test data cannot be reached. Check the link or the permissions."
    data_sets = tuple(entry.path for entry in sets)
    if problem:
        return Case(suite, name, model, data_sets, problem)
    usable = tuple(each for each in data_sets if len(sets) == 1 or not fits_no_input(each, model)) or data_sets
    case = Case(suite, name, model, _without_superseded(usable, model), original=original_beside(model))
    read = {
        *usable,
        *(part for entry in sets if entry.path in usable and not entry.is_dir for part in parts_of(entry.path)),
    }
    unread = [entry.path for entry in data if entry.path not in read and entry.path.parent not in usable]
    others = [entry.path for _, entry in loose if entry.path.parent not in usable]
    near = [path for path in others if path.suffix.lower() in DATA_SUFFIXES]
    if not all(entry.holds_only_data_files for entry in sets):
        left = _left_in_data_sets(case)
        unread += [entry.path for entry in left if _is_stray(entry.path)]
        others += [entry.path for entry in left if entry.looks_like_data or _is_hidden_from_scans(entry, case)]
        unfinished = (each for each in usable if (each / RECORDED).exists() and not holds_outputs(each, model))
        if half := next(unfinished, None):
            remedy = "Remove it, and run 'modeltests record' again."
            return replace(case, problem=f"{half}: this recording is half written, and has no outputs. {remedy}")
    if (unread or (near and sets)) and not case.has_outputs():  # the CPU's answers must not replace stored ones
        remedy = "Save expected outputs as output_N.pb in the data set's folder, or remove the file."
        return replace(case, problem=f"{(unread or near)[0]}: this test data is not read. {remedy}")
    return replace(case, unread=tuple(dict.fromkeys(unread + others))) if unread or others else case


def _is_named_for(model: Path, folder: Path) -> bool:
    """Say whether a folder has a file named after each of a model's inputs, or both `input_NAME` and `output_NAME`."""
    inputs, outputs = ({file.name for file in files_for(folder, role, model)} for role in ROLES)
    return bool(inputs) and (bool(outputs) or inputs >= model_file.port_names(model)[0])


def _without_superseded(data_sets: tuple[Path, ...], model: Path) -> tuple[Path, ...]:
    """Drop the data sets of inputs alone that `record` has since stored with outputs."""
    if len(data_sets) < 2:
        return data_sets
    answered = Counter[str]()
    for data in data_sets:
        with suppress(OSError, ValueError, KeyError, TypeError):
            answered[json.loads((data / RECORDED).read_bytes())["inputs"]] += 1
    if answered:
        with suppress(OSError, CaseError):  # reading the data reports it
            waiting = (data for data in data_sets if not holds_outputs(data, model))
            done = {data for data in waiting if answered[inputs_hash(data)] >= _samples_in(data, model)}
            return tuple(data for data in data_sets if data not in done)
    return data_sets


def _samples_in(data: Path, model: Path) -> int:
    files = files_for(data, "input", model) if data.is_dir() else []
    return len(polygraphy.read_inputs(files[0].path)) if files and files[0].path.suffix.lower() == ".json" else 1


def _left_in_data_sets(case: Case) -> list[Entry]:
    """List the files in a case's data sets that it does not read."""
    folders = [Entry.at(path) for path in case.data_sets if path.is_dir()]
    read = {part for data in case.data_sets for part in parts_of(data)}
    with suppress(OSError):  # reading the data reports it
        read |= {file.path for each in folders for role in ROLES for file in files_for(each.path, role, case.model)}
    left = [Entry.at(path) for path in case.data_files() if path not in read and path.name != RECORDED]
    holders = [Entry.at(case.model.parent), *folders]
    return [entry for entry in left if not entry.is_model and _is_no_weights(entry, *holders)]


def _is_hidden_from_scans(entry: Entry, case: Case) -> bool:
    """Say whether a file is a model or an archive in a data set's own folder, where no scan looks."""
    return entry.is_model_or_archive and not case.model.is_relative_to(entry.path.parent)


def _is_no_weights(entry: Entry, *folders: Entry) -> bool:
    return not any(entry.name in folder.external_names for folder in folders)


def _is_stray(path: Path) -> bool:
    suffix = path.suffix.lower()
    named_as_output = re.match("output|expected|golden", path.name.lower()) and not path.with_suffix(".pb").exists()
    return suffix in DATA_SUFFIXES or bool(named_as_output and suffix not in PICTURES_AND_PROSE)


def _holds_another_model(folder: Entry) -> bool:
    return folder.has_a_model_within(1) or folder.is_home_of_an_ort


def _loose_data(folder: Entry, known: set[str], depth: int) -> Iterator[tuple[Entry, Entry]]:
    """Yield each file that could be test data, after its folder: a model's, or one below it with no other model."""
    for entry in (entry for entry in folder.readable_children if not (entry.is_model or entry.location in known)):
        if entry.looks_like_data:
            yield folder, entry
        elif (
            depth and entry.is_dir and not (_holds_another_model(entry) or entry.is_data_set or entry.name == FAILURES)
        ):
            yield from _loose_data(entry, known, depth - 1)
