"""What this machine can do, as probe workers find it."""

import logging
import os
import platform
import re
from dataclasses import dataclass, replace
from typing import Any, cast

from modeltests import __version__
from modeltests.backends import build, host
from modeltests.backends.failures import Failure, TaskFailed
from modeltests.backends.options import for_the_probe, options_for
from modeltests.backends.provider import Gpu, Provider
from modeltests.backends.registry import TARGETS, parse_targets, provider_of
from modeltests.backends.targets import Target
from modeltests.common.cache import Cache
from modeltests.common.errors import MachineError
from modeltests.common.scratch import temporary_folder
from modeltests.options.settings import Settings
from modeltests.results.records import Environment
from modeltests.runner.processes import variables
from modeltests.runner.processes.pool import Need, Pool
from modeltests.runner.tasks import Facts, Survey, Try

log = logging.getLogger(__name__)

TARGETS_VARIABLE = "MODELTESTS_TARGETS"
_PROBE_LIMIT_S = 300


@dataclass(frozen=True)
class Setup:
    """A target as it runs on this machine."""

    target: Target
    environment: Environment
    gpu: Gpu | None = None
    tf32: bool = False
    machine: str | None = None

    @property
    def provider(self) -> Provider:
        return provider_of(self.target)

    @property
    def device(self) -> str:
        """The name that its device is locked under."""
        return self.provider.device(self.gpu)


def survey(pool: Pool, targets: list[Target], cache: Cache | None = None) -> Facts:
    """Ask a worker which runtime it has, once for a pool. The GPU is left alone if only the CPU was asked for."""
    with_gpu = targets != [TARGETS["cpu"]]
    if known := pool.surveys.get(True) or pool.surveys.get(with_gpu):
        return known
    printed: list[str] = []
    try:
        task = Survey(with_gpu, cache.root / "builds" if cache else None)
        facts = pool.call(task, pool.scratch, _PROBE_LIMIT_S, printed)
    except TaskFailed as failure:
        cause = (printed[0].strip().splitlines() or [str(failure)])[-1]
        remedy = "It needs numpy, onnx and ONNX Runtime 1.17 or later: install them, or name another interpreter."
        raise MachineError(f"{pool.launcher.name} cannot run tests: {cause}. {remedy}") from None
    record = facts.image
    if record and record.build != facts.build:
        raise MachineError(
            f"the ONNX Runtime in {facts.location} ({facts.onnxruntime}) is not the build that this image was "
            f"made with ({', '.join(record.packages)}). Something replaced it: rebuild the image, and install "
            "no other onnxruntime package over it."
        )
    if len(facts.packages) > 1:
        log.warning(
            "%s share one folder, so the build under test may be a mix. Uninstall them all, then install one.",
            " and ".join(facts.packages),
        )
    pool.surveys[with_gpu] = facts
    return facts


def default_targets(facts: Facts | None, has_gpu: bool) -> list[Target]:
    """Choose the targets of a run with no `-e`: an image's own, or else all that the machine has the parts for."""
    if named := parse_targets([os.environ.get(TARGETS_VARIABLE, "")]):
        return named
    installed = facts.installed if facts else []
    return [
        target for target in TARGETS.values() if provider_of(target).is_default(has_gpu, target.provider in installed)
    ]


def has_gpu(facts: Facts | None) -> bool:
    """Say whether this machine has an NVIDIA GPU, even one that does not work."""
    return bool(facts and facts.gpu) or host.has_nvidia_gpu()


def set_up_all(pool: Pool, facts: Facts, settings: Settings) -> list[Setup]:
    """Prove that each target of the run works, or raise MachineError."""
    targets = settings.targets or default_targets(facts, has_gpu(facts))
    if settings.measure_timing_cache and not any(provider_of(target).compiles for target in targets):
        raise MachineError("--measure-timing-cache needs TensorRT and a GPU. 'modeltests doctor' says what is missing.")
    return [set_up(pool, facts, target, settings) for target in targets]


def set_up(pool: Pool, facts: Facts, target: Target, settings: Settings) -> Setup:
    """Prove that a target works, or raise MachineError with the cause and the remedy."""
    printed: list[str] = []
    options = for_the_probe(target, options_for(target, settings.options))
    provider = provider_of(target)
    gpu = provider.gpu(facts.gpus, options)
    try:
        with temporary_folder(pool.scratch, "probe-") as folder, pool.lock.shared(provider.device(gpu)):
            task = Try(target, options, allow_tf32=settings.tf32 is not False)
            need = Need.FRESH if provider.compiles else Need.ANY
            trial = pool.call(task, folder, _PROBE_LIMIT_S, printed, target, need)
    except TaskFailed as failure:
        raise MachineError(f"{target.name} does not work here: {_why(target, facts, failure, printed[0])}") from None
    environment, gpu = _environment(facts, pool.launcher.image), trial.gpu or gpu
    if gpu:
        environment = replace(
            environment,
            gpu=gpu.name,
            compute_capability=f"sm{gpu.capability}",
            driver=host.driver_version(),
            **cast(Any, trial.libraries),
        )
    if provider.has_tf32 and settings.tf32 not in (None, trial.tf32):
        found = "on" if trial.tf32 else "off"
        log.warning("%s: a probe shows that TF32 is %s despite --tf32, and the results say so", target.name, found)
    return Setup(target, environment, gpu, trial.tf32, host.name())


def _why(target: Target, facts: Facts, failure: TaskFailed, printed: str) -> str:
    """Explain a failed probe. ONNX Runtime names a missing library only in what it prints."""
    pattern = r"with error: (\S+): cannot open shared object|\b(lib\S+): cannot open shared object"
    missing = [found[0] or found[1] for found in re.findall(pattern, f"{printed}\n{failure}")]
    found = provider_of(target).obstacles(
        facts.gpu_problem, target.provider in facts.installed, [*dict.fromkeys(missing)]
    )
    if failure.kind is Failure.NO_PROVIDER:
        found.append((str(failure), "install a build that has it, or name one with --python"))
    said = [line for line in printed.splitlines() if "[E:" in line or "[W:" in line]
    unknown = (
        ". ".join([str(failure), *said[:2]]),
        "check that the driver and the libraries suit this build of ONNX Runtime",
    )
    problems = facts.library_problems.get(target.provider, [])
    if not found and (target.provider in facts.installed or not problems):  # libraries that are there may be innocent
        found = [unknown]
    causes, remedies = zip(*found, *problems, strict=True)
    return f"{'; '.join(causes)}. To mend it, {', and '.join(remedies)}; or leave it out with -e."


def _environment(facts: Facts, image: str | None) -> Environment:
    record = facts.image or build.ImageRecord()
    return Environment(
        onnxruntime=facts.onnxruntime,
        onnxruntime_build=facts.build,
        onnxruntime_branch=record.branch,
        onnxruntime_commit=record.commit,
        onnxruntime_commit_date=record.commit_date,
        image=image or os.environ.get(build.IMAGE_VARIABLE),
        cpu=host.cpu_name(),
        cpu_count=host.cpu_count(),
        system=f"{platform.system()} {platform.machine()}",
        python=facts.python,
        numpy=facts.numpy,
        onnx=facts.onnx,
        modeltests=__version__,
        variables=variables.recorded(),
    )
