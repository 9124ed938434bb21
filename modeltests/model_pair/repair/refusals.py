"""Refuse at once a repair that could not be made or written."""

import tempfile

from modeltests.accuracy.restoring.restorer import require_no_input
from modeltests.common.errors import UserError
from modeltests.model_pair.metrics.requirements import SPEEDUP
from modeltests.model_pair.options import REPAIRS_NO_BUILD, QualifyRequest
from modeltests.model_pair.records import Requirement
from modeltests.suites.compiled import form_of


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
    require_no_input(output, request.models)
    try:
        tempfile.TemporaryFile(dir=output.parent).close()
    except OSError as error:
        raise UserError(
            f"--repair {output}: {error.strerror}. Choose a folder that exists and can be written."
        ) from None
