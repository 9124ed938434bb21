"""The main job: an image, accuracy and performance inside it, results to the artifacts, clean-up."""

import logging
import os
import shlex
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

import docker

from modeltests.backends import host
from modeltests.backends.build import IMAGE_VARIABLE
from modeltests.common.errors import ExitCode, MachineError
from modeltests.common.files import absolute
from modeltests.common.locks import locked
from modeltests.common.signals import ENDING, PARENT_LOCK_VARIABLE, uninterrupted
from modeltests.containers import context, cuda_stack, engine, mounts
from modeltests.containers.build import build_image
from modeltests.containers.image import Image, Label
from modeltests.containers.run import Launch, run_container
from modeltests.policy.decide import Policy
from modeltests.results.folder import ResultFolder
from modeltests.results.records import Run
from modeltests.runner.plan import check_suite_options
from modeltests.runner.settings import RERUN_VARIABLE, Settings
from modeltests.suites import zoo
from modeltests.suites.case import Case, Stores
from modeltests.suites.catalogue import open_suites
from modeltests.workflows.image_choice import ImageRequest, announce, choose_image
from modeltests.workflows.run import recording
from modeltests.workflows.workspace import open_stores

log = logging.getLogger(__name__)

_PASSED_IN = ("ALLOW_RELEASED_ONNX_OPSET_ONLY", "CUDA_VISIBLE_DEVICES", "MODELTESTS_CACHE_LIMIT_GB")
_SCRATCH = "/modeltests/scratch"
_ALIVE = "host-is-alive"
_HARNESS = "/modeltests/src/modeltests"
_EARLY_ENDS = (ExitCode.USAGE, ExitCode.MACHINE, *(128 + number for number in ENDING))


@dataclass(frozen=True)
class Job:
    image: ImageRequest
    spec: str
    settings: Settings
    results: ResultFolder
    artifacts: ResultFolder
    rerun: list[str]  # the command that runs a suite this way again, less the suite
    variables: dict[str, str] = field(default_factory=dict)
    memory: str | None = None


def run_pipeline(job: Job) -> int:
    _reject_bad_usage(job)
    with open_stores(job.settings) as stores, ExitStack() as at_the_end:
        (suite,) = open_suites([job.spec], job.settings.patterns, stores)
        check_suite_options([suite])
        with job.results.claimed():
            at_the_end.callback(_collect, job)
            with recording(Run(), job.results, keep=job.settings.resume), engine.connect() as client:
                choice = choose_image(client, job.image, job.settings.targets)
                announce(job.image.name, choice)
                if choice.needs_gpu:
                    engine.require_gpu_runtime(client)
                cases = suite.obtain(job.settings.in_shard(suite.cases))
                image = choice.existing or build_image(client, job.image.name, choice.recipe, stores)
                log.info("%s", image.describe())
                if choice.needs_gpu:
                    built_for = image.labels.get(Label.ARCHITECTURES, "")
                    cuda_stack.require_architecture(image.name, built_for, host.gpus())
                launch = _launch(job, image, suite.spec, cases, stores, choice.needs_gpu)
        with engine.connect() as client, locked(stores.scratch / "container" / _ALIVE):
            return _run(client, launch, job.results, {case.id for case in cases})


def _reject_bad_usage(job: Job) -> None:
    """Before earlier results are replaced, and before hours go into a build."""
    Policy([*job.settings.tolerances, *job.settings.skips])
    with suppress(MachineError), engine.connect() as client:
        choose_image(client, job.image, job.settings.targets)


def _launch(job: Job, image: Image, spec: str, cases: list[Case], stores: Stores, gpus: bool) -> Launch:
    """The host's modeltests and rule files are mounted over the image's, so an edit needs no new build."""
    scratch, harness = stores.scratch / "container", stores.scratch / "harness"
    scratch.mkdir()
    context.copy_package(harness)
    stores.cache.root.mkdir(parents=True, exist_ok=True)
    settings = replace(job.settings, scratch=None, cache=stores.cache.root, mirror=None, offline=True)
    variables = {name: os.environ[name] for name in _PASSED_IN if name in os.environ}
    variables |= {"HOME": _SCRATCH, "TMPDIR": _SCRATCH, **job.variables}
    variables |= {IMAGE_VARIABLE: image.id, RERUN_VARIABLE: shlex.join(job.rerun)}
    variables[PARENT_LOCK_VARIABLE] = f"{_SCRATCH}/{_ALIVE}"
    read_only = {folder for case in cases for folder in mounts.folders_of(case)}
    read_only |= {*settings.tolerances, *settings.skips, stores.cache.root / zoo.CACHE_KIND}
    if Path(spec).is_absolute():
        read_only.add(Path(spec))
    if spec == zoo.NAME and os.environ.get(zoo.INDEX_VARIABLE):
        variables[zoo.INDEX_VARIABLE] = str(absolute(zoo.index_path()))
        read_only.add(absolute(zoo.index_path()))
    outside_scratch = (path for path in read_only if not path.is_relative_to(stores.scratch))
    return Launch(
        image=image.id,
        command=["modeltests", "run", spec, "-o", str(job.results.path), *settings.arguments()],
        variables=variables,
        mounts=[
            *mounts.bind_mounts(outside_scratch, [job.results.path, stores.cache.root]),
            mounts.bind(scratch, _SCRATCH, read_only=False),
            mounts.bind(harness, _HARNESS, read_only=True),
        ],
        working_directory=_SCRATCH,
        gpus=gpus,
        memory=job.memory,
    )


def _run(client: docker.DockerClient, launch: Launch, results: ResultFolder, expected: set[str]) -> int:
    """The container's exit code counts only if the results that it left say the same."""
    code = run_container(client, launch)
    if code in _EARLY_ENDS:
        return code
    run = results.read()
    if code == run.exit_code:
        with recording(run, results, keep=True):
            if unseen := expected - {result.case for result in run.results}:
                raise MachineError(f"the container did not see {', '.join(sorted(unseen))}. Check links and mounts.")
        return code
    cause = " It was killed, perhaps for want of memory." if code == 137 else ""
    raise MachineError(
        f"the container ended with code {code} before the run was over.{cause} Finished results are in "
        f"{results.journal}: go on with --resume, and add --rebuild if the image is at fault."
    )


def _collect(job: Job) -> None:
    with uninterrupted():
        job.results.copy_to(job.artifacts)
        log.info("Copied the results to %s", job.artifacts.path)
