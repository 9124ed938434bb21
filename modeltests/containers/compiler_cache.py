"""Carry ccache's folder from one image build to the next. Without BuildKit it travels in the context."""

import shutil
from pathlib import Path

import docker
from docker.models.containers import Container

from modeltests.common.cache import Cache
from modeltests.common.errors import CaseError
from modeltests.common.files import replacing
from modeltests.suites.downloads.archives import unpack

_KIND = "compiler"
_ARCHIVE = "ccache.tar"


def restore(cache: Cache, key: str, context: Path) -> None:
    """Unpack the last build's compiler cache into a build directory, or leave an empty one there."""
    archive = cache.hold(_KIND, key) / _ARCHIVE
    try:
        if archive.exists():
            unpack(archive, context, str(archive))
    except CaseError:  # a damaged cache only costs time
        shutil.rmtree(context / "ccache", ignore_errors=True)
    (context / "ccache").mkdir(exist_ok=True)


def save(client: docker.DockerClient, cache: Cache, key: str, image: str, path: str) -> None:
    """Copy the compiler cache from `path` in an image, for the next build."""
    container = client.containers.create(image, ["true"], network_mode="none")
    try:
        save_from(container, cache, key, path)
    finally:
        container.remove(force=True)


def save_from(container: Container, cache: Cache, key: str, path: str) -> None:
    """Copy the compiler cache from `path` in a container, for the next build."""
    place = cache.hold(_KIND, key)
    place.mkdir(parents=True, exist_ok=True)
    with cache.exclusively(f"{_KIND}.{key}"), replacing(place / _ARCHIVE) as file:
        file.writelines(container.get_archive(path)[0])
    cache.trim()
