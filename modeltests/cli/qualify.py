"""The command `qualify`."""

import argparse
import logging
from dataclasses import replace
from pathlib import Path

from modeltests.builds.interpreters import with_runtime_for
from modeltests.cli import options
from modeltests.cli.options import EXECUTION, SELECTION, STORES, Command, arg
from modeltests.cli.refusal import named_output
from modeltests.common.errors import UserError
from modeltests.common.files import absolute
from modeltests.common.text import printable
from modeltests.gate.files import as_json, as_text, write_verdict
from modeltests.gate.qualify import qualify
from modeltests.model_pair import text as candidate
from modeltests.model_pair.files import models_as_json, write_models
from modeltests.model_pair.metrics.requirements import METRICS
from modeltests.model_pair.options import (
    REPAIR_BUDGET_S,
    REPAIRS_NO_BUILD,
    QualifyRequest,
    is_model,
    model_at,
    settings_for,
)
from modeltests.model_pair.qualify import qualify_models
from modeltests.reports.wording import UNUSED, unused_files
from modeltests.results.folder import QUALIFICATION_PAGE
from modeltests.runner.output import qualifying

log = logging.getLogger(__name__)

_BUILD = "MODEL|IMAGE|PYTHON|PLUGIN"
_RUNTIME = ("python", "wheel")  # the ONNX Runtime on which two plugins are compared
_REFUSED = ("baseline", "resume", "stream", "runs", "db")
_REQUIRE_HELP = f"a limit, with >= or <=, on one of {', '.join(METRICS)} (may be repeated)"


@Command(
    options.add_suites,
    arg(
        "--base", required=True, metavar=_BUILD, help="the model or build in use; a plugin is a file, or NAME==VERSION"
    ),
    arg("--new", required=True, metavar=_BUILD, help="the model or build in question"),
    arg(
        "--samples",
        type=absolute,
        metavar="FILE|DIR",
        help="judge two models, or one on two builds, on this .npz file or folder of data sets",
    ),
    arg("--text", type=absolute, metavar="FILE", help="judge two decoders, or one on two builds, on this UTF-8 text"),
    arg("--require", action="append", default=[], metavar="METRIC>=X", help=_REQUIRE_HELP),
    arg(
        "--repair",
        type=absolute,
        metavar="OUT.onnx",
        help="for two models: restore as little of the base as meets every --require, and write that model here",
    ),
    arg("--repair-budget", type=float, metavar="SECONDS", help=f"for that search (default: {REPAIR_BUDGET_S:.0f})"),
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
    has_models = is_model(arguments.base) or is_model(arguments.new)
    by_metrics = has_models or arguments.samples or arguments.text or arguments.require
    with qualifying(arguments.output):
        if not by_metrics and (arguments.repair or arguments.repair_budget is not None):
            raise UserError(REPAIRS_NO_BUILD)
        code, json_text, text = _qualify_by_metrics(arguments) if by_metrics else _qualify_on_suites(arguments)
    page = printable(str(arguments.output / QUALIFICATION_PAGE))
    print(json_text if arguments.json else f"The page is {page}\n\n{text}")
    return code


def _qualify_on_suites(arguments: argparse.Namespace) -> tuple[int, str, str]:
    """Run suites on two builds and write the verdict. Return its exit code, its JSON and its text."""
    settings, suites, *_ = options.choices(arguments, "suites")
    if any(getattr(arguments, key) for key in _REFUSED):
        raise UserError("qualify takes none of --baseline, --resume, --stream, --runs and --db. Leave it out.")
    builds = (arguments.base, arguments.new)
    settings = with_runtime_for(builds, options.given(arguments), settings)
    found = qualify(suites, builds, settings, arguments.output, options.program(), settings.min_effect)
    write_verdict(found, arguments.output)
    if found.new.run.unused:
        log.warning("%s", "\n  ".join([UNUSED, *unused_files(found.new)]))
    return found.comparison.exit_code, as_json(found.comparison), as_text(found)


def _qualify_by_metrics(arguments: argparse.Namespace) -> tuple[int, str, str]:
    """Compare two models, or one on two builds, and write the verdict. Return its exit code, its JSON and its text."""
    suites = None if arguments.suites is options.DEFAULT_SUITES else arguments.suites or None
    given = options.given(arguments) | {key: getattr(arguments, key) for key in (*_REFUSED, "config")}
    sides = (arguments.base, arguments.new)
    others = [side for side in sides if not is_model(side)]
    if len(others) == 1:
        raise UserError(f"one side is a model, and '{others[0]}' is not. Give two .onnx files, or two builds.")
    if others:
        model = _only_model(suites)
        request = QualifyRequest((model, model), arguments.samples, arguments.require, builds=sides)
    else:
        given["suites"] = suites
        request = QualifyRequest((model_at(sides[0]), model_at(sides[1])), arguments.samples, arguments.require)
    request = replace(request, repair=arguments.repair, repair_budget_s=arguments.repair_budget, text=arguments.text)
    found = qualify_models(request, settings_for(given, has_samples=bool(arguments.samples), builds=request.builds))
    write_models(found, arguments.output)
    return found.exit_code, models_as_json(found), candidate.render(found)


def _only_model(suites: list[str] | None) -> Path:
    if not suites or len(suites) > 1 or not is_model(suites[0]):
        found = f"not {' and '.join(suites)}" if suites else "and none is named"
        remedy = "Write `qualify MODEL.onnx --base BUILD --new BUILD`, or give --base and --new an .onnx file each."
        raise UserError(f"--text, --samples and --require judge two builds on one model file, {found}. {remedy}")
    return model_at(suites[0])
