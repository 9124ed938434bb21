"""A command that is slow says why."""

import sys

from modeltests.common.locks import locked
from modeltests.worker.parent.locks import LOCKS_VARIABLE, DeviceLock
from tests.support import models

IMPATIENT = "from modeltests.common import activity as a; a.PATIENCE_S = a.LONGEST_SILENCE_S = 0.2"
PROGRAM = [sys.executable, "-c", f"{IMPATIENT}; import modeltests.__main__"]


def says_twice(process, *words):
    lines = (line for line in process.stderr if line.startswith("Still") and all(word in line for word in words))
    return next(lines, None) and next(lines, None)


def test_a_long_model_is_named(cli, suite):
    models.endless(suite / "slow")
    process = cli.start("run", suite, "-e", "cpu", "--mode", "validate", "--timeout", 20, program=PROGRAM)
    assert says_twice(process, "running", "slow/model.onnx")


def test_a_wait_for_another_runs_timing_is_named(cli, suite, monkeypatch):
    monkeypatch.setenv(LOCKS_VARIABLE, cli.env[LOCKS_VARIABLE])
    with DeviceLock().alone("cpu"):
        process = cli.start("run", models.good(suite), "-e", "cpu", "--mode", "validate", program=PROGRAM)
        assert says_twice(process, "waiting for another modeltests run")
    assert cli.finish(process).code == 0


def test_a_wait_for_any_other_lock_is_named(cli, suite):
    with locked(models.good(suite / "net")):
        process = cli.start("record", suite, "-e", "cpu", program=PROGRAM)
        assert says_twice(process, "waiting for", str(suite / "net"))
    assert cli.finish(process).code == 0


def test_a_download_is_named(cli, suite, mirror):
    mirror.add("net", models.good(suite))
    heard = []
    mirror.before_reply = lambda _: heard.append(says_twice(cli.started[-1], "fetching net"))
    process = cli.start("fetch", "onnx-zoo-models", program=PROGRAM, env=mirror.env)
    assert process.wait() == 0 and heard[0]
