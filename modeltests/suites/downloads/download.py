"""Fetch one file from a URL or a folder, going on from what is there, and check it against its hash."""

import logging
import os
import re
import time
from collections.abc import Callable
from concurrent.futures import wait
from contextlib import suppress
from email.utils import parsedate_to_datetime
from functools import partial
from pathlib import Path
from typing import BinaryIO, TypeVar
from urllib.parse import urlparse

import requests
import urllib3

from modeltests.common.activity import doing, progress_bar
from modeltests.common.errors import CaseError
from modeltests.common.files import CHUNK_BYTES, sha256
from modeltests.common.text import gigabytes, shown_url
from modeltests.common.threads import in_background
from modeltests.suites.case import Remote
from modeltests.suites.downloads.archives import MOST_BYTES
from modeltests.suites.model_file import reject_lfs_pointer

log = logging.getLogger(__name__)

T = TypeVar("T")

HUB = "https://huggingface.co"
PAUSES_S = (0.5, 1, 2, 4, 8)  # between attempts that bring nothing new
_LONGEST_WAIT_S = 600  # that a server may ask for, over all those attempts
_TIMEOUTS_S = (20, 120)  # to connect, and between two chunks
_PIECE_BYTES = 1 << 16  # the most that a cut connection can lose
REPLY_LIMIT_S = 150  # for a reply's headers, with all its redirects
PIECE_LIMIT_S = 30  # for each piece of its content
_WORTH_RETRYING = (408, 425, 429, 500, 502, 503, 504)
_REMEDY = "Check the network and the URL; zoo models can come from another --mirror."


class Unreachable(CaseError):
    """The host did not answer, which is no fault of one model."""


class _TryAgain(Exception):
    def __init__(self, cause: str, *, answered: bool, wait_s: float = 0) -> None:
        super().__init__(cause)
        self.answered, self.wait_s = answered, wait_s


class _TooSlow(_TryAgain):
    def __init__(self, cause: str) -> None:
        super().__init__(cause, answered=True)


def download(remote: Remote, destination: Path) -> None:
    """Fetch a file and check its hash. One that is cut short stays for the next call; a wrong one is deleted."""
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


def require_offered(remote: Remote) -> None:
    """Raise CaseError unless a download of the file would start. A server that only asks us to wait offers it."""
    if remote.local_path:
        _open(remote.local_path).close()
        return

    def ask() -> bool:
        with _request(remote.url, 0) as reply:
            if reply.status_code != 429:
                _require_success(reply, shown_url(remote.url))
        return True

    _retrying(ask, shown_url(remote.url), lambda: 0)


def _from_web(remote: Remote, destination: Path) -> bool:
    """Download with retries, and say whether the file was put together from several parts."""
    return _retrying(partial(_attempt, remote, destination), shown_url(remote.url), partial(_size, destination))


def _retrying(attempt: Callable[[], bool], shown: str, size: Callable[[], int]) -> bool:
    furthest = size()
    failures: list[_TryAgain] = []  # since the file last grew by a piece
    while True:
        try:
            return attempt()
        except _TryAgain as error:
            if size() >= furthest + _PIECE_BYTES:
                furthest, failures = size(), []
            failures.append(error)
            if (
                len(failures) > len(PAUSES_S)
                or sum(each.wait_s for each in failures) > _LONGEST_WAIT_S
                or sum(isinstance(each, _TooSlow) for each in failures) > 1
            ):
                kind = CaseError if error.answered else Unreachable
                raise kind(f"{shown}: the download failed ({error}). {_REMEDY}") from None
            pause = max(error.wait_s, PAUSES_S[len(failures) - 1])
            log.info("%s: %s; trying again in %.3g s", shown, error, pause)
            time.sleep(pause)


def _attempt(remote: Remote, destination: Path) -> bool:
    have = _size(destination)
    if have and have == remote.bytes:
        return True
    reply, slow = _request(remote.url, have), f"less than {_PIECE_BYTES >> 10} KB came in {PIECE_LIMIT_S:g} s"
    try:
        if have and reply.status_code == 416:  # there is nothing more
            return True
        _require_success(reply, shown_url(remote.url))
        resumed = bool(have) and reply.status_code == 206
        piece = partial(reply.raw.read, _PIECE_BYTES)  # raw, because some servers label a .gz as gzipped
        _write(partial(_within, PIECE_LIMIT_S, piece, slow), remote, destination, have if resumed else 0)
        promised = "Content-Length" in reply.headers or "Transfer-Encoding" in reply.headers
        if reply.raw.length_remaining or (not promised and _size(destination) < (remote.bytes or 0)):
            raise _TryAgain("the connection was cut", answered=True)
        return resumed
    except (urllib3.exceptions.HTTPError, ValueError):
        raise _TryAgain("the connection was cut", answered=True) from None
    finally:
        in_background(reply.close)  # which waits for any read that was given up


