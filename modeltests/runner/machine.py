"""What this machine can do, as probe workers find it."""

import logging
import os
import platform
import re
from dataclasses import dataclass, field, replace
from typing import Any

from modeltests import __version__
from modeltests.backends import build, host
from modeltests.backends.nvidia_libraries import Gpu
from modeltests.backends.targets import TARGETS, Target, parse_targets
from modeltests.common.errors import MachineError
from modeltests.common.scratch import temporary_folder
from modeltests.common.text import is_secret
from modeltests.results.records import Environment, Status
from modeltests.runner.pool import Pool
from modeltests.runner.tasks import Facts, Survey, TaskFailed, Try

log = logging.getLogger(__name__)

TARGETS_VARIABLE = "MODELTESTS_TARGETS"
_PROBE_LIMIT_S = 300
_SWAYS_RESULTS = re.compile(r"ORT_(?!DISABLE_TELEMETRY)|OMP_|NVIDIA_TF32_|CUBLAS_|CUDA_MODULE_|ALLOW_RELEASED_")


@dataclass(frozen=True)
class Setup:
    """A target as it runs on this machine."""

    target: Target
    environment: Environment
    gpu: Gpu | None = None
    tf32: bool = False
    options: dict[str, str] = field(default_factory=dict)

    @property
    def variant(self) -> dict[str, Any]:
        return {"tf32": self.tf32} if self.target.uses_cuda else {}

    @property
    def device(self) -> str:
        return f"gpu-{self.gpu.uuid}" if self.gpu and self.target.uses_cuda else "cpu"


def survey(pool: Pool, targets: list[Target]) -> Facts:
    """The runtime that workers load. The GPU is left alone if only the CPU was asked for."""
    printed: list[str] = []
    try:
        task = Survey(ask_gpu=targets != [TARGETS["cpu"]])
        facts = pool.call(task, pool.scratch, _PROBE_LIMIT_S, printed, reuse="cpu")
    except TaskFailed as failure:
        cause = (printed[0].strip().splitlines() or [str(failure)])[-1]
        remedy = "It needs numpy, onnx and ONNX Runtime 1.17 or later: install them, or change --python."
        raise MachineError(f"{pool.python} cannot run tests: {cause}. {remedy}") from None
    record = build.image_record()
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
    present = {"cuda": has_gpu, "tensorrt": bool(facts and facts.has_tensorrt)}
    return [target for target in TARGETS.values() if all(present[need] for need in target.needs)]


def has_gpu(facts: Facts | None) -> bool:
    return bool(facts and facts.gpu) or host.has_nvidia_gpu()


def set_up(pool: Pool, facts: Facts, target: Target) -> Setup:
    """Prove that a target works, or raise MachineError with the cause and the remedy."""
    printed: list[str] = []
    try:
        with temporary_folder(pool.scratch, "probe-") as folder:
            reuse = "cpu" if target == TARGETS["cpu"] else None
            trial = pool.call(Try(target, {}), folder, _PROBE_LIMIT_S, printed, reuse=reuse)
    except TaskFailed as failure:
        raise MachineError(f"{target.name} does not work here: {_why(target, facts, failure, printed[0])}") from None
    environment, gpu = _environment(facts), None if target == TARGETS["cpu"] else facts.gpu
    if gpu:
        environment = replace(
            environment,
            gpu=gpu.name,
            compute_capability=f"sm{gpu.capability}",
            driver=host.driver_version(),
            cuda=trial.libraries.get("cuda"),
            cudnn=trial.libraries.get("cudnn"),
            tensorrt=trial.libraries.get("tensorrt"),
        )
    return Setup(target, environment, gpu, trial.tf32)


def _why(target: Target, facts: Facts, failure: TaskFailed, printed: str) -> str:
    """ONNX Runtime names a missing library only in what it prints."""
    pattern = r"with error: (\S+): cannot open shared object|\b(lib\S+): cannot open shared object"
    missing = [found[0] or found[1] for found in re.findall(pattern, f"{printed}\n{failure}")]
    missing = [name for name in dict.fromkeys(missing) if name != "libcuda.so.1"]
    causes, remedies = [], []
    if target.uses_cuda and facts.gpu_problem:
        causes.append(facts.gpu_problem)
        remedies.append("use a machine with an NVIDIA GPU and its driver (in Docker: --gpus all)")
    if "tensorrt" in target.needs and not facts.has_tensorrt:
        causes.append("TensorRT 10 is not installed (libnvinfer.so.10 was not found)")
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


def _environment(facts: Facts) -> Environment:
    record = build.image_record() or build.ImageRecord()
    return Environment(
        onnxruntime=facts.onnxruntime,
        onnxruntime_build=facts.build,
        onnxruntime_branch=record.branch,
        onnxruntime_commit=record.commit,
        onnxruntime_commit_date=record.commit_date,
        image=os.environ.get(build.IMAGE_VARIABLE),
        cpu=host.cpu_name(),
        cpu_count=host.cpu_count(),
        system=f"{platform.system()} {platform.machine()}",
        python=facts.python,
        numpy=facts.numpy,
        onnx=facts.onnx,
        modeltests=__version__,
        variables={
            name: value
            for name, value in sorted(os.environ.items())
            if _SWAYS_RESULTS.match(name) and not is_secret(name, value)
        },
    )
