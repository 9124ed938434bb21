"""Start a job's container: to run the job and collect its results, for a shell, or for the self-test."""

import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from docker import DockerClient

from modeltests.common.ci_commands import shell_line
from modeltests.common.errors import ExitCode, MachineError, UserError
from modeltests.common.files import Version, version_of
from modeltests.common.locks import locked
from modeltests.common.signals import ENDING, uninterrupted
from modeltests.containers import commands, engine
from modeltests.containers.image import Image
from modeltests.containers.run import Launch, run_container
from modeltests.docker.image_baseline import UNFINISHED, can_judge_on_host, judge_on_host
from modeltests.docker.image_choice import choose_image, ready_image
from modeltests.docker.image_plugins import WantedPlugins, named_inside, packaged
from modeltests.docker.job import ALIVE, Job, JobModels, launch_for, tied_to_this_process
from modeltests.gate.baseline_setup import spreads_for
from modeltests.options.settings import Settings
from modeltests.results.folder import ResultFolder
from modeltests.results.run import Run
from modeltests.runner.output import recording, withdrawing_verdict
from modeltests.runner.runner import apart_from, read_baseline
from modeltests.runner.workspace import chosen_suites, open_workspace
from modeltests.suites.case import Case
from modeltests.suites.catalogue import GENERATED
from modeltests.suites.suite import Suite
from modeltests.suites.workspace import Workspace

log = logging.getLogger(__name__)

_EARLY_ENDS = (ExitCode.USAGE, ExitCode.MACHINE, *(128 + number for number in ENDING))


def run_pipeline(job: Job) -> int:
    """Get the image, run the job in it, copy the results to the artifacts, and return the exit code."""
    job = replace(job, settings=apart_from(job.results, job.settings))
    with withdrawing_verdicts(job.settings, job.results, job.artifacts), ExitStack() as at_the_end:
        base = _reject_bad_usage(job)
        spreads = spreads_for(base, job.settings.database) if base else {}
        workspace = at_the_end.enter_context(open_workspace(job.settings))
        (suite,) = chosen_suites([job.spec], job.settings, workspace)
        with job.results.claimed():
            if job.artifacts.path.resolve() != job.results.path.resolve():
                at_the_end.enter_context(_collecting(job))
            with recording(Run(), job.results, keep=True), engine.connect() as client:
                job, image, cases, gpus = _prepare(client, job, suite, workspace)
                on_host = base if base and can_judge_on_host(client, job, base, image, suite) else None
                inside = replace(job, settings=replace(job.settings, baseline=None, strict=False)) if on_host else job
                launch = launch_for(inside, image, suite, cases, workspace, gpus)
                launch = tied_to_this_process(launch, workspace, spreads)
        expected = set() if suite.spec in GENERATED else {case.id for case in cases}
        with engine.connect() as client, locked(workspace.scratch / ALIVE):
            code = _run(client, launch, job.results, expected, UNFINISHED if on_host else None)
        if on_host and code not in _EARLY_ENDS:
            with job.results.claimed():
                return judge_on_host(job, image, suite, cases, workspace, on_host, spreads).exit_code
        return code


@contextmanager
def withdrawing_verdicts(settings: Settings, results: ResultFolder, artifacts: ResultFolder) -> Iterator[None]:
    """Take the earlier verdicts of a job's two folders down. Artifacts that the job reads stay until its end."""
    apart_from(results, settings)
    needed = [results.path, *settings.durations, *filter(None, [settings.baseline])]
    with ExitStack() as stack:
        stack.enter_context(withdrawing_verdict(Run(), results))
        if artifacts.path.resolve() not in map(Path.resolve, needed):
            stack.enter_context(withdrawing_verdict(Run(), artifacts))
        yield


def open_shell(job: Job) -> int:
    """Open a shell in the container that the job would run in, and return its exit code."""
    with _container_for(job) as (client, launch, _):
        job.results.path.mkdir(parents=True, exist_ok=True)
        log.info("The job would run: %s", shell_line(launch.command))
        return commands.open_shell(replace(launch, command=["bash"]), engine.callers_ids(client))


