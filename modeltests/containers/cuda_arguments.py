"""Choose a GPU image's CUDA, TensorRT and architectures, as the arguments of its Dockerfile."""

import re

from modeltests.backends import host
from modeltests.common.errors import MachineError, UserError
from modeltests.containers import base_images, cuda_stack
from modeltests.containers.recipe import Recipe


def cuda_arguments(recipe: Recipe, version: tuple[int, int] | None, wheels_cuda: str, base_cuda: str) -> dict[str, str]:
    """Follow the CUDA in the base image, else --cuda, else the wheel's, else the usual one for this `version`."""
    named = base_images.cuda_in_name(recipe.own_base or "")
    in_image = base_cuda or named or recipe.build_args.get("CUDA_IMAGE_VERSION", "")
    _require_agreement(recipe, version, _major(in_image), wheels_cuda)
    major = _major(in_image) or recipe.cuda or wheels_cuda
    stack = cuda_stack.stack_for(version, major)
    if not (stack or recipe.own_base or (in_image and cuda_stack.stack_for(version))):
        raise UserError(
            "this ONNX Runtime needs an older CUDA or cuDNN than the default images have. "
            "Pass --base-image with an image that holds its CUDA, cuDNN and TensorRT, and Python 3.11 or later."
        )
    stack = stack or cuda_stack.STACKS[-1]
    cuda = in_image or stack.cuda
    arguments = {"CUDA_IMAGE_VERSION": cuda, "TENSORRT_PACKAGE_VERSION": _apt_version(recipe, stack, _major(cuda))}
    if recipe.from_source:
        if _major(cuda) == "13" and version and version < cuda_stack.FIRST_ORT_FOR_CUDA_13:
            remedy = "Choose a base image with CUDA 12" if in_image else "Pass --cuda 12"
            raise UserError(
                f"ONNX Runtime compiles with CUDA 13 from 1.24 on, and this is {_dotted(version)}. {remedy}."
            )
        arguments["CMAKE_CUDA_ARCHITECTURES"] = _architectures(recipe, version, cuda, assumed=not major)
    return arguments


def _major(version: str) -> str:
    return version.partition(".")[0]


def _dotted(version: tuple[int, int]) -> str:
    return f"{version[0]}.{version[1]}"


def _require_agreement(recipe: Recipe, version: tuple[int, int] | None, in_image: str, wheels_cuda: str) -> None:
    """Refuse a --cuda that the base image, the wheel or the release contradicts."""
    usual = recipe.release and "PIP_INDEX_URL" not in recipe.build_args and cuda_stack.stack_for(version)
    found = {
        "the base image has": (in_image, "Leave out --cuda, or choose another image."),
        "the wheel was built for": (wheels_cuda, "Leave out --cuda, or choose another wheel."),
        "that release was built for": (
            usual and _major(usual.cuda),
            "Compile its tag with --branch, or pass a --wheel.",
        ),
    }
    for subject, (major, remedy) in found.items():
        if recipe.cuda and major and major != recipe.cuda:
            raise UserError(f"--cuda {recipe.cuda}: {subject} CUDA {major}. {remedy}")


def _apt_version(recipe: Recipe, stack: cuda_stack.Stack, major: str) -> str:
    """Return apt's version of TensorRT. A bare one such as 10.9 means its newest package for the image's CUDA."""
    wanted = recipe.tensorrt or (stack.tensorrt if _major(stack.cuda) == major else stack.tensorrt.partition("-")[0])
    if not re.fullmatch(r"[0-9.]+", wanted):
        return wanted
    if not wanted.startswith("10") and not recipe.own_base:
        raise UserError(f"TensorRT {wanted}: the image installs TensorRT 10. Pass a --base-image that has yours.")
    # apt drops a `*` at the end before it matches a pattern.
    return f"{wanted}{'-' if wanted.count('.') == 3 else '.'}*+cuda{major}.?"


def _architectures(recipe: Recipe, version: tuple[int, int] | None, cuda: str, *, assumed: bool) -> str:
    given = recipe.build_args.get("CMAKE_CUDA_ARCHITECTURES") or recipe.cuda_arch
    if given == cuda_stack.ALL:
        return cuda_stack.all_architectures(cuda, version)
    chosen = given or cuda_stack.architectures_for(host.gpus())
    if assumed and recipe.own_base:
        return chosen
    kind = UserError if given else MachineError
    for number in map(int, re.findall("[0-9]+", chosen)):
        if _major(cuda) == "13" and number < cuda_stack.OLDEST_FOR_CUDA_13:
            raise kind(f"CUDA 13 cannot compile for sm{number}. Pass --cuda 12, or another --cuda-arch.")
        first = cuda_stack.FIRST_CUDA_FOR.get(number)
        if first and (cuda_stack.version_of(cuda) or first) < first:
            remedy = f"Pass --cuda 13, a --base-image with CUDA {_dotted(first)} or later, or another --cuda-arch."
            raise kind(f"CUDA {cuda} cannot compile for sm{number}. {remedy}")
    return chosen
