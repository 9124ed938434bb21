"""Open a model that was cut from another: as the target would open the whole, or on the CPU as a reference."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import count
from pathlib import Path
from tempfile import mkdtemp
from typing import Any

import onnx

from modeltests.backends.registry import TARGETS, load_backend, provider_of
from modeltests.backends.session import Session, SessionRequest
from modeltests.results.calibration import Conversion
from modeltests.suites.data.data_sets import read_signature
from modeltests.worker.fp16 import convert
from modeltests.worker.opening import open_for

_numbers = count()


class Part:
    """A model that was cut from another, open on a target. It takes and gives tensors by name."""

    def __init__(
        self,
        model: onnx.ModelProto,
        folder: Path,
        whole: SessionRequest | None,
        samples: Sequence[Mapping[str, Any]],
        *,
        conversion: Conversion | None = None,
    ) -> None:
        """Save it beside its weights in `folder`, and open it for these samples: like `whole`, or else on the CPU."""
        self.path = folder / f"cut-{next(_numbers)}.onnx"
        self.path.write_bytes(model.SerializeToString())
        self._inputs = [port.name for port in model.graph.input]
        self._outputs = [port.name for port in model.graph.output]
        if whole:
            fed = [self._own(sample) for sample in samples]
            self._session = open_part(whole, self.path, fed, conversion=conversion)
        else:
            self._session = open_on_cpu(self.path, folder)

    def run(self, values: Mapping[str, Any]) -> dict[str, Any]:
        """Run it on those of the values that it reads."""
        return dict(zip(self._outputs, self._session.run(self._own(values)), strict=True))

    def _own(self, values: Mapping[str, Any]) -> dict[str, Any]:
        return {name: values[name] for name in self._inputs if name in values}


def open_on_cpu(model: Path, scratch: Path, *, shares_cores: bool = False) -> Session:
    """Open a model as a reference: on the CPU provider, with optimisation off."""
    request = SessionRequest(model, TARGETS["cpu"], scratch, optimisation="disable", shares_cores=shares_cores)
    return load_backend(request.target).open_session(request)


def open_part(
    whole: SessionRequest, path: Path, inputs: Sequence[Mapping[str, Any]], *, conversion: Conversion | None = None
) -> Session:
    """Open a part for these inputs, in a folder of its own so that it finds no other model's engine."""
    scratch, provider = Path(mkdtemp(prefix="part-", dir=whole.scratch)), provider_of(whole.target)
    options = {key: value for key, value in whole.options.items() if key not in provider.shape_options}
    request = replace(whole, model=path, scratch=scratch, options=options, shares_cores=True)
    if conversion:
        convert(path, scratch / "fp16.onnx", conversion.kept)
        request = replace(request, model=scratch / "fp16.onnx")
    named = [(str(number), each) for number, each in enumerate(inputs)]
    return open_for(request, read_signature(path), lambda: named).session
