"""`modeltests record`."""

import argparse
from dataclasses import replace
from operator import methodcaller

from modeltests.backends.registry import TARGETS
from modeltests.cli import options
from modeltests.cli.options import SELECTION, STORES, Command, arg
from modeltests.common.errors import ExitCode, NothingShown, UserError
from modeltests.common.files import absolute
from modeltests.common.text import printable
from modeltests.options import values
from modeltests.workflows.record import record


@Command(
    arg("suites", nargs="+", metavar="SUITE", help=options.SUITE_HELP),
    arg("-o", "--output", type=absolute, metavar="DIR", help="record into copies of the models here, not in place"),
    arg("--seed", type=values.whole_number, metavar="N", help="draw new inputs, even where there are stored ones"),
    methodcaller("set_defaults", **{"no-targets": True}),  # the targets under test must not supply the answers
    shared=[*SELECTION, "python", *STORES],
    epilog="It runs on the CPU unless -e names another target. No data set that exists is changed.",
)
def record_command(arguments: argparse.Namespace) -> int:
    """Record a data set for each model, and print where it is."""
    settings = options.settings(arguments)
    if len(settings.targets) > 1:
        raise UserError("a data set holds the outputs of one target. Name only one with -e.")
    settings, made = replace(settings, targets=settings.targets or [TARGETS["cpu"]]), []
    for folder in record(arguments.suites, settings, arguments.output, arguments.seed):
        made.append(folder)
        if folder:
            print(printable(f"Recorded {folder}"))
    if not made:
        raise NothingShown("nothing was recorded. Check the suite and -k.")
    return ExitCode.FAILED if None in made else ExitCode.OK
