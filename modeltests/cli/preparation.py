"""The commands that come before a run: `list`, `doctor`, `fetch`, `record` and `timing-cache`."""

import argparse
import json
import logging
from dataclasses import replace
from pathlib import Path
from typing import Any

from modeltests.backends.provider import Gpu
from modeltests.backends.registry import TARGETS
from modeltests.backends.tensorrt import timing_cache
from modeltests.cli import options
from modeltests.cli.options import SELECTION, STORES, Command, arg
from modeltests.common.cache import Cache
from modeltests.common.errors import ExitCode, NothingShown, UserError
from modeltests.common.files import absolute
from modeltests.common.text import counted, printable
from modeltests.options import values
from modeltests.options.settings import CASES, FILES
from modeltests.options.values import matching
from modeltests.reports.wording import table
from modeltests.results.calibration import Role, role_of
from modeltests.runner.doctor.selftest_report import TargetReport, write_report
from modeltests.runner.doctor.workflow import Doctor
from modeltests.runner.listing import list_pairs
from modeltests.runner.plan import Pair
from modeltests.runner.record.workflow import record
from modeltests.runner.workspace import chosen_suites, open_workspace
from modeltests.worker.parent.pool import open_pool

log = logging.getLogger(__name__)

_REPORT = "modeltests-selftest.json"
_TOLERANCE_KINDS = {Role.BOUND_ONLY: "calibrated", Role.EITHER: "either", Role.EITHER_WITH_WARNING: "either"}


def _gpu(text: str) -> Gpu:
    found = matching(text, r"\s*(.*\S)\s*,\s*sm_?([0-9]{2,3})\s*", "a name and a capability like 'NVIDIA A10,sm86'")
    return Gpu(found[1], int(found[2]))


@Command(
    options.add_suites,
    arg("--assume-gpu", type=_gpu, metavar="NAME,smNN", help="resolve the rules for this GPU"),
    arg("--json", action="store_true", help="print one object for each case and target"),
    shared=[*SELECTION, "python", "wheel", *STORES],
)
def list_command(arguments: argparse.Namespace) -> int:
    """Print what a run would do with each case on each target."""
    settings, suites, *_ = options.choices(arguments, "suites")
    pairs = list_pairs(suites, settings, arguments.assume_gpu)
    rows = [_row(pair) for pair in pairs]
    for problem in dict.fromkeys(pair.case.problem for pair in pairs if pair.case.problem):
        log.warning("%s", problem)
    if arguments.json:
        print(json.dumps(rows, indent=1))
    elif rows:
        columns = ["case", "target", "action", "tolerance", "atol", "rtol", "reason"]
        shown = (row | {"atol": "-", "rtol": "-"} if row["tolerance"] == "calibrated" else row for row in rows)
        named = (row | {"case": pair.label} for row, pair in zip(shown, pairs, strict=True))
        print(table([columns, *([str(row[column]) for column in columns] for row in named)]))
    if not rows:
        log.error("no case was found or matched. Check the suite, -k and --shard.")
    return ExitCode.OK if rows else ExitCode.NOTHING_SHOWN


def _row(pair: Pair) -> dict[str, Any]:
    tolerance, stored = pair.decision.tolerances.of(), pair.case.has_outputs() or not pair.case.model.exists()
    role = role_of(None, pair.decision.tolerances, pair.calibration_role(stored))
    replaced = [rule.reason for rule in pair.decision.rules if rule.settings.get("unless_calibrated")]
    return {
        "suite": pair.case.suite,
        "case": pair.case.id,
        "dims": pair.dims,
        "target": pair.setup.target.name,
        "action": pair.decision.action,
        "tolerance": _TOLERANCE_KINDS.get(role, "fixed"),
        "atol": tolerance.atol,
        "rtol": tolerance.rtol,
        "compare": tolerance.compare,
        "options": pair.options,
        "reason": "" if role is Role.BOUND_ONLY and pair.decision.reason in replaced else pair.decision.reason,
    }


@Command(
    arg("--selftest", action="store_true", help="run each target that works, with planted faults"),
    arg("-o", "--output", type=absolute, metavar="FILE", help=f"for the self-test's report (default: {_REPORT})"),
    shared=["targets", "plugin", "option", "python", "wheel", FILES, "offline"],
    epilog="Exits 3 if a default target, or one that -e names, does not work; 1 if a self-test fails.",
)
def doctor_command(arguments: argparse.Namespace) -> int:
    """Try each target, and print whether it works."""
    settings = options.settings(arguments)
    if (output := arguments.output) and (not arguments.selftest or output.is_dir() or not output.parent.is_dir()):
        raise UserError(f"-o {output}: this is for --selftest's report. Name a file in a folder that exists.")
    with open_workspace(settings) as workspace, open_pool(settings, workspace.scratch) as pool:
        doctor = Doctor(
            pool, settings, lambda text: print(printable(text)), workspace.scratch if arguments.selftest else None
        )
        doctor.examine()
        if arguments.selftest:
            _save_report(output, doctor.reports, workspace.scratch)
    if doctor.broken:
        return ExitCode.MACHINE
    return ExitCode.FAILED if doctor.failed else ExitCode.OK


