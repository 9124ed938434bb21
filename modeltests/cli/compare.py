"""`modeltests compare`."""

import argparse
import json
import logging

from modeltests.cli import options
from modeltests.common.codec import encode
from modeltests.common.errors import ExitCode
from modeltests.common.files import absolute
from modeltests.history.comparison import compare_runs
from modeltests.reports.changes import details, headline, render
from modeltests.reports.wording import describe
from modeltests.results.folder import ResultFolder
from modeltests.workflows.run.baseline_setup import spreads_for

log = logging.getLogger(__name__)


def configure(parser: argparse.ArgumentParser) -> None:
    parser.epilog = (
        "Exits 3 if the new run is incomplete, 1 if something is worse, 4 if --strict finds something undecided, "
        "and 5 if nothing can be compared."
    )
    add = parser.add_argument
    add("base", type=absolute, metavar="BASE_DIR")
    add("new", type=absolute, metavar="NEW_DIR")
    options.add_gate(parser)
    add("--json", action="store_true", help="print one object, with every change")


def main(arguments: argparse.Namespace) -> int:
    base, new = (ResultFolder(path).read() for path in (arguments.base, arguments.new))
    for path, run in ((arguments.base, base), (arguments.new, new)):
        if not run.run.complete:
            log.warning("%s: this run is incomplete", path)
    if new.run.narrowed and not base.run.narrowed:
        log.warning("%s: -k, a filter or a shard left cases out of this run, and they count as vanished", arguments.new)
    if new.baseline and new.baseline.tally.worse:
        log.warning("%s was found worse than its own baseline. Its summary.md has that verdict.", arguments.new)
    spreads, whole = spreads_for(base, arguments.database), new.run.complete
    comparison = compare_runs(
        base, new, describe, arguments.min_effect, spreads=spreads, strict=arguments.strict, cut_short=not whole
    )
    text = (
        render(comparison)
        if whole
        else f"{details(comparison)}\n\nTHE NEW RUN IS INCOMPLETE: {headline(comparison)[1]}"
    )
    print(json.dumps(encode(comparison), indent=1) if arguments.json else text)
    return comparison.exit_code if whole else ExitCode.MACHINE
