"""Read and write a result folder. Only the files named here are ever replaced or deleted in it."""

import itertools
import json
import logging
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

from modeltests.common.codec import decode, encode, from_strict_json, to_strict_json
from modeltests.common.errors import UserError
from modeltests.common.files import partial_name, replacing
from modeltests.common.locks import locked
from modeltests.results import evidence
from modeltests.results.records import Result
from modeltests.results.run import FORMAT, Run

log = logging.getLogger(__name__)

RESULTS = "results.json"
JOURNAL = "journal.jsonl"
JUNIT = "junit.xml"
SUMMARY = "summary.md"
PAGE = "report.html"
QUALIFICATION = "qualify.json"  # in the folder of `qualify`, beside the result folders of its two builds
_SIGNS = {  # near the start of a file that is ours
    RESULTS: b'"complete"',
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
OWN_NAMES = (*_SIGNS, JOURNAL)
_ALL_SIGNS = _SIGNS | {QUALIFICATION: b'\n "go": '}


def is_ours(path: Path) -> bool:
    """Say whether modeltests wrote this report, by a sign near its start. All our pages have the same sign."""
    with suppress(OSError), path.open("rb") as file:
        return _ALL_SIGNS[PAGE if path.suffix == ".html" else path.name] in file.read(1000)
    return False


def refuse_foreign(*paths: Path) -> None:
    """Raise UserError if another tool's file is where one of these reports is to be written."""
    for path in paths:
        if path.exists() and not is_ours(path):
            raise UserError(f"{path}: modeltests did not write this. Choose another folder with -o.")


@dataclass(frozen=True)
class ResultFolder:
    """The folder that a run's -o names, with its results, journal, reports and evidence."""

    path: Path

    @property
    def journal(self) -> Path:
        return self.path / JOURNAL

    @contextmanager
    def claimed(self) -> Iterator[None]:
        """Create the folder, and keep other runs out of it."""
        if self.path.exists() and not self.path.is_dir():
            raise UserError(f"{self.path}: this is a file, and results need a folder. Choose another path.")
        self.path.mkdir(parents=True, exist_ok=True)
        with ExitStack() as stack:
            try:
                stack.enter_context(locked(self.path, wait=False))
            except BlockingIOError:
                remedy = "Wait for it, or choose another folder."
                raise UserError(f"{self.path}: another run is writing its results here. {remedy}") from None
            yield

    def own_files(self) -> list[Path]:
        """List the files that are there under our names."""
        named = [self.path / name for name in OWN_NAMES]
        kept = [path for glob in evidence.GLOBS for path in sorted(self.path.glob(glob))]
        return [path for path in named if path.is_file()] + kept

    def set_aside_foreign_files(self) -> None:
        """Rename each file of another tool that has the name of one of our reports."""
        ours = self._own_reports()
        for path in (self.path / name for name in _SIGNS):
            if path.is_file() and path not in ours:
                spare = next(other for n in itertools.count(1) if not (other := Path(f"{path}.{n}")).exists())
                path.rename(spare)
                log.warning("%s was not written by modeltests, so it is kept as %s", path, spare.name)

    def withdraw_verdict(self) -> None:
        """Delete the reports and results.json, which needs no free space. The journal and the evidence stay."""
        for path in reversed(self._own_reports()):  # results.json last, since it shows whose the others are
            try:
                path.unlink()
            except OSError:  # the folder is read-only, and the file may not be
                try:
                    os.truncate(path, 0)
                except OSError as error:
                    log.warning("%s is an earlier run's, and cannot be removed: %s. Ignore it.", path, error.strerror)

    def _own_reports(self) -> list[Path]:
        """List our reports. The old harness's CSV files look like ours, so they need our results.json beside them."""
        ours = is_ours(self.path / RESULTS)
        return [
            self.path / name for name in _SIGNS if is_ours(self.path / name) and (ours or not name.endswith(".csv"))
        ]

    def clear(self) -> None:
        """Delete all our files."""
        for path in reversed(self.own_files()):  # results.json last, since it shows whose the others are
            path.unlink()
        self.tidy()

    def tidy(self) -> None:
        """Delete what a killed run left half written."""
        for glob in map(PurePosixPath, (*OWN_NAMES, *evidence.GLOBS)):
            for path in self.path.glob(str(glob.with_name(partial_name(glob.name)))):
                if not path.is_symlink():
                    path.unlink()
        for folder in (folder for glob in evidence.FOLDERS for folder in self.path.glob(glob)):
            with suppress(OSError):
                folder.rmdir()

    def copy_to(self, other: "ResultFolder") -> None:
        """Replace our files in another result folder with those of this one."""
        other.path.mkdir(parents=True, exist_ok=True)
        if other.path.samefile(self.path):
            return
        other.set_aside_foreign_files()
        other.clear()
        for path in self.own_files():
            evidence.copy_file(path, other.path / path.relative_to(self.path), durable=True)

    def write(self, run: Run) -> None:
        """Write results.json, with each result on a line of its own."""
        rest = {"format": FORMAT, "run": run.run, "environments": run.environments, "baseline": run.baseline}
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
            return run
        except (FileNotFoundError, NotADirectoryError) as error:
            remedy = "Give the folder that a run's -o named, or the base or new in that of a qualification."
            raise UserError(f"{self.path}: cannot be read as results, since it holds no {RESULTS}. {remedy}") from error
        except (OSError, ValueError) as error:
            raise UserError(f"{path}: cannot be read as results ({error}). Run the tests again.") from error


@dataclass(frozen=True)
class _Header:
    format: int


@dataclass(frozen=True)
class _Variant:
    """The keys of a variant that reports compute with."""

    batch: int = 1
    concurrency: int = 1
    options: dict[str, str] = field(default_factory=dict)
    session: dict[str, str] = field(default_factory=dict)


def _check_loose_fields(result: Result, run: Run) -> None:
    """Raise ValueError for what the types of a result's fields do not rule out."""
    if result.variant:
        decode(_Variant, result.variant)
    if result.environment not in run.environments:
        raise ValueError(f"{result.case} ran in the environment '{result.environment}', which is not listed")
