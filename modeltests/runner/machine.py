"""What this machine can do, as probe workers find it."""

import logging
import os
import platform
import re
from dataclasses import dataclass, replace

from modeltests import __version__
from modeltests.backends import build, host
from modeltests.backends.cuda.driver import Gpu
from modeltests.backends.options import for_the_probe, options_for
from modeltests.backends.targets import CPU, CUDA, NATIVE, TARGETS, TENSORRT, Target, parse_targets
from modeltests.common.cache import Cache
from modeltests.common.errors import MachineError
from modeltests.common.scratch import temporary_folder
from modeltests.results.records import Environment, Status
from modeltests.runner.processes import locks, variables
from modeltests.runner.processes.pool import Need, Pool
from modeltests.runner.settings import Settings
from modeltests.runner.tasks import Facts, Survey, TaskFailed, Try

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
    def device(self) -> str:
        return _device(self.target, self.gpu)


def _device(target: Target, gpu: Gpu | None) -> str:
    """As the gate knows it."""
    return f"gpu-{gpu.uuid}" if gpu and target.uses_cuda else locks.CPU


def survey(pool: Pool, targets: list[Target], cache: Cache | None = None) -> Facts:
    """The runtime that workers load. The GPU is left alone if only the CPU was asked for."""
    printed: list[str] = []
    try:
        task = Survey(targets != [TARGETS["cpu"]], cache.root / "builds" if cache else None)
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
    return facts


def default_targets(facts: Facts | None, has_gpu: bool) -> list[Target]:
    """An image's own targets; else the CPU, and whatever else the machine has the parts for."""
    if named := parse_targets([os.environ.get(TARGETS_VARIABLE, "")]):
        return named
    present = {
        CPU: True,
        CUDA: has_gpu,
        TENSORRT: has_gpu and facts and facts.has_tensorrt,
        NATIVE: has_gpu and facts and facts.has_tensorrt_package,
    }
    return [target for target in TARGETS.values() if present[target.provider]]


def has_gpu(facts: Facts | None) -> bool:
    return bool(facts and facts.gpu) or host.has_nvidia_gpu()


def set_up_all(pool: Pool, facts: Facts, settings: Settings) -> list[Setup]:
    targets = settings.targets or default_targets(facts, has_gpu(facts))
    if settings.measure_timing_cache and not any(target.builds_engines for target in targets):
        raise MachineError("--measure-timing-cache needs TensorRT and a GPU. 'modeltests doctor' says what is missing.")
    return [set_up(pool, facts, target, settings) for target in targets]


def set_up(pool: Pool, facts: Facts, target: Target, settings: Settings) -> Setup:
    """Prove that a target works, or raise MachineError with the cause and the remedy."""
    printed: list[str] = []
    options = for_the_probe(target, options_for(target, settings.options))
    number = int(options.get("device_id", 0)) if target.uses_cuda else 0
    device = _device(target, facts.gpus[number] if number < len(facts.gpus) else None)
    try:
        with temporary_folder(pool.scratch, "probe-") as folder, pool.gate.shared(device):
            task = Try(target, options, allow_tf32=settings.tf32 is not False)
            need = Need.FRESH if target.builds_engines else Need.ANY
            trial = pool.call(task, folder, _PROBE_LIMIT_S, printed, target, need)
    except TaskFailed as failure:
        raise MachineError(f"{target.name} does not work here: {_why(target, facts, failure, printed[0])}") from None
    environment, gpu = (
        _environment(facts, pool.launcher.image),
        None if target.provider == CPU else trial.gpu or facts.gpu,
    )
    if gpu:
        environment = replace(
            environment,
            gpu=gpu.name,
            compute_capability=f"sm{gpu.capability}",
            driver=host.driver_version(),
            cuda=trial.libraries.get("cuda"),
            cublas=trial.libraries.get("cublas"),
            cudnn=trial.libraries.get("cudnn"),
            tensorrt=trial.libraries.get("tensorrt"),
        )
    if target.uses_cuda and settings.tf32 not in (None, trial.tf32):
        found = "on" if trial.tf32 else "off"
        log.warning("%s: a probe shows that TF32 is %s despite --tf32, and the results say so", target.name, found)
    return Setup(target, environment, gpu, trial.tf32, host.name())


def _why(target: Target, facts: Facts, failure: TaskFailed, printed: str) -> str:
    """ONNX Runtime names a missing library only in what it prints."""
    pattern = r"with error: (\S+): cannot open shared object|\b(lib\S+): cannot open shared object"
    missing = [found[0] or found[1] for found in re.findall(pattern, f"{printed}\n{failure}")]
    missing = [name for name in dict.fromkeys(missing) if name != "libcuda.so.1"]
    causes, remedies = [], []
    if target.uses_cuda and facts.gpu_problem:
        causes.append(facts.gpu_problem)
        remedies.append("use a machine with an NVIDIA GPU and its driver (in Docker: --gpus all)")
    if target.builds_engines and not (facts.has_tensorrt_package if target.provider == NATIVE else facts.has_tensorrt):
        piece = "the Python package 'tensorrt'" if target.provider == NATIVE else "libnvinfer.so.10"
        causes.append(f"TensorRT 10 is not installed ({piece} was not found)")
        remedies.append("install TensorRT (the 'tensorrt' extra)")
    if missing := [name for name in missing if facts.has_tensorrt or not name.startswith("libnv")]:
        causes.append(f"these libraries are missing: {', '.join(missing)}")
        remedies.append("install the CUDA libraries (the 'gpu' extra)" if target.uses_cuda else "install them")
    if "has no" in str(failure) and failure.status is Status.FALLBACK:
        causes.append(str(failure))
        remedies.append("install a build that has it, or name one with --python")
    if not causes:
        said = [line for line in printed.splitlines() if "[E:" in line or "[W:" in line]
        causes.append(". ".join([str(failure), *said[:2]]))
        remedies.append("check that the driver and the libraries suit this build of ONNX Runtime")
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
