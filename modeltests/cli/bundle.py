"""`modeltests bundle`."""

import argparse

from modeltests.cli import options
from modeltests.common.errors import ExitCode, NothingShown, UserError
from modeltests.common.files import absolute
from modeltests.common.text import printable
from modeltests.workflows.failure.bundle.pack import bundle


def configure(parser: argparse.ArgumentParser) -> None:
    """Add the arguments of `bundle`."""
    add = parser.add_argument
    add("source", metavar="RESULT_DIR|SUITE", help="results that hold the failure, or a suite to run first")
    add("-o", "--output", type=absolute, default="bundle.zip", metavar="FILE", help="write this (default: bundle.zip)")
    add("--suite", metavar="SUITE", help="where the results' models are on this machine, if they have moved")
    options.add_options(parser, *options.SELECTION, "timeout", "python", *options.STORES)


def main(arguments: argparse.Namespace) -> int:
    """Pack one failure into a zip file."""
    output = arguments.output
    if output.suffix.lower() != ".zip" or output.exists():
        raise UserError(
            f"{output}: a bundle goes into a .zip file that does not exist yet. Choose another name with -o."
        )
    output.parent.mkdir(parents=True, exist_ok=True)
    if not (result := bundle(arguments.source, options.settings(arguments), output, arguments.suite)):
        raise NothingShown("no failure matches, so nothing was packed. Check -k and -e.")
    print(printable(f"Packed the {result.status.value} of {result.label} on {result.target} into {output}"))
    print("It holds the model and its data. Check that you may share them.")
    return ExitCode.OK
