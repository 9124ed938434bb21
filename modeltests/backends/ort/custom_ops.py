"""Load the run's custom operators, which every session of a worker gets. For workers only."""

import functools
import importlib
import json
import os
from pathlib import Path
from typing import Any, NamedTuple

import onnxruntime

from modeltests.backends.plugins.loading import build_hash
from modeltests.backends.plugins.names import is_file
from modeltests.backends.session import CUSTOM_OPS_VARIABLE
from modeltests.common.codec import digest
from modeltests.common.errors import CaseError
from modeltests.common.files import sha256
from modeltests.results.records import CustomOps


class _Loaded(NamedTuple):
    library: Path
    source: Path | None  # the file of its module, which may define operators in Python
    holder: Any  # SessionOptions that keep the library in memory from one session to the next


def libraries() -> list[Path]:
    """Load the libraries that this worker's pool names, and return their paths."""
    return list(dict.fromkeys(_load(given).library for given in json.loads(os.environ.get(CUSTOM_OPS_VARIABLE, "[]"))))


def session_options() -> Any:
    """Make SessionOptions that know the custom operators."""
    settings = onnxruntime.SessionOptions()
    for library in libraries():
        settings.register_custom_ops_library(str(library))
    return settings


def describe(given: str) -> CustomOps:
    """Load a module or a library, and hash its code."""
    library, source, _ = _load(given)
    if not source:
        return CustomOps(library.name, build_hash(library))
    files = sorted(source.parent.rglob("*.py")) if source.stem == "__init__" else [source]
    return CustomOps(given, digest([build_hash(library), [sha256(path) for path in files]])[:16])


@functools.cache
def _load(given: str) -> _Loaded:
    library, source = (Path(given), None) if is_file(given) else _of_module(given)
    (holder := onnxruntime.SessionOptions()).register_custom_ops_library(str(library))
    return _Loaded(library, source, holder)


def _of_module(name: str) -> tuple[Path, Path]:
    try:
        module = importlib.import_module(name)
    except ModuleNotFoundError as error:
        raise CaseError(f"{error}. Install it beside the ONNX Runtime under test, or name its library") from None
    if not (hasattr(module, "get_library_path") and module.__file__):
        raise CaseError("the module has no get_library_path(). Name its library instead")
    return Path(module.get_library_path()).absolute(), Path(module.__file__)
