"""Which plugins an image must hold for a job, and what the command in its container calls them."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

import docker

from modeltests.backends.plugins.names import Kind, kind_of
from modeltests.builds.plugin_files import source_of
from modeltests.common.codec import digest
from modeltests.common.errors import UserError
from modeltests.common.files import sha256
from modeltests.containers.image import HeldPlugin, Image, Label, find_image
from modeltests.containers.plugin_layer import with_plugins
from modeltests.containers.recipe import Recipe
from modeltests.options.settings import Settings


def packaged(plugins: Sequence[str]) -> list[str]:
    """Pick the wheels and the releases, which go into an image. A module is there already, and a library is mounted."""
    return [plugin for plugin in dict.fromkeys(plugins) if kind_of(plugin) in (Kind.WHEEL, Kind.RELEASE)]


class WantedPlugins:
    """The wheels and releases that an image is to hold."""

    def __init__(self, sources: Sequence[str], settings: Settings, scratch: Path) -> None:
        self._settings, self._scratch = settings, scratch
        self.identities = {source: _identity(source) for source in sources}

    @cached_property
    def sites(self) -> dict[HeldPlugin, Path]:
        """Each plugin with its unpacked wheel. The host downloads a release, so a wrong one fails before any build."""
        found: dict[HeldPlugin, Path] = {}
        for given, identity in self.identities.items():
            source = source_of(given, self._settings, self._scratch)
            if same := next((each for each in found if each.module == source.module), None):
                raise UserError(f"{same.source} and {given} both hold the module {source.module}. Name one of them.")
            assert source.site
            found[HeldPlugin(source.module, given, identity)] = source.site
        return found

    def are_in(self, image: Image) -> bool:
        """Say whether the image holds them all."""
        return set(self.identities.values()) <= {plugin.identity for plugin in image.plugins}

    def put_into(self, client: docker.DockerClient, name: str, image: Image, recipe: Recipe) -> Image:
        """Return the image `name`, which is `image` with exactly these plugins. It is built unless it is at hand."""
        held = self._found(client, name, image)
        return held or with_plugins(client, name, image, recipe, self.sites, self._scratch)

    def _found(self, client: docker.DockerClient, name: str, image: Image) -> Image | None:
        """Return the image `name`, if it is `image` with exactly these plugins."""
        named = find_image(client, name)
        if not named or {plugin.identity for plugin in named.plugins} != set(self.identities.values()):
            return None
        core = named.labels.get(Label.WITHOUT_PLUGINS, named.id)
        return named if core in (image.id, image.labels.get(Label.WITHOUT_PLUGINS)) else None

    def name_beside(self, image: str) -> str:
        """Name the image that adds them to one which must stay as it is."""
        repository = "modeltests" if "sha256:" in image else image
        tagged = ":" in repository.rpartition("/")[2]
        return f"{repository}{'-' if tagged else ':'}plugins-{digest(sorted(self.identities.values()))[:8]}"


def named_inside(plugins: Sequence[str], image: Image) -> list[str]:
    """List the values of --plugin in the image's container. With none given, they are the plugins that it holds."""
    modules = {plugin.identity: plugin.module for plugin in image.plugins}
    return [modules[_identity(each)] if packaged([each]) else each for each in plugins] or list(modules.values())


def _identity(source: str) -> str:
    return sha256(Path(source)) if kind_of(source) is Kind.WHEEL else source.lower().replace("_", "-")
