"""Build an image, and leave nothing of the build behind."""

import logging
import re
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

import docker
from docker.errors import APIError, NotFound
from docker.utils import tar

from modeltests.common.codec import digest
from modeltests.common.errors import MachineError, UserError
from modeltests.common.scratch import temporary_folder
from modeltests.common.signals import uninterrupted
from modeltests.common.text import without_credentials
from modeltests.containers import base_images, commands, compiler_cache
from modeltests.containers.context import Context, lay_out
from modeltests.containers.engine import build_network, connect
from modeltests.containers.image import Image, Label, find_image
from modeltests.containers.recipe import Recipe, require_image_name
from modeltests.suites.workspace import Workspace

log = logging.getLogger(__name__)


def build_image(
    client: docker.DockerClient,
    name: str,
    recipe: Recipe,
    stores: Workspace,
    *,
    before_building: Callable[[Context], object] = lambda _: None,
) -> Image:
    """Build an image from a recipe, unless the one of that name was built from the same inputs.

    `before_building` is called once the build is laid out, and is known to be needed.
    """
    require_image_name(name)
    before = find_image(client, name)
    with temporary_folder(stores.scratch, "build-") as folder:
        base_cuda = base_images.cuda_in(client, recipe)
        base = find_image(client, recipe.base_image) if recipe.base_image else None
        context = lay_out(recipe, folder, base.id if base else None, base_cuda)
        if before and before.labels.get(Label.INPUTS) == context.labels[Label.INPUTS]:
            log.info("%s is up to date", name)
            return before
        before_building(context)
        cache_key = digest(Path(recipe.dockerfile).name)[:12]
        if recipe.from_source:
            compiler_cache.restore(stores.cache, cache_key, folder)
        keep_cache = partial(_save_compiler_cache, client, stores, cache_key)
        return build_layers(client, name, context, recipe.network, keep_cache)


def build_layers(
    client: docker.DockerClient,
    name: str,
    context: Context,
    network: str | None,
    salvage: Callable[["_Leftovers"], None] = lambda _: None,
) -> Image:
    """Build a directory, and remove its leftovers and the image that it replaces. `salvage` sees them first."""
    before, leftovers = find_image(client, name), _Leftovers(client)
    try:
        _build(client, name, context, network or build_network(client), leftovers)
    finally:
        with uninterrupted():
            salvage(leftovers)
            leftovers.remove()
    if before and Label.FORMAT in before.labels:
        _remove_if_dangling(client, before.id)
    image = find_image(client, name)
    if not image or not context.labels.items() <= image.labels.items():
        raise MachineError(f"the build of {name} ended early. Check that Docker is running, and try again.")
    return image


def write_context(recipe: Recipe, folder: Path) -> None:
    """Write a build directory for a `docker build` by hand, which has no compiler cache."""
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    if any(folder.iterdir()):
        raise UserError(f"{folder}: a context needs an empty folder. Choose another.")
    network, base_cuda = recipe.network, ""
    with suppress(MachineError), connect() as client:
        network, base_cuda = network or build_network(client), base_images.cuda_in(client, recipe)
    options = commands.build_options(lay_out(recipe, folder, base_cuda=base_cuda), network)
    (folder / "ccache").mkdir()
    (folder / commands.BUILD_OPTIONS).write_text("".join(f"{option}\0" for option in options))


def _save_compiler_cache(client: docker.DockerClient, workspace: Workspace, key: str, left: "_Leftovers") -> None:
    """Keep the compiler's cache, from the compile's layer if it finished, and else from its container."""
    try:
        if left.compiling and left.container:
            with suppress(NotFound):  # it has just finished
                compiler_cache.save_from(client.containers.get(left.container), workspace.cache, key, "/ccache")
        for layer in left.layers:
            if path := client.images.get(layer).labels.get(Label.COMPILER_CACHE):
                compiler_cache.save(client, workspace.cache, key, layer, path)
    except OSError as error:  # the engine's errors are of this kind too
        log.warning("the compiler cache was not saved, so the next build starts cold: %s", error)


class _Leftovers:
    """The layers and the running step of one build, as its output names them."""

    def __init__(self, client: docker.DockerClient) -> None:
        self._client = client
        self.layers: list[str] = []
        self.container: str | None = None
        self.compiling = False
        self._made_here = False

    def read(self, text: str) -> None:
        if text.startswith("Step "):
            self._made_here, self.container = not re.match(r"Step \S+ : FROM ", text), None
            self.compiling = bool(re.match(r"Step \S+ : RUN .*\bbuild\.sh", text))
        elif text.startswith(" ---> Using cache"):
            self._made_here = False
        elif running := re.fullmatch(r" ---> Running in ([0-9a-f]{12})\n", text):
            self.container = running[1]
        elif (layer := re.fullmatch(r" ---> ([0-9a-f]{12})\n", text)) and self._made_here:
            self.layers.append(layer[1])

    def remove(self) -> None:
        if self.container:
            self._remove_container(self.container)
        for layer in reversed(self.layers):
            _remove_if_dangling(self._client, layer)

    def _remove_container(self, container: str) -> None:
        for _ in range(50):  # the engine may be removing it too
            try:
                self._client.api.remove_container(container, force=True)
            except APIError as error:
                if error.status_code == 404:
                    return
                time.sleep(0.2)


def _build(client: docker.DockerClient, name: str, context: Context, network: str | None, left: _Leftovers) -> None:
    with tempfile.TemporaryFile(dir=context.folder.parent) as archive:
        tar(context.folder, fileobj=archive)
        events = client.api.build(
            fileobj=archive,
            custom_context=True,
            tag=name,
            target=context.stage or None,
            buildargs=context.arguments,
            labels=context.labels,
            network_mode=network,
            rm=True,
            forcerm=False,  # a failed compile's container holds its cache
            decode=True,
        )
        for event in events:
            if "error" in event:
                remedy = "--base-image, --network and --build-arg change how it is built."
                if left.compiling:
                    remedy = (
                        "If the compiler was killed, it most likely ran out of memory: lower --build-arg BUILD_JOBS=N, "
                        f"which was {context.arguments.get('BUILD_JOBS')}. What has been compiled stays in the cache."
                    )
                failure = without_credentials(event["error"].strip())
                raise MachineError(f"the build of {name} failed: {failure}. The output above has the cause. {remedy}")
            left.read(event.get("stream", ""))
            status = f"{event['status']}\n" if "status" in event and "id" not in event else ""
            print(without_credentials(event.get("stream", status)), end="", file=sys.stderr, flush=True)


def _remove_if_dangling(client: docker.DockerClient, image: str) -> None:
    """Remove an image that has no tag. Docker refuses one that another image or a container is using."""
    with suppress(APIError):
        if not client.images.get(image).tags:
            client.api.remove_image(image)
