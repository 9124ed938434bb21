"""The journal: one line for each finished result, so that a killed run loses nothing."""

import logging
import os
from collections.abc import Iterable
from pathlib import Path

from modeltests.common.codec import decode, from_strict_json, to_strict_json
from modeltests.common.errors import UserError
from modeltests.results.records import Environment, Result
from modeltests.results.run import FORMAT

log = logging.getLogger(__name__)


def append(path: Path, result: Result, environment: Environment) -> None:
    """Add a result to the end of the journal."""
    extend(path, [(result, environment)])


def extend(path: Path, results: Iterable[tuple[Result, Environment]]) -> None:
    """Add several results, each with its environment, in one write."""
    entries = ({"format": FORMAT, "result": result, "environment": environment} for result, environment in results)
    line = "".join(f"{to_strict_json(entry)}\n" for entry in entries).encode()
    try:
        with path.open("ab+", buffering=0) as file:
            if (size := file.tell()) and os.pread(file.fileno(), 1, size - 1) != b"\n":
                line = b"\n" + line  # close a line that was cut off
            while line:
                line = line[file.write(line) :]
    except OSError as error:
        error.filename = str(path)
        raise


def read(path: Path) -> dict[str, Result]:
    """Return the latest result for each key. A damaged line is passed over, with a warning."""
    results: dict[str, Result] = {}
    for number, line in enumerate(path.read_bytes().splitlines() if path.exists() else [], 1):
        try:
            entry = from_strict_json(line)
            if entry["format"] > FORMAT:
                remedy = "Upgrade modeltests, or run without --resume."
                raise UserError(f"{path}: line {number}: format {entry['format']} is too new. {remedy}")
            result = decode(Result, entry["result"])
            results[result.key] = result
        except (ValueError, TypeError, KeyError):
            log.warning("%s: line %d is damaged, so that result is made again", path, number)
    return results
