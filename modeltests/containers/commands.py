"""The plain `docker` commands for what modeltests does through the engine's API."""

import csv
import io
import os
import shutil
import signal
import subprocess
import sys

from docker.types import Mount

from modeltests.common.errors import MachineError
from modeltests.common.privacy import is_secret
from modeltests.containers.context import Context
from modeltests.containers.run import Launch

BUILD_OPTIONS = "docker-options"  # a file in a written context: the flags for `docker build`, each ending in NUL


def run_command(launch: Launch, user: tuple[str, list[str]], *flags: str) -> list[str]:
    """Write a launch as a `docker run`. A secret is only named, so docker takes its value from the environment."""
    words = ["docker", "run", "--rm", *flags, f"--user={user[0]}", *(f"--group-add={group}" for group in user[1])]
    words += [f"--network={launch.network}", "--security-opt=no-new-privileges"]
    if launch.gpus:
        words.append("--gpus=all")
    if launch.memory:
        words += [f"--memory={launch.memory}", f"--memory-swap={launch.memory}"]
    variables = (name if is_secret(name, value) else f"{name}={value}" for name, value in launch.variables.items())
    words += [f"--env={variable}" for variable in variables]
    words += [f"--mount={_mount(mount)}" for mount in launch.mounts]
    return [*words, f"--workdir={launch.working_directory}", launch.image, *launch.command]


def environment_for(launch: Launch) -> dict[str, str]:
    """Give the variables to start `run_command` with: this process's, and the secrets that the command only names."""
    return os.environ | {name: value for name, value in launch.variables.items() if is_secret(name, value)}


def build_options(context: Context, network: str | None) -> list[str]:
    """List the flags that `docker build` needs for a build directory."""
    arguments = (f"--build-arg={name}={value}" for name, value in context.arguments.items())
    labels = (f"--label={name}={value}" for name, value in context.labels.items())
    options = [f"--target={context.stage}", *arguments, *labels]
    if network:
        options.append(f"--network={network}")
    return options


def open_shell(launch: Launch, user: tuple[str, list[str]]) -> int:
    """Run a launch interactively through the docker program, which knows how to hand a terminal over."""
    if not shutil.which("docker"):
        raise MachineError("--shell needs the program 'docker'. Install Docker's client, and put it on PATH.")
    flags = ["--interactive", "--tty"] if sys.stdin.isatty() else ["--interactive"]
    with subprocess.Popen(run_command(launch, user, *flags), env=environment_for(launch)) as shell:
        signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for what runs in the shell
        try:
            return shell.wait()
        finally:
            shell.terminate()


def _mount(mount: Mount) -> str:
    """Write a mount as a row of CSV, which is how docker reads the flag. So a path may hold commas and colons."""
    fields = ["type=bind", f"source={mount['Source']}", f"target={mount['Target']}"]
    if mount["ReadOnly"]:
        fields.append("readonly")
    csv.writer(row := io.StringIO()).writerow(fields)
    return row.getvalue().removesuffix("\r\n")
