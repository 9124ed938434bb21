"""`modeltests qualify` by metrics: check the request, start the workers, and compare the two sides."""

from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from modeltests.backends.registry import TARGETS
from modeltests.common.errors import CaseError, Interrupted, UserError
from modeltests.common.scratch import scratch_root
from modeltests.common.signals import uninterrupted
from modeltests.gate.builds import open_pools
from modeltests.model_pair.metrics import requirements
from modeltests.model_pair.options import QualifyRequest
from modeltests.model_pair.records import ModelQualification
from modeltests.model_pair.repair.output import check_request
from modeltests.options.settings import Settings
from modeltests.runner.workspace import open_workspace
from modeltests.suites.case import Case
from modeltests.worker.parent.pool import Pool, open_pool


def qualify_models(request: QualifyRequest, settings: Settings) -> ModelQualification:
    """Compare two models, or one on two builds. Raises UserError for a bad request, as soon as that can be told."""
    required = requirements.parse(request.require, request.own.names)
    if not settings.timed and (timed := [each.metric for each in required if each.is_on_speed]):
        raise UserError(f"{timed[0]} needs a timing, and --mode validate takes none. Leave one of them out.")
    if request.text and request.samples:
        raise UserError("--text and --samples each give the samples. Leave one of them out.")
    for path in (*request.models, request.samples, request.text):
        if isinstance(path, Path) and not path.exists():
            raise UserError(f"{path}: no such file or folder. Check the path.")
    try:
        check_request(request, required)
        with ExitStack() as stack:
            pools = _open_pools(stack, request, settings)
            with uninterrupted():  # it imports onnx, while the workers import the runtime
                from modeltests.model_pair.comparison import compare_models
            return compare_models(stack, request, required, settings, pools)
    except CaseError as error:
        raise UserError(str(error)) from None
    except Interrupted as stop:
        stop.args = ("interrupted; run the same command again",)
        raise


def _open_pools(stack: ExitStack, request: QualifyRequest, settings: Settings) -> list[Pool]:
    """Give each side's pool. Two models share one."""
    if not request.builds:
        pool = stack.enter_context(open_pool(settings, stack.enter_context(scratch_root(settings.scratch))))
        return [pool, pool]
    if not (settings.targets or settings.plugins):  # or an image would ask for the GPU of its own default targets
        settings = replace(settings, targets=[TARGETS["cpu"]])
    model, stores = request.models[0], stack.enter_context(open_workspace(settings))
    return open_pools(stack, request.builds, settings, stores, [Case("qualify", model.stem, model)])
