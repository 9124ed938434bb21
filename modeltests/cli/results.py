"""The commands that work on several result folders: `merge` and `compare`."""

import argparse
import logging

from modeltests.cli import options
from modeltests.cli.options import Command, arg
from modeltests.cli.refusal import named_output
from modeltests.common.files import absolute
from modeltests.gate.baseline_setup import spreads_for
from modeltests.gate.comparison import compare_runs
from modeltests.reports import console
from modeltests.reports.changes import render
from modeltests.reports.wording import describe
from modeltests.results.folder import ResultFolder
from modeltests.runner.merge import merge_folders

log = logging.getLogger(__name__)


@Command(
    arg("folders", nargs="+", type=absolute, metavar="RESULT_DIR", help="the results to join"),
    arg("-o", "--output", required=True, type=absolute, metavar="DIR", help="write the whole here"),
    epilog="Exits as the whole run would have; or 2 if a shard is missing, doubled or incomplete.",
    folders=named_output,
)
def merge_command(arguments: argparse.Namespace) -> int:
    """Join the result folders, print the summary and return the whole run's exit code."""
    run = merge_folders(arguments.folders, ResultFolder(arguments.output))
    console.show(run, arguments.output)
    return run.exit_code


@Command(
    arg("base", type=absolute, metavar="BASE_DIR", help="the earlier results"),
    arg("new", type=absolute, metavar="NEW_DIR", help="the results to judge"),
    arg("--json", action="store_true", help="print one object, with every change"),
    shared=["min-effect", "strict", "db"],
    epilog="Exits 3 if the new run is incomplete, 1 if something is worse, 4 if a pair is unchecked, or undecided and "
    "1.5 times slower, or no timing can be compared (with --strict, if anything is undecided), and 5 if no case "
    "passed in both runs.",
)
def compare_command(arguments: argparse.Namespace) -> int:
    """Print what changed between two runs, and return the verdict's exit code."""
    settings = options.settings(arguments)
    base, new = (ResultFolder(path).read() for path in (arguments.base, arguments.new))
    for path, run in ((arguments.base, base), (arguments.new, new)):
        if not run.run.complete:
            log.warning("%s: this run is incomplete", path)
    if new.run.narrowed and not base.run.narrowed:
        log.warning("%s: -k, a filter or a shard left cases out of this run, and they count as vanished", arguments.new)
    if new.baseline and new.baseline.tally.worse:
        log.warning("%s was found worse than its own baseline. Its summary.md has that verdict.", arguments.new)
    spreads, whole = spreads_for(base, settings.database), new.run.complete
    comparison = compare_runs(
        base, new, describe, settings.min_effect, spreads=spreads, strict=settings.strict, cut_short=not whole
    )
    options.show(arguments, comparison, render(comparison))
    return comparison.exit_code
