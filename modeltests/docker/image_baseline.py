"""Judge a container's run from the host, where the baseline's image can be run beside the new one."""

import logging
import shutil
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace

import docker

from modeltests.backends.registry import parse_targets
from modeltests.builds import variables
from modeltests.builds.build import Build
from modeltests.builds.finding import find_build
from modeltests.containers.image import Image, find_image
from modeltests.docker.job import Job
from modeltests.gate.baseline import BaselineGate
from modeltests.gate.baseline_setup import expected_results
from modeltests.reports import changes
from modeltests.results.records import Environment
from modeltests.results.run import Run
from modeltests.runner import machine
from modeltests.runner.executor import LocalExecutor
from modeltests.runner.output import recording
from modeltests.runner.plan import Planner
from modeltests.suites.case import Case
from modeltests.suites.sources import conformance
from modeltests.suites.suite import Suite
from modeltests.suites.workspace import Workspace
from modeltests.worker.parent.pool import open_pool

log = logging.getLogger(__name__)

UNFINISHED = "the comparison with the baseline did not finish"


def can_judge_on_host(client: docker.DockerClient, job: Job, base: Run, image: Image, suite: Suite) -> bool:
    """Say whether the baseline came from another image that can be started here, on the same files."""
    own_files = suite.spec == conformance.NAME or (suite.downloads and suite.downloads.streaming)  # the container's
    images = {environment.image for environment in base.environments.values()}
    if own_files or job.own_mounts or not (job.settings.timed and images and shutil.which("docker")):
        return False
    others = [find_image(client, each) if each and each != image.id else None for each in images]
    return all(each and set(job.settings.plugins) <= {held.module for held in each.plugins} for each in others)


def judge_on_host(
    job: Job,
    image: Image,
    suite: Suite,
    cases: Sequence[Case],
    workspace: Workspace,
    base: Run,
    spreads: dict[str, float],
) -> Run:
    """Compare the finished run in the job's folder with the baseline, and store and print the verdict."""
    run = job.results.read()
    targets = parse_targets(result.target for result in run.results)
    settings = replace(job.settings, targets=job.settings.targets or targets)

    def base_build(environment: Environment) -> Build | None:
        own = {name: value for name, value in job.variables.items() if not variables.sways_results(name)}
        recorded = variables.revealed(environment.variables, job.variables)
        if recorded is None or not environment.image:
            return None
        return find_build(environment.image, settings, workspace, cases, own | recorded, job.memory)

    log.info("Comparing with the baseline, whose image is at hand")
    with recording(run, job.results, keep=True), ExitStack() as stack:
        build = find_build(image.id, settings, workspace, cases, job.variables, job.memory)
        pool = stack.enter_context(open_pool(settings, workspace.scratch, build))
        setups = machine.set_up_all(pool, machine.survey(pool, settings.targets), settings)
        planner = Planner(setups, settings.policy(), settings)
        plan = planner.plan([replace(suite, cases=list(cases))])
        pairs = {
            (pair.label, pair.setup.target.name): pair
            for listed in plan
            for pair in planner.with_files(listed, listed[0].case)
        }
        by_key = {each.key: pairs[each.label, each.target] for each in run.results if each.timing}
        base = expected_results(base, settings.targets, settings.part_of([suite]), job.settings)
        gate = stack.enter_context(BaselineGate(base, settings, spreads, base_build))
        run.baseline = gate.finish(run, by_key, [LocalExecutor(pool, setups, settings)])
        run.run.complete, run.run.problem = True, None
    print(f"\n{changes.details(run.baseline)}\n\n{run.verdict.line}")
    return run
