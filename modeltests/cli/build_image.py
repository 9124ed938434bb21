"""`modeltests build-image`, which scripts/build_image.sh launches."""

import argparse
import logging
import re
from dataclasses import fields, replace
from functools import partial
from pathlib import Path
from typing import Any

from modeltests.backends import host
from modeltests.cli import options
from modeltests.cli.options import Command, arg
from modeltests.common.errors import ExitCode, UserError
from modeltests.common.files import absolute, write_atomically
from modeltests.containers import checks, cuda_stack, engine, registry
from modeltests.containers.build import write_context
from modeltests.containers.recipe import CPU_DOCKERFILE, GPU_DOCKERFILE, PINNED, Recipe, image_name, require_image_name
from modeltests.docker.checked_build import check_suites, checked_build
from modeltests.docker.image_plugins import WantedPlugins, packaged
from modeltests.old_harness import builders
from modeltests.options import values
from modeltests.options.settings import DOWNLOADS, FILES
from modeltests.runner.workspace import open_workspace

log = logging.getLogger(__name__)

_ARCHITECTURES = f"all if it is pushed, else the host's GPUs, else {cuda_stack.DEFAULT_ARCHITECTURES}"
_SKIP_HELP = f"leave out a check that is wrong about this machine: {', '.join(checks.NAMES)}"
add_skip_check = arg("--skip-check", action="append", default=[], choices=checks.NAMES, metavar="NAME", help=_SKIP_HELP)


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
    add("--cuda 12|13", "use this CUDA (default: the base image's, else ONNX Runtime's usual)", choices=["12", "13"])
    add("-c --cuda-arch LIST", f"compile for these, as in '80;90', or 'all' (default: {_ARCHITECTURES})", type=_gpus)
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
    arg("--models", action="append", default=[], metavar="SUITE", help="check that this machine can test this suite"),
    add_skip_check,
    partial(add_recipe, short=True),
    shared=["plugin", FILES, DOWNLOADS],
    translate=builders.shell_builder,
)
def build_image_command(arguments: argparse.Namespace) -> int:
    """Build the image, and push it if asked."""
    recipe = Recipe(**given_recipe(arguments))
    name = arguments.image or image_name("wheel" if recipe.wheel else recipe.release or recipe.branch)
    if arguments.push and (secrets := recipe.credentials_in_history):
        raise UserError(
            f"--build-arg {secrets[0]} holds credentials, which anyone who pulls the image could read in its history. "
            "Reach that server through a mirror or a proxy that needs none in this argument, or leave out --push."
        )
    if arguments.push and recipe.from_source and recipe.for_gpu:  # other machines have other GPUs
        recipe = replace(recipe, cuda_arch=recipe.cuda_arch or cuda_stack.ALL)
    settings, found = options.settings(arguments), checks.Checks(arguments.skip_check)
    if others := [plugin for plugin in settings.plugins if not packaged([plugin])]:
        raise UserError(
            f"--plugin {others[0]}: an image takes a wheel or NAME==VERSION. Name any other when you run it."
        )
    if arguments.write_context:
        if settings.plugins:
            raise UserError("--write-context lays out ONNX Runtime's image alone. Leave out --plugin.")
        write_context(recipe, arguments.write_context)
        return ExitCode.OK
    require_image_name(arguments.push or name)
    on_gpu = recipe.for_gpu and host.has_nvidia_gpu() and bool(arguments.models or not arguments.push)
    with open_workspace(settings) as stores, engine.connect() as client:
        if on_gpu:
            found.make("gpu-runtime", partial(engine.require_gpu_runtime, client))
        check_suites(found, arguments.models, settings, stores)
        plugins = WantedPlugins(packaged(settings.plugins), settings, stores.scratch)
        found.make("downloads", lambda: plugins.sites)
        image = checked_build(client, name, recipe, stores, found, on_gpu=on_gpu)
        image = plugins.put_into(client, name, image, recipe)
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
    if text == cuda_stack.ALL:
        return text
    names = [name.removeprefix("sm").lstrip("_").replace(".", "") for name in re.split(r"[;, ]+", text.strip())]
    if not all(re.fullmatch(r"[0-9]{2,3}[af]?(-real|-virtual)?", name) for name in names):
        raise argparse.ArgumentTypeError(f"expected architectures such as '80;90', not '{text}'")
    return ";".join(names)
