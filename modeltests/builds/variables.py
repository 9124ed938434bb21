"""The environment variables that sway results: record them, set them again, and tell what changed."""

import os
import re
from collections.abc import Mapping

from modeltests.common.privacy import is_hidden, shown_variables, without_secrets
from modeltests.results.records import Environment

_SWAYS_RESULTS = re.compile(r"ORT_(?!DISABLE_TELEMETRY)|OMP_|NVIDIA_TF32_|CUBLAS_|CUDNN_|CUDA_MODULE_|ALLOW_RELEASED_")
_LIBRARIES = {"driver": "driver", "tensorrt": "TensorRT", "cuda": "CUDA", "cudnn": "cuDNN"}
_SEARCH_PATHS = ("PYTHONPATH", "LD_LIBRARY_PATH", "LD_PRELOAD")


def sways_results(name: str) -> bool:
    """Say whether a variable of this name can change what a runtime computes."""
    return bool(_SWAYS_RESULTS.match(name))


def recorded() -> dict[str, str]:
    """Give those of this process. One that is not known to be harmless shows only as a hash."""
    return shown_variables(_own())


def scrubbed(text: str) -> str:
    """Remove the values that `recorded` hides from a text, such as one that a runtime printed."""
    return without_secrets(text, _own())


def restored(earlier: Mapping[str, str]) -> dict[str, str | None] | None:
    """Give what to set, or with None unset, to have these variables again. A hidden value that is gone gives None."""
    if (values := revealed(earlier, os.environ)) is None:
        return None
    return {name: values.get(name) for name in {**recorded(), **values} if os.environ.get(name) != values.get(name)}


def revealed(earlier: Mapping[str, str], known: Mapping[str, str]) -> dict[str, str] | None:
    """Give recorded variables their values. Those that are hidden must be among the `known`, or it gives None."""
    hidden = {name: value for name, value in earlier.items() if is_hidden(value)}
    if shown_variables({name: known.get(name, "") for name in hidden}) != hidden:
        return None
    return {name: known.get(name, "") if name in hidden else earlier[name] for name in filter(sways_results, earlier)}


def search_paths(environment: Mapping[str, str | None]) -> dict[str, str]:
    """Pick the variables that choose which code an interpreter loads. They hold on one machine only."""
    return {name: value for name in _SEARCH_PATHS if (value := environment.get(name))}


def restored_search_paths(earlier: Mapping[str, str]) -> dict[str, str | None]:
    """Give what to set, or with None unset, to have these search paths again."""
    return {name: earlier.get(name) for name in _SEARCH_PATHS}


def environment_changes(base: Environment, new: Environment) -> list[str]:
    """Name the libraries and the variables that differ."""
    versions = [(name, getattr(base, key), getattr(new, key)) for key, name in _LIBRARIES.items()]
    if (base.plugin and base.plugin.build) != (new.plugin and new.plugin.build):
        versions.append(("plugin", base.plugin, new.plugin))
    ours, theirs = (" and ".join(map(str, each.custom_ops)) for each in (base, new))
    versions.append(("custom operators", ours, theirs))
    was, now = shown_variables(base.variables), shown_variables(new.variables)
    versions += [(name, was.get(name), now.get(name)) for name in was | now]
    return [f"{name} {before or 'none'} to {after or 'none'}" for name, before, after in versions if before != after]


def _own() -> dict[str, str]:
    return {name: os.environ[name] for name in sorted(os.environ) if sways_results(name)}
