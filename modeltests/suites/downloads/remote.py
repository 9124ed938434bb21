"""Cases that have to be downloaded: their entries in the cache, which is safe to share and to run out of."""

import json
import logging
import shutil
from collections.abc import Iterable, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path, PurePosixPath
from urllib.parse import unquote, urlparse

from modeltests.common.activity import doing
from modeltests.common.errors import CaseError, MachineError, is_disk_full
from modeltests.common.files import in_any_case, sha256, write_atomically
from modeltests.common.text import gigabytes, shown_url
from modeltests.common.threads import in_parallel
from modeltests.suites.case import Case, Remote
from modeltests.suites.discovery import folders
from modeltests.suites.downloads import archives
from modeltests.suites.ort_format import is_ort
from modeltests.suites.workspace import Workspace

log = logging.getLogger(__name__)

FORMAT = 1
CACHE_KIND = "zoo"
AT_A_TIME = 4
GIVE_UP_AFTER = 3  # downloads that found no host: then the fault is the machine's, not a model's
_MARGIN = 1.3  # for what an archive grows by as it is unpacked; weights hardly compress
_CONTENTS = "contents.json"  # the hash of each file; written last, so it marks a whole entry
_PROBLEM = "problem.txt"  # why the last download failed, for a run that is offline
_PART = "download.part"


def not_downloaded(workspace: Workspace) -> Path:
    """Return the path that stands for the model of a case that is only listed so far."""
    return workspace.cache.root / CACHE_KIND / "not-downloaded.onnx"


class Downloads:
    """The downloads of one command."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace, self._cache = workspace, workspace.cache
        self._fetched: set[str] = set()
        self._unreachable = 0
        self.streaming = False

    def choose_streaming(self, cases: Sequence[Case], *, always: bool) -> bool:
        """Decide whether to fetch these cases one by one, because the user asked or the disk is too small."""
        shortage = self.shortage(cases, with_margin=True)
        if shortage and not always:
            log.info("%s, so each model is fetched when its turn comes, and deleted afterwards", shortage)
        self.streaming = (always and any(case.remote for case in cases)) or bool(shortage)
        return self.streaming

    def missing(self, cases: Iterable[Case]) -> list[Case]:
        """List the cases that `obtain` would have to download."""
        wanted = (case for case in cases if case.remote and not case.problem and not self._workspace.offline)
        return [case for case in wanted if not (self._entry(_remote(case)) / _CONTENTS).exists()]

    def shortage(self, cases: Iterable[Case], *, with_margin: bool = False) -> str:
        """Say why these cases cannot all be in the cache at once. The text is empty if they can."""
        remotes = {case.remote.sha256: case.remote for case in cases if case.remote}
        missing = [remote for remote in remotes.values() if not (self._entry(remote) / _CONTENTS).exists()]
        if self._workspace.offline or not missing:
            return ""
        archive_sizes = sorted(self._still_to_come(remote) for remote in missing if _archive_suffix(remote))
        plain = sum(self._still_to_come(remote) for remote in missing if not _archive_suffix(remote))
        unpacked = sum(remote.bytes or 0 for remote in missing if _archive_suffix(remote))
        needed = (plain + unpacked + sum(archive_sizes[-AT_A_TIME:])) * (_MARGIN if with_margin else 1)
        self._cache.root.mkdir(parents=True, exist_ok=True)
        free = shutil.disk_usage(self._cache.root).free
        sizes = f"the downloads need about {gigabytes(needed)}, and the disk has {gigabytes(free)} free"
        return "" if needed <= free else f"{self._cache.root}: {sizes}"

    def obtain(self, cases: Sequence[Case]) -> list[Case]:
        """Return the cases with their files, which stay until `release`. One that cannot have them gets a `problem`."""
        wanted = [case for case in cases if case.remote and not case.problem]
        if shortage := self.shortage(wanted):
            remedy = "Free some space, point --cache at another disk, or pick fewer models"
            streaming = "" if self.streaming else "; `run --stream` keeps two at a time"
            raise MachineError(f"{shortage}. {remedy}{streaming}.")
        for case in wanted:  # all before any is fetched, so that none is evicted to make room for another
            self._cache.hold(CACHE_KIND, _remote(case).sha256)
        if not wanted:
            return list(cases)
        from modeltests.suites.downloads.download import Unreachable  # imports requests

        ready = {}
        with closing(in_parallel(self._attempt, wanted, AT_A_TIME)) as outcomes:
            for case, outcome in zip(wanted, outcomes, strict=True):
                self._unreachable += isinstance(outcome, Unreachable)
                if self._unreachable >= (GIVE_UP_AFTER if self.streaming else min(len(cases), GIVE_UP_AFTER)):
                    raise MachineError(str(outcome))
                if isinstance(outcome, CaseError):
                    log.warning("%s", outcome)
                    outcome = replace(case, problem=str(outcome))
                ready[case.id] = outcome
        return [ready.get(case.id, case) for case in cases]

    def release(self, case: Case) -> None:
        """Let go of a case's files. What this run fetched is deleted, unless another run is using it."""
        if case.remote:
            self._cache.release(CACHE_KIND, case.remote.sha256, delete=case.remote.sha256 in self._fetched)

    def _entry(self, remote: Remote) -> Path:
        return self._cache.root / CACHE_KIND / remote.sha256

    def _still_to_come(self, remote: Remote) -> int:
        with suppress(OSError):
            return max(0, (remote.bytes or 0) - (self._entry(remote) / _PART).stat().st_size)
        return remote.bytes or 0

    def _attempt(self, case: Case) -> Case | CaseError:
        try:
            return _with_files(case, self._fill(case) / "files")
        except CaseError as error:
            return error

    def _fill(self, case: Case) -> Path:
        remote, place = _remote(case), self._entry(_remote(case))
        with self._cache.exclusively(f"{CACHE_KIND}.{remote.sha256}"):
            if _is_whole(place):
                return place
            if self._workspace.offline:
                absent = f"{case.id} is not in the cache. Run 'modeltests fetch' for it, with a network."
                raise CaseError((place / _PROBLEM).read_text() if (place / _PROBLEM).exists() else absent)
            if (place / _CONTENTS).exists():
                log.warning("%s: the cached copy is damaged, so it is fetched again", case.id)
            log.info("Downloading %s%s", case.id, f" ({remote.bytes / 1e6:.1f} MB)" if remote.bytes else "")
            with doing(f"fetching {case.id}"):
                _fetch(place, remote)
            self._fetched.add(remote.sha256)
        self._cache.trim()
        return place


