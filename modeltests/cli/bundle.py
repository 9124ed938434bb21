"""`modeltests bundle`."""

import argparse

from modeltests.cli import options
from modeltests.cli.options import SELECTION, STORES, Command, arg
from modeltests.common.errors import ExitCode, NothingShown, UserError
from modeltests.common.files import absolute
from modeltests.common.text import printable


@Command(
    arg("source", metavar="RESULT_DIR|SUITE", help="results that hold the failure, or a suite to run first"),
    arg("-o", "--output", type=absolute, default="bundle.zip", metavar="FILE", help="write this (default: bundle.zip)"),
    arg("--suite", metavar="SUITE", help="where the results' models are on this machine, if they have moved"),
    shared=[*SELECTION, "timeout", "python", *STORES],
)
def bundle_command(arguments: argparse.Namespace) -> int:
    """Pack one failure into a zip file."""
    from modeltests.workflows.failure.bundle.pack import bundle  # imports onnx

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
