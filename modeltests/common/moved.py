"""Keep a name importable from the module that it has left."""

from collections.abc import Callable
from importlib import import_module


def moved_names(module: str) -> Callable[[str], object]:
    """Make a `__getattr__` for the module, which finds the names that `legacy.moved` lists for it."""

    def find(name: str) -> object:
        if not name.startswith("__") and (home := import_module("modeltests.legacy.moved").MOVED[module].get(name)):
            return getattr(import_module(home), name)
        raise AttributeError(f"module '{module}' has no attribute '{name}'")

    return find
