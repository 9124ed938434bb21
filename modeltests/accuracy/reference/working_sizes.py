"""Notice a dimension that is declared free, and at only one size of which a model runs."""

from modeltests.backends.failures import failed_operator
from modeltests.common.errors import CaseError
from modeltests.suites.inputs.drawing import Draw, Drawer
from modeltests.suites.inputs.roles import Kind

Sizes = dict[str, int]
_TIED_TO_SIZES = (Kind.BITS, Kind.CACHE, Kind.CROSS_CACHE, Kind.SETTING, Kind.SIZE)
_REMEDY = "Export it again with that dimension free throughout, or fix its size with --dim or a model list's `shape`"


class WorkingSizes:
    """The sizes at which a model ran, and those at which it failed."""

    def __init__(self, drawer: Drawer) -> None:
        self._drawer, self._ran, self._failed = drawer, list[Sizes](), list[tuple[Sizes, Exception]]()

    def add(self, draw: Draw, error: Exception | None = None) -> None:
        """Note that a draw ran, or how it failed."""
        sizes = self._drawer.free_sizes(draw.inputs)
        if error:
            self._failed.append((sizes, error))
        else:
            self._ran.append(sizes)

    def notes(self) -> list[str]:
        """Say which dimensions work at one size only. Raises CaseError if the export is to blame for that."""
        notes = []
        for name, size in self._ran[0].items() if self._ran else ():
            failed = [(sizes, error) for sizes, error in self._failed if sizes[name] != size]
            if not failed or any(sizes[name] != size for sizes in self._ran):
                continue
            others = " or ".join(map(str, sorted({sizes[name] for sizes, _ in failed})))
            notes.append(f"its dimension '{name}' is declared free, but it works at {size} and not at {others}")
            _, error = min(failed, key=lambda each: len(each[0].items() - self._ran[0].items()))
            if self._was_fixed_by_the_export(name, error):
                raise CaseError(f"{notes[-1]}: {' '.join(str(error).split()).rstrip('.')}. {_REMEDY}.")
        return notes

    def _was_fixed_by_the_export(self, name: str, error: Exception) -> bool:
        """Tell a size that tracing left in the graph from one that weights demand, or that other inputs must suit."""
        has_given_values = any(hint.value is not None for hint in self._drawer.hints.values())
        if has_given_values or any(role.kind in _TIED_TO_SIZES for role in self._drawer.roles.values()):
            return False
        return "batch" in name.lower() or failed_operator(error) == "Reshape"
