"""`modeltests build-image`, which scripts/build_image.sh launches."""

import argparse
import logging
import re
from dataclasses import fields
from functools import partial
from pathlib import Path
from typing import Any

from modeltests.cli import options
from modeltests.cli.options import Command, arg
from modeltests.common.errors import ExitCode, UserError
from modeltests.common.files import absolute, write_atomically
from modeltests.containers import engine, registry
from modeltests.containers.build import build_image, write_context
from modeltests.containers.recipe import CPU_DOCKERFILE, GPU_DOCKERFILE, PINNED, Recipe, image_name, require_image_name
from modeltests.legacy import builders
from modeltests.options import values
from modeltests.options.settings import FILES
from modeltests.workflows.workspace import open_workspace

log = logging.getLogger(__name__)


def add_recipe(parser: argparse.ArgumentParser, *, short: bool) -> None:
    """Add the flags that say how an image is built. `short` adds letters to which `docker` gives other meanings."""
    group = parser.add_argument_group("how the image is built")

    def add(usage: str, text: str, **more: Any) -> None:
        *flags, metavar = usage.split()
        group.add_argument(*(flags if short else flags[-1:]), metavar=metavar, help=text, **more)

    add("-p --dockerfile FILE", f"build {GPU_DOCKERFILE} (the default), {CPU_DOCKERFILE} or your own", type=_dockerfile)
    add("-b --branch NAME", "compile this branch, tag or commit (default: main)")
    add("-r --repo URL|DIR", "fetch it from here (default: Microsoft's)", dest="repository", type=_repository)
    add("--release VERSION", "install this released version instead", type=_release)
    add("--wheel FILE", "install this wheel instead", type=values.wheel)
    add("--base-image IMAGE", "start from this Debian or Ubuntu image")
    add("-c --cuda-arch LIST", "compile for these, as in '80;90' (default: the host's GPUs, else 75;86;90)", type=_gpus)
    add("-t --tensorrt VERSION", "install this TensorRT, such as 10.14, or apt's 10.14.1.48-1+cuda13.0")
    add("--tensorrt-archive FILE", "install TensorRT from NVIDIA's tarball instead", type=_file)
    add("--oss-parser COMMIT", f"compile in onnx-tensorrt's parser; '{PINNED}' for ONNX Runtime's choice")
    add("--build-arg NAME=VALUE", "give the Dockerfile this", dest="build_args", action="append", type=values.variable)
    add("--network NAME", "use this Docker network during the build")


@Command(
    arg("-i", "--image", help="give the image this name (default: ort-<branch>)"),
    arg("--push", metavar="REPOSITORY", help="push it there, for other machines to pull by digest"),
    arg("--reference-file", type=absolute, metavar="FILE", help="write the image's digest there, as -d takes it"),
    arg("--write-context", type=absolute, metavar="DIR", help="lay out this empty folder for `docker build`, and stop"),
    partial(add_recipe, short=True),
    shared=[FILES],
    translate=builders.shell_builder,
)
def build_image_command(arguments: argparse.Namespace) -> int:
    """Build the image, and push it if asked."""
    recipe = Recipe(**given_recipe(arguments))
    name = arguments.image or image_name("wheel" if recipe.wheel else recipe.release or recipe.branch)
    if arguments.write_context:
        write_context(recipe, arguments.write_context)
        return ExitCode.OK
    require_image_name(arguments.push or name)
    with open_workspace(options.settings(arguments)) as stores, engine.connect() as client:
        image = build_image(client, name, recipe, stores)
        print(image.describe())
        reference = registry.push(client, image, arguments.push) if arguments.push else image.id
    log.info("Its digest is %s", reference)
    if arguments.reference_file:
        arguments.reference_file.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(arguments.reference_file, f"{reference}\n".encode())
    return ExitCode.OK


def given_recipe(arguments: argparse.Namespace) -> dict[str, Any]:
    """Return the fields of a Recipe that the flags set."""
    given = {field.name: value for field in fields(Recipe) if (value := getattr(arguments, field.name)) is not None}
    if "build_args" in given:
        given["build_args"] = dict(given["build_args"])
    if {"release", "wheel"} <= given.keys():
        raise UserError("--release and --wheel each stand in for the source build. Pass one of them.")
    if "branch" in given and {"release", "wheel"} & given.keys():
        log.warning("the branch %s is not compiled, since --release or --wheel stands in for it", given["branch"])
    return given


def _dockerfile(text: str) -> str:
    path = absolute(text)
    for name in (GPU_DOCKERFILE, CPU_DOCKERFILE):
        shipped = Path(engine.__file__).with_name(name)
        if path.samefile(shipped) if path.exists() else text in (name, f"dockerfiles/{name}"):
            return name
    Recipe(str(path)).dockerfile_text()
    return str(path)


def _repository(text: str) -> str:
    if ":" not in text and not absolute(text).is_dir():
        raise argparse.ArgumentTypeError(f"{text} is neither a folder nor a URL")
    return str(absolute(text)) if absolute(text).is_dir() else text


def _file(text: str) -> Path:
    if not absolute(text).is_file():
        raise argparse.ArgumentTypeError(f"{text} is not a file")
    return absolute(text)


def _release(text: str) -> str:
    return values.matching(text, r"v?([0-9]+\.[0-9]+[\w.+]*)", "a version such as 1.23.2")[1]


def _gpus(text: str) -> str:
    names = [name.removeprefix("sm").lstrip("_").replace(".", "") for name in re.split(r"[;, ]+", text.strip())]
    if not all(re.fullmatch(r"[0-9]{2,3}[af]?(-real|-virtual)?", name) for name in names):
        raise argparse.ArgumentTypeError(f"expected architectures such as '80;90', not '{text}'")
    return ";".join(names)
