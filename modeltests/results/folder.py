"""Read, write and guard an output folder. Only files that modeltests wrote are ever replaced or deleted in it.

A folder holds a verdict (results.json and the reports, or those of `qualify`) and records (the journal and the
evidence). A command moves the last verdict to `.earlier` as it starts, and the records follow at its first new result.
`.earlier` is deleted once the command has a whole verdict of its own.
"""

import itertools
import json
import logging
import os
import re
import zlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

from modeltests.common.codec import decode, encode, from_strict_json, to_strict_json
from modeltests.common.errors import UserError
from modeltests.common.files import copy_file, partial_name, replacing
from modeltests.common.locks import locked
from modeltests.results import evidence
from modeltests.results.records import Result
from modeltests.results.run import FORMAT, Run, without_secrets

log = logging.getLogger(__name__)

RESULTS = "results.json"
JOURNAL = "journal.jsonl"
JUNIT = "junit.xml"
SUMMARY = "summary.md"
PAGE = "report.html"
QUALIFICATION = "qualify.json"  # in the folder of `qualify`, beside the result folders of its two builds
QUALIFICATION_PAGE = "qualify.html"
EXPLANATION = "explanation.json"
EARLIER = ".earlier"
_HEAD_BYTES = 4096
_SIGNATURES = {  # patterns that are found near the start of a file that is ours
    RESULTS: rb'(?s)\A\{\s*"format": ?\d+,.*"run": ?\{\s*"started": ?"[^"]*",\s*"complete"',
    JOURNAL: rb'(?m)^\{"format": \d+, "result": \{"suite": |\A\s*\Z',
    JUNIT: b'name="modeltests"',
    SUMMARY: b"<!-- modeltests -->",
    PAGE: b'content="modeltests"',
    "status.csv": b"Model,ORT-CPUFp32,",
    "latency.csv": b'Model,"ORT-CPUFp32',
    "session.csv": b'Model,"ORT-CPUFp32',
    "fail.csv": b"model,ep,error type,",
    "success.csv": b"engine,version,device,",
    "metrics.csv": b"Model,% CUDA operators",
    "op_metrics.csv": b"Model,Ep,op percentage",
    "specs.csv": b".,Spec,Version",
}
OWN_NAMES = tuple(_SIGNATURES)  # of a run's files
QUALIFICATION_NAMES = (QUALIFICATION, QUALIFICATION_PAGE, SUMMARY)
_VERDICT_NAMES = tuple(name for name in dict.fromkeys([*OWN_NAMES, *QUALIFICATION_NAMES]) if name != JOURNAL)
_ALL_SIGNATURES = _SIGNATURES | {QUALIFICATION: b'\n "go": ', EXPLANATION: rb'\A\{\n "format": \d+,\n "cause": |\A\Z'}
_KEPT_AS = {JUNIT: f"{JUNIT}.txt"}  # since CI systems search every folder for test results


def is_ours(path: Path) -> bool:
    """Say whether modeltests wrote this file, by a signature near its start. All our pages have the same one."""
    return path.is_file() and bool(
        re.search(_ALL_SIGNATURES[PAGE if path.suffix == ".html" else path.name], _head(path))
    )


def refuse_foreign(*paths: Path) -> None:
    """Raise UserError if another tool's file is where one of these reports is to be written."""
    for path in paths:
        if path.exists() and not is_ours(path):
            raise UserError(f"{path}: modeltests did not write this. Choose another folder with -o.")


