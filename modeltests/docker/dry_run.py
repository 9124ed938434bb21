"""`--dry-run`: the docker commands that would run a job."""

import logging
import os
import shlex
from dataclasses import replace

from modeltests.common.ci_commands import shell_line
from modeltests.common.errors import MachineError, UserError
from modeltests.containers import commands, engine
from modeltests.docker.image_choice import choose_image
from modeltests.docker.image_plugins import WantedPlugins, named_inside, packaged
from modeltests.docker.job import Job, cases_for, launch_for
from modeltests.options.settings import MIRROR_VARIABLE, Settings
from modeltests.runner.workspace import chosen_suites, open_workspace

log = logging.getLogger(__name__)


def dry_run(job: Job, program: list[str]) -> list[str]:
    """Write the job as lines for a shell, building and fetching nothing. With no engine, no image exists."""
    job.settings.policy()
    if job.settings.mirror != os.environ.get(MIRROR_VARIABLE):  # only from there can the lines take a password
        job = replace(job, settings=replace(job.settings, mirror=job.settings.public_mirror))
    try:
        with engine.connect() as client:
            choice, user = choose_image(client, job.image, job.settings.targets, pull=False), engine.callers_ids(client)
    except MachineError as error:
        log.warning("%s", error)
        choice, user = choose_image(None, job.image, job.settings.targets), (f"{os.getuid()}:{os.getgid()}", [])
    with open_workspace(job.settings) as workspace:
        wanted = packaged(job.settings.plugins)
        if choice.existing and WantedPlugins(wanted, job.settings, workspace.scratch).are_in(choice.existing):
            plugins = named_inside(job.settings.plugins, choice.existing)
            job = replace(job, settings=replace(job.settings, plugins=plugins))
        elif wanted or choice.kept_plugins:
            remedy = "Build an image that holds them first, with scripts/build_image.sh --plugin."
            raise UserError(f"--dry-run cannot show how plugins are added to {job.image.name}. {remedy}")
        (suite,) = chosen_suites([job.spec], job.settings, workspace)
        cases = cases_for(job, suite)
        launch = launch_for(job, choice.existing or job.image.name, suite, cases, workspace, choice.needs_gpu)
    lines = [shell_line(["mkdir", "-p", str(job.results.path), str(workspace.cache.root)])]
    if launch.network == "none" and any(case.remote for case in cases):
        own = job.settings
        fetching = Settings(patterns=own.patterns, filters=own.filters, roots=own.roots, cache=workspace.cache.root)
        fetching = replace(fetching, mirror=own.public_mirror, offline=own.offline)
        lines.append(shell_line([*program, "fetch", suite.spec, "--no-config", *fetching.arguments()]))
    if not choice.existing and not job.image.by_digest:
        write = shell_line([*program, "build-image", "--no-config", *choice.recipe.arguments(), "--write-context"])
        options = f'"$context/{commands.BUILD_OPTIONS}"'
        build = f'xargs -0 docker build --tag {shlex.quote(job.image.name)} "$context" <{options}'
        lines += ["context=$(mktemp -d)", f'{write} "$context"', build, 'rm -rf "$context"']
    return [*lines, shell_line(commands.run_command(launch, user))]
