"""Whether the main job uses an image as it is, or builds it, and from what."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import docker

from modeltests.backends import host
from modeltests.backends.targets import Target
from modeltests.common.codec import digest
from modeltests.common.errors import UserError
from modeltests.common.files import sha256
from modeltests.containers.context import requirements
from modeltests.containers.image import Image, Label, find_image
from modeltests.containers.recipe import CPU_DOCKERFILE, GPU_DOCKERFILE, WITHHELD, Recipe, branch_of, require_image_name

log = logging.getLogger(__name__)

_SOURCES = {"branch", "repository", "release", "wheel"}


@dataclass(frozen=True)
class ImageRequest:
    name: str
    given: dict[str, Any]  # the fields of a Recipe that the user set
    rebuild: bool = False


@dataclass(frozen=True)
class Choice:
    recipe: Recipe
    existing: Image | None  # None if it has to be built
    needs_gpu: bool


def choose_image(client: docker.DockerClient, request: ImageRequest, targets: Sequence[Target]) -> Choice:
    require_image_name(request.name)
    image = find_image(client, request.name)
    wants_gpu = any(target.uses_cuda for target in targets)
    if image:
        dropped: dict[str, Any] = {"release": None, "wheel": None} if _SOURCES & request.given.keys() else {}
        recipe = replace(image.recipe, **dropped | request.given)
    else:
        recipe = _first_recipe(request, cpu_only=bool(targets) and not wants_gpu)
    if image and not request.rebuild:
        _require_match(image, recipe, request)
        return Choice(recipe, image, any(target.uses_cuda for target in targets or image.targets))
    if withheld := [name for name, value in recipe.build_args.items() if value == WITHHELD]:
        raise UserError(f"{request.name} was built with a secret in {withheld[0]}. Pass its --build-arg flags again.")
    return Choice(recipe, None, wants_gpu if targets else recipe.for_gpu)


def announce(name: str, choice: Choice) -> None:
    recipe = choice.recipe
    if not choice.existing:
        source = f"{recipe.branch}, which can take hours" if recipe.from_source else recipe.wheel or recipe.release
        log.info("The image %s will be built first, with %s, from ONNX Runtime %s.", name, recipe.dockerfile, source)
    elif choice.existing.labels.get(Label.REQUIREMENTS) != digest(requirements()):
        log.warning("modeltests has other dependencies than when %s was built. Consider --rebuild.", name)


def _first_recipe(request: ImageRequest, *, cpu_only: bool) -> Recipe:
    branch = branch_of(request.name)
    if not branch and not {"branch", "release", "wheel"} & request.given.keys():
        raise UserError(
            f"there is no image '{request.name}'. Name it ort-<branch>, or say what to build it from with "
            "--branch, --release or --wheel."
        )
    dockerfile = CPU_DOCKERFILE if cpu_only and not host.has_nvidia_gpu() else GPU_DOCKERFILE
    return replace(Recipe(dockerfile, branch=branch or Recipe.branch), **request.given)


def _require_match(image: Image, recipe: Recipe, request: ImageRequest) -> None:
    """Flags that describe another build must not end in a test of this one."""
    wheel = request.given.get("wheel")
    other_wheel = wheel and sha256(wheel) != image.labels.get(Label.WHEEL_HASH)
    if other_wheel or replace(recipe, network=image.recipe.network).public() != image.recipe:
        raise UserError(
            f"{image.describe()}. That is not the build that these flags describe. "
            "Add --rebuild to replace it, or pass another name with -d."
        )
