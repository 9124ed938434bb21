"""The file that --repair names. It appears whole or not at all, and never takes the place of an input."""

import tempfile
from collections.abc import Iterable
from pathlib import Path

from modeltests.common.errors import UserError
from modeltests.common.files import copy_file
from modeltests.common.signals import uninterrupted
from modeltests.model_pair.metrics.requirements import SPEEDUP
from modeltests.model_pair.options import REPAIRS_NO_BUILD, QualifyRequest
from modeltests.model_pair.records import Requirement
from modeltests.suites.compiled import form_of
from modeltests.suites.model_file import external_files


def check_request(request: QualifyRequest, required: list[Requirement]) -> None:
    """Raise UserError for a repair that could not be made or written."""
    budget_s, output = request.repair_budget_s, request.repair
    if budget_s is not None and not (output and isinstance(budget_s, int | float) and budget_s > 0):
        raise UserError(
            "--repair-budget takes a number of seconds above 0, and needs --repair. Change it, or add that."
        )
    if not output:
        return
    if request.builds:
        raise UserError(REPAIRS_NO_BUILD)
    if all(each.metric == SPEEDUP for each in required):
        raise UserError('--repair needs a limit on quality to aim at. Add one, such as --require "cosine>=0.99".')
    for model in request.models:
        if form := form_of(model):
            raise UserError(
                f"{model}: it is {form}, so --repair cannot edit it. Give the .onnx file that it came from."
            )
    if output.suffix.lower() != ".onnx" or output.is_dir():
        raise UserError(f"--repair {output}: it must name a file that ends in .onnx. Choose another name.")
    _refuse_inputs([output, output.with_name(f"{output.name}.data")], request)
    try:
        tempfile.TemporaryFile(dir=output.parent).close()
    except OSError as error:
        raise UserError(
            f"--repair {output}: {error.strerror}. Choose a folder that exists and can be written."
        ) from None


def publish(model: Path, output: Path, request: QualifyRequest) -> None:
    """Copy a model of the same name to `output`, after its file of weights if it has one."""
    copies = {file: output.with_name(file.name) for file in (*external_files(model), model)}
    _refuse_inputs(copies.values(), request)
    with uninterrupted():
        if len(copies) > 1:  # an earlier model must not be found with these weights
            output.unlink(missing_ok=True)
        for source, destination in copies.items():
            copy_file(source, destination, durable=True)


def _refuse_inputs(outputs: Iterable[Path], request: QualifyRequest) -> None:
    inputs = [file for model in request.models for file in (model, *external_files(model))]
    if isinstance(request.samples, Path):
        inputs.append(request.samples)
    for output in filter(Path.exists, outputs):
        if same := next((file for file in inputs if file.exists() and file.samefile(output)), None):
            raise UserError(f"--repair would overwrite {same}, which is an input. Choose another name.")
