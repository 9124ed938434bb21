"""Drive the installed command, and read what it left."""

import json
import os
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import psutil

from tests.support.forked import can_fork, run_forked

ROOT = Path(__file__).parents[2]
_SCRIPT = Path(sys.executable).with_name("modeltests")
PROGRAM = [str(_SCRIPT)] if _SCRIPT.exists() else [sys.executable, "-m", "modeltests"]


def read_results(folder):
    def refuse(constant):
        raise AssertionError(f"results.json holds {constant}")

    return json.loads((folder / "results.json").read_text(), parse_constant=refuse)


@dataclass
class Outcome:
    code: int
    out: str
    err: str
    folder: Path

    @property
    def text(self):
        return self.out + self.err

    @property
    def data(self):
        return read_results(self.folder)

    @property
    def statuses(self):
        return {result["case"]: result["status"] for result in self.data["results"]}

    def result(self, case, target=None):
        """The result that holds a case's check. Those of its phases and its other stored shapes only add a timing."""
        checks = (r for r in self.data["results"] if not r["variant"].keys() & {"phase", "data_set"})
        (found,) = (r for r in checks if r["case"] == case and target in (None, r["target"]))
        return found


class Command:
    """Runs in its own folder, with its own temporary folder and cache. One that `forks` does so where it can."""

    def __init__(self, home, forks=False):
        self.forks = forks
        self.home, self.scratch, self.folder = home, home / "tmp", home / "result"
        self.scratch.mkdir(parents=True, exist_ok=True)
        self.env = {**os.environ, "TMPDIR": str(self.scratch), "XDG_CACHE_HOME": str(home / "cache")}
        self.env |= {"XDG_DATA_HOME": str(home / "data"), "MODELTESTS_DB": ""}
        self.env["MODELTESTS_LOCKS"] = str(home / "locks")  # or one test's timing would hold up all the others
        self.started = []

    def start(self, *arguments, program=PROGRAM, env=None, **options):
        process = subprocess.Popen(
            [*map(str, program), *map(str, arguments)],
            cwd=self.home,
            env=self._variables(env),
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            **options,
        )
        self.started.append(process)
        return process

    def finish(self, process):
        out, err = process.communicate(timeout=900)
        return self._outcome(process.returncode, out, err)

    def __call__(self, *arguments, env=None, **options):
        if self.forks and not options and can_fork(variables := self._variables(env)):
            return self._outcome(*run_forked([PROGRAM[0], *map(str, arguments)], self.home, variables))
        return self.finish(self.start(*arguments, env=env, **options))

    def validate(self, *arguments, targets="cpu", **options):
        return self("run", *arguments, "-e", targets, "--mode", "validate", **options)

    def journalled(self):
        journal = self.folder / "journal.jsonl"
        return journal.read_bytes().count(b"\n") if journal.exists() else 0

    def _variables(self, more):
        return self.env | {name: str(value) for name, value in (more or {}).items()}

    def _outcome(self, code, out, err):
        assert "Traceback" not in out + err, out + err
        return Outcome(code, out, err, self.folder)


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.05)
    return value


def busy_worker(process):
    """The worker that is inside a pair's scratch folder."""

    def find():
        for child in psutil.Process(process.pid).children(recursive=True):
            with suppress(psutil.Error):
                if Path(child.cwd()).name.startswith("pair-") and Path(child.cwd()).exists():
                    return child
        return None

    return wait_for(find)


def kill_both_attempts(process, number):
    """A case whose worker had run other models gets a second one."""
    for _ in range(2):
        (worker := busy_worker(process)).send_signal(number)
        wait_for(partial(is_gone, worker))


def is_gone(process):
    try:
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True
