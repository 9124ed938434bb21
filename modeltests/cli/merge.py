"""`modeltests merge`."""

import argparse

from modeltests.common.files import absolute
from modeltests.reports import console
from modeltests.results.folder import ResultFolder
from modeltests.workflows.run.merge import merge_folders


def configure(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "Exits as the whole run would have; or 2 if a shard is missing, doubled or incomplete."
    parser.add_argument("folders", nargs="+", type=absolute, metavar="RESULT_DIR")
    parser.add_argument("-o", "--output", required=True, type=absolute, metavar="DIR")


def main(arguments: argparse.Namespace) -> int:
    run = merge_folders(arguments.folders, ResultFolder(arguments.output))
    print(console.render(run, arguments.output))
    return run.exit_code