@dataclass(frozen=True)
class ResultFolder:
    """The folder that a command's -o names, with its results, journal, reports and evidence."""

    path: Path

    @property
    def journal(self) -> Path:
        return self.path / JOURNAL

    @property
    def earlier(self) -> "ResultFolder":
        """Where the last whole verdict waits until there is a new one."""
        return ResultFolder(self.path / EARLIER)

    @contextmanager
    def claimed(self) -> Iterator[None]:
        """Create the folder, and keep other commands out of it. One that is new and stays empty is removed again."""
        if self.path.exists() and not self.path.is_dir():
            raise UserError(f"{self.path}: this is a file, and results need a folder. Choose another path.")
        is_new = not self.path.exists()
        self.path.mkdir(parents=True, exist_ok=True)
        with ExitStack() as stack:
            try:
                stack.enter_context(locked(self.path, wait=False))
            except BlockingIOError:
                remedy = "Wait for it, or choose another folder."
                raise UserError(f"{self.path}: another run is writing its results here. {remedy}") from None
            if is_new:
                stack.callback(_remove_if_empty, self.path)
            yield

    def was_used(self) -> bool:
        """Say whether a verdict is here, or waits in `earlier`."""
        return bool(self._verdict() or self.earlier._has_whole_verdict())

    def withdraw_verdict(self) -> None:
        """Take the verdict down, so that it cannot pass for that of the command that starts. It needs no free space.

        A whole one goes to `earlier`, unless one still waits there. The journal has the results of any other.
        """
        keep = self._has_whole_verdict() and not self.earlier._has_whole_verdict()
        for path in reversed(self._verdict()):  # results.json last, since it shows whose the others are
            if keep:
                with suppress(OSError):
                    _move(path, self.earlier.path / _KEPT_AS.get(path.name, path.name))
            _delete_or_empty(path)

    def set_aside_foreign_files(self, names: Iterable[str] = OWN_NAMES) -> None:
        """Rename each file of another tool that has one of these names."""
        ours = [*self._verdict(), *filter(is_ours, [self.journal])]
        for path in (self.path / name for name in names):
            if path.is_file() and path not in ours:
                spare = next(other for n in itertools.count(1) if not (other := Path(f"{path}.{n}")).exists())
                path.rename(spare)
                log.warning("%s was not written by modeltests, so it is kept as %s", path, spare.name)

    def withdraw_records(self) -> None:
        """Make way for new results. The journal and the evidence go to `earlier`, unless others wait there."""
        keep = self._has_journal() and not self.earlier._has_journal()
        for path in self._records():  # the journal first, so that it never names evidence that is gone
            if keep:
                _move(path, self.earlier.path / path.relative_to(self.path))
            else:
                path.unlink()
        self.tidy()

    def restore_records(self) -> None:
        """Bring back the journal and the evidence, if no result has taken their place."""
        if self.earlier._has_journal() and not self._has_journal():
            for path in reversed(self.earlier._records()):
                _move(path, self.path / path.relative_to(self.earlier.path))

    def forget_earlier(self) -> None:
        """Delete what waits in `earlier`, now that there is a whole verdict in its place."""
        earlier = self.earlier
        for path in [*earlier._records(), *(earlier.path / _KEPT_AS.get(name, name) for name in _VERDICT_NAMES)]:
            path.unlink(missing_ok=True)
        earlier.tidy()
        _remove_if_empty(earlier.path)

    def tidy(self) -> None:
        """Delete what a killed run left half written."""
        for glob in map(PurePosixPath, (*OWN_NAMES, *evidence.GLOBS)):
            for path in self.path.glob(str(glob.with_name(partial_name(glob.name)))):
                if not path.is_symlink():
                    path.unlink()
        for folder in (folder for glob in evidence.FOLDERS for folder in self.path.glob(glob)):
            _remove_if_empty(folder)

    def copy_to(self, other: "ResultFolder", *, records: bool) -> None:
        """Put this folder's verdict, and perhaps its records, in the place of those of another, which is claimed."""
        other.withdraw_verdict()
        other.set_aside_foreign_files()
        other.withdraw_records()
        for path in [*self._verdict(), *(self._records() if records else ())]:
            copy_file(path, other.path / path.relative_to(self.path), durable=True)
        if self._has_whole_verdict() and not self.earlier._has_whole_verdict():
            other.forget_earlier()

    def _has_whole_verdict(self) -> bool:
        """Say whether a qualification is here, or a run that finished with some results."""
        finished = re.search(rb'(?s)"complete": true,.*"planned": [1-9]', _head(self.path / RESULTS))
        return bool(finished and is_ours(self.path / RESULTS)) or is_ours(self.path / QUALIFICATION)

    def _has_journal(self) -> bool:
        return is_ours(self.journal) and bool(_head(self.journal))

    def _verdict(self) -> list[Path]:
        paths = (self.path / name for name in _VERDICT_NAMES)
        return [path for path in paths if is_ours(path) and (path.suffix != ".csv" or self._is_our_csv(path))]

    def _is_our_csv(self, path: Path) -> bool:
        """Say whether our results.json vouches for a CSV file, since those of the old harness look like ours."""
        head = _head(self.path / RESULTS)
        is_listed = b'"tables"' not in head or f'"{path.name}": {zlib.crc32(path.read_bytes())}'.encode() in head
        return is_listed and is_ours(self.path / RESULTS)

    def _records(self) -> list[Path]:
        kept = [path for glob in evidence.GLOBS for path in sorted(self.path.glob(glob))]
        return [*filter(is_ours, [self.journal]), *kept]

    def write(self, run: Run, reports: Mapping[str, bytes] | None = None) -> None:
        """Write results.json, with each result on a line of its own, and a checksum of each CSV file of `reports`."""
        rest: dict[str, object] = {"format": FORMAT}
        if reports:
            rest["tables"] = {name: zlib.crc32(content) for name, content in reports.items() if name.endswith(".csv")}
        rest |= {"run": run.run, "environments": run.environments, "baseline": run.baseline}
        with replacing(self.path / RESULTS) as file:
            file.write(json.dumps(encode(rest), indent=1, allow_nan=False).removesuffix("\n}").encode())
            file.write(b',\n "results": [')
            for number, result in enumerate(run.results):
                file.write(f"{',' if number else ''}\n  {to_strict_json(result)}".encode())
            file.write(b"\n ]\n}\n")

    def read(self) -> Run:
        """Read results.json. Raises UserError if it is missing, damaged or too new."""
        path = self.path / RESULTS
        try:
            data = from_strict_json(path.read_bytes())
            if (written := decode(_Header, data).format) > FORMAT:
                raise UserError(f"{path}: format {written} is too new. Upgrade modeltests.")
            run = decode(Run, data)
            for result in run.results:
                _check_loose_fields(result, run)
            run.environments = {key: without_secrets(each) for key, each in run.environments.items()}
            run.baseline = run.baseline and run.baseline.without_secrets()
            return run
        except (FileNotFoundError, NotADirectoryError) as error:
            remedy = "Give the folder that a run's -o named, or the base or new in that of a qualification."
            raise UserError(f"{self.path}: cannot be read as results, since it holds no {RESULTS}. {remedy}") from error
        except (OSError, ValueError) as error:
            raise UserError(f"{path}: cannot be read as results ({error}). Run the tests again.") from error


