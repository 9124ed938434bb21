"""Copy a model, with all that it needs to load, into a folder in the zoo's layout."""

import shutil
from pathlib import Path

from modeltests.common.errors import CaseError
from modeltests.common.files import replacing, sha256
from modeltests.suites.model_file import external_files
from modeltests.suites.ort_format import is_ort


def copy_model(model: Path, folder: Path) -> Path:
    """Copy a model and its weights, and return the copy's path. Raises CaseError if other files are in the way."""
    copies = {model: folder / ("model.ort" if is_ort(model) else "model.onnx")}
    for weights in external_files(model):
        if not weights.is_relative_to(model.parent):
            raise CaseError(f"{weights}: these weights lie outside their model's folder. Move them beside it.")
        copies[weights] = folder / weights.relative_to(model.parent)
    for source, copy in copies.items():
        if copy.exists() and sha256(copy) != sha256(source):
            raise CaseError(f"{copy}: this is another model's file. Choose another folder.")
    for source, copy in copies.items():
        if not copy.exists():
            copy.parent.mkdir(parents=True, exist_ok=True)
            with source.open("rb") as original, replacing(copy, durable=False) as file:
                shutil.copyfileobj(original, file)
    return copies[model]


def folder_for(case: str, parent: Path) -> Path:
    """Name a folder for a case's id, which is a user's text and must not lead out of `parent`."""
    return parent.joinpath(*(part.lstrip(".") or "_" for part in case.split("/")))
