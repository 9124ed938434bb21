"""The checks that come before a build, which takes hours. Each finds a problem only where it is sure of one."""

import logging
import os
import shlex
import shutil
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any

import docker
import tomllib
from docker.errors import APIError

from modeltests.backends import host
from modeltests.common.errors import MachineError, UserError
from modeltests.common.text import gigabytes
from modeltests.containers import base_images, cuda_stack, engine, registry, tensorrt_packages
from modeltests.containers.context import BYTES_A_JOB, Context
from modeltests.containers.image import Label, find_image
from modeltests.containers.recipe import Recipe

log = logging.getLogger(__name__)

NAMES = ("gpu-runtime", "downloads", "driver", "architectures", "memory", "disk", "tensorrt")
OLDEST_DRIVERS = {"11": 450, "12": 525, "13": 580}  # for each major version of CUDA
_LEAST_FOR_CPU_COMPILE = 2 << 30
# Low estimates of what a build writes to Docker's disk.
_PYTHON_BYTES, _COMPILE_BYTES, _CUDA_COMPILE_BYTES, _TENSORRT_BYTES, _CUDA_IMAGE_BYTES = 0.5e9, 4e9, 8e9, 3e9, 5e9
_CONTAINERD_CONFIG, _CONTAINERD_ROOT = Path("/etc/containerd/config.toml"), "/var/lib/containerd"


class Checks:
    """The problems that one command's checks have found, to be reported together."""

    def __init__(self, skipped: Collection[str] = ()) -> None:
        self._skipped = skipped
        self.problems: list[str] = []

    def make(self, name: str, check: Callable[[], object]) -> None:
        """Run a check, unless the user skips it, and keep the MachineError that it raises."""
        if name not in self._skipped:
            try:
                with engine.explained():
                    check()
            except MachineError as error:
                self.problems.append(f"[{name}] {error}")

    def require_passed(self, *others: UserError) -> None:
        """Raise one MachineError that lists every problem so far, and these others."""
        if self.problems:
            found = [*self.problems, *map(str, others)]
            self.problems = []
            raise MachineError(
                "this machine is not ready for the job:\n"
                + "".join(f"- {problem}\n" for problem in found)
                + "If a check is wrong about this machine, pass --skip-check with the name in its brackets."
            )


def check_build(checks: Checks, client: docker.DockerClient, recipe: Recipe, context: Context, *, on_gpu: bool) -> None:
    """Check what a build needs. `on_gpu` says that the image is to run on this machine's GPU."""
    if on_gpu and recipe.for_gpu:
        checks.make("driver", lambda: require_driver(recipe, context))
        checks.make("architectures", lambda: require_architectures(context))
    checks.make("memory", lambda: require_memory(client.info().get("MemTotal"), recipe, context))
    checks.make("disk", lambda: require_disk(client, recipe, context))
    if recipe.for_gpu and not recipe.tensorrt_archive:
        checks.make("tensorrt", lambda: _require_tensorrt(client, recipe, context, pull=not checks.problems))
    if on_gpu and not checks.problems:
        checks.make("gpu-runtime", lambda: _require_base_image_starts(client, recipe, context))


def _require_base_image_starts(client: docker.DockerClient, recipe: Recipe, context: Context) -> None:
    """Raise MachineError if the base image is refused a GPU. Each of NVIDIA's declares the drivers that it accepts."""
    image = base_images.names(recipe, context.arguments).get("BASE_IMAGE")
    if not image:
        return
    if not find_image(client, image):
        registry.pull(client, image)
    try:
        engine.start_with_gpus(client, image, "true")
    except APIError as error:
        raise MachineError(
            f"the base image {image} does not start with a GPU: {error.explanation}. "
            "Upgrade NVIDIA's driver, or pass a --base-image with an older CUDA."
        ) from error


def require_driver(recipe: Recipe, context: Context) -> None:
    """Raise MachineError if NVIDIA's driver is too old for the image's CUDA."""
    cuda, driver = context.cuda_major, host.driver_version()
    if not driver or int(driver.partition(".")[0]) >= OLDEST_DRIVERS.get(cuda, 0):
        return
    remedy = "Upgrade the driver"
    if int(driver.partition(".")[0]) >= OLDEST_DRIVERS["12"]:
        remedy += ", or build for CUDA 12 with --cuda 12"
        if recipe.own_base:
            remedy += " and a --base-image for it"
        if not recipe.from_source:
            remedy += " and a --wheel for it"
    raise MachineError(
        f"the image's CUDA {cuda} needs NVIDIA's driver {OLDEST_DRIVERS[cuda]} or later, and this one is {driver}. "
        f"{remedy}."
    )


