"""`modeltests run`."""

import argparse
import os
import re
import shlex
from dataclasses import replace
from importlib.util import find_spec

from modeltests.cli import options
from modeltests.common.cache import Cache
from modeltests.common.errors import MachineError, UserError
from modeltests.common.files import absolute
from modeltests.options import values
from modeltests.reports import console
from modeltests.results.folder import ResultFolder
from modeltests.results.records import Run
from modeltests.runner.processes.interpreters import interpreter_with
from modeltests.runner.settings import RERUN_FOLDER, RERUN_VARIABLE
from modeltests.workflows.run.recording import superseding
from modeltests.workflows.run.runner import run_suites


def configure(parser: argparse.ArgumentParser) -> None:
    options.add_suites(parser)
    parser.add_argument("-o", "--output", default="result", type=absolute, metavar="DIR", help="default: result")
    options.add_selection(parser)
    options.add_execution(parser)
    options.add_python(parser)
    parser.add_argument(
        "--wheel", type=values.wheel, metavar="FILE", help="test this build, in an environment of its own"
    )
    parser.add_argument("--ray", metavar="ADDRESS", help="run on the nodes of this Ray cluster: HOST:PORT, or auto")
    parser.add_argument(
        "--ray-gpu", dest="ray_gpus", action="append", metavar="TYPE", help="only its GPUs of this type, such as A10G"
    )
    options.add_stores(parser)


def main(arguments: argparse.Namespace) -> int:
    folder, run, settings = ResultFolder(arguments.output), Run(), options.settings(arguments)
    if arguments.wheel and settings.python:
        raise UserError("--wheel and --python each name the build to test. Pass one of them.")
    if settings.ray is None and settings.ray_gpus:
        raise UserError("--ray-gpu chooses among the GPUs of a Ray cluster. Name one with --ray.")
    if settings.ray is not None and not re.fullmatch(r"auto|(ray://)?[^/@\s]+:[0-9]{1,5}", settings.ray):
        raise UserError(f"--ray '{settings.ray}' is no address. Write HOST:PORT, such as 10.0.0.1:6379, or auto.")
    if settings.ray and arguments.wheel:
        raise UserError("--wheel is installed on this machine alone. With --ray, install it on every node instead.")
    if settings.ray and not find_spec("ray"):
        raise MachineError("--ray needs Ray, which is not installed. Install the 'ray' extra: pip install '.[ray]'.")

    def command(spec: str) -> list[str]:
        if outside := os.environ.get(RERUN_VARIABLE):
            return [*shlex.split(outside), spec]
        aside = folder.path if folder.path.name == RERUN_FOLDER else folder.path / RERUN_FOLDER
        return [*options.program(), "run", spec, "-o", str(aside)]

    try:
        with superseding(run, folder), Cache(settings.cache) as cache:
            settings = (
                replace(settings, python=interpreter_with(cache, arguments.wheel)) if arguments.wheel else settings
            )
            run_suites(arguments.suites, settings, folder, command, run)
    finally:
        if run.results or run.run.complete:
            print(console.render(run, folder.path))
    return run.exit_code
