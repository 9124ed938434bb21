"""Check where a restored model is to be saved. It loads no runtime, so the parent can ask before any work."""

from collections.abc import Iterable
from pathlib import Path

from modeltests.common.errors import UserError
from modeltests.suites.model_file import external_files


def data_file(path: Path) -> Path:
    """Name the file for a saved model's external weights."""
    return path.with_name(f"{path.name}.data")


def require_no_input(path: Path, models: Iterable[Path]) -> None:
    """Raise UserError if saving a model at `path` could overwrite one of these models or a file of its weights."""
    inputs = [file for model in models for file in (model, *external_files(model)) if file.exists()]
    for written in (path, data_file(path)):
        if written.exists() and any(map(written.samefile, inputs)):
            raise UserError(f"{written}: this is one of the input files. Choose another name for the repaired model.")
