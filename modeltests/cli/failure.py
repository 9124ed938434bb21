"""The commands that follow up a failure: `explain`, `bundle` and `tolerances`."""

import argparse
import logging
from pathlib import Path

from modeltests.cli import options
from modeltests.cli.options import SELECTION, STORES, Command, arg
from modeltests.common.errors import CaseError, ExitCode, NothingShown, UserError
from modeltests.common.files import absolute
from modeltests.common.text import counted, printable
from modeltests.debug.explain.text import render
from modeltests.debug.explain.workflow import explain
from modeltests.debug.tolerances.editing import write_like_the_original
from modeltests.debug.tolerances.predict import predict, render_predictions
from modeltests.debug.tolerances.workflow import audit, proposed_edit
from modeltests.options import values
from modeltests.options.settings import CASES
from modeltests.results.calibration import PRECISIONS
from modeltests.results.folder import ResultFolder
from modeltests.results.run import Run
from modeltests.rules.decide import SHIPPED

log = logging.getLogger(__name__)

_USUAL = "tolerance_overrides.json"
_FILES = f"propose: the file to add to (default: the run's own, else ./{_USUAL}); audit: one more to check"


@Command(
    arg("suite", metavar="SUITE", help=options.SUITE_HELP),
    arg("--against", type=absolute, metavar="MODEL", help="use this as the reference, such as a model's original"),
    arg("--base", metavar="BUILD", help="use this build as the reference: a Python interpreter, or an image"),
    arg("-o", "--output", type=absolute, default="explained", metavar="DIR", help="write the smallest model here"),
    arg("--json", action="store_true", help="print one object, with the error at every tensor"),
    shared=[*SELECTION, "timeout", "python", "wheel", *STORES],
    epilog="Exits 1 if the case fails, and 0 if there is nothing to explain.",
)
def explain_command(arguments: argparse.Namespace) -> int:
    """Find the first node that goes wrong in one case, and print it."""
    if arguments.against and not arguments.against.is_file():
        raise UserError(f"{arguments.against}: no such file. Give --against an .onnx file.")
    if arguments.against and arguments.base:
        raise UserError("--against and --base each name a reference. Give only one of them.")
    settings = options.settings(arguments)
    try:
        found = explain(
            arguments.suite, settings, arguments.against, arguments.output, options.program(), arguments.base
        )
    except CaseError as error:
        log.error("%s", error)
        return ExitCode.FAILED
    options.show(arguments, found, render(found))
    return ExitCode.OK if found.cause == "none" else ExitCode.FAILED


@Command(
    arg("source", metavar="RESULT_DIR|SUITE", help="results that hold the failure, or a suite to run first"),
    arg("-o", "--output", type=absolute, default="bundle.zip", metavar="FILE", help="write this (default: bundle.zip)"),
    arg("--suite", metavar="SUITE", help="where the results' models are on this machine, if they have moved"),
    shared=[*SELECTION, "timeout", "python", "wheel", *STORES],
)
def bundle_command(arguments: argparse.Namespace) -> int:
    """Pack one failure into a zip file."""
    from modeltests.debug.bundle.pack import bundle  # imports onnx

    output = arguments.output
    if output.suffix.lower() != ".zip" or output.exists():
        raise UserError(
            f"{output}: a bundle goes into a .zip file that does not exist yet. Choose another name with -o."
        )
    output.parent.mkdir(parents=True, exist_ok=True)
    if not (result := bundle(arguments.source, options.settings(arguments), output, arguments.suite)):
        raise NothingShown("no failure matches, so nothing was packed. Check -k and -e.")
    print(printable(f"Packed the {result.status.value} of {result.label} on {result.target} into {output}"))
    print("It holds the model and its data. Check that you may share them.")
    return ExitCode.OK


