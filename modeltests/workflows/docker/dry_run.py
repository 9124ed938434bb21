"""The main job's container for other ends: a shell in it, its self-test, or the docker commands alone."""

import logging
import os
import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import docker

from modeltests.common.ci_commands import shell_line
from modeltests.common.errors import MachineError
from modeltests.common.locks import locked
from modeltests.containers import commands, engine
from modeltests.containers.run import Launch, run_container
from modeltests.runner.settings import Settings
from modeltests.workflows.docker.image_choice import choose_image, ready_image
from modeltests.workflows.docker.job import ALIVE, Job, cases_for, launch_for, tied_to_this_process
from modeltests.workflows.workspace import chosen_suites, open_workspace

log = logging.getLogger(__name__)


def open_shell(job: Job) -> int:
    with _ready(job) as (client, launch):
        job.results.path.mkdir(parents=True, exist_ok=True)
        log.info("The job would run: %s", shell_line(launch.command))
        return commands.open_shell(replace(launch, command=["bash"]), engine.callers_ids(client))


def run_selftest(job: Job) -> int:
    with _ready(replace(job, spec="builtin", settings=replace(job.settings, patterns=[]))) as (client, launch):
        command = ["modeltests", "doctor", "--selftest", *Settings(targets=job.settings.targets).arguments()]
        mounts = [mount for mount in launch.mounts if mount["Source"] != str(job.results.path)]
        return run_container(client, replace(launch, command=command, mounts=mounts))


@contextmanager
def _ready(job: Job) -> Iterator[tuple[docker.DockerClient, Launch]]:
    job.settings.policy()
    with open_workspace(job.settings) as workspace, engine.connect() as client:
        (suite,) = chosen_suites([job.spec], job.settings, workspace)
        choice = choose_image(client, job.image, job.settings.targets)
        image, cases = ready_image(client, job.image, choice, workspace, lambda: cases_for(job, suite))
        workspace.cache.root.mkdir(parents=True, exist_ok=True)
        launch = tied_to_this_process(launch_for(job, image, suite, cases, workspace, choice.needs_gpu), workspace)
        with locked(workspace.scratch / ALIVE):
            yield client, launch


def dry_run(job: Job, program: list[str]) -> list[str]:
    """Lines for a shell. Nothing is built, downloaded or run, and with no engine the image counts as missing."""
    job.settings.policy()
    try:
        with engine.connect() as client:
            choice, user = choose_image(client, job.image, job.settings.targets, pull=False), engine.callers_ids(client)
    except MachineError as error:
        log.warning("%s", error)
        choice, user = choose_image(None, job.image, job.settings.targets), (f"{os.getuid()}:{os.getgid()}", [])
    with open_workspace(job.settings) as workspace:
        (suite,) = chosen_suites([job.spec], job.settings, workspace)
        cases = cases_for(job, suite, fetch=False)
        launch = launch_for(job, choice.existing or job.image.name, suite, cases, workspace, choice.needs_gpu)
    lines = [shell_line(["mkdir", "-p", str(job.results.path), str(workspace.cache.root)])]
    if launch.network == "none" and any(case.remote for case in cases):
        own = job.settings
        fetching = Settings(patterns=own.patterns, filters=own.filters, roots=own.roots, cache=workspace.cache.root)
        lines.append(shell_line([*program, "fetch", suite.spec, "--no-config", *fetching.arguments()]))
    if not choice.existing and not job.image.by_digest:
        write = shell_line([*program, "build-image", "--no-config", *choice.recipe.arguments(), "--write-context"])
        build = (
            f'xargs -0 docker build --tag {shlex.quote(job.image.name)} "$context" <"$context/{commands.BUILD_OPTIONS}"'
        )
        lines += ["context=$(mktemp -d)", f'{write} "$context"', build, 'rm -rf "$context"']
    return [*lines, shell_line(commands.run_command(launch, user))]
