"""Run a model on the CPU with a target's rounding."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import onnx

from modeltests.accuracy.calibration.rewrite import Rewrite
from modeltests.accuracy.comparing.outputs import Values
from modeltests.backends.failures import Failure, kind_of
from modeltests.backends.registry import TARGETS, load_backend
from modeltests.backends.session import SessionRequest
from modeltests.results.calibration import Arithmetic


class Emulator:
    """A session that gives a model's outputs exactly, or with one draw of rounding errors."""

    def __init__(
        self,
        model: onnx.ModelProto,
        folder: Path,
        arithmetic: Arithmetic,
        *,
        overflow: bool = False,
        large: bool = False,
    ) -> None:
        """Open a model whose tensors have types, and whose weights lie in `folder`. `large` says that its data is."""
        copy = onnx.ModelProto.FromString(model.SerializeToString())
        rewrite = Rewrite(copy, arithmetic, overflow=overflow)
        self.coarsest_for, self.output_formats = rewrite.coarsest_for, rewrite.output_formats
        self.coarsest, self._rounders = rewrite.coarsest, rewrite.rounders
        (path := folder / "emulated.onnx").write_bytes(copy.SerializeToString())
        request = SessionRequest(path, TARGETS["cpu"], folder, optimisation="disable", shares_cores=True)
        if large:  # an arena is quicker, but keeps the memory of every rounding step
            request = replace(request, session_settings={"enable_cpu_mem_arena": "0", "enable_mem_pattern": "0"})
        self._session = load_backend(request.target).open_session(request)

    def exact(self, inputs: Mapping[str, Any]) -> list[Any]:
        """Run with no rounding but the CPU's own."""
        return self.draw(inputs, 0, gain=0.0)

    def draw(self, inputs: Mapping[str, Any], number: int, gain: float = 1.0) -> list[Any]:
        """Run with the errors of one draw, times `gain`. The same number always gives the same errors."""
        return self._session.run({**inputs, **self._rounders.draw(number, gain)})

    def named_draw(self, names: Sequence[str], inputs: Mapping[str, Any], number: int, gain: float) -> Values | None:
        """Attempt a draw, and give its outputs these names."""
        outputs = self.attempt(inputs, number, gain)
        return dict(zip(names, outputs, strict=True)) if outputs else None

    def attempt(self, inputs: Mapping[str, Any], number: int, gain: float) -> list[Any] | None:
        """Run a draw, or return None if it fails: an error may turn a size or an index into one that does not fit."""
        try:
            return self.draw(inputs, number, gain)
        except Exception as error:
            if kind_of(error) is Failure.OUT_OF_MEMORY:
                raise
            return None
