"""What a result folder keeps of a failure: its log, the rules that judged it, the wrong outputs and drawn inputs."""

import json
import re
from contextlib import suppress
from pathlib import Path

from modeltests.common.files import copy_file, write_atomically
from modeltests.results.records import Result
from modeltests.results.run import needs_attention

LOGS, FAILURES = "logs", "failures"
_KEY = "[0-9a-f]" * 12
_OUTPUTS = f"{FAILURES}/*.{_KEY}/actual.*.pb"
FAILING_DRAW = "failing_draw.zip"
GLOBS = (f"{LOGS}/*.{_KEY}.log", *(f"{FAILURES}/*.{_KEY}/{name}" for name in ("rules.json", FAILING_DRAW)), _OUTPUTS)
FOLDERS = (f"{FAILURES}/*.{_KEY}", FAILURES, LOGS)
DEFAULT_LIMIT_BYTES = 200 * 10**6


def output_file(data_set: str, index: int) -> str:
    """Name the file of a wrong output. It is unlike test data, since a result folder may lie inside a suite."""
    return f"actual.{_plain(data_set)}.output_{index}.pb"


class Evidence:
    """The files about failures in one result folder. Wrong outputs take at most `limit_bytes` in all."""

    def __init__(self, folder: Path, limit_bytes: int) -> None:
        self._folder = folder
        self._room = limit_bytes - sum(path.stat().st_size for path in folder.glob(_OUTPUTS))

    def write_log(self, result: Result, text: str) -> str:
        """Store a failure's log, and return its path inside the result folder."""
        name = f"{LOGS}/{_stem(result)}.log"
        (self._folder / LOGS).mkdir(exist_ok=True)
        write_atomically(self._folder / name, text.encode(errors="backslashreplace"), durable=False)
        return name

    def keep(self, result: Result, outputs: Path | None) -> str:
        """Store the rules, and the files in `outputs` that there is room for. Return the path of their folder."""
        place = self._folder / (name := f"{FAILURES}/{_stem(result)}")
        place.mkdir(parents=True, exist_ok=True)
        rules = [{**rule.as_written, "reason": f"{rule.source}: {rule.reason}"} for rule in result.rules]
        text = json.dumps({"format": 1, "rules": rules}, indent=1)
        write_atomically(place / "rules.json", text.encode(), durable=False)
        if not outputs:
            return name
        for path in sorted(outputs.iterdir()):
            if (size := path.stat().st_size) <= self._room:
                self._room -= size
                copy_file(path, place / path.name)
        return name

    def forget(self, result: Result) -> None:
        """Delete what an earlier attempt at this pair left."""
        for path in _files(result, self._folder):
            path.unlink(missing_ok=True)
        with suppress(OSError):
            (self._folder / FAILURES / _stem(result)).rmdir()


def _files(result: Result, folder: Path) -> list[Path]:
    place = folder / FAILURES / _stem(result)
    return [
        folder / LOGS / f"{_stem(result)}.log",
        place / "rules.json",
        place / FAILING_DRAW,
        *place.glob("actual.*.pb"),
    ]


def copy(result: Result, source: Path, destination: Path) -> None:
    """Copy a failure's files to another result folder. No path is read from the result, so none can lead outside."""
    if needs_attention(result):
        for path in filter(Path.is_file, _files(result, source)):
            copy_file(path, destination / path.relative_to(source))


def _stem(result: Result) -> str:
    readable = _plain(f"{result.case}-{result.target}")[-100:]
    return f"{re.sub('(?i)^test_data', 'testdata', readable)}.{result.key[:12]}"


def _plain(text: str) -> str:
    return re.sub(r"[^A-Za-z0-9_-]+", "_", text)
