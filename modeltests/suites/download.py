"""Fetch one file from a URL or a folder, going on from what is there, and check it against its hash."""

import logging
import os
import time
from collections.abc import Callable
from contextlib import suppress
from email.utils import parsedate_to_datetime
from pathlib import Path

import requests
import urllib3
from tqdm import tqdm

from modeltests.common.activity import doing
from modeltests.common.errors import CaseError
from modeltests.common.files import CHUNK_BYTES, sha256
from modeltests.common.text import gigabytes, shown_url
from modeltests.suites.archives import MOST_BYTES
from modeltests.suites.case import Remote
from modeltests.suites.model_file import reject_lfs_pointer

log = logging.getLogger(__name__)

HUB = "https://huggingface.co"
PAUSES_S = (0.5, 1, 2, 4, 8)  # between attempts that bring nothing new
_LONGEST_WAIT_S = 600  # that Retry-After may ask for
_TIMEOUTS_S = (20, 120)  # to connect, and between two chunks
_PIECE_BYTES = 1 << 16  # the most that a cut connection can lose
_WORTH_RETRYING = (408, 425, 429, 500, 502, 503, 504)
_REMEDY = "Check the network and the URL; zoo models can come from another --mirror."


class Unreachable(CaseError):
    """The host did not answer, which is no fault of one model."""


class _TryAgain(Exception):
    def __init__(self, cause: str, *, answered: bool, wait_s: float = 0) -> None:
        super().__init__(cause)
        self.answered, self.wait_s = answered, wait_s


def download(remote: Remote, destination: Path) -> None:
    """A file that is cut short stays for the next call. One with the wrong content does not."""
    shown = shown_url(remote.url)
    if remote.local_path:
        _copy(remote.local_path, remote, destination)
    elif _from_web(remote, destination) and sha256(destination) != remote.sha256:
        destination.unlink()  # the part that was there may have been the bad one
        _from_web(remote, destination)
    if (found := sha256(destination)) != remote.sha256:
        with destination.open("rb") as file:
            start, size = file.read(100), _size(destination)
        destination.unlink()
        reject_lfs_pointer(shown, start)
        expected = f"{remote.sha256}{f' ({remote.bytes} bytes)' if remote.bytes else ''}"
        raise CaseError(f"{shown}: its SHA-256 is {found} ({size} bytes), and should be {expected}. {_REMEDY}")


def _from_web(remote: Remote, destination: Path) -> bool:
    """Returns whether the file was put together from several parts."""
    shown, failures, furthest = shown_url(remote.url), 0, _size(destination)
    while True:
        try:
            return _attempt(remote, destination)
        except _TryAgain as error:
            failures = 0 if _size(destination) > furthest else failures
            furthest = max(furthest, _size(destination))
            if failures == len(PAUSES_S) or error.wait_s > _LONGEST_WAIT_S:
                kind = CaseError if error.answered else Unreachable
                raise kind(f"{shown}: the download failed ({error}). {_REMEDY}") from None
            pause, failures = max(error.wait_s, PAUSES_S[failures]), failures + 1
            log.info("%s: %s; trying again in %.3g s", shown, error, pause)
            time.sleep(pause)


def _attempt(remote: Remote, destination: Path) -> bool:
    have, answered = _size(destination), False
    if have and have == remote.bytes:
        return True
    headers = {"Accept-Encoding": "identity"} | ({"Range": f"bytes={have}-"} if have else {})
    url, auth = _addressed(remote.url)
    try:
        with requests.get(url, stream=True, timeout=_TIMEOUTS_S, headers=headers, auth=auth) as reply:
            answered = True
            if have and reply.status_code == 416:  # there is nothing more
                return True
            _require_success(reply, shown_url(remote.url))
            resumed = bool(have) and reply.status_code == 206
            # Raw, because some servers label a .gz as gzipped.
            _write(lambda: reply.raw.read(_PIECE_BYTES), remote, destination, have if resumed else 0)
            promised = "Content-Length" in reply.headers or "Transfer-Encoding" in reply.headers
            if reply.raw.length_remaining or (not promised and _size(destination) < (remote.bytes or 0)):
                raise _TryAgain("the connection was cut", answered=True)
            return resumed
    except (requests.ConnectionError, requests.Timeout, urllib3.exceptions.HTTPError) as error:
        raise _TryAgain("the connection was cut" if answered else type(error).__name__, answered=answered) from None
    except requests.RequestException as error:
        raise CaseError(f"{shown_url(remote.url)}: the download failed ({type(error).__name__}). {_REMEDY}") from None


def _addressed(url: str) -> tuple[str, Callable[[requests.PreparedRequest], requests.PreparedRequest] | None]:
    """HF_TOKEN goes to Hugging Face, or the HF_ENDPOINT that stands for it. requests drops it at a redirect away."""
    if not url.startswith(f"{HUB}/"):
        return url, None
    token = os.environ.get("HF_TOKEN", "").strip()
    if not (token.isascii() and token.isprintable()):
        raise CaseError("HF_TOKEN holds characters that no token has. Set it again.")

    def sign(request: requests.PreparedRequest) -> requests.PreparedRequest:
        request.headers["Authorization"] = f"Bearer {token}"
        return request

    return (os.environ.get("HF_ENDPOINT") or HUB).rstrip("/") + url.removeprefix(HUB), sign if token else None


def _require_success(reply: requests.Response, shown: str) -> None:
    said = f"HTTP {reply.status_code} {reply.reason}"
    if reply.status_code in _WORTH_RETRYING:
        wait_s = _seconds(reply.headers.get("Retry-After", ""))
        raise _TryAgain(said + (f", asking to wait {wait_s:.0f} s" if wait_s else ""), answered=True, wait_s=wait_s)
    if not reply.ok:
        gated = reply.status_code in (401, 403) and shown.startswith(HUB)
        raise CaseError(f"{shown}: {said}. {'A gated model needs HF_TOKEN. ' if gated else ''}{_REMEDY}")


def _seconds(retry_after: str) -> float:
    with suppress(ValueError):
        return int(retry_after)
    with suppress(ValueError, TypeError):
        return max(0, parsedate_to_datetime(retry_after).timestamp() - time.time())
    return 0


def _copy(path: Path, remote: Remote, destination: Path) -> None:
    try:
        source = path.open("rb")
    except OSError as error:
        raise CaseError(f"{path}: cannot be read: {error.strerror}. Put the file there.") from error
    with source:
        _write(lambda: source.read(CHUNK_BYTES), remote, destination, 0)


def _write(read: Callable[[], bytes], remote: Remote, destination: Path, start: int) -> None:
    shown, most = shown_url(remote.url), remote.bytes or MOST_BYTES
    name = shown.rpartition("/")[2]
    bar = tqdm(desc=name, total=remote.bytes, initial=start, unit="B", unit_scale=True, disable=None, leave=False)
    of_all = f" of {gigabytes(remote.bytes)}" if remote.bytes else ""
    with bar, destination.open("ab" if start else "wb") as file, doing(lambda: f"at {gigabytes(file.tell())}{of_all}"):
        while chunk := read():
            if file.tell() + len(chunk) > most + CHUNK_BYTES:
                destination.unlink()
                raise CaseError(f"{shown}: is larger than the {most} bytes expected. {_REMEDY}")
            file.write(chunk)
            bar.update(len(chunk))


def _size(path: Path) -> int:
    return path.stat().st_size if path.exists() else 0
