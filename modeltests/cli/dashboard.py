"""`modeltests dashboard`."""

import argparse

from modeltests.cli import history
from modeltests.common.errors import ExitCode
from modeltests.common.files import absolute
from modeltests.common.text import counted, printable
from modeltests.reports.html.dashboard import COMMIT_URL
from modeltests.workflows.history import write_dashboard


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-o", "--output", required=True, type=absolute, metavar="DIR")
    parser.add_argument("--commit-url", default=COMMIT_URL, metavar="URL", help="with {commit} (default: Microsoft's)")
    history.add_selection(parser)
    history.add_min_effect(parser)
    history.add_database(parser)


def main(arguments: argparse.Namespace) -> int:
    models = write_dashboard(
        arguments.db,
        arguments.min_effect,
        arguments.output,
        arguments.commit_url,
        arguments.branch,
        arguments.stale_after,
    )
    print(printable(f"Wrote {arguments.output / 'index.html'}, with {counted(models, 'model')}"))
    return ExitCode.OK if models else ExitCode.NOTHING_SHOWN
