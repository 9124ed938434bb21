"""`modeltests run`."""

import argparse
import os
import shlex

from modeltests.cli import options
from modeltests.common.files import absolute
from modeltests.reports import console
from modeltests.results.folder import ResultFolder
from modeltests.results.records import Run
from modeltests.runner.settings import RERUN_FOLDER, RERUN_VARIABLE
from modeltests.workflows.run import run_suites


def configure(parser: argparse.ArgumentParser) -> None:
    options.add_suites(parser)
    parser.add_argument("-o", "--output", default="result", type=absolute, metavar="DIR", help="default: result")
    options.add_selection(parser)
    options.add_execution(parser)
    options.add_python(parser)
    options.add_stores(parser)


def main(arguments: argparse.Namespace) -> int:
    folder, run = ResultFolder(arguments.output), Run()

    def command(spec: str) -> list[str]:
        if outside := os.environ.get(RERUN_VARIABLE):
            return [*shlex.split(outside), spec]
        aside = folder.path if folder.path.name == RERUN_FOLDER else folder.path / RERUN_FOLDER
        return [*options.program(), "run", spec, "-o", str(aside)]

    try:
        run_suites(arguments.suites, options.settings(arguments), folder, command, run)
    finally:
        if run.results or run.run.complete:
            print(console.render(run, folder.path))
    return run.exit_code
