"""`modeltests merge`."""

import argparse

from modeltests.cli.options import Command, arg
from modeltests.common.files import absolute
from modeltests.reports import console
from modeltests.results.folder import ResultFolder
from modeltests.workflows.run.merge import merge_folders


@Command(
    arg("folders", nargs="+", type=absolute, metavar="RESULT_DIR", help="the results to join"),
    arg("-o", "--output", required=True, type=absolute, metavar="DIR", help="write the whole here"),
    epilog="Exits as the whole run would have; or 2 if a shard is missing, doubled or incomplete.",
)
def merge_command(arguments: argparse.Namespace) -> int:
    """Join the result folders, print the summary and return the whole run's exit code."""
    run = merge_folders(arguments.folders, ResultFolder(arguments.output))
    print(console.render(run, arguments.output))
    return run.exit_code
