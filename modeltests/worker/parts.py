"""Open a model that was cut from another as the target would open the whole."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from tempfile import mkdtemp
from typing import Any

from modeltests.backends.registry import provider_of
from modeltests.backends.session import Session, SessionRequest
from modeltests.suites.data.data_sets import read_signature
from modeltests.worker.opening import open_for


def open_part(
    whole: SessionRequest, path: Path, inputs: Sequence[Mapping[str, Any]], *, convert_to_fp16: bool = False
) -> Session:
    """Open a part for these inputs, in a folder of its own so that it finds no other model's engine."""
    scratch, provider = Path(mkdtemp(prefix="part-", dir=whole.scratch)), provider_of(whole.target)
    options = {key: value for key, value in whole.options.items() if key not in provider.shape_options}
    request = replace(whole, model=path, scratch=scratch, options=options, shares_cores=True)
    if convert_to_fp16:
        from modeltests.backends.ort.fp16 import convert

        convert(path, scratch / "fp16.onnx")
        request = replace(request, model=scratch / "fp16.onnx")
    named = [(str(number), each) for number, each in enumerate(inputs)]
    return open_for(request, read_signature(path), lambda: named).session
