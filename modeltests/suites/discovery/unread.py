"""Make an error of expected outputs that lie near a model and are not read, so that it cannot pass without them.

A model's folder also holds tensors that are no test data, such as anchors or a mean image. So one file that merely has
an output's shape is not enough: its name must say that it is an answer, or an input must lie there too.
"""

import re
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from modeltests.common.errors import CaseError
from modeltests.suites.case import Case
from modeltests.suites.data.layout import DATA_SUFFIXES
from modeltests.suites.discovery.entries import TENSORS, Entry

_AN_INPUT = re.compile(r"(?<![a-z])(in|inputs?)(?![a-z])", re.IGNORECASE)
_AN_ANSWER = re.compile(r"(?<![a-z])(out|outputs?|expected|golden)(?![a-z])", re.IGNORECASE)
_OF_ANSWERS = re.compile("expected|golden", re.IGNORECASE)  # a folder named out or output is more often a build's
_PREPROCESSING = re.compile(
    r"(?<![a-z])(mean|std|stddev|var|variance|scale|min|max|anchor|prior)s?(?![a-z])", re.IGNORECASE
)
_OF_A_BUNDLE = ("repro.py", "case.json")  # a bundle also holds the wrong outputs, and its data again for its script
_REMEDY = "Save it as test_data_set_N/input_N.npy and output_N.npy beside the model, or move it away."


def with_unread_as_problem(case: Case, paths: Iterable[Path]) -> Case:
    """Give a case a problem if these files and folders, which it does not read, hold expected outputs."""
    found = (file for path in paths for file in _files_at(path))
    files = [file for file in found if not (_is_copy(file, case) or _is_for_preprocessing(file))]
    if case.problem or not files or all(case.model.with_name(name).is_file() for name in _OF_A_BUNDLE):
        return case
    lost = _by_shape(files, case.model)
    if not lost and not case.has_outputs():
        lost = _by_name(files, case.model)
    return replace(case, problem=f"{lost[0]}: this test data is not read. {_REMEDY}") if lost else case


def _files_at(path: Path) -> list[Path]:
    entry = Entry.at(path)
    entries = entry.readable_children if entry.is_dir else [entry]
    return [each.path for each in entries if each.looks_like_data]


def _is_for_preprocessing(file: Path) -> bool:
    """Say whether a file's name says that it prepares inputs or decodes outputs, as an autoencoder's mean.npy does."""
    is_among_answers = _OF_ANSWERS.search(file.parent.name)
    return bool(_PREPROCESSING.search(file.stem)) and not _AN_ANSWER.search(file.stem) and not is_among_answers


def _is_copy(file: Path, case: Case) -> bool:
    """Say whether a file is another form of one in a data set, such as a raw tensor for trtexec."""
    others = (file.with_suffix(suffix) for suffix in DATA_SUFFIXES if suffix != file.suffix)
    return file.parent in case.data_sets and any(other.exists() and other not in case.unread for other in others)


def _by_shape(files: list[Path], model: Path) -> list[Path]:
    from modeltests.suites.data.data_sets import read_signature  # these import onnx
    from modeltests.suites.data.resemblance import roles_in

    try:
        signature = read_signature(model)
    except CaseError:  # running the model reports it
        return []
    tensors = [(file, roles) for file in files for roles in roles_in(file, signature)]
    inputs = sum("input" in roles for _, roles in tensors)
    lost = []
    for file, roles in tensors:
        other_inputs = inputs - ("input" in roles)
        if "output" in roles and (other_inputs or _is_named_as_answer(file, model)):
            lost.append(file)
    return sorted(lost, key=lambda file: not _AN_ANSWER.search(file.stem))


def _by_name(files: list[Path], model: Path) -> list[Path]:
    """Find answers in a form whose shape is not known. A text may be a program's log, unless an input lies there."""
    has_input = any(_AN_INPUT.search(file.stem) for file in files)
    return [
        file for file in files if _is_named_as_answer(file, model) and (has_input or file.suffix.lower() in TENSORS)
    ]


def _is_named_as_answer(file: Path, model: Path) -> bool:
    in_their_folder = not model.is_relative_to(file.parent) and _OF_ANSWERS.search(file.parent.name)
    return bool(_AN_ANSWER.search(file.stem) or in_their_folder)
