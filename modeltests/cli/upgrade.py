"""The commands that test several builds, or two models: `qualify` and `bisect`."""

import argparse
import json
import logging
from dataclasses import replace
from functools import partial
from pathlib import Path

from modeltests.backends.plugins.names import is_file, is_plugin
from modeltests.backends.registry import any_on_gpu
from modeltests.cli import build_image, options
from modeltests.cli.options import EXECUTION, SELECTION, STORES, Command, arg
from modeltests.cli.refusal import named_output
from modeltests.common.codec import digest, encode
from modeltests.common.errors import ExitCode, NothingShown, UserError
from modeltests.common.files import absolute, sha256
from modeltests.common.text import printable
from modeltests.containers.recipe import CPU_DOCKERFILE, GPU_DOCKERFILE, Recipe
from modeltests.debug.bisect import ranges as bisect_ranges
from modeltests.debug.bisect.workflow import BuildRange, bisect
from modeltests.gate.qualify import as_json, qualify, write_verdict
from modeltests.model_pair import text as candidate
from modeltests.model_pair.files import models_as_json, write_models
from modeltests.model_pair.metrics.requirements import METRICS
from modeltests.model_pair.options import QualifyRequest, is_model, settings_for
from modeltests.model_pair.qualify import qualify_models
from modeltests.options.settings import Settings
from modeltests.reports.changes import render
from modeltests.reports.wording import UNUSED, unused_files
from modeltests.results.folder import QUALIFICATION_PAGE
from modeltests.results.verdict import GO
from modeltests.runner.chosen_pairs import require_one
from modeltests.runner.fingerprints import content_of
from modeltests.runner.output import qualifying
from modeltests.runner.workspace import chosen_suites, open_workspace

log = logging.getLogger(__name__)

_BUILD = "MODEL|IMAGE|PYTHON|PLUGIN"
_RUNTIME = ("python", "wheel")  # the ONNX Runtime on which two plugins are compared
_REFUSED = ("baseline", "resume", "stream", "runs", "db")
_REQUIRE_HELP = f"for two models: a limit, with >= or <=, on one of {', '.join(METRICS)} (may be repeated)"


@Command(
    options.add_suites,
    arg(
        "--base", required=True, metavar=_BUILD, help="the model or build in use; a plugin is a file, or NAME==VERSION"
    ),
    arg("--new", required=True, metavar=_BUILD, help="the model or build in question"),
    arg("--samples", type=absolute, metavar="FILE|DIR", help="for two models: an .npz file, or a folder of data sets"),
    arg("--require", action="append", default=[], metavar="METRIC>=X", help=_REQUIRE_HELP),
    arg("-o", "--output", default="qualify", type=absolute, metavar="DIR", help="write here (default: qualify)"),
    arg("--json", action="store_true", help="print one object, with every change"),
    shared=[*SELECTION, *EXECUTION, *_RUNTIME, *STORES],
    epilog="Exits 0 for go, 1 for no-go, 4 if it cannot check a model or show a requirement, "
    "and 5 if no model passed on both builds.",
    hidden=_REFUSED,
    folders=named_output,
)
def qualify_command(arguments: argparse.Namespace) -> int:
    """Test both builds or both models, print the comparison and return its exit code."""
    two_models = is_model(arguments.base) or is_model(arguments.new)
    with qualifying(arguments.output):
        code, json_text, text = _qualify_models(arguments) if two_models else _qualify_builds(arguments)
    page = printable(str(arguments.output / QUALIFICATION_PAGE))
    print(json_text if arguments.json else f"The page is {page}\n\n{text}")
    return code


def _qualify_builds(arguments: argparse.Namespace) -> tuple[int, str, str]:
    """Test two builds and write the verdict. Return its exit code, its JSON and its text."""
    if arguments.samples or arguments.require:
        raise UserError("--samples and --require are for two models. Give --base and --new an .onnx file each.")
    settings, suites, *_ = options.choices(arguments, "suites")
    if any(getattr(arguments, key) for key in _REFUSED):
        raise UserError("qualify takes none of --baseline, --resume, --stream, --runs and --db. Leave it out.")
    builds = (arguments.base, arguments.new)
    settings = _with_runtime_for(builds, arguments, settings)
    found = qualify(suites, builds, settings, arguments.output, options.program(), settings.min_effect)
    comparison = found.comparison
    write_verdict(comparison, arguments.output)
    if found.new.run.unused:
        log.warning("%s", "\n  ".join([UNUSED, *unused_files(found.new)]))
    return comparison.exit_code, as_json(comparison), render(comparison, GO)


def _qualify_models(arguments: argparse.Namespace) -> tuple[int, str, str]:
    """Test two models and write the verdict. Return its exit code, its JSON and its text."""
    if others := [side for side in (arguments.base, arguments.new) if not is_model(side)]:
        raise UserError(f"one side is a model, and '{others[0]}' is not. Give two .onnx files, or two builds.")
    suites = None if arguments.suites is options.DEFAULT_SUITES else arguments.suites or None
    given = options.given(arguments) | {key: getattr(arguments, key) for key in (*_REFUSED, "config")}
    settings = settings_for(given | {"suites": suites}, has_samples=bool(arguments.samples))
    models = (absolute(arguments.base), absolute(arguments.new))
    found = qualify_models(QualifyRequest(models, arguments.samples, arguments.require), settings)
    write_models(found, arguments.output)
    return found.exit_code, models_as_json(found), candidate.render(found)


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
    arg("-o", "--output", default="bisect", type=absolute, metavar="DIR", help="keep progress here (default: bisect)"),
    arg("--json", action="store_true", help="print one object, with every point that was tried"),
    build_image.add_skip_check,
    partial(build_image.add_recipe, short=False),
    shared=[*SELECTION, "time-budget", "timing-mode", "min-effect", "timeout", "python", *STORES],
    epilog="The same command again goes on from where it was. Exits 5 if the bad point is not bad.",
)
def bisect_command(arguments: argparse.Namespace) -> int:
    """Search from the good point to the bad one, and print the first that is bad."""
    settings = replace(options.settings(arguments), timed=arguments.slowdown, diagnose_budget_s=0)
    given = build_image.given_recipe(arguments)
    if len(settings.targets) != 1:
        raise UserError("a bisection follows one target. Name it with -e.")
    if {"branch", "release", "wheel"} & given.keys():
        raise UserError("--good and --bad say what is built. Leave out --branch, --release and --wheel.")
    settings.policy()
    gpu, ends = any_on_gpu(settings.targets), (arguments.good, arguments.bad)
    settings = _with_runtime_for(ends, arguments, settings)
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
        question = digest([builds.points[0], builds.points[-1], content, settings.arguments(), files, recipe.stored()])
        state = bisect(suite.spec, builds, settings, arguments.output, question, settings.min_effect)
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


def _with_runtime_for(builds: tuple[str, str], arguments: argparse.Namespace, settings: Settings) -> Settings:
    """Keep --python and --wheel only where a side is a plugin. Any other side brings its own ONNX Runtime."""
    if any(map(is_plugin, builds)):
        return settings
    if flag := next((key for key in _RUNTIME if key in arguments.declared and getattr(arguments, key)), None):
        raise UserError(f"--{flag} names the ONNX Runtime under two plugins, and neither side is one. Leave it out.")
    return replace(settings, python=None, wheel=None)
