"""The tolerances of one case on one target, as the policy hands them to a worker."""

from dataclasses import dataclass, fields
from typing import Any

from modeltests.common.text import matches


@dataclass(frozen=True)
class Tolerance:
    """How one output is judged. Each field is a key of a rule."""

    atol: float = 1e-3
    rtol: float = 1e-3
    compare: str = "elementwise"
    post_processing: bool = False  # whether actual values are clamped to 0..255 first


KEYS = tuple(field.name for field in fields(Tolerance))


@dataclass(frozen=True)
class Override:
    """What one rule sets. With no `outputs` it holds for them all."""

    settings: dict[str, Any]
    outputs: tuple[str, ...] = ()


@dataclass(frozen=True)
class Tolerances:
    overrides: tuple[Override, ...] = ()

    def of(self, output: str | None = None) -> Tolerance:
        """An output's tolerance; with None, the one before any rule for a single output."""
        settings: dict[str, Any] = {}
        for override in self.overrides:
            if not override.outputs or (output is not None and matches(output, override.outputs)):
                settings |= override.settings
        return Tolerance(**{key: settings[key] for key in KEYS if key in settings})
