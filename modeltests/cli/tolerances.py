"""`modeltests tolerances`."""

import argparse
import logging
from pathlib import Path

from modeltests.cli import options
from modeltests.cli.options import Command, arg
from modeltests.common.errors import ExitCode, NothingShown, UserError
from modeltests.common.files import absolute
from modeltests.common.text import counted, printable
from modeltests.options import values
from modeltests.policy.decide import SHIPPED
from modeltests.policy.editing import write_like_the_original
from modeltests.results.folder import ResultFolder
from modeltests.results.records import Run
from modeltests.workflows.failure.tolerances import audit, proposed_edit

log = logging.getLogger(__name__)

_USUAL = "tolerance_overrides.json"
_FILES = f"propose: the file to add to (default: the run's own, else ./{_USUAL}); audit: one more to check"


@Command(
    arg("action", choices=["propose", "audit"]),
    arg("results", nargs="+", type=absolute, metavar="RESULT_DIR"),
    arg("--tolerances", "--skips", dest="files", action="append", type=absolute, metavar="FILE", help=_FILES),
    arg("--margin", type=values.amount, default=0.25, metavar="SHARE", help="propose: add this share (default: 0.25)"),
    arg("--write", action="store_true", help="propose: change the file, keeping its comments"),
    arg("--json", action="store_true", help="print a list of the proposals or the findings"),
    epilog="propose exits 1 if it refuses a mismatch, and audit if a rule is stale.",
)
def tolerances_command(arguments: argparse.Namespace) -> int:
    """Propose rules for the runs' mismatches, or list the rules that the runs show to be stale."""
    runs = [ResultFolder(path).read() for path in arguments.results]
    if not any(run.results for run in runs):
        raise NothingShown("these runs have no results, so they show nothing about any rule.")
    return (_propose if arguments.action == "propose" else _audit)(runs, arguments)


def _propose(runs: list[Run], arguments: argparse.Namespace) -> int:
    if len(arguments.files or []) > 1:
        raise UserError("propose adds to one file. Give --tolerances once.")
    used = [Path(name) for run in runs for name in run.run.rule_files.get("tolerances", []) if name.endswith(".json")]
    path = next(iter(arguments.files or list(filter(Path.exists, used))[-1:]), absolute(_USUAL))
    edit = proposed_edit(runs, path, arguments.margin)
    refused = [each for each in edit.proposals if each.refusal]
    lines = [edit.diff, *(f"Refused: {each.subject}: {each.refusal}" for each in refused)]
    text = "\n\n".join(filter(None, lines)) or "No mismatch needs a new rule."
    options.show(arguments, edit.proposals, printable(text))
    if edit.diff and arguments.write:
        write_like_the_original(path, edit.text)
        shipped = path.resolve() in map(Path.resolve, SHIPPED)
        log.info("Wrote %s.%s", path, "" if shipped else " Give it to a run with --tolerances.")
        sources = (rule.source for run in runs for result in run.results if result.failed for rule in result.rules)
        later = ("config.txt", "--atol", "--rtol") if shipped else ("--atol", "--rtol")
        for source in dict.fromkeys(source for source in sources if source.lower().endswith(later)):
            log.warning("%s outranks this file. Change that too.", source)
    elif edit.diff:
        log.info("Add --write to apply this.")
    return ExitCode.FAILED if refused else ExitCode.OK


def _audit(runs: list[Run], arguments: argparse.Namespace) -> int:
    if arguments.write:
        raise UserError("audit changes no file. Leave out --write.")
    findings = audit(runs, arguments.files or [])
    lines = [f"{finding.source}: {finding.text}" for finding in findings]
    total = (
        f"{counted(len(findings), 'stale rule')}, judged by {counted(sum(len(run.results) for run in runs), 'result')}."
    )
    options.show(arguments, findings, printable("\n".join([*lines, total])))
    return ExitCode.FAILED if findings else ExitCode.OK
