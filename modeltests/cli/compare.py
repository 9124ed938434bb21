"""`modeltests compare`."""

import argparse
import json
import logging

from modeltests.cli import values
from modeltests.common.codec import encode
from modeltests.common.errors import ExitCode
from modeltests.common.files import absolute
from modeltests.history.comparison import compare_runs
from modeltests.history.latency import MIN_EFFECT
from modeltests.reports.changes import render
from modeltests.reports.wording import describe
from modeltests.results.folder import ResultFolder

log = logging.getLogger(__name__)


def configure(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "Exits 1 if something is worse, 3 if the new run is incomplete, and 5 if nothing can be compared."
    add = parser.add_argument
    add("base", type=absolute, metavar="BASE_DIR")
    add("new", type=absolute, metavar="NEW_DIR")
    add(
        "--min-effect",
        type=values.share,
        metavar="SHARE",
        help=f"the smallest slowdown that counts (default: {MIN_EFFECT})",
    )
    add("--json", action="store_true", help="print one object, with every change")


def main(arguments: argparse.Namespace) -> int:
    base, new = (ResultFolder(path).read() for path in (arguments.base, arguments.new))
    for path, run in ((arguments.base, base), (arguments.new, new)):
        if not run.run.complete:
            log.warning("%s: this run is incomplete", path)
    comparison = compare_runs(base, new, describe, arguments.min_effect)
    words = ("NOTHING IS WORSE" if new.run.complete else "THE NEW RUN IS INCOMPLETE", "WORSE")
    print(json.dumps(encode(comparison), indent=1) if arguments.json else render(comparison, words))
    return comparison.exit_code or (ExitCode.OK if new.run.complete else ExitCode.MACHINE)