def _remote(case: Case) -> Remote:
    assert case.remote
    return case.remote


def file_name(url: str) -> str:
    """Return the last part of a URL's path, or of a plain path."""
    return PurePosixPath(unquote(urlparse(url).path) if "://" in url else url).name


def _archive_suffix(remote: Remote) -> str:
    return next((suffix for suffix in archives.SUFFIXES if file_name(remote.url).lower().endswith(suffix)), "")


def _fetch(place: Path, remote: Remote) -> None:
    from modeltests.suites.downloads.download import download

    part, files = place / _PART, place / "files"
    for stale in (_CONTENTS, _PROBLEM):
        (place / stale).unlink(missing_ok=True)
    shutil.rmtree(files, ignore_errors=True)
    try:
        files.mkdir(parents=True)
        download(remote, part)
        if suffix := _archive_suffix(remote):
            archives.unpack(part, files, shown_url(remote.url), zipped=suffix == ".zip")
            part.unlink()
        else:
            part.rename(files / ("model.ort" if is_ort(Path(file_name(remote.url))) else "model.onnx"))
        write_atomically(place / _CONTENTS, json.dumps({"format": FORMAT, "files": _hashes(place)}).encode())
    except (CaseError, OSError) as error:
        shutil.rmtree(place if is_disk_full(error) else files, ignore_errors=True)
        if isinstance(error, CaseError):
            (place / _PROBLEM).write_text(str(error))
        else:
            error.filename = error.filename or str(place)
        raise


def _with_files(listed: Case, folder: Path) -> Case:
    (found, unused), member = folders.survey(folder, listed.suite), _remote(listed).member
    names = ", ".join(str(case.model.relative_to(folder)) for case in found if case.model.exists()) or "none"
    if member:
        named = (case for case in found if case.model == in_any_case(folder / member))
        found = [folders.single(case.model) if case.problem else case for case in named]
    elif plain := [case for case in found if not is_ort(case.model)]:
        found, unused = plain, [*unused, *(case.model for case in found if case not in plain)]
    if len(found) != 1:
        wanted = f"the model {member}" if member else "one model"
        remedy = "Name one with model_path in a model list."
        raise CaseError(f"{shown_url(_remote(listed).url)}: expected {wanted} in the archive, found {names}. {remedy}")
    listed = replace(listed, original=listed.original or found[0].original)
    if not listed.pinned:  # its list gave it data of its own
        return replace(listed, model=found[0].model)
    (own,) = found
    unread = own.unread if member else (*own.unread, *unused)
    return replace(
        listed, model=own.model, data_sets=own.data_sets, unread=unread, problem=own.problem, reduced=own.reduced
    )


def _hashes(place: Path) -> dict[str, str]:
    files = (path for path in (place / "files").rglob("*") if path.is_file())
    return {path.relative_to(place).as_posix(): sha256(path) for path in files}


def _is_whole(place: Path) -> bool:
    try:
        return bool(json.loads((place / _CONTENTS).read_bytes())["files"] == _hashes(place))
    except (OSError, ValueError, KeyError, TypeError):
        return False
