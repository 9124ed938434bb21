"""Kill runs at random moments, resume them, and look for anything that differs from a run that was left alone."""

import random
import shutil
import signal
import time
from contextlib import suppress

import psutil

from tests.support import models
from tests.support.command import is_gone, wait_for

_SIGNALS = (signal.SIGKILL, signal.SIGKILL, signal.SIGTERM, signal.SIGINT)


def write_suite(suite, count):
    """Passes, mismatches, models that do not load, and some that need a CPU reference."""
    for number in range(count):
        folder, kind = suite / f"case-{number}", number % 8
        models.write_case(folder) if kind == 3 else models.off_by(folder, kind == 1)
        if kind == 5:
            (folder / "model.onnx").write_bytes(b"no model")
    return suite


def processes_of(cli, named=""):
    """Whatever this command started, even if it has lost its parent."""
    found = []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            ours = process.environ().get("XDG_CACHE_HOME") == cli.env["XDG_CACHE_HOME"]
            if ours and named in str(process.cmdline()) and not is_gone(process):
                found.append(process)
    return found


def _state(done):
    files = {str(path.relative_to(done.folder)) for path in done.folder.rglob("*")}
    return done.code, [(each["case"], each["status"], each["message"]) for each in done.data["results"]], files


def kill_and_resume(cli, arguments, rounds, seed):
    """Yields, for each round, how many results the killed run had kept, and what was wrong afterwards."""
    cli(*arguments)
    start = time.monotonic()
    unbroken, chance = _state(cli(*arguments)), random.Random(seed)
    length_s = time.monotonic() - start
    while rounds:
        shutil.rmtree(cli.folder, ignore_errors=True)
        process = cli.start(*arguments)
        time.sleep(chance.uniform(0, length_s))
        process.send_signal(chance.choice(_SIGNALS))
        process.communicate()
        if process.returncode == unbroken[0]:  # it had ended already
            continue
        rounds, wrong = rounds - 1, []
        try:
            wait_for(lambda: not processes_of(cli), 10)
        except AssertionError:
            wrong.append(f"stray processes: {processes_of(cli)}")
        done = cli(*arguments, "--resume")
        resumed = _state(done)
        wrong += ["other verdicts"] * (resumed[:2] != unbroken[:2])
        wrong += [f"files differ: {name}" for name in resumed[2] ^ unbroken[2]]
        wrong += [f"stray file: {path}" for path in cli.scratch.iterdir()]
        wrong += [f"stray process: {left}" for left in processes_of(cli)]
        yield done.data["run"]["reused"], wrong
