"""What a comparison with a baseline starts from: the results to expect, their history, and the baseline's build."""

import json
import logging
import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from modeltests.backends.targets import Target
from modeltests.builds import variables
from modeltests.builds.build import Build, Interpreter
from modeltests.common.errors import UserError
from modeltests.common.ranges import opset_range, within
from modeltests.history.location import has_history
from modeltests.options.settings import Settings
from modeltests.results.records import Environment, Result
from modeltests.results.run import Run
from modeltests.suites.case import Case
from modeltests.suites.shards import Part

log = logging.getLogger(__name__)

SPREADS_VARIABLE = "MODELTESTS_SPREADS"  # in a container, which cannot reach the history: a file of what the host read


def expected_results(base: Run, targets: Sequence[Target], part: Part, settings: Settings) -> Run:
    """Keep the baseline's results that this run should have too.

    What the user left out has not vanished, nor what another shard has. Shard 1 takes the cases that no shard has.
    """
    several = len({suite for suite, _ in part.owners}) > 1 or len({each.suite for each in base.results}) > 1
    owners = {(suite if several else "", case): index for (suite, case), index in part.owners.items()}
    cases = {(case.suite if several else "", case.id): case for suite in part.suites for case in suite.cases}
    left_out = {case for suite in part.suites for case in suite.left_out}
    renamed = {(suite if several else "", former): case for (suite, former), case in part.renamed.items()}
    by_name = {target.name: target for target in targets}

    def is_expected(result: Result) -> bool:
        name, target = (result.suite if several else "", result.case), by_name.get(result.target)
        name = name if name in owners else (name[0], renamed.get(name, result.case))
        if owners.get(name, 1) != settings.shard[0] or (settings.targets and not target):
            return False
        if not settings.filtered:
            return True
        if name not in cases:  # it was left out, or it is gone
            opsets = settings.filters.opset
            if result.case in left_out or (opsets and not within(result.opset, opset_range(opsets))):
                return False
        case = cases.get(name) or Case(result.suite, result.case, Path())
        return settings.wants(case, target or Target(result.target, ()))

    return replace(base, results=list(filter(is_expected, base.results)))


def spreads_for(base: Run, database: str | None) -> dict[str, float]:
    """Give each timing's night-to-night spread, where a history has it. Only one that was named must be readable."""
    if handed_in := os.environ.get(SPREADS_VARIABLE):
        return dict(json.loads(Path(handed_in).read_bytes()))
    if not any(result.timing for result in base.results) or not has_history(database):
        return {}
    from modeltests.history.spreads import night_to_night  # it imports sqlalchemy and numpy

    try:
        return night_to_night(database, base)
    except UserError as error:
        if database:
            raise
        log.warning("the history is not used: %s", error)
        return {}


def recorded_interpreter(base: Run, run: Run, own: Build, environment: Environment) -> Build | None:
    """Give the baseline's interpreter with the variables that it ran under.

    There is none if it is gone, or if it would be this run's over again: the two would then agree, whatever else had
    made this run slow.
    """
    same_image = environment.image and environment.image == next(iter(run.environments.values())).image
    python, changed = own.name if same_image else base.run.python, variables.restored(environment.variables)
    if not python or changed is None or not Path(python).is_file():
        return None
    paths = base.run.search_paths
    if python == own.name and not changed and paths in (None, run.run.search_paths):
        return None
    if paths is not None:
        changed |= variables.restored_search_paths(paths)
    return Interpreter(python, variables=changed)
