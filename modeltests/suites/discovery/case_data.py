"""Make a case of a model and the data that belongs to it, and notice any data that would go unread."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from modeltests.results.evidence import FAILURES
from modeltests.suites.case import Case
from modeltests.suites.data.layout import DATA_FILE, DATA_SUFFIXES, RECORDED, fits_no_input, holds_outputs, inputs_hash
from modeltests.suites.discovery.entries import Entry

PICTURES_AND_PROSE = (".md", ".log", ".jpg", ".png")


def case_with_data(suite: str, name: str, model: Path, data: list[Path], problem: str = "") -> Case:
    """Make a case of a model and the paths of its data."""
    return case_in(Entry.at(model.parent), suite, name, model, list(map(Entry.at, data)), problem)


def case_in(home: Entry, suite: str, name: str, model: Path, data: list[Entry], problem: str) -> Case:
    """Make a case of a model in the folder `home`. Data that cannot be read becomes its `problem` or its `unread`."""
    sets = [entry for entry in data if entry.is_dir or entry.is_packed]
    if data and not sets and home.holds_data_files:
        sets = [home]
    if data and not sets:
        pickled = data[0].suffix == ".npz"
        why = "it holds pickled objects, which are never loaded" if pickled else "this form is not read"
        problem = f"{data[0].path}: {why}. Save the data as test_data_set_N/input_N.pb or input_N.npy."
    for lost in (entry for entry in data if entry.is_lost):
        problem = f"{lost.path}: this test data cannot be reached. Check the link or the permissions."
    data_sets = tuple(entry.path for entry in sets)
    if problem:
        return Case(suite, name, model, data_sets, problem)
    usable = tuple(each for each in data_sets if len(sets) == 1 or not fits_no_input(each, model)) or data_sets
    case = Case(suite, name, model, _without_superseded(usable, model))
    unread = [entry.path for entry in data if entry.path not in usable and entry.path.parent not in usable]
    if not all(entry.holds_only_data_files for entry in sets):
        unread += [path for path in case.data_files() if _is_stray(path, case)]
    known = {entry.location for entry in (*sets, *data)}
    near = [path for path in _loose_data(home, known, 2) if path.parent not in usable]
    if (unread or (near and sets)) and not case.has_outputs():  # the CPU's answers must not replace stored ones
        remedy = "Save expected outputs as output_N.pb in the data set's folder, or remove the file."
        return replace(case, problem=f"{(unread or near)[0]}: this test data is not read. {remedy}")
    return replace(case, unread=tuple(dict.fromkeys(unread + near))) if unread or near else case


def _without_superseded(data_sets: tuple[Path, ...], model: Path) -> tuple[Path, ...]:
    """Drop the data sets of inputs alone that `record` has since stored with outputs."""
    answered = set()
    for data in data_sets if len(data_sets) > 1 else ():
        with suppress(OSError, ValueError, KeyError, TypeError):
            answered.add(json.loads((data / RECORDED).read_bytes())["inputs"])
    if answered:
        with suppress(OSError):  # reading the data reports it
            return tuple(data for data in data_sets if holds_outputs(data, model) or inputs_hash(data) not in answered)
    return data_sets


def _is_stray(path: Path, case: Case) -> bool:
    if path in case.data_sets or (path.parent in case.data_sets and DATA_FILE.fullmatch(path.name)):
        return False
    suffix = path.suffix.lower()
    named_as_output = re.match("output|expected|golden", path.name.lower()) and not path.with_suffix(".pb").exists()
    return suffix in DATA_SUFFIXES or bool(named_as_output and suffix not in PICTURES_AND_PROSE)


def _loose_data(folder: Entry, known: set[str], depth: int) -> Iterator[Path]:
    """Yield files that could be test data, in a model's folder and in those below it that hold no other model."""
    for entry in (entry for entry in folder.readable_children if entry.location not in known):
        if entry.suffix in DATA_SUFFIXES:
            yield entry.path
        elif depth and entry.is_dir and not (entry.holds_a_model or entry.is_data_set or entry.name == FAILURES):
            yield from _loose_data(entry, known, depth - 1)
