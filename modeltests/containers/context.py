"""Lay out the build directory: all that a Dockerfile copies, with the arguments and labels that go with it."""

import importlib.metadata
import logging
import shutil
from dataclasses import dataclass
from pathlib import Path

import psutil
from packaging.requirements import Requirement

from modeltests.backends import host
from modeltests.backends.build import ImageRecord
from modeltests.common.codec import digest, to_json
from modeltests.common.errors import UserError
from modeltests.common.files import sha256
from modeltests.containers import cuda_stack
from modeltests.containers.cuda_arguments import cuda_arguments
from modeltests.containers.image import FORMAT, Label
from modeltests.containers.recipe import GPU_DOCKERFILE, PARSER_REPOSITORY, PINNED, Recipe
from modeltests.containers.source import check_out, replace_eigen_archive

log = logging.getLogger(__name__)

_PACKAGE = Path(__file__).parents[1]
BYTES_A_JOB = 6 * 10**9  # nvcc's peak on the largest kernels
_NOT_IN_AN_IMAGE = ("onnxruntime", "docker", "sqlalchemy", "pymysql", "pip")
_FIRST_FOR_NUMPY_2 = (1, 19)


@dataclass(frozen=True)
class Context:
    """A build directory, with what `docker build` must be told about it."""

    folder: Path
    stage: str
    arguments: dict[str, str]
    labels: dict[str, str]
    cuda_major: str = ""  # empty if the image has no CUDA, or its Dockerfile chooses one by itself


def requirements() -> list[str]:
    """List what modeltests needs in an image, less ONNX Runtime: the build under test must be the only one."""
    needed = map(Requirement, importlib.metadata.requires("modeltests") or [])
    return [str(need) for need in needed if not need.marker and not need.name.lower().startswith(_NOT_IN_AN_IMAGE)]


def copy_package(destination: Path) -> None:
    """Copy the source of this modeltests, with the files that it links to."""
    shutil.copytree(_PACKAGE, destination, ignore=shutil.ignore_patterns("__pycache__"), copy_function=shutil.copy)


def lay_out(recipe: Recipe, folder: Path, base_image_id: str | None = None, base_cuda: str = "") -> Context:
    """Fill an empty folder with all that a recipe's build needs, checking out ONNX Runtime if it is compiled.

    `base_cuda` is the version of CUDA in the recipe's own base image, if that is known.
    """
    (folder / "Dockerfile").write_text(recipe.dockerfile_text())
    (folder / "wheels").mkdir()
    labels = {Label.FORMAT: str(FORMAT), Label.RECIPE: to_json(recipe.stored())}
    arguments, record, cuda_major = {}, ImageRecord(), ""
    if recipe.wheel:
        cuda_major = cuda_stack.wheels_cuda_major(recipe.wheel)
        shutil.copy(recipe.wheel, folder / "wheels")
        labels[Label.WHEEL_HASH] = sha256(recipe.wheel)
        arguments["ONNXRUNTIME_WHEEL"] = version_text = recipe.wheel.name
    elif recipe.release:
        arguments["ONNXRUNTIME_RELEASE"] = version_text = recipe.release
    else:
        log.info("Fetching %s from %s", recipe.branch, recipe.repository)
        commit = check_out(recipe.repository, recipe.branch, folder / "source")
        if not (folder / "source/build.sh").is_file():
            remedy = "Name a repository of ONNX Runtime."
            raise UserError(f"{recipe.repository}: '{recipe.branch}' has no build.sh. {remedy}")
        replace_eigen_archive(folder / "source")
        record = ImageRecord(branch=recipe.branch, commit=commit.sha, commit_date=commit.date)
        labels |= {Label.BRANCH: recipe.branch, Label.COMMIT: commit.sha, Label.COMMIT_DATE: commit.date}
        arguments["ONNXRUNTIME_COMMIT_ID"] = commit.sha  # so that no cached layer serves another commit
        arguments["BUILD_JOBS"] = str(max(1, min(host.cpu_count(), psutil.virtual_memory().total // BYTES_A_JOB)))
        version_text = "".join(path.read_text() for path in folder.glob("source/VERSION_NUMBER"))
    version = cuda_stack.version_of(version_text)
    if recipe.base_image:
        arguments |= dict.fromkeys(["BASE_IMAGE", "BUILD_IMAGE"], recipe.base_image)
    if recipe.for_gpu:
        arguments |= cuda_arguments(recipe, version, cuda_major, base_cuda)
        shutil.copy(Path(__file__).with_name("install_tensorrt.py"), folder)
    arguments |= recipe.build_args
    _add_tensorrt_parts(recipe, folder, arguments, labels)
    if "CMAKE_CUDA_ARCHITECTURES" in arguments:
        labels[Label.ARCHITECTURES] = arguments["CMAKE_CUDA_ARCHITECTURES"]

    pins = ["numpy<2"] if version and version < _FIRST_FOR_NUMPY_2 else []
    (folder / "requirements.txt").write_text("\n".join([*requirements(), *pins]))
    copy_package(folder / "harness/src/modeltests")
    (folder / "harness/image.json").write_text(to_json(record))
    labels[Label.REQUIREMENTS] = digest(requirements())
    # Our own code is left out: runs mount the checkout's over it, so an edit is no reason to compile again.
    labels[Label.INPUTS] = digest([labels, arguments, recipe.dockerfile_text(), base_image_id])
    cuda = arguments.get("CUDA_IMAGE_VERSION", "") if "CUDA_IMAGE_VERSION" in recipe.dockerfile_text() else ""
    stage = "from-source" if recipe.from_source else "prebuilt"
    return Context(folder, stage, arguments, labels, cuda.partition(".")[0])


def _add_tensorrt_parts(recipe: Recipe, folder: Path, arguments: dict[str, str], labels: dict[str, str]) -> None:
    (folder / "tensorrt").mkdir()
    if recipe.tensorrt_archive:
        if "COPY tensorrt " not in recipe.dockerfile_text():
            raise UserError(f"{recipe.dockerfile} cannot install a TensorRT archive. Use {GPU_DOCKERFILE}.")
        shutil.copy(recipe.tensorrt_archive, folder / "tensorrt/tensorrt.tar.gz")
        labels[Label.TENSORRT_HASH] = sha256(recipe.tensorrt_archive)
    if recipe.oss_parser:
        if not (recipe.from_source and recipe.for_gpu):
            raise UserError(f"--oss-parser is compiled into ONNX Runtime. Build a branch, with {GPU_DOCKERFILE}.")
        flags = [arguments.get("BUILD_FLAGS", ""), "--use_tensorrt_oss_parser"]
        if recipe.oss_parser != PINNED:  # CMake then takes this folder in place of its own download
            labels[Label.PARSER] = check_out(PARSER_REPOSITORY, recipe.oss_parser, folder / "source/onnx-tensorrt").sha
            flags.append("--cmake_extra_defines FETCHCONTENT_SOURCE_DIR_ONNX_TENSORRT=/onnxruntime/onnx-tensorrt")
        arguments["BUILD_FLAGS"] = " ".join(flags).strip()