def require_architectures(context: Context) -> None:
    """Raise MachineError if the image would run on none of this machine's GPUs."""
    if not (gpus := host.gpus()):
        return
    own, wanted = f"this {gpus[0].name} is sm{gpus[0].capability}", context.labels.get(Label.ARCHITECTURES, "")
    if context.cuda_major == "13" and all(gpu.capability < cuda_stack.OLDEST_FOR_CUDA_13 for gpu in gpus):
        raise MachineError(f"{own}, which CUDA 13 has dropped. Build a branch with --cuda 12.")
    if not cuda_stack.runs_on(wanted, gpus):
        remedy = f"Pass --cuda-arch {shlex.quote(cuda_stack.architectures_for(gpus))}."
        raise MachineError(f"the image would be compiled for the architectures {wanted}, and {own}. {remedy}")


def require_memory(total: int | None, recipe: Recipe, context: Context) -> None:
    """Raise MachineError if the engine's `total` bytes cannot hold one compile job. Warn if they cannot hold all."""
    if not (total and recipe.from_source):
        return
    least, jobs = BYTES_A_JOB if recipe.for_gpu else _LEAST_FOR_CPU_COMPILE, context.arguments["BUILD_JOBS"]
    has = f"about {gigabytes(least)} of memory, and Docker has {gigabytes(total)}"
    if total < least:
        raise MachineError(f"one compile job needs {has}. Give it more, or use --release or --wheel.")
    if jobs.isdecimal() and int(jobs) * least > total:
        log.warning("each of the %s compile jobs may need %s. Consider --build-arg BUILD_JOBS=N.", jobs, has)


def require_disk(client: docker.DockerClient, recipe: Recipe, context: Context) -> None:
    """Raise MachineError if Docker's disk is too small for the build. Warn if it cannot be seen from here."""
    needed = _PYTHON_BYTES
    if recipe.from_source:
        needed += _COMPILE_BYTES
    if recipe.for_gpu:
        absent = {
            name for name in base_images.names(recipe, context.arguments).values() if not find_image(client, name)
        }
        needed += _CUDA_IMAGE_BYTES * len(absent)
        if recipe.from_source:
            needed += _TENSORRT_BYTES + _CUDA_COMPILE_BYTES
    info = client.info()
    unchecked = f"Docker's disk is not checked, and the build needs at least {gigabytes(needed)} there"
    if info.get("Name") != os.uname().nodename:
        log.warning("%s: the engine is on another machine, or in a virtual one.", unchecked)
        return
    try:
        root, setting = _image_store(info)
        free = shutil.disk_usage(root).free
    except (OSError, tomllib.TOMLDecodeError) as error:
        log.warning("%s: %s", unchecked, error)
        return
    if free < needed:
        raise MachineError(
            f"{root}: the build needs at least {gigabytes(needed)} there, and {gigabytes(free)} is free. "
            f"Delete old images with `modeltests clean --images GLOB`, or move {setting} to a larger disk."
        )


def _image_store(info: dict[str, Any]) -> tuple[str, str]:
    """Return the folder that holds the engine's images, and the name of the setting that chooses it."""
    started_by_docker = "/docker/containerd/" in info.get("Containerd", {}).get("Address", "")
    if "io.containerd.snapshotter" not in str(info.get("DriverStatus")) or started_by_docker:
        return info["DockerRootDir"], "Docker's data-root"
    config = tomllib.loads(_CONTAINERD_CONFIG.read_text()) if _CONTAINERD_CONFIG.exists() else {}
    return config.get("root", _CONTAINERD_ROOT), f"the root in {_CONTAINERD_CONFIG}"


def _require_tensorrt(client: docker.DockerClient, recipe: Recipe, context: Context, *, pull: bool) -> None:
    """Try TensorRT's installation in each base image. They are large, so one that is missing waits for `pull`."""
    packages = tensorrt_packages.packages_in(recipe.dockerfile_text())
    for argument, image in base_images.names(recipe, context.arguments).items():
        if argument not in packages:
            continue
        if not find_image(client, image):
            if not pull:
                log.info("TensorRT's packages will be checked once %s has been pulled.", image)
                return
            registry.pull(client, image)
        version = context.arguments["TENSORRT_PACKAGE_VERSION"]
        tensorrt_packages.require(client, recipe, image, version, packages[argument])
