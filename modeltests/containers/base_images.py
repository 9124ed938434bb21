"""The images that a build starts from, and the CUDA in them."""

import re
from collections.abc import Mapping
from contextlib import suppress
from string import Template

import docker

from modeltests.common.errors import MachineError
from modeltests.containers import registry
from modeltests.containers.image import find_image
from modeltests.containers.recipe import Recipe

_VERSION = r"[0-9]+(?:\.[0-9]+){1,2}"


def names(recipe: Recipe, arguments: Mapping[str, str]) -> dict[str, str]:
    """Return BASE_IMAGE, and BUILD_IMAGE if the recipe compiles, as the Dockerfile will resolve them."""
    values: dict[str, str] = {}
    for name, default in re.findall(r"^ARG (\w+)=(\S+)$", recipe.dockerfile_text(), re.MULTILINE):
        values[name] = arguments.get(name) or Template(default).safe_substitute(values)
    used = ["BASE_IMAGE", "BUILD_IMAGE"] if recipe.from_source else ["BASE_IMAGE"]
    return {name: values[name] for name in used if name in values}


def cuda_in_name(name: str) -> str:
    """Return the version in a name such as nvidia/cuda:12.8.1-devel-ubuntu24.04, or ""."""
    found = re.search(rf"(?:^|/)cuda:({_VERSION})", name)
    return found[1] if found else ""


def cuda_in(client: docker.DockerClient, recipe: Recipe) -> str:
    """Return the CUDA_VERSION that the user's own base image sets, or "". It is pulled unless its name tells."""
    if not (recipe.for_gpu and (name := recipe.own_base)):
        return ""
    if not find_image(client, name) and not cuda_in_name(name):
        with suppress(MachineError):  # the checks, or else the build, report it
            registry.pull(client, name)
    image = find_image(client, name)
    found = re.match(_VERSION, image.variables.get("CUDA_VERSION", "") if image else "")
    return found[0] if found else ""