def _request(address: str, start: int) -> requests.Response:
    """Request a file from `start` on, and return once the headers are in."""
    headers = {"Accept-Encoding": "identity"} | ({"Range": f"bytes={start}-"} if start else {})
    url, auth = _url_and_auth(address)
    get = partial(requests.get, url, stream=True, timeout=_TIMEOUTS_S, headers=headers, auth=auth)
    try:
        return _within(REPLY_LIMIT_S, get, f"no whole reply came in {REPLY_LIMIT_S:g} s")
    except (requests.ConnectionError, requests.Timeout) as error:
        host = urlparse(error.request.url or url if error.request else url).hostname
        way = f"on the way to {host}" if isinstance(error, requests.exceptions.ProxyError) else f"from {host}"
        raise _TryAgain(f"{type(error).__name__} {way}", answered=False) from None
    except (requests.RequestException, urllib3.exceptions.HTTPError, ValueError, OverflowError) as error:
        cause = f"{type(error).__name__}: the URL, a redirect or the reply is malformed"
        raise CaseError(f"{shown_url(address)}: the download failed ({cause}). {_REMEDY}") from None


def _within(seconds: float, work: Callable[[], T], complaint: str) -> T:
    """Give up on work that takes too long. A socket's own timeout starts again with every byte."""
    if not wait([future := in_background(work)], seconds).done:
        raise _TooSlow(complaint)
    return future.result()


def _url_and_auth(url: str) -> tuple[str, Callable[[requests.PreparedRequest], requests.PreparedRequest] | None]:
    """Return the URL to ask, and what adds HF_TOKEN to the request.

    The token goes only to Hugging Face, or the HF_ENDPOINT that stands for it. requests drops it at a redirect away.
    """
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
    if reply.history:
        said += f" from {urlparse(reply.url).hostname}"
    if reply.status_code in _WORTH_RETRYING:
        reset = re.search(r";\s*t=([0-9]+)", reply.headers.get("RateLimit", "")) if reply.status_code == 429 else None
        wait_s = _seconds(reply.headers.get("Retry-After", reset[1] if reset else ""))
        raise _TryAgain(said + (f", asking to wait {wait_s:.6g} s" if wait_s else ""), answered=True, wait_s=wait_s)
    if not reply.ok:
        gated = reply.status_code in (401, 403) and shown.startswith(HUB)
        raise CaseError(f"{shown}: {said}. {'A gated model needs HF_TOKEN. ' if gated else ''}{_REMEDY}")


def _seconds(retry_after: str) -> float:
    if re.fullmatch(r"[0-9]+", retry_after.strip()):
        return float(retry_after)
    with suppress(ValueError, TypeError, OverflowError):
        return max(0, parsedate_to_datetime(retry_after).timestamp() - time.time())
    return 0


def _open(path: Path) -> BinaryIO:
    try:
        return path.open("rb")
    except OSError as error:
        raise CaseError(f"{path}: cannot be read: {error.strerror}. Put the file there.") from error


def _copy(path: Path, remote: Remote, destination: Path) -> None:
    with _open(path) as source:
        _write(lambda: source.read(CHUNK_BYTES), remote, destination, 0)


def _write(read: Callable[[], bytes], remote: Remote, destination: Path, start: int) -> None:
    shown, most = shown_url(remote.url), remote.bytes or MOST_BYTES
    name = shown.rpartition("/")[2]
    showing = progress_bar(remote.bytes, "B", desc=name, initial=start, unit_scale=True)
    of_all = f" of {gigabytes(remote.bytes)}" if remote.bytes else ""
    with (
        showing as bar,
        destination.open("ab" if start else "wb") as file,
        doing(lambda: f"at {gigabytes(file.tell())}{of_all}"),
    ):
        while chunk := read():
            if file.tell() + len(chunk) > most + CHUNK_BYTES:
                destination.unlink()
                raise CaseError(f"{shown}: is larger than the {most} bytes expected. {_REMEDY}")
            file.write(chunk)
            if bar is not None:
                bar.update(len(chunk))


def _size(path: Path) -> int:
    return path.stat().st_size if path.exists() else 0
