"""A result folder. Only the files named here are ever replaced or deleted in it."""

import itertools
import json
import logging
import re
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from modeltests.common.codec import decode, encode
from modeltests.common.errors import UserError
from modeltests.common.files import replacing, write_atomically
from modeltests.common.locks import locked
from modeltests.results.records import FORMAT, Result, Run

log = logging.getLogger(__name__)

RESULTS = "results.json"
JOURNAL = "journal.jsonl"
JUNIT = "junit.xml"
_SIGNS = {RESULTS: b'"complete"', JUNIT: b'name="modeltests"'}  # near the start of a file that is ours
_LOGS = "logs"
_LOG_GLOB = f"{_LOGS}/*.{'[0-9a-f]' * 12}.log"


@dataclass(frozen=True)
class ResultFolder:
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
        named = [self.path / name for name in (RESULTS, JUNIT, JOURNAL)]
        return [path for path in named if path.is_file()] + sorted(self.path.glob(_LOG_GLOB))

    def set_aside_foreign_files(self) -> None:
        """Another tool's results.json or junit.xml is renamed, since ours needs the name."""
        for name, sign in _SIGNS.items():
            path = self.path / name
            if path.is_file() and sign not in path.read_bytes()[:1000]:
                spare = next(other for n in itertools.count(1) if not (other := self.path / f"{name}.{n}").exists())
                path.rename(spare)
                log.warning("%s was not written by modeltests, so it is kept as %s", path, spare.name)

    def clear(self) -> None:
        for path in self.own_files():
            path.unlink()
        with suppress(OSError):
            (self.path / _LOGS).rmdir()

    def copy_to(self, other: "ResultFolder") -> None:
        other.path.mkdir(parents=True, exist_ok=True)
        if other.path.samefile(self.path):
            return
        other.set_aside_foreign_files()
        other.clear()
        for path in self.own_files():
            copy = other.path / path.relative_to(self.path)
            copy.parent.mkdir(exist_ok=True)
            with path.open("rb") as source, replacing(copy) as target:
                shutil.copyfileobj(source, target)

    def write_log(self, result: Result, text: str) -> str:
        """Store a failure's log, and return its path inside the folder."""
        readable = re.sub(r"[^A-Za-z0-9_-]+", "_", f"{result.case}-{result.target}")[-100:]
        name = f"{_LOGS}/{readable}.{result.key[:12]}.log"
        (self.path / _LOGS).mkdir(exist_ok=True)
        write_atomically(self.path / name, text.encode(errors="backslashreplace"))
        return name

    def write(self, run: Run) -> None:
        text = json.dumps({"format": FORMAT, **encode(run)}, indent=1, allow_nan=False)
        write_atomically(self.path / RESULTS, text.encode() + b"\n")

    def read(self) -> Run:
        path = self.path / RESULTS
        try:
            data = json.loads(path.read_bytes())
            if data["format"] > FORMAT:
                raise UserError(f"{path}: format {data['format']} is too new. Upgrade modeltests.")
            return decode(Run, data)
        except (OSError, ValueError, TypeError, KeyError, AttributeError) as error:
            raise UserError(f"{path}: cannot be read as results ({error}). Run the tests again.") from error
