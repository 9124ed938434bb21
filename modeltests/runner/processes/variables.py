"""The environment variables that sway results: how a run records them, and how a later one sets them again."""

import functools
import hashlib
import os
import re
from collections.abc import Mapping

from modeltests.common.text import is_secret

_SWAYS_RESULTS = re.compile(r"ORT_(?!DISABLE_TELEMETRY)|OMP_|NVIDIA_TF32_|CUBLAS_|CUDNN_|CUDA_MODULE_|ALLOW_RELEASED_")
_SEARCH_PATHS = ("PYTHONPATH", "LD_LIBRARY_PATH", "LD_PRELOAD")
_HIDDEN = "hidden:"


def sways_results(name: str) -> bool:
    """Say whether a variable of this name can change what a runtime computes."""
    return bool(_SWAYS_RESULTS.match(name))


def recorded() -> dict[str, str]:
    """Give those of this process. One that looks like a secret shows only as a hash, so a change still counts."""
    return {name: _shown(name, value) for name, value in sorted(os.environ.items()) if sways_results(name)}


def restored(earlier: Mapping[str, str]) -> dict[str, str | None] | None:
    """Give what to set, or with None unset, to have these variables again. A hidden value that is gone gives None."""
    if (values := revealed(earlier, os.environ)) is None:
        return None
    return {name: values.get(name) for name in {**recorded(), **values} if os.environ.get(name) != values.get(name)}


def revealed(earlier: Mapping[str, str], known: Mapping[str, str]) -> dict[str, str] | None:
    """Give recorded variables their values. Those that are hidden must be among the `known`, or it gives None."""
    hidden = [name for name, value in earlier.items() if value.startswith(_HIDDEN)]
    if any(_shown(name, known.get(name, "")) != earlier[name] for name in hidden):
        return None
    return {name: known.get(name, "") if name in hidden else earlier[name] for name in filter(sways_results, earlier)}


def search_paths(environment: Mapping[str, str | None]) -> dict[str, str]:
    """Pick the variables that choose which code an interpreter loads. They hold on one machine only."""
    return {name: value for name in _SEARCH_PATHS if (value := environment.get(name))}


def restored_search_paths(earlier: Mapping[str, str]) -> dict[str, str | None]:
    """Give what to set, or with None unset, to have these search paths again."""
    return {name: earlier.get(name) for name in _SEARCH_PATHS}


@functools.cache
def _shown(name: str, value: str) -> str:
    if not is_secret(name, value):
        return value
    # Slow and short, so that a password is neither quickly guessed from it nor proved by it.
    return _HIDDEN + hashlib.pbkdf2_hmac("sha256", os.fsencode(value), os.fsencode(name), 200_000).hex()[:8]
