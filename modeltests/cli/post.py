"""`modeltests post`."""

import argparse
import logging
from datetime import datetime

from modeltests.cli import history
from modeltests.common.errors import ExitCode
from modeltests.common.files import absolute
from modeltests.common.text import counted, printable
from modeltests.history.posting import Origin, utc
from modeltests.workflows.history import post

log = logging.getLogger(__name__)


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "results",
        type=absolute,
        metavar="RESULT_DIR",
        help="or a folder with one for each group; old CSV files will do",
    )
    add("-c", "--commit", default="", metavar="SHA", help="ONNX Runtime's, unless the image says; then the pipeline's")
    add("--commit-date", type=_moment, metavar="TIME", help="likewise, in ISO 8601 (default: when the run started)")
    add("--branch", default="", metavar="NAME", help="likewise")
    add("-u", "--url", default="", metavar="BUILD_URL", help="where the dashboard's points lead")
    add("--tensorrt", default="", metavar="VERSION", help="for CSV files that do not say")
    add("--note", action="append", default=[], metavar="KEY=VALUE", help="kept with the run")
    add("--amend", action="store_true", help="correct the commit, date, branch or URL of results that were posted")
    history.add_database(parser)


def main(arguments: argparse.Namespace) -> int:
    notes = {key: value for key, _, value in (note.partition("=") for note in arguments.note)}
    given = (printable(text) for text in (arguments.commit, arguments.branch, arguments.url, arguments.tensorrt))
    origin = Origin(next(given), arguments.commit_date, next(given), next(given), next(given), notes)
    posted = post(arguments.results, arguments.db, origin, amend=arguments.amend)
    for group, run, new in posted:
        print(printable(f"{group}: {counted(len(run.results), 'result')} {'posted' if new else 'already posted'}"))
    if not posted:
        log.error("there were no results to post.")
    return ExitCode.OK if posted else ExitCode.NOTHING_SHOWN


def _moment(text: str) -> datetime:
    try:
        return utc(text)
    except ValueError:
        raise argparse.ArgumentTypeError(f"expected a time such as 2026-12-25T10:00:00Z, not '{text}'") from None
