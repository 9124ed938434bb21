"""`modeltests history`."""

import argparse
import json
import sys

from modeltests.common.codec import encode
from modeltests.common.errors import ExitCode, UserError
from modeltests.common.text import counted
from modeltests.history.location import PASSWORD_VARIABLE, URL_VARIABLE
from modeltests.history.steps import MIN_EFFECT
from modeltests.options import values
from modeltests.reports.history import render_review, verdict
from modeltests.workflows.history import clear, review


def add_database(parser: argparse.ArgumentParser) -> None:
    text = f"a SQLite file, or mysql://USER@HOST/DATABASE with {PASSWORD_VARIABLE} (or set {URL_VARIABLE})"
    parser.add_argument("--db", metavar="URL", help=text)


def add_min_effect(parser: argparse.ArgumentParser) -> None:
    text = f"the smallest step that counts (default: {MIN_EFFECT})"
    parser.add_argument("--min-effect", type=values.share, default=MIN_EFFECT, metavar="SHARE", help=text)


def add_selection(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--branch", metavar="NAME", help="only this branch")
    text = "how far a series may be behind its branch, as with a weekly job (default: 0)"
    parser.add_argument("--stale-after", type=values.amount, default=0.0, metavar="DAYS", help=text)


def configure(parser: argparse.ArgumentParser) -> None:
    parser.epilog = (
        "Exits 1 while a slowdown is neither accepted nor over, and with --strict 4 if anything is undecided."
    )
    add = parser.add_argument
    add("words", nargs="*", metavar="accept ID", help="clear by id or first slow commit; 'all' slowdowns; all 'stale'")
    add("--reason", default="", help="accept: why, to keep with it")
    add_selection(parser)
    add("--latest-branch", action="store_true", help="only the branch of the run that was posted last")
    add("--json", action="store_true", help="print a list of the findings")
    add("--strict", action="store_true", help="exit 4 if a series is undecided: unconfirmed, stale, failing or short")
    add_min_effect(parser)
    add_database(parser)


def main(arguments: argparse.Namespace) -> int:
    if arguments.words and (arguments.words[0] != "accept" or not arguments.words[1:]):
        raise UserError("write 'history', or 'history accept ID...'.")
    found = review(arguments.db, arguments.min_effect, arguments.branch, arguments.latest_branch, arguments.stale_after)
    if arguments.words:
        shift_groups, concern_groups = clear(arguments.db, found, arguments.words[1:], arguments.reason)
        aside = sum(len(group.concerns) for group in concern_groups)
        print(f"Accepted {counted(len(shift_groups), 'finding')}" + f", and set aside {aside} series" * bool(aside))
        return ExitCode.OK
    print(json.dumps(encode(found.shift_groups), indent=1) if arguments.json else render_review(found))
    if arguments.json and arguments.strict:
        print(verdict(found), file=sys.stderr)
    return found.exit_code(strict=arguments.strict)
