"""What a worker is told to open for a pair."""

from collections.abc import Callable
from pathlib import Path

from modeltests.backends.options import GRAPH_KEYS
from modeltests.backends.session import SessionRequest
from modeltests.runner.plan import Pair
from modeltests.runner.settings import Settings
from modeltests.runner.tasks import ConvertToFp16


def session_for(
    pair: Pair, folder: Path, settings: Settings, convert: Callable[[ConvertToFp16], float]
) -> tuple[SessionRequest, list[str]]:
    """With any warnings. An FP16 model that has to be made goes into `folder`."""
    target, model, warnings = pair.setup.target, (pair.fp16_case or pair.case).model, []
    if target.needs_fp16_model and not pair.fp16_case:
        source, model = model, folder / f"{model.stem}-fp16.onnx"
        if (share := convert(ConvertToFp16(source, model))) < 0.5:
            warnings.append(f"only {share:.0%} of its nodes could be converted to FP16; the rest run as they were")
    options = {key: value for key, value in pair.options.items() if key not in GRAPH_KEYS}
    allow_tf32 = settings.tf32 is not False
    return SessionRequest(model, target, folder, options, pair.optimisation, allow_tf32=allow_tf32), warnings
