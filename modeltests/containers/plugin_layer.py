"""Put plugin providers into an image, as last layers. So adding or changing one never compiles ONNX Runtime again."""

import logging
import shutil
from collections.abc import Mapping
from pathlib import Path

import docker

from modeltests.common.codec import to_json
from modeltests.common.scratch import temporary_folder
from modeltests.containers.build import build_layers
from modeltests.containers.context import Context
from modeltests.containers.image import HeldPlugin, Image, Label, find_image
from modeltests.containers.recipe import Recipe

log = logging.getLogger(__name__)

_FOR_VULKAN = "libvulkan1 libegl1 libglvnd0 libxext6"  # the loader, and what NVIDIA's Vulkan driver links to


def with_plugins(
    client: docker.DockerClient,
    name: str,
    image: Image,
    recipe: Recipe,
    sites: Mapping[HeldPlugin, Path],
    scratch: Path,
) -> Image:
    """Build the image `name`: `image` with these plugins in place of its own. `sites` are their unpacked wheels."""
    core = find_image(client, image.labels.get(Label.WITHOUT_PLUGINS, image.id)) or image  # a pull brings no parents
    log.info("Building %s, with the plugins: %s", name, ", ".join(map(str, sites)) or "none")
    arguments = {name: value for name, value in recipe.proxies.items() if name not in recipe.withheld}
    arguments["IMAGE"] = core.id
    arguments["APT_PACKAGES"] = _FOR_VULKAN if any("webgpu" in plugin.module for plugin in sites) else ""
    labels = {Label.PLUGINS: to_json(list(sites)), Label.WITHOUT_PLUGINS: core.id}
    with temporary_folder(scratch, "build-") as folder:
        shutil.copy(Path(__file__).with_name("Dockerfile.plugins"), folder / "Dockerfile")
        (folder / "plugins").mkdir()
        for plugin, site in sites.items():
            shutil.copytree(site, folder / "plugins" / plugin.module)
        return build_layers(client, name, Context(folder, "", arguments, labels), recipe.network)
