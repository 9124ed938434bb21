"""`modeltests docker`, which run_perf_docker.sh launches."""

import argparse
import re
from dataclasses import replace
from pathlib import Path

from modeltests.cli import build_image, options
from modeltests.common.errors import ExitCode, UserError
from modeltests.common.files import absolute
from modeltests.common.text import is_secret
from modeltests.legacy import command_lines
from modeltests.options import values
from modeltests.results.folder import ResultFolder
from modeltests.runner.settings import RERUN_FOLDER
from modeltests.suites.catalogue import NAMED, USERS_OWN, is_set
from modeltests.suites.discovery import old_paths
from modeltests.workflows.docker import dry_run
from modeltests.workflows.docker.image_choice import ImageRequest
from modeltests.workflows.docker.job import Job
from modeltests.workflows.docker.pipeline import run_pipeline

_LAUNCHER = Path(__file__).parents[2] / "run_perf_docker.sh"  # absent unless this is a checkout
_GROUPS = [*NAMED, *USERS_OWN]

translate = command_lines.front_door


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    home = _LAUNCHER.parent if _LAUNCHER.exists() else Path.cwd()
    add("-d", "--image", required=True, help="a name or a digest; a missing ort-<branch> is built first")
    add("-o", "--group", help=f"{', '.join(_GROUPS)}; with -m, any name")
    add("-m", "--models", metavar="SUITE", help=options.SUITE_HELP)
    add("-p", dest="home", type=absolute, default=home, metavar="DIR", help="results go to DIR/result/GROUP")
    add("--artifacts", type=absolute, default="Artifact", metavar="DIR", help="and are copied to DIR/result/GROUP")
    add("--rebuild", action="store_true", help="build the image again, from its branch's head")
    add("--commit", type=_commit, metavar="SHA", help="refuse an image that holds another commit of ONNX Runtime")
    add("--env", action="append", default=[], type=values.variable, metavar="NAME[=VALUE]", help="pass it in")
    add("--memory", type=_size, metavar="SIZE", help="limit the container's memory, such as 16g")
    add("--shell", action="store_true", help="open a shell in the container, and run nothing")
    add("--dry-run", action="store_true", help="print the plain docker commands, and run nothing")
    add("--selftest", action="store_true", help="run `doctor --selftest` in the container, and no model")
    options.add_selection(parser)
    options.add_execution(parser)
    options.add_stores(parser)
    build_image.add_recipe(parser, short=False)
    old = parser.add_argument_group("flags of ONNX Runtime's former harness")
    old.add_argument("-v", dest="volume", type=absolute, metavar="DIR", help="holds a folder for each group")
    old.add_argument("-b", dest="built", metavar="False", help="False tests the wheel in Release/dist under -p")
    old.add_argument("-a", metavar="FLAGS", help="flags of benchmark.py, in one string")


def main(arguments: argparse.Namespace) -> int:
    if arguments.shell + arguments.dry_run + arguments.selftest > 1:
        raise UserError("--shell, --dry-run and --selftest each replace the run. Pass one of them.")
    if arguments.group is None and not (arguments.shell or arguments.selftest):
        raise UserError(f"-o is required. Name a group: {', '.join(_GROUPS)}; or any name, with -m.")
    group = "builtin" if arguments.group is None else arguments.group
    command_lines.require_group_name(group)
    settings, roots = options.settings(arguments), list(filter(None, [arguments.volume, arguments.home]))
    job = Job(
        image=_image(arguments),
        spec=_models(arguments, group, roots),
        settings=replace(settings, roots=list(dict.fromkeys([*settings.roots, *filter(Path.is_dir, roots)]))),
        results=ResultFolder(arguments.home / "result" / group),
        artifacts=ResultFolder(arguments.artifacts / "result" / group),
        rerun=_rerun(arguments),
        variables=dict(arguments.env),
        memory=arguments.memory,
    )
    if arguments.dry_run:
        print("\n".join(dry_run.dry_run(job, options.program())))
        return ExitCode.OK
    return (dry_run.open_shell if arguments.shell else dry_run.run_selftest if arguments.selftest else run_pipeline)(
        job
    )


def _models(arguments: argparse.Namespace, group: str, roots: list[Path]) -> str:
    if arguments.models:
        return arguments.models if arguments.models in _GROUPS else old_paths.find_models(arguments.models, roots)
    if not is_set(group) and (found := old_paths.default_models(group, arguments.home, arguments.volume)):
        return found
    if group not in _GROUPS:
        raise UserError(f"-o '{group}': name its models with -m, or use one of: {', '.join(_GROUPS)}.")
    return group


def _image(arguments: argparse.Namespace) -> ImageRequest:
    request = ImageRequest(arguments.image, build_image.given_recipe(arguments), arguments.rebuild, arguments.commit)
    return request.with_wheel(command_lines.built_wheel(arguments.home)) if arguments.built == "False" else request


def _rerun(arguments: argparse.Namespace) -> list[str]:
    """It names none of this machine's folders that it can do without, since it may be run on another."""
    launcher = f"./{_LAUNCHER.name}" if _LAUNCHER.parent == Path.cwd() else str(_LAUNCHER)
    command = [launcher] if _LAUNCHER.exists() else [*options.program(), "docker"]
    command += ["-o", RERUN_FOLDER, "-p", ".", *(["--cache", str(arguments.cache)] if arguments.cache else [])]
    for name, value in arguments.env:
        command += ["--env", name if is_secret(name, value) else f"{name}={value}"]
    return [*command, *(["--memory", arguments.memory] if arguments.memory else [])]


def _size(text: str) -> str:
    if not re.fullmatch(r"[0-9]+[kmg]", text.lower()):
        raise argparse.ArgumentTypeError(f"expected a size such as 512m or 16g, not '{text}'")
    return text.lower()


def _commit(text: str) -> str:
    if not re.fullmatch(r"[0-9a-f]{7,40}", text.lower()):
        raise argparse.ArgumentTypeError(f"expected 7 to 40 hexadecimal digits, not '{text}'")
    return text.lower()
