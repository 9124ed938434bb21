"""`modeltests history`."""

import argparse
import sys

from modeltests.cli import options
from modeltests.cli.options import Command, arg
from modeltests.common.errors import ExitCode, UserError
from modeltests.common.text import counted
from modeltests.history.steps import MIN_EFFECT
from modeltests.options import values
from modeltests.reports.history import render_review, verdict
from modeltests.workflows.history import clear, review


def add_selection(parser: argparse.ArgumentParser) -> None:
    """Add the flags that choose what `history` and `dashboard` look at."""
    parser.add_argument("--branch", metavar="NAME", help="look only at this branch")
    text = "how far a series may be behind its branch, as with a weekly job (default: 0)"
    parser.add_argument("--stale-after", type=values.amount, default=0.0, metavar="DAYS", help=text)


@Command(
    arg("words", nargs="*", metavar="accept ID", help="clear by id or first slow commit; 'all' slowdowns; all 'stale'"),
    arg("--reason", default="", help="with accept, record this as the reason"),
    add_selection,
    arg("--latest-branch", action="store_true", help="look only at the branch of the run that was posted last"),
    arg("--json", action="store_true", help="print a list of the findings"),
    shared=["strict", "min-effect", "db"],
    epilog=f"Exits 1 while a slowdown of --min-effect ({MIN_EFFECT:.0%} by default) is neither accepted nor over, and "
    "with --strict 4 if a series is undecided: unconfirmed, stale, failing or short.",
)
def history_command(arguments: argparse.Namespace) -> int:
    """Print the changes in speed, or accept some of them."""
    if arguments.words and (arguments.words[0] != "accept" or not arguments.words[1:]):
        raise UserError("write 'history', or 'history accept ID...'.")
    settings = options.settings(arguments)
    least = settings.min_effect or MIN_EFFECT
    found = review(settings.database, least, arguments.branch, arguments.latest_branch, arguments.stale_after)
    if arguments.words:
        shift_groups, concern_groups = clear(settings.database, found, arguments.words[1:], arguments.reason)
        aside = sum(len(group.concerns) for group in concern_groups)
        print(f"Accepted {counted(len(shift_groups), 'finding')}" + f", and set aside {aside} series" * bool(aside))
        return ExitCode.OK
    options.show(arguments, found.shift_groups, render_review(found))
    if arguments.json and settings.strict:
        print(verdict(found), file=sys.stderr)
    return found.exit_code(strict=settings.strict)
