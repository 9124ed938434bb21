"""Build an image, after checking all that the build and the job will need."""

import logging
from collections.abc import Callable, Sequence
from functools import partial

import docker

from modeltests.common.errors import UserError
from modeltests.containers.build import build_image
from modeltests.containers.checks import Checks, check_build
from modeltests.containers.context import Context
from modeltests.containers.image import Image
from modeltests.containers.recipe import Recipe
from modeltests.options.settings import Settings
from modeltests.runner.workspace import chosen_suites
from modeltests.suites.downloads.reach import require_reachable
from modeltests.suites.workspace import Workspace

log = logging.getLogger(__name__)


def checked_build(
    client: docker.DockerClient,
    name: str,
    recipe: Recipe,
    workspace: Workspace,
    checks: Checks,
    *,
    on_gpu: bool,
    then: Callable[[], object] = lambda: None,
) -> Image:
    """Add the build's own checks to those made so far, and report every problem. With none, call `then`, and build.

    An image that is up to date is returned with neither.
    """

    def before_building(context: Context) -> None:
        check_build(checks, client, recipe, context, on_gpu=on_gpu)
        checks.require_passed()
        then()

    try:
        return build_image(client, name, recipe, workspace, before_building=before_building)
    except UserError as error:  # such as a source that cannot be fetched
        checks.require_passed(error)
        raise


def check_suites(checks: Checks, specs: Sequence[str], settings: Settings, workspace: Workspace) -> None:
    """Check the downloads of the suites that an image is being built for. One that cannot be opened is passed over."""
    for spec in specs:
        try:
            (suite,) = chosen_suites([spec], settings, workspace)
        except UserError as error:
            log.warning("the downloads of %s are not checked: %s", spec, error)
            continue
        if suite.downloads:
            checks.make("downloads", partial(require_reachable, suite.downloads, suite.cases))
