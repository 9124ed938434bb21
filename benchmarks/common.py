"""What the benchmarks share."""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

COMMAND = [sys.executable, "-m", "modeltests", "run"]

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # or every process would compile all that it imports


def seconds(command, codes=(0, 1, 4), variables=None):
    """How long a whole process takes, and how it ended."""
    start = time.perf_counter()
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, env=os.environ | (variables or {}))
    if codes and done.returncode not in codes:
        sys.exit(done.stderr)
    return time.perf_counter() - start, done


def run(*arguments, variables=None):
    """The results of one real run."""
    with tempfile.TemporaryDirectory() as folder:
        _, done = seconds([*COMMAND, *arguments, "-o", folder], variables=variables)
        if not Path(folder, "results.json").exists():
            sys.exit(done.stderr)
        return results(Path(folder))


def results(folder):
    return json.loads((folder / "results.json").read_text())["results"]


def verdicts(folder):
    return {(each["suite"], each["case"], each["target"]): each["status"] for each in results(folder)}
