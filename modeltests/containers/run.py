"""Run one command in a container: as the caller, and removed however it ends."""

import shutil
import sys
import uuid
from collections.abc import Iterable
from concurrent.futures import Future, wait
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import docker
from docker.errors import APIError
from docker.types import Mount

from modeltests.common.errors import Interrupted
from modeltests.common.signals import uninterrupted
from modeltests.common.threads import in_background
from modeltests.containers.engine import ALL_GPUS, callers_ids, no_gpu

PASSED_IN = ("ALLOW_RELEASED_ONNX_OPSET_ONLY", "CUDA_VISIBLE_DEVICES", "MODELTESTS_CACHE_LIMIT_GB")
_GRACE_S = 60  # for the run inside to write its reports after a signal


@dataclass(frozen=True)
class Launch:
    """All that is needed to start one container."""

    image: str
    command: list[str]
    variables: dict[str, str]
    mounts: list[Mount]
    working_directory: str
    gpus: bool
    memory: str | None = None
    network: str = "none"


def run_container(client: docker.DockerClient, launch: Launch) -> int:
    """Run a container, and return its exit code. A signal is passed on, and raised again once it has stopped."""
    name = f"modeltests-{uuid.uuid4().hex[:12]}"
    user, groups = callers_ids(client)
    try:
        with uninterrupted():
            client.containers.create(
                launch.image,
                launch.command,
                name=name,
                user=user,
                group_add=groups,
                environment=launch.variables,
                mounts=launch.mounts,
                working_dir=launch.working_directory,
                network_mode=launch.network,
                security_opt=["no-new-privileges"],
                device_requests=ALL_GPUS if launch.gpus else None,
                mem_limit=launch.memory,
                memswap_limit=launch.memory,
                tty=sys.stdout.isatty() and sys.stderr.isatty(),
                auto_remove=True,  # so that it goes even if this process is killed outright
            )
        return _start_and_wait(client, name, launch.gpus)
    finally:
        with uninterrupted(), suppress(APIError):
            client.api.remove_container(name, force=True)


def _start_and_wait(client: docker.DockerClient, name: str, gpus: bool) -> int:
    # Both are set going before the start, because a container that has ended is gone.
    ended: Future[Any] = in_background(lambda: client.api.wait(name, condition="removed")["StatusCode"])
    output = client.api.attach(name, stream=True, demux=True)
    relayed: Future[Any] = in_background(lambda: _relay(output))
    try:
        try:
            client.api.start(name)
        except APIError as error:
            if gpus and "nvidia" in str(error.explanation).lower():  # such as a driver too old for this image
                raise no_gpu(error) from error
            raise
        with suppress(APIError):
            if sys.stdout.isatty():
                columns, lines = shutil.get_terminal_size()
                client.api.resize(name, lines, columns)
        while not wait([ended], 0.5).done:
            pass
    except Interrupted as interruption:
        with suppress(APIError):
            client.api.kill(name, interruption.signal_number)
            wait([ended, relayed], _GRACE_S)
            interruption.shown = ended.done() and not ended.exception() and ended.result() == interruption.exit_code
        raise
    wait([relayed], _GRACE_S)
    return int(ended.result())


def _relay(output: Iterable[tuple[bytes | None, bytes | None]]) -> None:
    for chunks in output:
        for chunk, stream in zip(chunks, (sys.stdout, sys.stderr), strict=True):
            with suppress(OSError):  # with nobody listening, the run still has to finish
                stream.buffer.write(chunk or b"")
                stream.buffer.flush()
