"""Accuracy and performance tests for ONNX Runtime. `run`, `check`, `qualify` and `load` use them from Python."""

from typing import TYPE_CHECKING

from modeltests.common.version import __version__ as __version__

__all__ = [
    "Environment",
    "ExitCode",
    "MachineError",
    "Metric",
    "ModelQualification",
    "Outcome",
    "OutputCheck",
    "Result",
    "Run",
    "Status",
    "Timing",
    "UserError",
    "Verdict",
    "check",
    "load",
    "qualify",
    "run",
]

if TYPE_CHECKING:
    from modeltests.api import (
        Environment,
        ExitCode,
        MachineError,
        Metric,
        ModelQualification,
        Outcome,
        OutputCheck,
        Result,
        Run,
        Status,
        Timing,
        UserError,
        Verdict,
        check,
        load,
        qualify,
        run,
    )
else:  # workers and commands import this package too, so the API is imported on first use

    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module 'modeltests' has no attribute '{name}'")
        from modeltests import api

        return getattr(api, name)

    def __dir__() -> list[str]:
        return [*globals(), *__all__]
