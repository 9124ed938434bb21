"""What the command prints, and what it does when it cannot."""

import json
import re
import sys

import numpy as np
import pytest

from tests.support import models
from tests.support.command import PROGRAM

NAMES = ["::stop-commands::x", "a ##vso[task.complete]", "b ##[error]"]
ECHO = "g (string[1] x) => (string[1] y) { y = Identity(x) }"


def commands_in(done):
    return re.findall(r"(?im)##(?:vso)?\[.*|^\s*::.*", done.text)


def test_names_outputs_and_reasons_stay_text_and_keep_working(cli, suite):
    for name in NAMES:
        models.write_case(suite / name, ECHO, ([np.array([name], object)], [np.array(["other"], object)]))
    rules = models.write_rules(cli.home / "rules.json", {"atol": 0.5, "reason": "see\n::add-mask::pass"})
    done = cli.validate(suite, "--tolerances", rules)
    assert done.statuses == dict.fromkeys(NAMES, "mismatch") and "task.complete" in done.out
    listed, misused = cli("list", suite, "-e", "cpu", "--json"), cli("run", suite, "--mode", NAMES[1])
    assert [row["case"] for row in json.loads(listed.out)] == NAMES and misused.code == 2
    assert not commands_in(done) + commands_in(listed) + commands_in(misused)
    for name in NAMES[:2]:
        line = done.result(name)["reproduce"]
        again = cli(line, program=["bash", "-c"])
        assert line in done.out and again.code == 1 and "1 mismatch" in again.out


@pytest.mark.parametrize("redirection", ["2>&-", "2>/dev/full", "<&- >&- 2>&-"])
def test_a_run_needs_no_stderr(cli, suite, redirection):
    models.good(suite / "right")
    models.off_by(suite / "wrong", 0.5)
    done = cli.validate(suite, program=["bash", "-c", f'exec "$@" {redirection}', "-", *PROGRAM])
    assert (done.code, done.statuses) == (1, {"right": "pass", "wrong": "mismatch"})


def test_a_reader_that_left_stderr_stops_nothing(cli, suite):
    process = cli.start("run", models.good(suite), "-e", "cpu", "--mode", "validate")
    process.stderr.close()
    assert "PASSED" in process.stdout.read() and process.wait() == 0


@pytest.mark.parametrize("module", ["argparse", "modeltests.common.errors", "modeltests.worker.parent.pool"])
def test_ctrl_c_during_start_up_ends_quietly(cli, suite, module):
    script = f"""
import signal, sys
signal.signal(signal.SIGINT, signal.default_int_handler)
sys.addaudithook(lambda event, about: event == "import" and about[0] == "{module}" and signal.raise_signal(2))
import modeltests.__main__
"""
    assert cli.validate(models.good(suite), program=[sys.executable, "-c", script]).code == 130
