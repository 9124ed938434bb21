"""The Docker engine: reach it, and find out whether it can give a container a GPU."""

import io
import os
import tarfile
import uuid
import warnings
from collections.abc import Iterator
from contextlib import closing, contextmanager

import docker
import requests
from docker.credentials import StoreError
from docker.errors import APIError, DockerException
from docker.types import DeviceRequest
from docker.utils.config import find_config_file

from modeltests.common.errors import MachineError
from modeltests.common.signals import uninterrupted

ALL_GPUS = [DeviceRequest(count=-1, capabilities=[["gpu"]])]
_REQUEST_LIMIT_S = 1800


@contextmanager
def connect() -> Iterator[docker.DockerClient]:
    """Connect to the engine. Its errors, here or in the block, become MachineError."""
    warnings.filterwarnings("ignore", "docker-credential-")  # an error says the same, if the helper is needed
    with explained(), closing(docker.from_env(timeout=_REQUEST_LIMIT_S)) as client:
        yield client


@contextmanager
def explained() -> Iterator[None]:
    """Turn the errors of the engine and its client into MachineError."""
    address = os.environ.get("DOCKER_HOST") or "unix:///var/run/docker.sock"
    try:
        yield
    except APIError as error:
        raise MachineError(f"Docker refused: {error.explanation}") from error
    except (DockerException, StoreError, requests.RequestException) as error:
        if failure := next((each for each in (error, error.__cause__) if isinstance(each, StoreError)), None):
            raise MachineError(
                f"Docker's credential helper failed: {str(failure).rstrip('.')}. Install or mend it, or remove it from "
                f"credsStore and credHelpers in {find_config_file()!s}."
            ) from error
        denied = "Permission denied" in str(error)
        remedy = "Join the 'docker' group" if denied else "Install and start Docker, or set DOCKER_HOST"
        raise MachineError(
            f"no Docker engine answers at {address}{' (permission denied)' if denied else ''}. "
            f"{remedy}; or test without a container, with scripts/run.sh."
        ) from error


def require_gpu_runtime(client: docker.DockerClient) -> None:
    """Raise MachineError unless a container can have a GPU.

    The test starts an empty image. Its program is missing, but the GPU is refused first.
    """
    archive, name = io.BytesIO(), f"modeltests-gpu-check-{uuid.uuid4().hex[:12]}"
    tarfile.open(fileobj=archive, mode="w").close()
    with uninterrupted():
        client.api.import_image_from_data(archive.getvalue(), repository=name)
        try:
            start_with_gpus(client, name, f"/{name}")
        except APIError as error:
            if f"/{name}" not in str(error.explanation):
                raise no_gpu(error) from error
        finally:
            client.api.remove_image(name, force=True)


def start_with_gpus(client: docker.DockerClient, image: str, program: str) -> None:
    """Start a container that has the GPUs, and remove it at once. Raises APIError if it is refused."""
    with uninterrupted():
        container = client.containers.create(image, entrypoint=[program], device_requests=ALL_GPUS, network_mode="none")
        try:
            container.start()
        finally:
            container.remove(force=True)


def no_gpu(error: APIError) -> MachineError:
    """Word the engine's refusal of a GPU, with the remedy."""
    return MachineError(
        f"Docker cannot give a container a GPU: {error.explanation}. Most likely the NVIDIA Container Toolkit "
        "or the NVIDIA driver is missing or too old: install them, and restart Docker. "
        "To test the CPU alone, pass -e cpu."
    )


def callers_ids(client: docker.DockerClient) -> tuple[str, list[str]]:
    """Return the user and groups under which a container's files belong to the caller."""
    if any("rootless" in option for option in client.info().get("SecurityOptions") or []):
        return "0:0", []
    return f"{os.getuid()}:{os.getgid()}", [str(group) for group in os.getgroups()]


def build_network(client: docker.DockerClient) -> str | None:
    """Choose a build's network: the host's if the engine has no bridge, since no other reaches a package index."""
    return None if any(network["Name"] == "bridge" for network in client.api.networks()) else "host"
