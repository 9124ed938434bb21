"""`modeltests explain`."""

import argparse
import logging

from modeltests.cli import options
from modeltests.cli.options import SELECTION, STORES, Command, arg
from modeltests.common.errors import CaseError, ExitCode, UserError
from modeltests.common.files import absolute
from modeltests.reports.explanation import render
from modeltests.workflows.failure.explain import explain

log = logging.getLogger(__name__)


@Command(
    arg("suite", metavar="SUITE", help=options.SUITE_HELP),
    arg("--against", type=absolute, metavar="MODEL", help="use this as the reference, such as a model's original"),
    arg("-o", "--output", type=absolute, default="explained", metavar="DIR", help="write the smallest model here"),
    arg("--json", action="store_true", help="print one object, with the error at every tensor"),
    shared=[*SELECTION, "timeout", "python", *STORES],
    epilog="Exits 1 if the case fails, and 0 if there is nothing to explain.",
)
def explain_command(arguments: argparse.Namespace) -> int:
    """Find the first node that goes wrong in one case, and print it."""
    if arguments.against and not arguments.against.is_file():
        raise UserError(f"{arguments.against}: no such file. Give --against an .onnx file.")
    settings = options.settings(arguments)
    try:
        found = explain(arguments.suite, settings, arguments.against, arguments.output, options.program())
    except CaseError as error:
        log.error("%s", error)
        return ExitCode.FAILED
    options.show(arguments, found, render(found))
    return ExitCode.OK if found.cause == "none" else ExitCode.FAILED