def run_selftest(job: Job) -> int:
    """Run `doctor --selftest` in the job's container, and return its exit code. Its report goes to result/selftest."""
    folder = job.results.path.with_name("selftest")
    job = replace(job, spec="builtin", settings=replace(job.settings, patterns=[]), results=ResultFolder(folder))
    with _container_for(job) as (client, launch, settings):
        folder.mkdir(parents=True, exist_ok=True)
        flags = Settings(targets=settings.targets, plugins=settings.plugins).arguments()
        command = ["modeltests", "doctor", "--selftest", *flags]
        return run_container(client, replace(launch, command=command, working_directory=str(folder)))


@contextmanager
def _container_for(job: Job) -> Iterator[tuple[DockerClient, Launch, Settings]]:
    """Get all ready to start the job's container, leaving its result folders alone."""
    job.settings.policy()
    with open_workspace(job.settings) as workspace, engine.connect() as client:
        (suite,) = chosen_suites([job.spec], job.settings, workspace)
        job, image, cases, gpus = _prepare(client, job, suite, workspace)
        launch = tied_to_this_process(launch_for(job, image, suite, cases, workspace, gpus), workspace)
        with locked(workspace.scratch / ALIVE):
            yield client, launch, job.settings


def _prepare(client: DockerClient, job: Job, suite: Suite, workspace: Workspace) -> tuple[Job, Image, list[Case], bool]:
    """Find or build the image, and fetch the cases.

    Return the job as its container names things, the image, the cases, and whether the container needs a GPU.
    """
    choice = choose_image(client, job.image, job.settings.targets)
    models = JobModels(job, suite, building=not choice.existing)
    kept = [] if choice.existing else [plugin.source for plugin in choice.kept_plugins]
    plugins = WantedPlugins(packaged(job.settings.plugins) or kept, job.settings, workspace.scratch)
    checks = [models.check] if choice.existing else [models.check, lambda: plugins.sites]
    image, cases = ready_image(client, job.image, choice, workspace, models.fetch, checks)
    if not plugins.are_in(image):
        name = plugins.name_beside(job.image.name) if choice.existing else job.image.name
        image = plugins.put_into(client, name, image, choice.recipe)
        log.info("%s", image.describe())
    job = replace(job, settings=replace(job.settings, plugins=named_inside(job.settings.plugins, image)))
    workspace.cache.root.mkdir(parents=True, exist_ok=True)
    return job, image, cases, choice.needs_gpu


def _reject_bad_usage(job: Job) -> Run | None:
    """Check the job before hours go into a build. Returns its baseline."""
    job.settings.policy()
    base = read_baseline(job.settings)
    with suppress(MachineError), engine.connect() as client:
        choose_image(client, job.image, job.settings.targets)
    return base


def _run(client: DockerClient, launch: Launch, results: ResultFolder, expected: set[str], pending: str | None) -> int:
    """Run the container. Its exit code counts only if the results that it left say the same.

    If something is `pending`, they are marked as incomplete for that reason.
    """
    code = run_container(client, launch)
    if code in _EARLY_ENDS:
        return code
    run = results.read()
    if code == run.exit_code:
        if pending:
            run.run.complete, run.run.finished, run.run.problem = False, None, pending
        with recording(run, results, keep=True):
            if unseen := expected - {result.case for result in run.results}:
                raise MachineError(f"the container did not see {', '.join(sorted(unseen))}. Check links and mounts.")
        return code
    cause = " It was killed, perhaps for want of memory." if code == 137 else ""
    raise MachineError(
        f"the container ended with code {code} before the run was over.{cause} Finished results are in "
        f"{results.journal}: go on with --resume, and add --rebuild if the image is at fault."
    )


@contextmanager
def _collecting(job: Job) -> Iterator[None]:
    """Claim the artifacts, and copy the results there after the block. A journal that is not this job's is left out."""
    before = _journal_version(job.results)
    with job.artifacts.claimed():
        try:
            yield
        finally:
            with uninterrupted():
                is_own = _journal_version(job.results) != before or _holds_results(job.results)
                job.results.copy_to(job.artifacts, records=is_own)
                log.info("Copied the results to %s", job.artifacts.path)


def _journal_version(folder: ResultFolder) -> Version | None:
    return version_of(folder.journal) if folder.journal.exists() else None


def _holds_results(folder: ResultFolder) -> bool:
    with suppress(UserError):
        return bool(folder.read().results)
    return False
