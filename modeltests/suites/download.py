"""Fetch one file from a URL or a folder, and check it against its hash."""

import hashlib
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import urlparse
from urllib.request import url2pathname

import requests
import urllib3
from tqdm import tqdm

from modeltests.common.errors import CaseError
from modeltests.common.files import CHUNK_BYTES
from modeltests.common.text import without_credentials
from modeltests.suites.model_file import reject_lfs_pointer

_TIMEOUTS_S = (20, 120)  # to connect, and between two chunks


class Unreachable(CaseError):
    """The host did not answer, which is no fault of one model."""


def download(source: str, destination: Path, size: int, sha256: str) -> None:
    shown = without_credentials(source)
    state, received = hashlib.sha256(), 0
    name = shown.rpartition("/")[2]
    bar = tqdm(desc=name, total=size, unit="B", unit_scale=True, disable=None, leave=False)
    with bar, destination.open("wb") as file:
        for chunk in _from_web(source) if source.startswith(("http://", "https://")) else _from_disk(source):
            if not received:
                reject_lfs_pointer(shown, chunk)
            received += len(chunk)
            if received > size + CHUNK_BYTES:
                raise CaseError(f"{shown}: is larger than the {size} bytes expected. Try another --mirror.")
            state.update(chunk)
            file.write(chunk)
            bar.update(len(chunk))
    if state.hexdigest() != sha256:
        raise CaseError(
            f"{shown}: its SHA-256 is {state.hexdigest()} ({received} bytes), "
            f"and should be {sha256} ({size} bytes). Try again, or try another --mirror."
        )


def _from_web(url: str) -> Iterator[bytes]:
    shown, answered = without_credentials(url), False
    try:
        with requests.get(url, stream=True, timeout=_TIMEOUTS_S, headers={"Accept-Encoding": "identity"}) as reply:
            answered = True
            if not reply.ok:
                raise CaseError(f"{shown}: HTTP {reply.status_code} {reply.reason}. Try another --mirror.")
            while chunk := reply.raw.read(CHUNK_BYTES):  # raw, because some servers label a .gz as gzipped
                yield chunk
    except (requests.RequestException, urllib3.exceptions.HTTPError) as error:
        remedy = "Check the network, or name another URL or folder with --mirror."
        kind = CaseError if answered else Unreachable
        raise kind(f"{shown}: the download failed ({type(error).__name__}). {remedy}") from None


def _from_disk(source: str) -> Iterator[bytes]:
    path = Path(url2pathname(urlparse(source).path) if source.startswith("file:") else source)
    try:
        with path.open("rb") as file:
            while chunk := file.read(CHUNK_BYTES):
                yield chunk
    except OSError as error:
        raise CaseError(f"{path}: cannot be read: {error.strerror}. Add it to the mirror.") from error
