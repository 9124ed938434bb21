"""`modeltests explain`."""

import argparse
import json
import logging

from modeltests.cli import options
from modeltests.common.codec import encode
from modeltests.common.errors import CaseError, ExitCode, UserError
from modeltests.common.files import absolute
from modeltests.reports.explanation import render
from modeltests.workflows.failure.explain import explain

log = logging.getLogger(__name__)


def configure(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "Exits 1 if the case fails, and 0 if there is nothing to explain."
    add = parser.add_argument
    add("suite", metavar="SUITE", help=options.SUITE_HELP)
    add("--against", type=absolute, metavar="MODEL", help="the reference, such as a converted model's original")
    add("-o", "--output", type=absolute, default="explained", metavar="DIR", help="for the smallest failing model")
    add("--json", action="store_true", help="print one object, with the error at every tensor")
    options.add_selection(parser)
    options.add_timeout(parser)
    options.add_python(parser)
    options.add_stores(parser)


def main(arguments: argparse.Namespace) -> int:
    if arguments.against and not arguments.against.is_file():
        raise UserError(f"{arguments.against}: no such file. Give --against an .onnx file.")
    try:
        found = explain(
            arguments.suite, options.settings(arguments), arguments.against, arguments.output, options.program()
        )
    except CaseError as error:
        log.error("%s", error)
        return ExitCode.FAILED
    print(json.dumps(encode(found), indent=1) if arguments.json else render(found))
    return ExitCode.OK if found.cause == "none" else ExitCode.FAILED
