"""Convert a case's model to FP16, but for the nodes that its data puts at risk."""

from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import onnx

from modeltests.accuracy.fp16.risks import at_risk
from modeltests.accuracy.fp16.share import Share, has_fp16, share_in_fp16
from modeltests.common.errors import CaseError
from modeltests.common.text import counted
from modeltests.results.calibration import Conversion
from modeltests.suites import model_file
from modeltests.suites.compiled import form_of, require_plain
from modeltests.suites.data.data_sets import open_data_sets, read_signature
from modeltests.worker.fp16 import open_graph, write_in_fp16
from modeltests.worker.tasks import ConvertToFp16, Progress, RequireFp16

_NO_FP16 = "Name one in FP16 with model_path_fp16 in a model list, or skip it on this target with a rule"


def convert_to_fp16(task: ConvertToFp16, progress: Progress) -> Conversion:
    """Write an FP16 copy of a model, unless it computes in FP16 already."""
    progress(f"converting {task.model} to FP16")
    signature = read_signature(task.model)
    require_plain(task.model, "converted to FP16", _NO_FP16)
    with TemporaryDirectory(dir=task.destination.parent) as folder:
        graph = open_graph(task.model, Path(folder))
        if (share := share_in_fp16(graph.typed())).in_fp16:
            return Conversion(task.model, tuple(graph.maker), warnings=_if_small(share, "as it is supplied"))
        data_sets = open_data_sets(task.data_sets, signature, cast_floats=True) if task.data_sets else []
        kept = at_risk(graph, (data.inputs() for data in data_sets))
        share = share_in_fp16(write_in_fp16(graph, task.destination, kept))
    return Conversion(task.destination, tuple(kept), list(kept.values()), _if_small(share, "once it is converted"))


def require_fp16(task: RequireFp16, progress: Progress) -> list[str]:
    """Look at the types in a model, without its weights. Those inside a compiled one cannot be seen."""
    progress(f"looking for FP16 in {task.model}")
    if form_of(task.model):
        return []
    model = model_file.load(task.model, weights=False)
    with suppress(onnx.shape_inference.InferenceError):
        model = onnx.shape_inference.infer_shapes(model)
    if not has_fp16(model):
        remedy = "Name a model in FP16, or remove the key to have model_path converted."
        raise CaseError(f"{task.model}: it is the model_path_fp16, but computes nothing in FP16. {remedy}")
    return _if_small(share_in_fp16(model), "as it is supplied")


def _if_small(share: Share, when: str) -> list[str]:
    """Warn if most of a model's work is not done in FP16."""
    if 2 * share.in_fp16 >= share.total:
        return []
    return [f"{when}, FP16 is used for only {share.in_fp16} of its {counted(share.total, share.kind)}"]