def _save_report(output: Path | None, reports: dict[str, TargetReport], scratch: Path) -> None:
    try:
        write_report(path := output or absolute(_REPORT), reports, scratch)
        print(printable(f"\nThe self-test's report, which you can send to the project: {path}"))
    except OSError as error:
        if output:
            raise
        log.warning("%s was not written: %s. Name another file with -o.", _REPORT, error.strerror)


@Command(
    arg("suites", nargs="*", default=options.DEFAULT_SUITES, metavar="SUITE", help=options.SUITE_HELP),
    shared=[CASES, *STORES],
)
def fetch_command(arguments: argparse.Namespace) -> int:
    """Download the suites' models, and print how many are ready."""
    settings, specs, *_ = options.choices(arguments, "suites")
    if specs is options.DEFAULT_SUITES:
        raise UserError("fetch needs a SUITE. Name one here, or as 'suites' in the project file.")
    with open_workspace(settings) as workspace:
        suites = chosen_suites(specs, settings, workspace)
        cases = [case for suite in suites for case in suite.obtain(suite.cases)]
    failed = [case.id for case in cases if case.problem]
    print(f"{len(cases) - len(failed)} of {counted(len(cases), 'model')} ready")
    if failed:
        print(f"Not ready: {', '.join(failed)}")
        return ExitCode.FAILED
    return ExitCode.OK if cases else ExitCode.NOTHING_SHOWN


@Command(
    arg("suites", nargs="+", metavar="SUITE", help=options.SUITE_HELP),
    arg("-o", "--output", type=absolute, metavar="DIR", help="record into copies of the models here, not in place"),
    arg("--seed", type=values.whole_number, metavar="N", help="draw new inputs, even where there are stored ones"),
    shared=[*SELECTION, "python", "wheel", *STORES],
    not_from_file=["targets"],  # the targets under test must not supply the answers
    epilog="It runs on the CPU unless -e names another target. No data set that exists is changed or contradicted.",
)
def record_command(arguments: argparse.Namespace) -> int:
    """Record a data set for each model, and print where it is."""
    settings = options.settings(arguments)
    if len(settings.targets) > 1:
        raise UserError("a data set holds the outputs of one target. Name only one with -e.")
    if arguments.plugin and not settings.targets:
        raise UserError("record runs on the CPU unless -e names another target. Name the plugin's provider with -e.")
    settings, made = replace(settings, targets=settings.targets or [TARGETS["cpu"]]), []
    for folder in record(arguments.suites, settings, arguments.output, arguments.seed):
        made.append(folder)
        if folder:
            print(printable(f"Recorded {folder}"))
    if not made:
        raise NothingShown("nothing was recorded. Check the suite and -k.")
    return ExitCode.FAILED if None in made else ExitCode.OK


@Command(
    arg("action", choices=["list", "export", "import"]),
    arg("paths", nargs="*", type=absolute, metavar="PATH", help="export to this folder; import these files or folders"),
    shared=["cache"],
)
def timing_cache_command(arguments: argparse.Namespace) -> int:
    """List, export or import the timing caches."""
    action, paths = arguments.action, arguments.paths
    if (action == "list" and paths) or (action == "export" and len(paths) != 1) or (action == "import" and not paths):
        raise UserError("write 'timing-cache list', 'timing-cache export DIR' or 'timing-cache import PATH...'.")
    with Cache(options.settings(arguments).cache) as cache:
        sources = _files(paths) if action == "import" else timing_cache.stored_files(cache)
        for found in [timing_cache.read_file(path) for path in sources]:  # all are read before any is written
            if action == "export":
                timing_cache.write_file(paths[0] / f"{found.owner.key}.zip", found)
            elif action == "import":
                with timing_cache.lock_for(cache, found.owner):
                    timing_cache.write_file(timing_cache.path_for(cache, found.owner), found)
            print(printable(f"{found.owner.key}: {counted(len(found.builds), 'build')}, {len(found.content)} bytes"))
    if not sources:
        print("No timing cache was found.")
    return ExitCode.OK if sources or action == "list" else ExitCode.NOTHING_SHOWN


def _files(paths: list[Path]) -> list[Path]:
    files = []
    for path in paths:
        if path.is_dir():
            files += sorted(path.glob("*.zip"))
        else:
            files.append(path)
    return files
