"""The command `bisect`."""

import argparse
import json
from dataclasses import replace
from functools import partial
from pathlib import Path

from modeltests.backends.plugins.names import is_file, is_plugin
from modeltests.backends.registry import any_on_gpu
from modeltests.builds.interpreters import with_runtime_for
from modeltests.cli import build_image, options
from modeltests.cli.options import SELECTION, STORES, Command, arg
from modeltests.common.codec import digest, encode
from modeltests.common.errors import ExitCode, NothingShown, UserError
from modeltests.common.files import absolute, sha256
from modeltests.common.text import printable
from modeltests.containers.recipe import CPU_DOCKERFILE, GPU_DOCKERFILE, Recipe
from modeltests.debug.bisect import ranges as bisect_ranges
from modeltests.debug.bisect.workflow import BuildRange, bisect
from modeltests.results.records import PHASES
from modeltests.runner.chosen_pairs import require_one
from modeltests.runner.fingerprints import content_of
from modeltests.runner.workspace import chosen_suites, open_workspace


@Command(
    arg("suite", metavar="SUITE", help=options.SUITE_HELP),
    arg(
        "--good",
        required=True,
        metavar="POINT",
        help="a release (1.20.1), a branch, tag or commit, or a plugin's NAME==VERSION",
    ),
    arg("--bad", required=True, metavar="POINT", help="a later point of the same kind, which fails or is slow"),
    arg("--slowdown", action="store_true", help="look for a slowdown, and not for a failure"),
    arg("--phase", choices=PHASES, help="look for a slowdown of a decoder's first token, or of its later ones"),
    arg("-o", "--output", default="bisect", type=absolute, metavar="DIR", help="keep progress here (default: bisect)"),
    arg("--json", action="store_true", help="print one object, with every point that was tried"),
    build_image.add_skip_check,
    partial(build_image.add_recipe, short=False),
    shared=[*SELECTION, "time-budget", "timing-mode", "min-effect", "timeout", "python", *STORES],
    epilog="The same command again goes on from where it was. Exits 5 if the bad point is not bad.",
)
def bisect_command(arguments: argparse.Namespace) -> int:
    """Search from the good point to the bad one, and print the first that is bad."""
    settings = replace(
        options.settings(arguments), timed=arguments.slowdown or bool(arguments.phase), diagnose_budget_s=0
    )
    settings.one_size()
    given = build_image.given_recipe(arguments)
    if len(settings.targets) != 1:
        raise UserError("a bisection follows one target. Name it with -e.")
    if {"branch", "release", "wheel"} & given.keys():
        raise UserError("--good and --bad say what is built. Leave out --branch, --release and --wheel.")
    settings.policy()
    gpu, ends = any_on_gpu(settings.targets), (arguments.good, arguments.bad)
    settings = with_runtime_for(ends, options.given(arguments), settings)
    with open_workspace(settings) as stores:
        (suite,) = chosen_suites([arguments.suite], settings, stores)
        require_one([case.id for case in suite.cases], "cases")
        (case,) = suite.obtain(suite.cases)
        if case.problem:
            raise UserError(case.problem)
        recipe = replace(Recipe(GPU_DOCKERFILE if gpu else CPU_DOCKERFILE), **given)
        released = not given and all(map(bisect_ranges.RELEASE.fullmatch, ends))
        builds: BuildRange
        if any(map(is_plugin, ends)):
            builds = bisect_ranges.plugin_releases(*ends)
        elif released:
            builds = bisect_ranges.releases(*ends, stores, gpu=gpu)
        else:
            builds = bisect_ranges.commits(*ends, recipe, stores, gpu=gpu, skipped_checks=arguments.skip_check)
        files = [path.read_bytes().hex() for path in settings.tolerances + settings.skips]
        files += [sha256(Path(plugin)) for plugin in settings.plugins if is_file(plugin)]
        content = content_of(case, case.fp16).hash
        asked = settings.arguments() + (["--phase", arguments.phase] if arguments.phase else [])
        question = digest([builds.points[0], builds.points[-1], content, asked, files, recipe.stored()])
        state = bisect(suite.spec, builds, settings, arguments.output, question, arguments.phase)
    if arguments.json:
        print(json.dumps(encode(state), indent=1))
    if not state.first_bad:
        fault = "clearly slower" if settings.timed else "failing"
        raise NothingShown(f"{arguments.bad} is not {fault}, so there is nothing to find.")
    if not arguments.json:
        print(printable(f"Last good: {state.last_good}"))
        print(printable(f"First bad: {state.first_bad} ({state.tried[state.first_bad].why})"))
        if state.undecided:
            print(f"Or one of these before it, which could not be judged: {', '.join(state.undecided)}")
    return ExitCode.OK