@Command(
    arg("action", choices=["predict", "propose", "audit"]),
    arg("results", nargs="+", metavar="RESULT_DIR|SUITE", help="suites for predict, and results for the others"),
    arg("--precision", choices=list(PRECISIONS), help="predict: how the target will compute"),
    arg("--tolerances", "--skips", dest="files", action="append", type=absolute, metavar="FILE", help=_FILES),
    arg("--margin", type=values.amount, default=0.25, metavar="SHARE", help="propose: add this margin (default: 0.25)"),
    arg("--write", action="store_true", help="propose: change the file, keeping its comments"),
    arg("--json", action="store_true", help="print a list of the predictions, proposals or findings"),
    shared=[CASES, "custom-ops", "timeout", "python", "wheel", *STORES],
    epilog="predict needs no GPU, and exits 1 if a model cannot be emulated. "
    "propose exits 1 if it refuses a mismatch, and audit if a rule is stale.",
)
def tolerances_command(arguments: argparse.Namespace) -> int:
    """Predict what a precision will do to models, propose rules for mismatches, or list the rules that are stale."""
    if arguments.action == "predict":
        return _predict(arguments)
    if arguments.precision or any(options.given(arguments).values()):
        raise UserError(f"{arguments.action} reads results and runs no model. Leave out the flags that are predict's.")
    runs = [ResultFolder(absolute(path)).read() for path in arguments.results]
    if not any(run.results for run in runs):
        raise NothingShown("these runs have no results, so they show nothing about any rule.")
    return (_propose if arguments.action == "propose" else _audit)(runs, arguments)


def _predict(arguments: argparse.Namespace) -> int:
    if not arguments.precision:
        raise UserError(f"predict needs a precision. Add --precision with one of {', '.join(PRECISIONS)}.")
    if arguments.write or arguments.files:
        raise UserError("predict reads and changes no rule file. Leave out --write, --tolerances and --skips.")
    cases = list(predict(arguments.results, options.settings(arguments), PRECISIONS[arguments.precision]))
    if not cases:
        raise NothingShown("no case was found or matched. Check the suite and -k.")
    found = [prediction for case in cases for prediction in case or ()]
    options.show(arguments, found, render_predictions(found))
    return ExitCode.FAILED if None in cases else ExitCode.OK


def _propose(runs: list[Run], arguments: argparse.Namespace) -> int:
    if len(arguments.files or []) > 1:
        raise UserError("propose adds to one file. Give --tolerances once.")
    used = [Path(name) for run in runs for name in run.run.rule_files.get("tolerances", []) if name.endswith(".json")]
    path = next(iter(arguments.files or list(filter(Path.exists, used))[-1:]), absolute(_USUAL))
    edit = proposed_edit(runs, path, arguments.margin)
    refused = [each for each in edit.proposals if each.refusal]
    lines = [edit.diff, *(f"Refused: {each.subject}: {each.refusal}" for each in refused)]
    text = "\n\n".join(filter(None, lines)) or "No mismatch needs a new rule."
    options.show(arguments, edit.proposals, printable(text))
    if edit.diff and arguments.write:
        write_like_the_original(path, edit.text)
        shipped = path.resolve() in map(Path.resolve, SHIPPED)
        log.info("Wrote %s.%s", path, "" if shipped else " Give it to a run with --tolerances.")
        sources = (rule.source for run in runs for result in run.results if result.failed for rule in result.rules)
        later = ("config.txt", "--atol", "--rtol") if shipped else ("--atol", "--rtol")
        for source in dict.fromkeys(source for source in sources if source.lower().endswith(later)):
            log.warning("%s outranks this file. Change that too.", source)
    elif edit.diff:
        log.info("Add --write to apply this.")
    return ExitCode.FAILED if refused else ExitCode.OK


def _audit(runs: list[Run], arguments: argparse.Namespace) -> int:
    if arguments.write:
        raise UserError("audit changes no file. Leave out --write.")
    findings = audit(runs, arguments.files or [])
    lines = [f"{finding.source}: {finding.text}" for finding in findings]
    scope = counted(sum(len(run.results) for run in runs), "result")
    total = f"{counted(len(findings), 'stale rule')}, judged by {scope}."
    options.show(arguments, findings, printable("\n".join([*lines, total])))
    return ExitCode.FAILED if findings else ExitCode.OK
