"""`modeltests list`."""

import argparse
import json
import logging
from typing import Any

from modeltests.backends.provider import Gpu
from modeltests.cli import options
from modeltests.cli.options import SELECTION, STORES, Command, arg
from modeltests.common.errors import ExitCode
from modeltests.options.values import matching
from modeltests.reports.wording import table
from modeltests.runner.plan import Pair
from modeltests.workflows.run.listing import list_pairs

log = logging.getLogger(__name__)


def _gpu(text: str) -> Gpu:
    found = matching(text, r"\s*(.*\S)\s*,\s*sm_?([0-9]{2,3})\s*", "a name and a capability like 'NVIDIA A10,sm86'")
    return Gpu(found[1], int(found[2]))


@Command(
    options.add_suites,
    arg("--assume-gpu", type=_gpu, metavar="NAME,smNN", help="resolve the rules for this GPU"),
    arg("--json", action="store_true", help="print one object for each case and target"),
    shared=[*SELECTION, "python", *STORES],
)
def list_command(arguments: argparse.Namespace) -> int:
    """Print what a run would do with each case on each target."""
    settings, suites, *_ = options.choices(arguments, "suites")
    pairs = list_pairs(suites, settings, arguments.assume_gpu)
    rows = [_row(pair) for pair in pairs]
    for problem in dict.fromkeys(pair.case.problem for pair in pairs if pair.case.problem):
        log.warning("%s", problem)
    if arguments.json:
        print(json.dumps(rows, indent=1))
    elif rows:
        columns = ["case", "target", "action", "atol", "rtol", "reason"]
        print(table([columns, *([str(row[column]) for column in columns] for row in rows)]))
    if not rows:
        log.error("no case was found or matched. Check the suite, -k and --shard.")
    return ExitCode.OK if rows else ExitCode.NOTHING_SHOWN


def _row(pair: Pair) -> dict[str, Any]:
    tolerance = pair.decision.tolerances.of()
    return {
        "suite": pair.case.suite,
        "case": pair.case.id,
        "target": pair.setup.target.name,
        "action": pair.decision.action,
        "atol": tolerance.atol,
        "rtol": tolerance.rtol,
        "compare": tolerance.compare,
        "options": pair.options,
        "reason": pair.decision.reason,
    }
