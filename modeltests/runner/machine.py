"""What this machine can do, as probe workers find it."""

import logging
import os
import platform
import re
from dataclasses import dataclass, replace
from typing import Any, cast

from modeltests.backends import build, host
from modeltests.backends.failures import Failure, TaskFailed
from modeltests.backends.options import for_the_probe, options_for
from modeltests.backends.provider import HOST, Gpu, Provider
from modeltests.backends.registry import TARGETS, parse_targets, provider_of
from modeltests.backends.session import Registration
from modeltests.backends.targets import CPU, Target
from modeltests.builds import variables
from modeltests.common.cache import Cache
from modeltests.common.errors import MachineError
from modeltests.common.scratch import temporary_folder
from modeltests.common.version import __version__
from modeltests.options.keywords import check_timing_mode
from modeltests.options.settings import Settings
from modeltests.results.records import CustomOps, Environment
from modeltests.runner import plugins
from modeltests.worker.parent.pool import Need, Pool
from modeltests.worker.tasks import Facts, LoadCustomOps, Survey, Try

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
    plugin: Registration | None = None
    writes_context: bool = False  # whether its models are checked as EPContext models too
    ran_matmul: bool = True  # whether its provider ran the probe's MatMul

    @property
    def provider(self) -> Provider:
        return provider_of(self.target)

    @property
    def device(self) -> str:
        """The name that its device is locked under."""
        return self.provider.device(self.gpu)

    @property
    def on_gpu(self) -> bool:
        return self.device != HOST


def survey(pool: Pool, targets: list[Target], cache: Cache | None = None) -> Facts:
    """Ask a worker which runtime it has, once for a pool. A run on the CPU alone leaves GPUs and plugins alone."""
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
        raise MachineError(f"{pool.build.name} cannot run tests: {cause}. {remedy}") from None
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
    facts = replace(facts, custom_ops=[_load_custom_ops(pool, given) for given in pool.custom_ops])
    pool.surveys[with_gpu] = facts = replace(facts, plugins=plugins.load_all(pool) if with_gpu else [])
    return facts


def _load_custom_ops(pool: Pool, given: str) -> CustomOps:
    try:
        return pool.call(LoadCustomOps(given), pool.scratch, _PROBE_LIMIT_S, [], need=Need.FRESH)
    except TaskFailed as failure:
        remedy = "" if failure.harmless else " Check that it exports RegisterCustomOps, and suits this ONNX Runtime."
        raise MachineError(f"--custom-ops {given} does not work here: {str(failure).rstrip('.')}.{remedy}") from None


def default_targets(facts: Facts | None, has_gpu: bool) -> list[Target]:
    """Choose the targets of a run with no `-e`: its plugins', an image's own, or all that the machine can run."""
    if facts and facts.plugins:
        return plugins.targets_of(facts.plugins)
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
    if settings.measure_timing_cache and not any(provider_of(target).caches_engines for target in targets):
        raise MachineError("--measure-timing-cache needs TensorRT and a GPU. 'modeltests doctor' says what is missing.")
    check_timing_mode(settings, targets)
    setups = [set_up(pool, facts, target, settings) for target in targets]
    if settings.ep_context and not any(setup.writes_context for setup in setups):
        raise MachineError("--ep-context on needs a provider that compiles, and this run has none. Add one to -e.")
    return setups


def set_up(pool: Pool, facts: Facts, target: Target, settings: Settings) -> Setup:
    """Prove that a target works, or raise MachineError with the cause and the remedy."""
    printed: list[str] = []
    options = for_the_probe(target, options_for(target, settings.options))
    provider = provider_of(target)
    gpu, plugin = provider.gpu(facts.gpus, options), plugins.plugin_for(target, facts.plugins)
    context = bool(plugin) if settings.ep_context is None else settings.ep_context and target.provider != CPU
    if plugin:
        gpu = plugins.chosen_device(plugin, target, options).gpu or gpu
    try:
        with temporary_folder(pool.scratch, "probe-") as folder, pool.lock.shared(provider.device(gpu)):
            task = Try(target, options, settings.tf32 is not False, plugin.registration if plugin else None, context)
            need = Need.FRESH if provider.compiles else Need.ANY
            trial = pool.call(task, folder, _PROBE_LIMIT_S, printed, target, need)
    except TaskFailed as failure:
        raise MachineError(f"{target.name} does not work here: {_why(target, facts, failure, printed[0])}") from None
    environment = replace(_environment(facts, pool.build.image), plugin=plugin.build if plugin else None)
    if gpu := trial.gpu or gpu:
        gpu = as_cuda_knows(gpu, facts)
        environment = replace(
            environment,
            gpu=gpu.name,
            compute_capability=f"sm{gpu.capability}" if gpu.capability else None,
            driver=host.driver_version() if gpu.capability else gpu.driver or None,
            **cast(Any, trial.libraries),
        )
    tf32 = trial.tf32
    if provider.compiles and settings.tf32 is not False:  # it picks the fastest kernels, so the probe's may be in FP32
        tf32 = tf32 or provider.expects_tf32(gpu, None)
    if provider.has_tf32 and settings.tf32 not in (None, tf32):
        found = "on" if tf32 else "off"
        log.warning("%s: a probe shows that TF32 is %s despite --tf32, and the results say so", target.name, found)
    writes_context = trial.writes_context or (context and not trial.took_it)  # it may take other models
    return Setup(target, environment, gpu, tf32, host.name(), task.plugin, writes_context, trial.took_it)


def as_cuda_knows(gpu: Gpu, facts: Facts) -> Gpu:
    """Give a GPU its compute capability and its memory, if it is one of CUDA's too."""
    return gpu if gpu.capability else next((known for known in facts.gpus if known.uuid == gpu.uuid), gpu)


def _why(target: Target, facts: Facts, failure: TaskFailed, printed: str) -> str:
    """Explain a failed probe. ONNX Runtime names a missing library only in what it prints."""
    pattern = r"with error: (\S+): cannot open shared object|\b(lib\S+): cannot open shared object"
    missing = [found[0] or found[1] for found in re.findall(pattern, f"{printed}\n{failure}")]
    found = provider_of(target).obstacles(
        facts.gpu_problem, target.provider in facts.installed, [*dict.fromkeys(missing)]
    )
    if failure.kind is Failure.NO_PROVIDER:
        offered = "".join(f"; {each.given} offers {', '.join(each.providers)}" for each in facts.plugins)
        found.append((f"{failure}{offered}", "install a build that has it, or name one with --python or --plugin"))
    said = [line.rstrip(".") for line in printed.splitlines() if "[E:" in line or "[W:" in line]
    unknown = ". ".join([str(failure), *said[:2]]), provider_of(target).remedy(f"{printed}\n{failure}")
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
        custom_ops=facts.custom_ops,
    )
