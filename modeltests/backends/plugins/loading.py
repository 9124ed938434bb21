"""Find a plugin's library, register it, and describe it. For workers only."""

import importlib
import re
import sys
from contextlib import suppress
from dataclasses import replace
from importlib.metadata import distributions
from pathlib import Path

import onnxruntime

from modeltests.backends.cuda import libraries
from modeltests.backends.plugins import devices
from modeltests.backends.plugins.names import Kind, kind_of, plugin_modules
from modeltests.backends.plugins.records import Loaded, Source
from modeltests.backends.registry import PROVIDERS, provider_named
from modeltests.backends.session import Registration
from modeltests.common.codec import digest
from modeltests.common.errors import CaseError
from modeltests.common.files import sha256
from modeltests.results.records import PluginBuild

_MOST_BESIDE = 100


def installed() -> list[str]:
    """Name the modules of the plugins that this interpreter has."""
    found: set[str] = set()
    for site in map(Path, sys.path):
        with suppress(OSError):
            files = (path.relative_to(site).as_posix() for path in site.glob("onnxruntime?*/__init__.py"))
            found.update(plugin_modules(files, lambda path: (site / path).read_bytes()))  # noqa: B023
    return sorted(found)


def load(source: Source) -> Loaded:
    """Register a plugin, and list its devices. Raises CaseError, with the remedy."""
    if not hasattr(onnxruntime, "register_execution_provider_library"):
        raise CaseError(f"ONNX Runtime {onnxruntime.__version__} cannot load plugins. Test a newer release")
    registration, version = (_of_library(source.library), None) if source.library else _of_module(source)
    try:
        offered = devices.of(registration)
    except Exception:  # it may be linked to CUDA's libraries, which only ONNX Runtime's own providers find
        libraries.preload_cuda()
        registration = replace(registration, needs_cuda=True)
        offered = devices.of(registration)
    if not offered:
        remedy = provider_named(registration.name).no_device_remedy
        raise CaseError(f"it loads, but finds no device on this machine. {remedy}")
    version = version or offered[0].ep_metadata.get("version")
    build = PluginBuild(
        source.module or registration.library.name, version, build_hash(registration.library), registration.name
    )
    names = dict.fromkeys(device.ep_name for device in offered)
    listed = [device for name in names for device in devices.described(registration, name)]
    return Loaded(source.given, registration, build, listed)


def build_hash(library: Path) -> str:
    """Hash a plugin's library, and those beside it, which may hold its kernels. A system's folder has too many."""
    beside = [path for path in library.parent.iterdir() if kind_of(path.name) is Kind.LIBRARY and path.is_file()]
    return digest([sha256(library), sorted(set(map(sha256, beside if len(beside) <= _MOST_BESIDE else [])))])[:16]


def _of_library(library: Path) -> Registration:
    """Name a bare library after its file. Some plugins give their provider the name that they are registered under."""
    stem = re.sub(r"^(lib)?(onnxruntime_providers_)?|\W", "", library.name.partition(".")[0])
    name = f"{stem}ExecutionProvider"
    for known in PROVIDERS.values():
        if known.name.lower() == name.lower() or stem in known.library_names:
            return Registration(known.name, library)
    return Registration(name, library)


def _of_module(source: Source) -> tuple[Registration, str | None]:
    if source.site:
        sys.path.insert(0, str(source.site))
    try:
        module = importlib.import_module(source.module)
    except ModuleNotFoundError as error:
        others = f" These are installed: {', '.join(found)}." if (found := installed()) else ""
        raise CaseError(f"{error}.{others} Install it, or name its wheel, its library or NAME==VERSION") from None
    if not (hasattr(module, "get_library_path") and hasattr(module, "get_ep_name")):
        raise CaseError("it lacks get_library_path() or get_ep_name(), so it is no plugin. Name the plugin's library")
    library, top = Path(module.get_library_path()).absolute(), source.module.partition(".")[0]
    site = str(Path(sys.modules[top].__file__ or "").parent.parent)
    owners = (each for each in distributions(path=[site]) if any(file.parts[0] == top for file in each.files or ()))
    return Registration(module.get_ep_name(), library), next((each.version for each in owners), None)
