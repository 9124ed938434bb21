"""Share images through a registry, by digest. Credentials are those of `docker login`."""

import logging
from collections.abc import Iterable
from typing import Any

import docker
from docker.errors import APIError
from docker.utils import parse_repository_tag

from modeltests.common.errors import MachineError
from modeltests.containers.image import Image

log = logging.getLogger(__name__)


def push(client: docker.DockerClient, image: Image, name: str) -> str:
    """Push an image under a name, and return its REPOSITORY@DIGEST."""
    repository, tag = parse_repository_tag(name)
    tag = tag or image.id[7:19]
    log.info("Pushing %s as %s:%s", image.name, repository, tag)
    client.api.tag(image.id, repository, tag)
    events = _finished(client.api.push(repository, tag, stream=True, decode=True), f"{name} cannot be pushed")
    words = (word for event in events for word in event.get("status", "").split())
    if not (digest := next((word for word in words if word.startswith("sha256:")), None)):
        raise MachineError(f"the push of {name} ended early. Check the registry, and try again.")
    return f"{repository}@{digest}"


def pull(client: docker.DockerClient, reference: str) -> None:
    """Pull an image, or raise MachineError."""
    log.info("Pulling %s", reference)
    try:
        _finished(client.api.pull(reference, stream=True, decode=True), f"{reference} cannot be pulled")
    except APIError as error:
        _finished([{"error": error.explanation}], f"{reference} cannot be pulled")


def _finished(stream: Iterable[dict[str, Any]], failure: str) -> list[dict[str, Any]]:
    events = [event for event in stream if not event.get("progress")]
    if error := next((event["error"] for event in events if "error" in event), None):
        raise MachineError(f"{failure}: {error}. Check the name, the network and `docker login`.")
    return events
