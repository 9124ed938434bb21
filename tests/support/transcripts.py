"""Run the commands in a page's `console` blocks, and compare what they print with what the page shows."""

import os
import re
import sys
from pathlib import Path

from tests.support.command import ROOT

_VARYING = [
    (r"ONNX Runtime \d\S* on .*", "ONNX Runtime VERSION on DEVICE"),
    (r"error is [\d,]{7,} times", "error is MANY times"),  # it depends on a processor's last bits
    (r"\.[0-9a-f]{12}\.log", ".log"),
    (r"\b in \d+\.\d+s.*", " in SECONDS"),  # pytest's last line
    (r"(?m)^~ .*\n", ""),  # why a timing was unstable
    (r"(?m)^(\S+ +cpu)( +[\d.]+~?){8} +-$", r"\1 TIMES"),
    (r" +", " "),  # columns are as wide as their times
]


def steps(text):
    """Give each command with the output that is shown under it."""
    blocks = re.findall(r"^```console\n(.*?)^```", text, re.MULTILINE | re.DOTALL)
    return re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", "".join(blocks), re.MULTILINE)


def _steady(output):
    for pattern, replacement in _VARYING:
        output = re.sub(pattern, replacement, output)
    return output


def follow(cli, text):
    """Run the commands in `cli.home`. `...` stands for any lines, and a failure must be shown by `echo $?`."""
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    env, code = {"PATH": path, "PYTHONPATH": ROOT, "PYTEST_ADDOPTS": ""}, 0
    assert steps(text)
    for command, shown in steps(text):
        assert code == 0 or command == "echo $?", f"the command before `{command}` exited {code}"
        done = cli(f"(exit {code}); {command}", program=["bash", "-c"], env=env)
        printed = _steady(done.out.replace(f"{cli.home}/", ""))
        lines = _steady(shown).splitlines(keepends=True)
        pattern = "".join(r"(.*\n)*" if line == "...\n" else re.escape(line) for line in lines)
        assert re.fullmatch(pattern, printed), f"$ {command}\nshown:\n{shown}\nprinted:\n{done.text}"
        code = done.code
    assert code == 0, f"the last command exited {code}"
