"""`modeltests docker`, which run_perf_docker.sh launches, and `clean`, which deletes old images."""

import argparse
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path

from modeltests.cli import build_image, options
from modeltests.cli.options import EXECUTION, SELECTION, STORES, Command, arg
from modeltests.cli.refusal import flag_value
from modeltests.common.errors import ExitCode, UserError
from modeltests.common.files import absolute
from modeltests.common.privacy import is_secret
from modeltests.common.scratch import scratch_root
from modeltests.containers import engine
from modeltests.containers.old_images import remove_old
from modeltests.docker import dry_run
from modeltests.docker.image_choice import ImageRequest
from modeltests.docker.job import Job
from modeltests.docker.pipeline import open_shell, run_pipeline, run_selftest, withdrawing_verdicts
from modeltests.old_harness import command_lines
from modeltests.old_harness import paths as old_paths
from modeltests.options import values
from modeltests.options.settings import RERUN_FOLDER, Settings
from modeltests.results.folder import ResultFolder
from modeltests.suites.catalogue import NAMED, USERS_OWN, is_set

_LAUNCHER = Path(__file__).parents[2] / "run_perf_docker.sh"  # absent unless this is a checkout
_HOME = str(_LAUNCHER.parent) if _LAUNCHER.exists() else "."
_ARTIFACTS = "Artifact"
_GROUPS = [*NAMED, *USERS_OWN]


def _add_old_flags(parser: argparse.ArgumentParser) -> None:
    old = parser.add_argument_group("flags of ONNX Runtime's former harness")
    old.add_argument("-v", dest="volume", type=absolute, metavar="DIR", help="holds a folder for each group")
    old.add_argument("-b", dest="built", metavar="False", help="False tests the wheel in Release/dist under -p")
    old.add_argument("-a", metavar="FLAGS", help="flags of benchmark.py, in one string")


def _size(text: str) -> str:
    return values.matching(text, r"[0-9]+[kmg]", "a size such as 512m or 16g")[0].lower()


def _existing(text: str) -> Path:
    if not (path := absolute(text)).exists() or path == Path("/"):
        raise argparse.ArgumentTypeError(f"expected a file, or a folder below /, and {text} is neither")
    return path


def _commit(text: str) -> str:
    return values.matching(text, r"[0-9a-f]{7,40}", "7 to 40 hexadecimal digits")[0].lower()


def _job_folders(argv: list[str]) -> list[Path]:
    """Find a job's results and artifacts, less its baseline, in words that may not parse."""
    group = flag_value(argv, "-o", "--group")
    if not group or group == ".." or "/" in group or {"--shell", "--dry-run", "--selftest"} & set(argv):
        return []
    tops = flag_value(argv, "-p") or _HOME, flag_value(argv, "--artifacts") or _ARTIFACTS
    read = [absolute(text) for flag in ("--baseline", "--durations") if (text := flag_value(argv, flag))]
    return [path for top in tops if (path := absolute(top) / "result" / group) not in read]


