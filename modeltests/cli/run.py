"""`modeltests run`."""

import argparse
import os
import shlex

from modeltests.cli import options
from modeltests.cli.options import EXECUTION, SELECTION, STORES, Command, arg
from modeltests.cli.refusal import named_output
from modeltests.common.errors import Interrupted
from modeltests.common.files import absolute
from modeltests.gate.baseline import read_gate
from modeltests.options.settings import MACHINES, RERUN_FOLDER, RERUN_VARIABLE
from modeltests.reports import console
from modeltests.results.folder import ResultFolder
from modeltests.results.run import Run
from modeltests.runner.runner import run_suites


@Command(
    options.add_suites,
    arg("-o", "--output", type=absolute, metavar="DIR", help="write the results here (default: result)"),
    shared=[*SELECTION, *EXECUTION, MACHINES, *STORES],
    folders=named_output,
)
def run_command(arguments: argparse.Namespace) -> int:
    """Run the suites, print the summary and return the verdict's exit code."""
    settings, suites, output, _ = options.choices(arguments, "suites", "output")
    folder, run = ResultFolder(output or absolute("result")), Run()

    def command(spec: str) -> list[str]:
        if outside := os.environ.get(RERUN_VARIABLE):
            return [*shlex.split(outside), spec]
        aside = folder.path if folder.path.name == RERUN_FOLDER else folder.path / RERUN_FOLDER
        return [*options.program(), "run", spec, "-o", str(aside)]

    try:
        run_suites(suites, settings, folder, command, run, gate=read_gate)
    except Interrupted as interruption:
        interruption.shown = bool(run.results) and run.run.problem == str(interruption)  # in the summary
        raise
    finally:
        if run.results or run.run.complete:
            console.show(run, folder.path)
    return run.exit_code
