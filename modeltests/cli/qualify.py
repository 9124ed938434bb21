"""The command `qualify`."""

import argparse
import logging
from dataclasses import replace

from modeltests.backends.plugins.names import is_plugin
from modeltests.cli import options
from modeltests.cli.options import EXECUTION, SELECTION, STORES, Command, arg
from modeltests.cli.refusal import named_output
from modeltests.common.errors import UserError
from modeltests.common.files import absolute
from modeltests.common.text import printable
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
from modeltests.runner.output import qualifying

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
    settings = with_runtime_for(builds, arguments, settings)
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


def with_runtime_for(builds: tuple[str, str], arguments: argparse.Namespace, settings: Settings) -> Settings:
    """Keep --python and --wheel only where a side is a plugin. Any other side brings its own ONNX Runtime."""
    if any(map(is_plugin, builds)):
        return settings
    if flag := next((key for key in _RUNTIME if key in arguments.declared and getattr(arguments, key)), None):
        raise UserError(f"--{flag} names the ONNX Runtime under two plugins, and neither side is one. Leave it out.")
    return replace(settings, python=None, wheel=None)
