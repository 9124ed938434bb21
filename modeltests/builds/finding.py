"""Find the build that a user names: an interpreter, an image or a plugin."""

import os
import shutil
import socket
import subprocess
import uuid
from argparse import ArgumentTypeError
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import IO

from modeltests.backends.plugins.names import Kind, is_plugin, kind_of
from modeltests.backends.registry import any_on_gpu
from modeltests.builds.build import Build, Interpreter, Process
from modeltests.builds.interpreters import open_interpreter
from modeltests.common.errors import MachineError, UserError
from modeltests.common.files import absolute
from modeltests.containers import commands, context, engine, mounts, registry
from modeltests.containers.image import find_image
from modeltests.containers.run import PASSED_IN, Launch
from modeltests.options import values
from modeltests.options.settings import Settings
from modeltests.suites.case import Case
from modeltests.suites.workspace import Workspace


@contextmanager
def open_build(spec: str, settings: Settings, stores: Workspace, cases: Sequence[Case]) -> Iterator[Build]:
    """Find the build that --base or --new names. A plugin runs on the ONNX Runtime that the settings choose."""
    if not is_plugin(spec):
        yield find_build(spec, settings, stores, cases)
        return
    try:
        plugin = values.plugin(spec)
    except ArgumentTypeError as error:
        raise UserError(f"{error}.") from None
    with open_interpreter(settings) as interpreter:
        yield replace(interpreter, plugin=plugin)


def find_build(
    spec: str,
    settings: Settings,
    stores: Workspace,
    cases: Sequence[Case],
    given: Mapping[str, str] | None = None,
    memory: str | None = None,
) -> Build:
    """Find a build: a program if there is one by that name, and else an image, with these variables and memory."""
    if (program := shutil.which(spec)) and Path(program).is_file():
        return Interpreter(str(absolute(program)))
    if spec.startswith(("/", ".", "~")):
        raise UserError(f"{spec} is not a program. Give a Python interpreter, or the name of an image.")
    with ExitStack() as stack:
        try:
            client = stack.enter_context(engine.connect())
        except MachineError as error:
            raise MachineError(
                f"'{spec}' is not a Python interpreter, so it is taken for an image, but {error}"
            ) from None
        if "@sha256:" in spec and not find_image(client, spec):
            registry.pull(client, spec)
        if not (image := find_image(client, spec)):
            raise UserError(f"'{spec}' is neither a program nor an image. Build it with scripts/build_image.sh.")
        image.describe()  # it refuses one that is not ours
        gpus = any_on_gpu(settings.targets or image.targets)
        if gpus:
            engine.require_gpu_runtime(client)
        user = engine.callers_ids(client)
    if not shutil.which("docker"):
        raise MachineError("testing an image this way needs the program 'docker'. Install Docker's client.")
    folders = {Path(context.__file__).parents[1], *(folder for case in cases for folder in mounts.folders_of(case))}
    code = (*settings.plugins, *settings.custom_ops)
    folders |= {Path(each).resolve().parent for each in code if kind_of(each) is Kind.LIBRARY}
    shared = mounts.bind_mounts((path for path in folders if not path.is_relative_to(stores.scratch)), [stores.scratch])
    variables = {name: os.environ[name] for name in PASSED_IN if name in os.environ} | {"HOME": str(stores.scratch)}
    launch = Launch(image.id, [], variables | dict(given or {}), shared, str(stores.scratch), gpus, memory=memory)
    return _ImageBuild(spec, image.id, launch=launch, user=user)


@dataclass(frozen=True, kw_only=True)
class _ImageBuild(Build):
    """Each worker is a container, which talks over its standard input and output and ends when they close."""

    launch: Launch
    user: tuple[str, list[str]]
    containers: dict[int, str] = field(default_factory=dict)

    def start(
        self, script: Sequence[str], variables: dict[str, str | None], channel: socket.socket, log: IO[bytes]
    ) -> Process:
        given = self.launch.variables | {name: value for name, value in variables.items() if value is not None}
        launch = replace(self.launch, command=["python", "-u", *script, "-"], variables=given)
        name = f"modeltests-{uuid.uuid4().hex[:12]}"
        command = commands.run_command(launch, self.user, "--interactive", "--log-driver=none", f"--name={name}")
        process = subprocess.Popen(
            command,
            stdin=channel.fileno(),
            stdout=channel.fileno(),
            stderr=log,
            env=commands.environment_for(launch),
            start_new_session=True,
        )
        self.containers[process.pid] = name
        return process

    def stop(self, process: Process) -> None:
        if name := self.containers.pop(process.pid, None):
            subprocess.run(["docker", "rm", "--force", name], capture_output=True)
