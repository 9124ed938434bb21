"""`modeltests fetch`."""

import argparse

from modeltests.cli import options
from modeltests.cli.options import STORES, Command, arg
from modeltests.common.errors import ExitCode, UserError
from modeltests.common.text import counted
from modeltests.options.settings import CASES
from modeltests.workflows.workspace import chosen_suites, open_workspace


@Command(
    arg("suites", nargs="*", default=options.DEFAULT_SUITES, metavar="SUITE", help=options.SUITE_HELP),
    shared=[CASES, *STORES],
)
def fetch_command(arguments: argparse.Namespace) -> int:
    """Download the suites' models, and print how many are ready."""
    settings, specs, *_ = options.choices(arguments, "suites")
    if specs is options.DEFAULT_SUITES:
        raise UserError("fetch needs a SUITE. Name one here, or as 'suites' in the project file.")
    with open_workspace(settings) as stores:
        suites = chosen_suites(specs, settings, stores)
        cases = [case for suite in suites for case in suite.obtain(suite.cases)]
    failed = [case.id for case in cases if case.problem]
    print(f"{len(cases) - len(failed)} of {counted(len(cases), 'model')} ready")
    if failed:
        print(f"Not ready: {', '.join(failed)}")
        return ExitCode.FAILED
    return ExitCode.OK if cases else ExitCode.NOTHING_SHOWN
