"""`modeltests docker`, which run_perf_docker.sh launches."""

import argparse
import re
from pathlib import Path

from modeltests.cli import build_image, options
from modeltests.common.errors import UserError
from modeltests.common.files import absolute
from modeltests.common.text import is_secret
from modeltests.results.folder import ResultFolder
from modeltests.runner.settings import RERUN_FOLDER
from modeltests.suites.catalogue import NAMED, USERS_OWN
from modeltests.workflows.image_choice import ImageRequest
from modeltests.workflows.pipeline import Job, run_pipeline

_LAUNCHER = Path(__file__).parents[2] / "run_perf_docker.sh"  # absent unless this is a checkout
_GROUPS = [*NAMED, *USERS_OWN]


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    home = _LAUNCHER.parent if _LAUNCHER.exists() else Path.cwd()
    add("-d", "--image", required=True, help="a missing ort-<branch> is built first")
    add("-o", "--group", required=True, help=f"{', '.join(_GROUPS)}; with -m, any name")
    add("-m", "--models", metavar="SUITE", help=options.SUITE_HELP)
    add("-p", dest="home", type=absolute, default=home, metavar="DIR", help="results go to DIR/result/GROUP")
    add(
        "--artifacts",
        type=absolute,
        default="Artifact",
        metavar="DIR",
        help="and are copied to DIR/result/GROUP",
    )
    add("--rebuild", action="store_true", help="build the image again, from its branch's head")
    add("--env", action="append", default=[], type=options.variable, metavar="NAME[=VALUE]", help="pass it in")
    add("--memory", type=_size, metavar="SIZE", help="limit the container's memory, such as 16g")
    options.add_selection(parser)
    options.add_execution(parser)
    options.add_stores(parser)
    build_image.add_recipe(parser, short=False)


def main(arguments: argparse.Namespace) -> int:
    group = arguments.group
    if "/" in group or not group.strip(". "):
        raise UserError(f"-o '{group}': a group is a name for the results, not a path. Give models with -m.")
    if not arguments.models and group not in _GROUPS:
        raise UserError(f"-o '{group}': name its models with -m, or use one of: {', '.join(_GROUPS)}.")
    job = Job(
        image=ImageRequest(arguments.image, build_image.given_recipe(arguments), arguments.rebuild),
        spec=arguments.models or group,
        settings=options.settings(arguments),
        results=ResultFolder(arguments.home / "result" / group),
        artifacts=ResultFolder(arguments.artifacts / "result" / group),
        rerun=_rerun(arguments),
        variables=dict(arguments.env),
        memory=arguments.memory,
    )
    return run_pipeline(job)


def _rerun(arguments: argparse.Namespace) -> list[str]:
    command = [str(_LAUNCHER)] if _LAUNCHER.exists() else [*options.program(), "docker"]
    command += ["-d", arguments.image, "-o", RERUN_FOLDER, "-p", str(arguments.home)]
    command += ["--artifacts", str(arguments.artifacts)]
    for name, value in arguments.env:
        command += ["--env", name if is_secret(name, value) else f"{name}={value}"]
    return [*command, *(["--memory", arguments.memory] if arguments.memory else []), "-m"]


def _size(text: str) -> str:
    if not re.fullmatch(r"[0-9]+[kmg]", text.lower()):
        raise argparse.ArgumentTypeError(f"expected a size such as 512m or 16g, not '{text}'")
    return text.lower()
