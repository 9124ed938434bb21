"""What a worker is told to open for a pair."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from modeltests.backends.registry import PROVIDERS
from modeltests.backends.session import SessionRequest
from modeltests.options.settings import Settings
from modeltests.runner.plan import Pair
from modeltests.worker.tasks import Check, ConvertToFp16, Keep, Reference

_GRAPH_OPTIONS = {key for provider in PROVIDERS.values() for key in provider.graph_options}  # a timing mode sets them


def check_for(pair: Pair, reference: Reference, keep: Keep | None = None) -> Check:
    """Say what a pair's outputs are checked against. It has no calibration yet."""
    role = pair.calibration_role(stored=reference.source == "stored")
    return Check(reference, pair.decision.tolerances, pair.casts_floats, keep, role=role, model=pair.case.plain_model)


def plain_session(pair: Pair, folder: Path, settings: Settings) -> SessionRequest:
    """Describe a session on the pair's model as it is stored."""
    options = {key: value for key, value in pair.options.items() if key not in _GRAPH_OPTIONS}
    model, allow_tf32 = (pair.fp16_case or pair.case).model, settings.tf32 is not False
    target, plugin = pair.setup.target, pair.setup.plugin
    request = SessionRequest(model, target, folder, options, pair.optimisation, allow_tf32=allow_tf32, plugin=plugin)
    return replace(request, session_settings=pair.session_settings)


def session_for(
    pair: Pair, folder: Path, settings: Settings, convert: Callable[[ConvertToFp16], float]
) -> tuple[SessionRequest, list[str]]:
    """Describe the pair's session, with any warnings. An FP16 model that has to be made goes into `folder`."""
    request = plain_session(pair, folder, settings)
    if not pair.needs_fp16_model or pair.fp16_case:
        return request, []
    converted = replace(request, model=folder / f"{request.model.stem}-fp16.onnx")
    share = convert(ConvertToFp16(request.model, converted.model))
    if share < 0.5:
        return converted, [f"only {share:.0%} of its nodes could be converted to FP16; the rest run as they were"]
    return converted, []