def _head(path: Path) -> bytes:
    with suppress(OSError), path.open("rb") as file:
        return file.read(_HEAD_BYTES)
    return b""


def _move(path: Path, place: Path) -> None:
    place.parent.mkdir(parents=True, exist_ok=True)
    path.replace(place)


def _delete_or_empty(path: Path) -> None:
    try:
        path.unlink(missing_ok=True)
    except OSError:  # the folder is read-only, and the file may not be
        try:
            os.truncate(path, 0)
        except OSError as error:
            log.warning("%s is an earlier run's, and cannot be removed: %s. Ignore it.", path, error.strerror)


def _remove_if_empty(folder: Path) -> None:
    with suppress(OSError):
        folder.rmdir()


@dataclass(frozen=True)
class _Header:
    format: int


@dataclass(frozen=True)
class _Variant:
    """The keys of a variant that reports compute with."""

    batch: int = 1
    concurrency: int = 1
    dims: dict[str, int] = field(default_factory=dict)
    data_set: str = ""
    phase: str = ""
    options: dict[str, str] = field(default_factory=dict)
    session: dict[str, str] = field(default_factory=dict)


def _check_loose_fields(result: Result, run: Run) -> None:
    """Raise ValueError for what the types of a result's fields do not rule out."""
    if result.variant:
        decode(_Variant, result.variant)
    if result.environment not in run.environments:
        raise ValueError(f"{result.case} ran in the environment '{result.environment}', which is not listed")
