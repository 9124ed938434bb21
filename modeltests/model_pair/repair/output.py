"""The file that --repair names. It appears whole or not at all, and never takes the place of an input."""

import math
import shutil
import tempfile
from contextlib import ExitStack
from pathlib import Path

from modeltests.common.errors import UserError
from modeltests.common.files import replacing
from modeltests.common.signals import uninterrupted
from modeltests.model_pair.options import REPAIRS_NO_BUILD, QualifyRequest
from modeltests.model_pair.records import Requirement
from modeltests.suites.compiled import form_of
from modeltests.suites.model_file import external_files


def check_request(request: QualifyRequest, required: list[Requirement]) -> None:
    """Raise UserError for a repair that could not be made or written."""
    budget_s, output = request.repair_budget_s, request.repair
    if budget_s is not None and not (output and isinstance(budget_s, int | float) and 0 < budget_s < math.inf):
        raise UserError(
            "--repair-budget takes a number of seconds above 0, and needs --repair. Change it, or add that."
        )
    if not output:
        return
    if request.builds:
        raise UserError(REPAIRS_NO_BUILD)
    if all(each.is_on_speed for each in required):
        raise UserError('--repair needs a limit on quality to aim at. Add one, such as --require "cosine>=0.99".')
    for model in request.models:
        if form := form_of(model):
            raise UserError(
                f"{model}: it is {form}, so --repair cannot edit it. Give the .onnx file that it came from."
            )
    if output.suffix.lower() != ".onnx" or output.is_dir():
        raise UserError(f"--repair {output}: it must name a file that ends in .onnx. Choose another name.")
    inputs = [file for model in request.models for file in (model, *external_files(model)) if file.exists()]
    for written in (output, output.with_name(f"{output.name}.data")):
        if written.exists() and any(map(written.samefile, inputs)):
            raise UserError(f"--repair would overwrite {written}, which is an input. Choose another name.")
    try:
        tempfile.TemporaryFile(dir=output.parent).close()
    except OSError as error:
        raise UserError(
            f"--repair {output}: {error.strerror}. Choose a folder that exists and can be written."
        ) from None


def publish(model: Path, output: Path) -> None:
    """Copy a model to `output`, after its file of weights if it has one. Nothing is lost if the disk fills up."""
    with uninterrupted(), ExitStack() as stack:
        copies = {model: output} | {file: output.with_name(file.name) for file in external_files(model)}
        for source, destination in copies.items():
            with source.open("rb") as original:
                shutil.copyfileobj(original, copy := stack.enter_context(replacing(destination)))
            copy.flush()
        if len(copies) > 1:  # an earlier model must never be found with these weights
            output.unlink(missing_ok=True)
