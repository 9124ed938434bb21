"""List the samples in a folder, and refuse one in which some would go unread."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from modeltests.common.errors import UserError
from modeltests.common.text import counted
from modeltests.results.evidence import FAILURES
from modeltests.suites import model_file
from modeltests.suites.data.data_sets import Signature
from modeltests.suites.data.file_names import ROLES, choose
from modeltests.suites.data.layout import DATA_SUFFIXES
from modeltests.suites.data.npz import LABELS
from modeltests.suites.data.resemblance import roles_in
from modeltests.suites.discovery.entries import Entry

_NO_INPUT = re.compile(rf"out|expected|golden|{LABELS}", re.IGNORECASE)


def list_samples(folder: Path, model: Path, signature: Signature) -> tuple[list[Path], list[Path]]:
    """List a folder's data sets and .npz files, or else the folder itself; and then what else it holds.

    Raises UserError if any of the rest could be a sample.
    """
    weights = model_file.external_names(model)
    entries = [each for each in Entry.at(folder).children if not (each.is_model or each.name in weights)]
    samples, others, unread = list[Path](), list[Path](), list[Path]()
    for entry in entries:
        if entry.suffix == ".npz" and not entry.is_dir:
            samples.append(entry.path)
        elif entry.is_dir and choose(entry.path, "input", signature.names):
            samples.append(entry.path)
            unread += _spare_inputs(entry.path, signature)
        else:
            others.append(entry.path)
    if not samples and choose(folder, "input", signature.names):
        samples, others, unread = [folder], [], _spare_inputs(folder, signature)
    for file in (file for path in others for file in _files_at(path)):
        if file.suffix.lower() in DATA_SUFFIXES or _could_be_input(file, signature):
            unread.append(file)
    if unread:
        remedy = "Give each sample a folder of its own here with input_N.npy, or stack them all in one .npz file."
        raise UserError(f"{folder}: {counted(len(unread), 'file')} would not be read, such as {unread[0]}. {remedy}")
    return samples, others


def _spare_inputs(data_set: Path, signature: Signature) -> list[Path]:
    """List the files in a data set, at any depth, that could be inputs and are not its own."""
    own = {file.path.with_suffix("") for role in ROLES for file in choose(data_set, role, signature.names)}
    left = (file for file in _files_at(data_set) if file.with_suffix("") not in own)
    return [file for file in left if not _NO_INPUT.match(file.name) and _could_be_input(file, signature)]


def _could_be_input(file: Path, signature: Signature) -> bool:
    return any("input" in roles for roles in roles_in(file, signature))


def _files_at(path: Path) -> Iterator[Path]:
    if not path.is_dir():
        yield path
    for place, folders, names in os.walk(path):
        folders[:] = sorted(name for name in folders if not name.startswith((".", "__MACOSX")) and name != FAILURES)
        yield from (Path(place, name) for name in sorted(names) if not name.startswith("."))
