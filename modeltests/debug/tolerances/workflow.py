"""`modeltests tolerances`: propose rules from results, and audit the rules against them."""

import difflib
import logging
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from pathlib import Path

from modeltests.backends.registry import find_target
from modeltests.common.config import read_text
from modeltests.debug.tolerances import editing
from modeltests.debug.tolerances.audit import Audit, Seen, StaleRule
from modeltests.debug.tolerances.propose import Proposal, propose
from modeltests.results.records import Environment, Result
from modeltests.results.run import Run
from modeltests.rules.decide import SHIPPED
from modeltests.rules.reading import read_all_rules
from modeltests.rules.selectors import Scope
from modeltests.suites.sources import zoo

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Edit:
    """Proposals, with the diff and the new text of the rule file that would take them."""

    proposals: list[Proposal]
    diff: str
    text: str


def proposed_edit(runs: Sequence[Run], path: Path, margin: float) -> Edit:
    """Propose rules for the runs' mismatches, and add those that are new to the file's text. Nothing is written."""
    if path.exists():
        read_all_rules(path)  # a malformed file is refused, not added to
    before = read_text(path) if path.exists() else editing.EMPTY
    proposals = list(propose(runs, margin))
    after = editing.with_rules(before, [each.rule for each in proposals if each.rule], path)
    old_lines = before.splitlines() if path.exists() else []
    diff = difflib.unified_diff(old_lines, after.splitlines(), str(path), str(path), lineterm="")
    return Edit(proposals, "\n".join(diff) if after != before else "", after)


def audit(runs: Sequence[Run], files: Sequence[Path]) -> list[StaleRule]:
    """List the stale rules in the shipped files, in the files that the runs were given, and in `files`."""
    used = [Path(name) for run in runs for names in run.run.rule_files.values() for name in names]
    for path in dict.fromkeys(used):
        if not path.exists() and path.name not in {each.name for each in files}:
            log.warning("%s was used by a run, and is not here. Name it with --tolerances or --skips.", path)
    named = dict.fromkeys(path.resolve() for path in (*filter(Path.exists, used), *files))
    shipped = [rule for path in SHIPPED for rule in read_all_rules(path, path.name)]
    given = [rule for path in named if path not in map(Path.resolve, SHIPPED) for rule in read_all_rules(path)]
    seen = []
    for run in runs:
        whole = run.run.complete and run.run.narrowed is False
        seen += [Seen(result, _scope(result, run.environments[result.environment]), whole) for result in run.results]
    in_the_zoo = [entry.name for entry in zoo.read_index(zoo.SHIPPED_INDEX)]
    return list(Audit(shipped, given, seen, in_the_zoo, date.today()).findings())


def _scope(result: Result, environment: Environment) -> Scope:
    return Scope(
        case=result.case,
        target=result.target,
        target_aliases=find_target(result.target).aliases,
        gpu=environment.gpu,
        capability=int(environment.compute_capability[2:]) if environment.compute_capability else None,
        tf32=bool(result.variant.get("tf32")),
        onnxruntime=environment.onnxruntime,
        opset=result.opset,
        suite=result.suite,
        former_case=result.former_case or "",
    )
