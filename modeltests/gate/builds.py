"""Start workers on the two builds that --base and --new name."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace

from modeltests.backends.targets import Target
from modeltests.common.errors import UserError
from modeltests.options.settings import Settings
from modeltests.runner import machine
from modeltests.runner.plugins import targets_of
from modeltests.suites.case import Case
from modeltests.suites.workspace import Workspace
from modeltests.worker.parent.locks import DeviceLock
from modeltests.worker.parent.pool import Pool, open_pool


def open_pools(
    stack: ExitStack, specs: Sequence[str], settings: Settings, stores: Workspace, cases: Sequence[Case]
) -> list[Pool]:
    """Open a pool for each build in `stack`. They share one lock, and a container is shown the files of `cases`."""
    from modeltests.builds.finding import open_build  # Docker's client is slow to import

    builds = [stack.enter_context(open_build(spec, settings, stores, cases)) for spec in specs]
    lock, pools = DeviceLock(), []
    for build in builds:
        own = replace(settings, plugins=[build.plugin]) if build.plugin else settings
        pools.append(stack.enter_context(open_pool(own, stores.scratch, build, lock)))
    return pools


def with_its_provider(pool: Pool, targets: list[Target]) -> list[Target]:
    """Return the targets for a side that is a plugin. A go on other providers alone would say nothing of it."""
    offered = targets_of(machine.survey(pool, []).plugins)
    if targets and {each.provider for each in offered}.isdisjoint(each.provider for each in targets):
        raise UserError(f"-e names no provider of {pool.build.spec}. Add {offered[0].name}.")
    return targets or offered
