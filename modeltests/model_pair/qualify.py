"""`modeltests qualify` for two models: check the request, start the workers, and compare the models."""

from contextlib import ExitStack
from pathlib import Path

from modeltests.common.errors import CaseError, Interrupted, UserError
from modeltests.common.scratch import scratch_root
from modeltests.common.signals import uninterrupted
from modeltests.model_pair.metrics import requirements
from modeltests.model_pair.metrics.requirements import SPEEDUP
from modeltests.model_pair.options import QualifyRequest
from modeltests.model_pair.records import ModelQualification
from modeltests.options.settings import Settings
from modeltests.worker.parent.pool import open_pool


def qualify_models(request: QualifyRequest, settings: Settings) -> ModelQualification:
    """Compare the two models. Raises UserError for a bad request, as soon as that can be told."""
    required = requirements.parse(request.require, request.own.names)
    if not settings.timed and any(each.metric == SPEEDUP for each in required):
        raise UserError(f"{SPEEDUP} needs a timing, and --mode validate takes none. Leave one of them out.")
    for path in (*request.models, request.samples):
        if isinstance(path, Path) and not path.exists():
            raise UserError(f"{path}: no such file or folder. Check the path.")
    try:
        with scratch_root(settings.scratch) as scratch, open_pool(settings, scratch) as pool, ExitStack() as stack:
            with uninterrupted():  # it imports onnx, while the workers import the runtime
                from modeltests.model_pair.comparison import compare_models
            return compare_models(stack, request, required, settings, pool)
    except CaseError as error:
        raise UserError(str(error)) from None
    except Interrupted as stop:
        stop.args = ("interrupted; run the same command again",)
        raise
