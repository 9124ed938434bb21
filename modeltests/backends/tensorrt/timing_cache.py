"""TensorRT's timing caches, one for each GPU model, build of TensorRT, major version of CUDA and state of TF32.

Each is a zip of the cache and a note of what it is for. The zip's checksum catches a damaged cache, which
TensorRT itself may replace with an empty one and say nothing.
"""

import json
import re
import zipfile
import zlib
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path

from modeltests.common.cache import Cache
from modeltests.common.codec import decode, encode
from modeltests.common.errors import UserError
from modeltests.common.files import replacing

FORMAT = 1
_KIND = "timing"
_FILE = "cache.zip"


class Damaged(UserError):
    """A file is not a whole timing cache."""


@dataclass(frozen=True)
class Owner:
    """The GPU and the TensorRT that a timing cache is for."""

    gpu: str
    compute_capability: str
    tensorrt: str
    cuda: str | None = None  # the major version. Earlier releases stored neither this, nor TF32, nor a build number
    tf32: bool | None = None

    @property
    def key(self) -> str:
        name = f"{self.gpu} {self.compute_capability} trt{self.tensorrt}"
        if self.cuda:
            name += f" cuda{self.cuda}"
        if self.tf32 is not None:
            name += " tf32" if self.tf32 else " no-tf32"
        return re.sub(r"[^A-Za-z0-9.]+", "-", name).lstrip(".")

    @property
    def in_the_old_format(self) -> "Owner":
        """The owner under which earlier releases stored this cache."""
        return Owner(self.gpu, self.compute_capability, ".".join(self.tensorrt.split(".")[:3]))


@dataclass(frozen=True)
class TimingCache:
    """A timing cache, with the builds that have gone into it."""

    owner: Owner
    content: bytes
    builds: tuple[str, ...] = ()  # the keys of the engines whose builds went into it


def read_file(path: Path) -> TimingCache:
    """Read a stored timing cache. Raises Damaged."""
    try:
        with zipfile.ZipFile(path) as archive:
            about = json.loads(archive.read("about.json"))
            if about["format"] > FORMAT:
                raise Damaged(f"{path}: format {about['format']} is too new. Upgrade modeltests.")
            return TimingCache(decode(Owner, about["for"]), archive.read("cache.timing"), tuple(about["builds"]))
    except (
        OSError,
        zipfile.BadZipFile,
        zlib.error,
        EOFError,
        ValueError,
        KeyError,
        TypeError,
        AttributeError,
    ) as error:
        remedy = "Use a file from 'modeltests timing-cache export'."
        raise Damaged(f"{path}: not a whole timing cache ({error}). {remedy}") from error


def write_file(path: Path, cache: TimingCache) -> None:
    """Store a timing cache, replacing the file in one step."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as file, zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        about = {"format": FORMAT, "for": encode(cache.owner), "builds": cache.builds}
        archive.writestr("about.json", json.dumps(about))
        archive.writestr("cache.timing", cache.content)


def path_for(cache: Cache, owner: Owner) -> Path:
    """Return where this owner's timing cache is stored."""
    return cache.hold(_KIND, owner.key) / _FILE


def lock_for(cache: Cache, owner: Owner) -> AbstractContextManager[None]:
    """Lock a timing cache from reading it to writing it back, so that no run loses another's entries."""
    return cache.exclusively(f"{_KIND}.{owner.key}")


def stored_files(cache: Cache) -> list[Path]:
    """List the timing caches in the cache."""
    return sorted(cache.root.glob(f"{_KIND}/*/{_FILE}"))
