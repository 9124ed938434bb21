"""A build of ONNX Runtime that workers can be started on: an interpreter or an image, with any plugin."""

import os
import shutil
import socket
import subprocess
import uuid
from argparse import ArgumentTypeError
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import IO

from modeltests.backends.plugins.names import Kind, is_plugin, kind_of
from modeltests.backends.registry import any_on_gpu
from modeltests.builds.interpreters import open_interpreter
from modeltests.builds.launcher import Interpreter, Launcher, Process
from modeltests.common.errors import MachineError, UserError
from modeltests.common.files import absolute
from modeltests.common.privacy import is_secret
from modeltests.containers import commands, context, engine, mounts, registry
from modeltests.containers.image import find_image
from modeltests.containers.run import PASSED_IN, Launch
from modeltests.options import values
from modeltests.options.settings import Settings
from modeltests.suites.case import Case
from modeltests.suites.workspace import Workspace


@dataclass(frozen=True)
class Side:
    """One side of a qualification: where its workers run, and the plugins that they load."""

    name: str  # as --base or --new takes it
    launcher: Launcher
    settings: Settings
    is_plugin: bool = False


def open_side(stack: ExitStack, build: str, settings: Settings, stores: Workspace, cases: Sequence[Case]) -> Side:
    """Find an interpreter, an image or a plugin. A plugin takes the place of --plugin, on the usual ONNX Runtime."""
    if not is_plugin(build):
        launcher = launcher_for(build, settings, stores, cases)
        return Side(launcher.image or launcher.name, launcher, settings)
    try:
        plugin = values.plugin(build)
    except ArgumentTypeError as error:
        raise UserError(f"{error}.") from None
    return Side(plugin, stack.enter_context(open_interpreter(settings)), replace(settings, plugins=[plugin]), True)


def launcher_for(
    build: str,
    settings: Settings,
    stores: Workspace,
    cases: Sequence[Case],
    given: Mapping[str, str] | None = None,
    memory: str | None = None,
) -> Launcher:
    """Find a build: a program if there is one by that name, and else an image, with these variables and memory."""
    if (program := shutil.which(build)) and Path(program).is_file():
        return Interpreter(str(absolute(program)))
    if build.startswith(("/", ".", "~")):
        raise UserError(f"{build} is not a program. Give a Python interpreter, or the name of an image.")
    with ExitStack() as stack:
        try:
            client = stack.enter_context(engine.connect())
        except MachineError as error:
            raise MachineError(
                f"'{build}' is not a Python interpreter, so it is taken for an image, but {error}"
            ) from None
        if "@sha256:" in build and not find_image(client, build):
            registry.pull(client, build)
        if not (image := find_image(client, build)):
            raise UserError(f"'{build}' is neither a program nor an image. Build it with scripts/build_image.sh.")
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
    return _InImage(build, image.id, launch, user)


@dataclass(frozen=True)
class _InImage:
    """Each worker is a container, which talks over its standard input and output and ends when they close."""

    name: str
    image: str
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
            env=os.environ | {name: value for name, value in given.items() if is_secret(name, value)},  # only named
            start_new_session=True,
        )
        self.containers[process.pid] = name
        return process

    def stop(self, process: Process) -> None:
        if name := self.containers.pop(process.pid, None):
            subprocess.run(["docker", "rm", "--force", name], capture_output=True)
