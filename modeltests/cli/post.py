"""`modeltests post`."""

import argparse
from datetime import datetime

from modeltests.cli import options
from modeltests.cli.options import Command, arg
from modeltests.common.errors import ExitCode, NothingShown
from modeltests.common.files import absolute
from modeltests.common.text import counted, printable
from modeltests.history.posting import Origin, utc
from modeltests.workflows.history import post


def _moment(text: str) -> datetime:
    try:
        return utc(text)
    except ValueError:
        raise argparse.ArgumentTypeError(f"expected a time such as 2026-12-25T10:00:00Z, not '{text}'") from None


@Command(
    arg("results", type=absolute, metavar="RESULT_DIR", help="results, a folder of them for each group, or old CSVs"),
    arg("-c", "--commit", default="", metavar="SHA", help="ONNX Runtime's; if the image names that, the pipeline's"),
    arg("--commit-date", type=_moment, metavar="TIME", help="that commit's, in ISO 8601 (default: the run's start)"),
    arg("--branch", default="", metavar="NAME", help="that commit's branch"),
    arg("-u", "--url", default="", metavar="BUILD_URL", help="link the dashboard's points to this"),
    arg("--tensorrt", default="", metavar="VERSION", help="the version, for CSV files that do not say"),
    arg("--note", action="append", default=[], metavar="KEY=VALUE", help="keep this note with the run"),
    arg("--amend", action="store_true", help="correct the commit, date, branch or URL of results that were posted"),
    shared=["db"],
)
def post_command(arguments: argparse.Namespace) -> int:
    """Add results to the history, and print how many were new."""
    notes = {key: value for key, _, value in (note.partition("=") for note in arguments.note)}
    given = (printable(text) for text in (arguments.commit, arguments.branch, arguments.url, arguments.tensorrt))
    origin = Origin(next(given), arguments.commit_date, next(given), next(given), next(given), notes)
    posted = post(arguments.results, options.settings(arguments).database, origin, amend=arguments.amend)
    for group, run, new in posted:
        print(printable(f"{group}: {counted(len(run.results), 'result')} {'posted' if new else 'already posted'}"))
    if not posted:
        raise NothingShown("there were no results to post.")
    return ExitCode.OK
