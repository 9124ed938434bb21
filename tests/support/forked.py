"""Run the command in a fork of a process that has imported it. Imports are most of what a short command costs."""

import multiprocessing
import os
import sys
import tempfile
from pathlib import Path

from modeltests.cli.main import main

_FORKS = multiprocessing.get_context("forkserver")
_FORKS.set_forkserver_preload(
    [
        "pytest",
        *(f"modeltests.cli.{name}" for name in ("run", "preparation", "failure", "results", "history", "qualify")),
    ]
)


def can_fork(env):
    """Whether these variables leave alone all that a process reads only as it starts."""
    return _read_at_start(env) == _read_at_start(os.environ)


def run_forked(argv, folder, env):
    """The command's exit code, stdout and stderr."""
    with tempfile.NamedTemporaryFile() as out, tempfile.NamedTemporaryFile() as err:
        child = _FORKS.Process(target=_become_the_command, args=(argv, folder, env, out.name, err.name))
        child.start()
        child.join(900)
        child.kill()
        return child.exitcode, Path(out.name).read_text(), Path(err.name).read_text()


def _read_at_start(env):
    return {name: value for name, value in env.items() if name.startswith(("PYTHON", "LD_", "LC_", "LANG", "TZ"))}


def _become_the_command(argv, folder, env, *outputs):
    for descriptor, path in enumerate(outputs, 1):
        os.dup2(os.open(path, os.O_WRONLY | os.O_APPEND), descriptor)
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(env)
    sys.argv, tempfile.tempdir = argv, None
    sys.exit(main())
