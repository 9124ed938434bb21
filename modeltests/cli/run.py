"""`modeltests run`."""

import argparse
import os
import shlex
from dataclasses import replace

from modeltests.cli import options, values
from modeltests.common.cache import Cache
from modeltests.common.errors import UserError
from modeltests.common.files import absolute
from modeltests.reports import console
from modeltests.results.folder import ResultFolder
from modeltests.results.records import Run
from modeltests.runner.settings import RERUN_FOLDER, RERUN_VARIABLE
from modeltests.workflows.interpreters import interpreter_with
from modeltests.workflows.run import run_suites


def configure(parser: argparse.ArgumentParser) -> None:
    options.add_suites(parser)
    parser.add_argument("-o", "--output", default="result", type=absolute, metavar="DIR", help="default: result")
    options.add_selection(parser)
    options.add_execution(parser)
    options.add_python(parser)
    parser.add_argument(
        "--wheel", type=values.wheel, metavar="FILE", help="test this build, in an environment of its own"
    )
    options.add_stores(parser)


def main(arguments: argparse.Namespace) -> int:
    folder, run, settings = ResultFolder(arguments.output), Run(), options.settings(arguments)
    if arguments.wheel and settings.python:
        raise UserError("--wheel and --python each name the build to test. Pass one of them.")

    def command(spec: str) -> list[str]:
        if outside := os.environ.get(RERUN_VARIABLE):
            return [*shlex.split(outside), spec]
        aside = folder.path if folder.path.name == RERUN_FOLDER else folder.path / RERUN_FOLDER
        return [*options.program(), "run", spec, "-o", str(aside)]

    try:
        with Cache(settings.cache) as cache:
            settings = (
                replace(settings, python=interpreter_with(cache, arguments.wheel)) if arguments.wheel else settings
            )
            run_suites(arguments.suites, settings, folder, command, run)
    finally:
        if run.results or run.run.complete:
            print(console.render(run, folder.path))
    return run.exit_code
