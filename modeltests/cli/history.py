"""`modeltests history`."""

import argparse
import json

from modeltests.cli import values
from modeltests.common.codec import encode
from modeltests.common.errors import ExitCode, UserError
from modeltests.common.text import counted
from modeltests.history.location import PASSWORD_VARIABLE, URL_VARIABLE
from modeltests.history.steps import MIN_EFFECT
from modeltests.reports.findings import render_findings
from modeltests.workflows.history import accept, find_changes


def add_database(parser: argparse.ArgumentParser) -> None:
    text = f"a SQLite file, or mysql://USER@HOST/DATABASE with {PASSWORD_VARIABLE} (or set {URL_VARIABLE})"
    parser.add_argument("--db", metavar="URL", help=text)


def add_min_effect(parser: argparse.ArgumentParser) -> None:
    text = f"the smallest step that counts (default: {MIN_EFFECT})"
    parser.add_argument("--min-effect", type=values.share, default=MIN_EFFECT, metavar="SHARE", help=text)


def configure(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "Exits 1 while a slowdown is neither accepted nor over."
    add = parser.add_argument
    add("words", nargs="*", metavar="accept ID", help="clear findings: by id, by first slow commit, or 'all'")
    add("--reason", default="", help="accept: why, to keep with it")
    add("--branch", metavar="NAME", help="only this branch")
    add("--latest-branch", action="store_true", help="only the branch of the run that was posted last")
    add("--json", action="store_true", help="print a list of the findings")
    add_min_effect(parser)
    add_database(parser)


def main(arguments: argparse.Namespace) -> int:
    if arguments.words and (arguments.words[0] != "accept" or not arguments.words[1:]):
        raise UserError("write 'history', or 'history accept ID...'.")
    findings, series = find_changes(arguments.db, arguments.min_effect, arguments.branch, arguments.latest_branch)
    if arguments.words:
        print(
            f"Accepted {counted(len(accept(arguments.db, findings, arguments.words[1:], arguments.reason)), 'finding')}"
        )
        return ExitCode.OK
    print(json.dumps(encode(findings), indent=1) if arguments.json else render_findings(findings, series))
    if any(finding.state == "open" for finding in findings):
        return ExitCode.FAILED
    return ExitCode.OK if series else ExitCode.NOTHING_SHOWN
