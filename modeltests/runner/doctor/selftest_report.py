"""The one file that a self-test leaves, for its user to send to the project."""

import getpass
import json
import os
import re
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from modeltests.backends import host
from modeltests.common.codec import encode
from modeltests.common.files import write_atomically
from modeltests.common.privacy import is_secret
from modeltests.common.text import without_credentials
from modeltests.common.version import __version__
from modeltests.results.records import Environment, Result, now

FORMAT = 1
_OF_A_RESULT = ("case", "variant", "status", "message", "warnings", "placement", "fell_back", "build", "timing")
_MOST_LOG_CHARACTERS = 20_000
_SHORTEST_SECRET = 6  # a shorter value, such as 1 or true, would be found everywhere


@dataclass
class TargetReport:
    """What the self-test saw of one target."""

    problem: str = ""  # why it does not work
    environment: Environment | None = None
    trials: list[dict[str, Any]] = field(default_factory=list)
    results: list[dict[str, Any]] = field(default_factory=list)

    def add_trial(self, what: str, problem: str) -> None:
        """Note a trial, with what went wrong, if anything."""
        self.trials.append({"what": what, "passed": not problem, "problem": problem})

    def add_result(self, result: Result, log: str) -> None:
        """Note a result, with what its workers printed."""
        self.results.append({name: encode(getattr(result, name)) for name in _OF_A_RESULT} | {"log": log})


def write_report(path: Path, targets: dict[str, TargetReport], scratch: Path) -> None:
    """Write the file, without the values of secret variables, passwords in URLs, or the user's and host's names."""
    private = {value: "<hidden>" for name, value in os.environ.items() if is_secret(name, value)}
    private = {value: shown for value, shown in private.items() if len(value) >= _SHORTEST_SECRET}
    private |= {str(scratch): "<scratch>", os.path.expanduser("~"): "~"}  # noqa: PTH111
    names = {host.name(): "<host>"}
    with suppress(KeyError, OSError):  # a container's user may have no name
        names[getpass.getuser()] = "<user>"

    def cleaned(value: Any, key: str = "") -> Any:
        if isinstance(value, dict):
            return {name: cleaned(item, name) for name, item in value.items()}
        if isinstance(value, list):
            return list(map(cleaned, value))
        if not isinstance(value, str):
            return value
        for text in sorted(private.keys() - {"/"}, key=len, reverse=True):
            value = value.replace(text, private[text])
        for name, shown in names.items():
            if name and key in ("log", "message", "problem"):
                value = re.sub(rf"(?<![\w-]){re.escape(name)}(?![\w-])", shown, value)
        value = re.sub(r"^hidden:\w+$", "<hidden>", without_credentials(value))  # a run records a secret's hash
        return value[-_MOST_LOG_CHARACTERS:]

    report = {"format": FORMAT, "modeltests": __version__, "finished": now(), "targets": cleaned(encode(targets))}
    write_atomically(path, json.dumps(report, indent=1).encode())
