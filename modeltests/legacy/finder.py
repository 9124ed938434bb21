"""Keep every entry of `moved.MOVED` importable from its old place, with no trace of that in the module itself."""

import sys
from collections.abc import Sequence
from importlib import import_module
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import ModuleType

from modeltests.legacy.moved import MOVED

_PREFIX = "modeltests."
_NAMES: dict[str, dict[str, str]] = {}  # by the module that an old one now is, then by the old name
for _old, _new in MOVED.items():
    if ":" in _old:
        _module, _name = _old.split(":")
        _NAMES.setdefault(_PREFIX + MOVED.get(_module, _module), {})[_name] = _new


def find(place: str) -> object:
    """Import one side of an entry."""
    module, _, name = place.partition(":")
    return getattr(import_module(_PREFIX + module), name) if name else import_module(_PREFIX + module)


class _Loader(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        def moved_name(name: str) -> object:
            if name not in _NAMES[self.name]:
                raise AttributeError(f"module '{self.name}' has no attribute '{name}'")
            return find(_NAMES[self.name][name])

        super().exec_module(module)
        vars(module)["__getattr__"] = moved_name


class _Alias(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        sys.modules[self.name] = import_module(_PREFIX + self.path)  # the same object, so that patching it works


class Finder:
    """Answers for the modules that have moved, and for those that names have left."""

    def find_spec(self, name: str, path: Sequence[str] | None, target: object = None) -> ModuleSpec | None:
        """Give the spec of such a module, and None for any other."""
        if name.startswith(_PREFIX) and (new := MOVED.get(name.removeprefix(_PREFIX))):
            return ModuleSpec(name, _Alias(name, new))
        if name in _NAMES and (spec := PathFinder.find_spec(name, path)) and spec.origin:
            spec.loader = _Loader(name, spec.origin)
            return spec
        return None
