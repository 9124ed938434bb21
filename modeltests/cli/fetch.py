"""`modeltests fetch`."""

import argparse

from modeltests.cli import options
from modeltests.common.errors import ExitCode
from modeltests.common.text import counted
from modeltests.workflows.workspace import chosen_suites, open_workspace


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("suites", nargs="+", metavar="SUITE", help=options.SUITE_HELP)
    options.add_patterns(parser)
    options.add_stores(parser)


def main(arguments: argparse.Namespace) -> int:
    settings = options.settings(arguments)
    with open_workspace(settings) as stores:
        suites = chosen_suites(arguments.suites, settings, stores)
        cases = [case for suite in suites for case in suite.obtain(suite.cases)]
    failed = [case.id for case in cases if case.problem]
    print(f"{len(cases) - len(failed)} of {counted(len(cases), 'model')} ready")
    if failed:
        print(f"Not ready: {', '.join(failed)}")
        return ExitCode.FAILED
    return ExitCode.OK if cases else ExitCode.NOTHING_SHOWN
