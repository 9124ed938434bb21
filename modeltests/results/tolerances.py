"""The tolerances of one case on one target, as the policy hands them to a worker."""

from dataclasses import dataclass

from modeltests.common.text import matches


@dataclass(frozen=True)
class Tolerance:
    atol: float = 1e-3
    rtol: float = 1e-3
    compare: str = "elementwise"


@dataclass(frozen=True)
class Override:
    """What one rule sets. With no `outputs` it holds for them all."""

    atol: float | None = None
    rtol: float | None = None
    outputs: tuple[str, ...] = ()
    compare: str | None = None


@dataclass(frozen=True)
class Tolerances:
    overrides: tuple[Override, ...] = ()

    def of(self, output: str | None = None) -> Tolerance:
        """An output's tolerance; with None, the one before any rule for a single output."""
        atol, rtol, compare = Tolerance.atol, Tolerance.rtol, Tolerance.compare
        for override in self.overrides:
            if not override.outputs or (output is not None and matches(output, override.outputs)):
                atol = atol if override.atol is None else override.atol
                rtol = rtol if override.rtol is None else override.rtol
                compare = override.compare or compare
        return Tolerance(atol, rtol, compare)
