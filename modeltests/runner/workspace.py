"""What every command that looks at suites needs: a scratch folder and the cache."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from modeltests.common.cache import Cache
from modeltests.common.scratch import scratch_root
from modeltests.options.settings import Settings
from modeltests.runner.plan import check_suite_options
from modeltests.runner.rule_names import with_rule_names
from modeltests.runner.sweeps import require_dimensions
from modeltests.suites.catalogue import open_suites
from modeltests.suites.copying import sweep
from modeltests.suites.selection import require_targets
from modeltests.suites.suite import Suite
from modeltests.suites.workspace import Workspace


@contextmanager
def open_workspace(settings: Settings) -> Iterator[Workspace]:
    """Open the cache, and make a scratch folder that is deleted after the block."""
    with Cache(settings.cache) as cache, scratch_root(settings.scratch) as scratch:
        yield Workspace(scratch, cache, settings.mirror, settings.offline, tuple(settings.roots))


def chosen_suites(specs: Sequence[str], settings: Settings, stores: Workspace) -> list[Suite]:
    """Open the suites with the cases that the settings choose, and check the patterns, the options and the rules.

    Raises UserError for one that would be dropped by mistake.
    """
    suites = open_suites(specs, settings.patterns, stores, settings.filters)
    check_suite_options(suites)
    if settings.checks_names and not settings.spare_dims:
        require_dimensions(suites, settings)
    sweep({path.parent for suite in suites for case in suite.cases for path in (case.model, *case.data_sets[:1])})
    if settings.targets:
        cases = [case for suite in suites for case in suite.cases]
        require_targets(cases, settings.patterns, [target.name for target in settings.targets])
    return with_rule_names(suites, settings)
