"""Whether the main job uses an image as it is, or builds it, and from what."""

import logging
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path
from typing import Any, TypeVar

import docker

from modeltests.backends import host
from modeltests.backends.registry import any_on_gpu
from modeltests.backends.targets import CPU, Target
from modeltests.common.codec import digest
from modeltests.common.errors import UserError
from modeltests.common.files import sha256
from modeltests.containers import cuda_stack, engine, registry
from modeltests.containers.checks import Checks
from modeltests.containers.context import requirements
from modeltests.containers.image import HeldPlugin, Image, Label, find_image
from modeltests.containers.recipe import CPU_DOCKERFILE, GPU_DOCKERFILE, Recipe, branch_of, require_image_name
from modeltests.docker.checked_build import checked_build
from modeltests.suites.workspace import Workspace

log = logging.getLogger(__name__)

T = TypeVar("T")

_SOURCES = {"branch", "repository", "release", "wheel"}


@dataclass(frozen=True)
class ImageRequest:
    """What the user asked of the image."""

    name: str
    given: dict[str, Any]  # the fields of a Recipe that the user set
    rebuild: bool = False
    commit: str | None = None  # of ONNX Runtime, which the image must hold
    like: str | None = None  # another image, whose recipe it follows where nothing is given
    skipped_checks: Sequence[str] = ()
    plugins: Sequence[str] = ()  # as --plugin names them

    @property
    def by_digest(self) -> bool:
        return bool(re.fullmatch(r"(\S+@)?sha256:[0-9a-f]{64}", self.name))

    def with_wheel(self, wheel: Path) -> "ImageRequest":
        """Ask for an image like this one around another build. This one stays as it is."""
        if self.by_digest:
            raise UserError("-b False builds a new image, which a digest cannot name. Pass a name with -d.")
        name = f"{self.name}{'-' if ':' in self.name.rpartition('/')[2] else ':'}dist"
        given = self.given | {"release": None, "wheel": wheel}
        return replace(self, name=name, given=given, rebuild=True, commit=None, like=self.name)


@dataclass(frozen=True)
class Choice:
    """The image to use, or the recipe to build it from."""

    recipe: Recipe
    existing: Image | None  # None if it has to be built
    needs_gpu: bool
    kept_plugins: Sequence[HeldPlugin] = ()  # those in the image, or in the one that it replaces


def choose_image(
    client: docker.DockerClient | None, request: ImageRequest, targets: Sequence[Target], *, pull: bool = True
) -> Choice:
    """Decide whether an existing image serves the request. With no client, no image exists."""
    choice = (
        _by_digest(client, request, targets, pull=pull) if request.by_digest else _by_name(client, request, targets)
    )
    if not (request.plugins or choice.kept_plugins) or (targets and all(target.provider == CPU for target in targets)):
        return choice
    return replace(choice, needs_gpu=any_on_gpu(targets) or host.has_nvidia_gpu())  # only a plugin knows its devices


def _by_name(client: docker.DockerClient | None, request: ImageRequest, targets: Sequence[Target]) -> Choice:
    require_image_name(request.name)
    image = find_image(client, request.like or request.name) if client else None
    wants_gpu = any_on_gpu(targets)
    if image:
        dropped: dict[str, Any] = {"release": None, "wheel": None} if _SOURCES & request.given.keys() else {}
        recipe = replace(image.recipe, **dropped | request.given)
    else:
        recipe = _first_recipe(request, cpu_only=bool(targets or request.plugins) and not wants_gpu)
    if image and not request.rebuild:
        _require_match(image, recipe, request)
        _require_commit(image, request)
        return Choice(recipe, image, any_on_gpu(targets or image.targets), image.plugins)
    cpu_alone = recipe.from_source and recipe.dockerfile == CPU_DOCKERFILE and "BUILD_FLAGS" not in recipe.build_args
    if wants_gpu and cpu_alone and not (request.plugins or (image and image.plugins)):
        raise UserError(f"{CPU_DOCKERFILE} compiles no GPU provider. Pass --dockerfile {GPU_DOCKERFILE}, or -e cpu.")
    if withheld := recipe.withheld:
        raise UserError(f"{request.name} does not keep the value of {withheld[0]}. Pass its --build-arg flags again.")
    return Choice(recipe, None, wants_gpu if targets else recipe.for_gpu, image.plugins if image else ())


def ready_image(
    client: docker.DockerClient,
    request: ImageRequest,
    choice: Choice,
    stores: Workspace,
    before_building: Callable[[], T],
    downloads: Sequence[Callable[[], object]] = (),
) -> tuple[Image, T]:
    """Return the image, built if need be, and what `before_building` gives. A build takes hours, so it comes last.

    `downloads` are the checks of what the job will download.
    """
    _announce(request.name, choice)
    checks, prepare, on_gpu = Checks(request.skipped_checks), cache(before_building), choice.needs_gpu
    if on_gpu:
        checks.make("gpu-runtime", partial(engine.require_gpu_runtime, client))
    for check in downloads:
        checks.make("downloads", check)
    image = choice.existing or checked_build(
        client, request.name, choice.recipe, stores, checks, on_gpu=on_gpu, then=prepare
    )
    _require_commit(image, request)
    log.info("%s", image.describe())
    if on_gpu:
        built_for = image.labels.get(Label.ARCHITECTURES, "")
        checks.make("architectures", partial(cuda_stack.require_architecture, image.name, built_for, host.gpus()))
    checks.require_passed()
    return image, prepare()


def _by_digest(
    client: docker.DockerClient | None, request: ImageRequest, targets: Sequence[Target], *, pull: bool
) -> Choice:
    if request.rebuild or request.given:
        remedy = "Leave out the build's flags, or pass a name."
        raise UserError(f"a digest names one build, which cannot be changed. {remedy}")
    image = find_image(client, request.name) if client else None
    if not image and client and pull and "@" in request.name:
        registry.pull(client, request.name)
        image = find_image(client, request.name)
    if image:
        _require_commit(image, request)
        return Choice(image.recipe, image, any_on_gpu(targets or image.targets), image.plugins)
    if client and pull:
        remedy = "Copy it with `docker save`"
        if request.commit:
            remedy += f"; or build its commit, with -d ort-{request.commit} in its place"
        raise UserError(f"the image {request.name} is not on this machine. {remedy}.")
    return Choice(Recipe(), None, not targets or any_on_gpu(targets))


def _require_commit(image: Image, request: ImageRequest) -> None:
    if request.commit and not image.labels.get(Label.COMMIT, "").startswith(request.commit):
        raise UserError(f"{image.describe()}. That is not the commit {request.commit}. Pass -d ort-{request.commit}.")


def _announce(name: str, choice: Choice) -> None:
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
    """Refuse flags that describe another build, so that they never end in a test of this one."""
    wheel = request.given.get("wheel")
    other_wheel = wheel and sha256(wheel) != image.labels.get(Label.WHEEL_HASH)
    if other_wheel or replace(recipe, network=image.recipe.network).public() != image.recipe.public():
        raise UserError(
            f"{image.describe()}. That is not the build that these flags describe. "
            "Add --rebuild to replace it, or pass another name with -d."
        )
