"""What the benchmarks share."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

COMMAND = [sys.executable, "-m", "modeltests", "run"]


def run(*arguments):
    """The results of one real run."""
    with tempfile.TemporaryDirectory() as folder:
        done = subprocess.run([*COMMAND, *map(str, arguments), "-o", folder], capture_output=True, text=True)
        if done.returncode not in (0, 1):
            sys.exit(done.stderr)
        return json.loads(Path(folder, "results.json").read_text())["results"]
