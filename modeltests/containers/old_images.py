"""Delete the images that earlier runs built."""

import logging
from collections.abc import Iterator, Sequence

import docker
from docker.errors import APIError
from docker.models.images import Image

from modeltests.common.text import matches
from modeltests.containers.image import Label

log = logging.getLogger(__name__)


def remove_old(client: docker.DockerClient, globs: Sequence[str], keep: int) -> Iterator[str]:
    """Remove modeltests' images of such names, apart from the newest `keep`. Yield each name that goes."""

    def names(image: Image) -> list[str]:
        return [*image.tags, *(image.attrs.get("RepoDigests") or [])]

    def named(image: Image) -> list[str]:
        return [name for name in names(image) if matches(name, globs) or matches(name.rpartition(":")[0], globs)]

    def last_named(image: Image) -> str:
        return max(str(image.attrs["Created"]), str((image.attrs.get("Metadata") or {}).get("LastTagTime") or ""))

    ours = filter(named, client.images.list(filters={"label": Label.FORMAT}))
    for image in sorted(ours, key=last_named, reverse=True)[keep:]:
        for name in named(image):
            try:
                client.api.remove_image(name)
                yield name
            except APIError as error:
                if error.status_code != 404:  # a digest goes with its repository's last tag
                    log.warning("%s is kept: %s", name, error.explanation)
