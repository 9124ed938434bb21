"""Tell one build of ONNX Runtime from another, and guard the one that an image was built with.

Every onnxruntime* package installs into the same folder, so a later `pip install` can replace the build under
test without a word. Run as a module, this stamps the installed build into an image's record.
"""

import importlib.util
import json
import os
import re
import sys
import time
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from modeltests.common.codec import decode, digest, encode
from modeltests.common.errors import MachineError
from modeltests.common.files import sha256, version_of

RECORD_VARIABLE = "MODELTESTS_IMAGE_RECORD"
IMAGE_VARIABLE = "MODELTESTS_IMAGE_ID"
_SETTLED_NS = 2 * 10**9  # a file that has just changed may change again with no new time stamp


@dataclass(frozen=True)
class ImageRecord:
    """The build of ONNX Runtime that an image was made with."""

    format: int = 1
    branch: str | None = None
    commit: str | None = None
    commit_date: str | None = None
    build: str = ""
    packages: tuple[str, ...] = ()


def build_hash(package: Path, memo: Path | None = None) -> str:
    """Hash the runtime's code. The C library is left out, since the Python module has its own copy.

    Reading it all takes as long as a small run, so the folder `memo` keeps the hash for as long as no file changes.
    """
    files = [*package.glob("*.py"), *package.glob("capi/*")] if package.is_dir() else [package]
    code = sorted(path for path in files if path.is_file() and not path.name.startswith("libonnxruntime."))
    versions = [(path, version_of(path)) for path in code]
    note = memo / f"1-{digest(versions)[:32]}" if memo else None  # the format comes first
    with suppress(OSError, ValueError):
        if note and re.fullmatch("[0-9a-f]{16}", kept := note.read_text()):
            return kept
    found = digest({str(path.relative_to(package.parent)): sha256(path) for path in code})[:16]
    settled = all(time.time_ns() - version.changed_ns > _SETTLED_NS for _, version in versions)
    with suppress(OSError):
        if note and settled:
            note.parent.mkdir(parents=True, exist_ok=True)
            note.write_text(found)
    return found


def _location() -> Path:
    spec = importlib.util.find_spec("onnxruntime")
    if not spec or not spec.origin:
        raise ImportError("No module named 'onnxruntime'")
    return Path(spec.origin).parent if spec.submodule_search_locations else Path(spec.origin)


def installed_build(memo: Path | None = None) -> str:
    """Hash the build that this interpreter would import."""
    return build_hash(_location(), memo)


def installed_packages() -> list[str]:
    """List the distributions that claim the folder from which onnxruntime loads."""
    return packages_in(_location().parent)


def packages_in(site: Path) -> list[str]:
    """List the builds of ONNX Runtime that pip has installed in this folder, each with its version."""
    records = site.glob("*.dist-info/RECORD")
    claims = (record.parent.stem for record in records if b"\nonnxruntime/__init__.py," in b"\n" + record.read_bytes())
    return sorted(
        f"{name.replace('_', '-')} {version}" for name, _, version in (stem.rpartition("-") for stem in claims)
    )


def image_record() -> ImageRecord | None:
    """Read what the image that this process runs in was built with. Outside an image, that is None."""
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