@Command(
    arg("-d", "--image", required=True, help="run in this image or digest; a missing ort-<branch> is built first"),
    arg("-o", "--group", help=f"run this group: {', '.join(_GROUPS)}; with -m, any name for the results"),
    arg("-m", "--models", metavar="SUITE", help=options.SUITE_HELP),
    arg("-p", dest="home", type=absolute, default=_HOME, metavar="DIR", help="write results to DIR/result/GROUP"),
    arg("--artifacts", type=absolute, default=_ARTIFACTS, metavar="DIR", help="copy results to DIR/result/GROUP"),
    arg("--rebuild", action="store_true", help="build the image again, from its branch's head"),
    arg("--commit", type=_commit, metavar="SHA", help="refuse an image that holds another commit of ONNX Runtime"),
    arg("--env", action="append", default=[], type=values.variable, metavar="NAME[=VALUE]", help="pass a variable in"),
    arg("--mount", action="append", default=[], type=_existing, metavar="PATH", help="let the container read this"),
    arg("--memory", type=_size, metavar="SIZE", help="limit the container's memory, such as 16g"),
    arg("--shell", action="store_true", help="open a shell in the container, and run nothing"),
    arg("--dry-run", action="store_true", help="print the plain docker commands, and run nothing"),
    arg("--selftest", action="store_true", help="run `doctor --selftest` in the container, and no model"),
    build_image.add_skip_check,
    partial(build_image.add_recipe, short=False),
    _add_old_flags,
    shared=[*SELECTION, *EXECUTION, *STORES],
    translate=command_lines.front_door,
    folders=_job_folders,
)
def docker_command(arguments: argparse.Namespace) -> int:
    """Run the group in a container, or do what --shell, --dry-run or --selftest asks in its place."""
    if arguments.shell + arguments.dry_run + arguments.selftest > 1:
        raise UserError("--shell, --dry-run and --selftest each replace the run. Pass one of them.")
    if arguments.group is None and not (arguments.shell or arguments.selftest):
        raise UserError(f"-o is required. Name a group: {', '.join(_GROUPS)}; or any name, with -m.")
    group = "builtin" if arguments.group is None else arguments.group
    command_lines.require_group_name(group)
    settings, roots = options.settings(arguments), list(filter(None, [arguments.volume, arguments.home]))
    results, artifacts = (ResultFolder(top / "result" / group) for top in (arguments.home, arguments.artifacts))
    try:
        image, spec = _image(arguments), _models(arguments, group, roots)
    except UserError:
        is_run = not (arguments.shell or arguments.dry_run or arguments.selftest)
        with withdrawing_verdicts(settings, results, artifacts) if is_run else nullcontext():
            raise
    job = Job(
        image=replace(image, skipped_checks=arguments.skip_check, plugins=settings.plugins),
        spec=spec,
        settings=replace(settings, roots=list(dict.fromkeys([*settings.roots, *filter(Path.is_dir, roots)]))),
        results=results,
        artifacts=artifacts,
        rerun=_rerun(arguments, settings),
        variables=dict(arguments.env),
        memory=arguments.memory,
        mounts=arguments.mount,
    )
    if arguments.dry_run:
        print("\n".join(dry_run.dry_run(job, options.program())))
        return ExitCode.OK
    if arguments.shell:
        return open_shell(job)
    return run_selftest(job) if arguments.selftest else run_pipeline(job)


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


def _rerun(arguments: argparse.Namespace, settings: Settings) -> list[str]:
    """Return the start of the command that reruns a case. It names few folders, since it may be run elsewhere."""
    launcher = f"./{_LAUNCHER.name}" if _LAUNCHER.parent == Path.cwd() else str(_LAUNCHER)
    command = [launcher] if _LAUNCHER.exists() else [*options.program(), "docker"]
    command += ["-o", RERUN_FOLDER, "-p", "."]
    command += Settings(cache=settings.cache, mirror=settings.public_mirror).arguments()
    for name, value in arguments.env:
        command += ["--env", name if is_secret(name, value) else f"{name}={value}"]
    command += [f"--mount={path}" for path in arguments.mount]
    if arguments.memory:
        command += ["--memory", arguments.memory]
    return command


@Command(
    arg("--images", action="append", metavar="GLOB", help="delete images with such a name, such as 'ort-nightly:*'"),
    arg("--keep", type=values.whole_number, default=3, metavar="N", help="keep the newest N of those (default: 3)"),
    shared=["scratch"],
    epilog="It deletes only what modeltests made, and nothing that is in use.",
)
def clean_command(arguments: argparse.Namespace) -> int:
    """Delete what killed commands left in the scratch folder, and the images that --images names."""
    with scratch_root(options.settings(arguments).scratch):  # opening one sweeps up the others
        pass
    if arguments.images:
        with engine.connect() as client:
            for name in remove_old(client, arguments.images, arguments.keep):
                print(f"Deleted {name}")
    return ExitCode.OK
