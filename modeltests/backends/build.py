"""Tell one build of ONNX Runtime from another, and guard the one that an image was built with.

Every onnxruntime* package installs into the same folder, so a later `pip install` can replace the build under
test without a word. Run as a module, this stamps the installed build into an image's record.
"""

import importlib.metadata
import importlib.util
import json
import os
import re
import sys
from dataclasses import dataclass, replace
from pathlib import Path

from modeltests.common.codec import decode, digest, encode
from modeltests.common.errors import MachineError
from modeltests.common.files import sha256

RECORD_VARIABLE = "MODELTESTS_IMAGE_RECORD"
IMAGE_VARIABLE = "MODELTESTS_IMAGE_ID"


@dataclass(frozen=True)
class ImageRecord:
    format: int = 1
    branch: str | None = None
    commit: str | None = None
    commit_date: str | None = None
    build: str = ""
    packages: tuple[str, ...] = ()


def build_hash(package: Path) -> str:
    """A hash of the runtime's code. The C library is left out, since the Python module has its own copy."""
    files = [*package.glob("*.py"), *package.glob("capi/*")] if package.is_dir() else [package]
    code = [path for path in files if path.is_file() and not path.name.startswith("libonnxruntime.")]
    return digest({str(path.relative_to(package.parent)): sha256(path) for path in code})[:16]


def _location() -> Path:
    spec = importlib.util.find_spec("onnxruntime")
    if not spec or not spec.origin:
        raise ImportError("No module named 'onnxruntime'")
    return Path(spec.origin).parent if spec.submodule_search_locations else Path(spec.origin)


def installed_build() -> str:
    return build_hash(_location())


def installed_packages() -> list[str]:
    """The distributions that claim the folder from which onnxruntime loads."""
    return sorted(
        f"{package.metadata['Name']} {package.version}"
        for package in importlib.metadata.distributions(path=[str(_location().parent)])
        if re.search(r"^onnxruntime/__init__\.py,", package.read_text("RECORD") or "", re.MULTILINE)
    )


def image_record() -> ImageRecord | None:
    """What the image that this process runs in was built with; None outside an image."""
    path = os.environ.get(RECORD_VARIABLE)
    try:
        return decode(ImageRecord, json.loads(Path(path).read_bytes())) if path else None
    except (OSError, ValueError) as error:
        raise MachineError(f"{path}: the image's record cannot be read ({error}). Rebuild it.") from error


def _stamp() -> None:
    packages = installed_packages()
    if len(packages) != 1:
        sys.exit(f"An image must hold exactly one ONNX Runtime package, and this one holds {packages}.")
    importlib.import_module("onnxruntime")  # a wheel that does not load fails the build, not a later run
    record = replace(image_record() or ImageRecord(), build=installed_build(), packages=tuple(packages))
    Path(os.environ[RECORD_VARIABLE]).write_text(json.dumps(encode(record)))


if __name__ == "__main__":
    _stamp()
