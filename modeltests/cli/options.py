"""The flags that several commands share, and their translation into Settings."""

import argparse
import math
import os
import re
import shutil
import sys
from pathlib import Path

from modeltests.backends.options import check_options, parse_option
from modeltests.backends.session import Mode
from modeltests.backends.targets import TARGETS, parse_targets
from modeltests.common.errors import UserError
from modeltests.common.files import absolute
from modeltests.runner.settings import DEFAULT_TIMEOUT_S, Settings
from modeltests.runner.tasks import Sampling

MIRROR_VARIABLE = "MODELTESTS_MIRROR"
SUITE_HELP = "a folder, an .onnx file, an archive, a model list (.json), builtin or onnx-zoo-models"


def add_suites(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("suites", nargs="*", default=["builtin"], metavar="SUITE", help=SUITE_HELP)


def add_patterns(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-k", dest="patterns", action="append", metavar="GLOB", help="only cases whose id matches")


def add_targets(parser: argparse.ArgumentParser) -> None:
    known = f"{', '.join(TARGETS)}, or a provider's full name"
    parser.add_argument("-e", "--targets", action="append", metavar="TARGET,...", help=known)


def add_selection(parser: argparse.ArgumentParser) -> None:
    add_targets(parser)
    add_patterns(parser)
    add = parser.add_argument
    add(
        "--tolerances",
        action="append",
        type=absolute,
        metavar="FILE",
        help="rules on top of the shipped ones",
    )
    add(
        "--skips",
        action="append",
        type=absolute,
        metavar="FILE",
        help="likewise, for skips and expected failures",
    )
    add("--option", action="append", metavar="TARGET:KEY=VALUE", help="a provider option; or 'TARGET:K|V K|V'")
    add("--tf32", choices=["on", "off"], help="for every GPU target (default: on from sm80, as in ONNX Runtime)")
    add("--shard", type=_shard, metavar="I/N", help="only the I-th of N parts, counting from 1")


def add_execution(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--mode", choices=["validate", "both", "benchmark"], help="validate only, or time too (default: both)")
    add("--timeout", type=_seconds, metavar="SECONDS", help=f"for each task (default: {DEFAULT_TIMEOUT_S:g})")
    add("--jobs", type=_count, metavar="N", help="validations at a time; timings run alone (default: 1)")
    add("--resume", action="store_true", help="keep the finished results that still hold")
    add("--fail-weak", action="store_true", help="fail a case whose checks all prove nothing")
    add(
        "--time-budget",
        type=_seconds,
        metavar="SECONDS",
        help=f"for one timing (default: {Sampling.budget_s:g})",
    )
    add("--timing-mode", choices=[mode.value for mode in Mode], help="on a GPU (default: end-to-end, with the copies)")
    add("--batch-sizes", type=_counts, metavar="N,...", help="also check and time each model at these batch sizes")
    add("--keep-engines", action="store_true", help="keep TensorRT's engines in the cache for later runs")
    add("--measure-timing-cache", action="store_true", help="print build times without and with the timing cache")
    add("-t", "--runs", type=_count, metavar="N", help="time exactly N runs, after the warm-up")


def add_python(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--python", type=interpreter, metavar="EXE", help="test this interpreter's ONNX Runtime")


def add_stores(parser: argparse.ArgumentParser, *, downloads: bool = True) -> None:
    add = parser.add_argument
    add("--scratch", type=absolute, metavar="DIR", help="for temporary files (default: the system's)")
    add(
        "--cache",
        type=absolute,
        metavar="DIR",
        help="for downloads and timing caches (default: the user's cache folder)",
    )
    if downloads:
        add("--mirror", metavar="URL|DIR", help=f"where zoo archives come from (or set {MIRROR_VARIABLE})")
        add("--offline", action="store_true", help="download nothing")


def settings(arguments: argparse.Namespace) -> Settings:
    """Flags that a command lacks take their defaults."""
    given = {name: value for name, value in vars(arguments).items() if value is not None}
    targets = parse_targets(given.get("targets", []))
    if "targets" in given and not targets:
        raise UserError(f"-e names no target. Choose from: {', '.join(TARGETS)}.")
    options = [option for text in given.get("option", []) for option in parse_option(text)]
    check_options(options)
    if given.get("measure_timing_cache") and targets and not any(target.builds_engines for target in targets):
        raise UserError("--measure-timing-cache needs a TensorRT target. Add one to -e.")
    mirror = given.get("mirror") or os.environ.get(MIRROR_VARIABLE) or None
    if mirror and "://" not in mirror and not Path(mirror).is_dir():
        raise UserError(f"the mirror {mirror} is neither a URL nor a folder. Check --mirror and {MIRROR_VARIABLE}.")
    return Settings(
        targets=targets,
        patterns=given.get("patterns", []),
        tolerances=given.get("tolerances", []),
        skips=given.get("skips", []),
        options=options,
        tf32={"on": True, "off": False}.get(given.get("tf32", "")),
        batch_sizes=given.get("batch_sizes", []),
        keep_engines=given.get("keep_engines", False),
        measure_timing_cache=given.get("measure_timing_cache", False),
        timing_mode=Mode(given.get("timing_mode", Mode.END_TO_END)),
        timed=given.get("mode") != "validate",
        sampling=Sampling(given.get("time_budget", Sampling.budget_s), given.get("runs")),
        timeout_s=given.get("timeout", DEFAULT_TIMEOUT_S),
        fail_weak=given.get("fail_weak", False),
        jobs=given.get("jobs", 1),
        shard=given.get("shard", (1, 1)),
        resume=given.get("resume", False),
        python=given.get("python"),
        scratch=given.get("scratch"),
        cache=given.get("cache"),
        mirror=mirror,
        offline=given.get("offline", False),
    )


def program() -> list[str]:
    """How to start this installation from a shell."""
    script = absolute(sys.argv[0])
    if script.name != "modeltests":
        return [sys.executable, "-m", "modeltests"]
    on_path = shutil.which("modeltests")
    return ["modeltests" if on_path and Path(on_path).samefile(script) else str(script)]


def interpreter(text: str) -> str:
    if not (found := shutil.which(text)):
        raise argparse.ArgumentTypeError(f"{text} is not a program. Give the path of a Python interpreter")
    return str(absolute(found))  # not resolved: a virtual environment's python is a link


def variable(text: str) -> tuple[str, str]:
    """NAME=VALUE, or NAME alone for the value that it has here."""
    name, equals, value = text.partition("=")
    if not name or not (equals or name in os.environ):
        raise argparse.ArgumentTypeError(f"'{name}' is not set here. Set it, or write NAME=VALUE")
    return name, value if equals else os.environ[name]


def _seconds(text: str) -> float:
    try:
        if 0 < float(text) < math.inf:
            return float(text)
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"expected a number of seconds above 0, not '{text}'")


def _count(text: str) -> int:
    if not re.fullmatch(r"0*[1-9][0-9]*", text):
        raise argparse.ArgumentTypeError(f"expected a whole number, 1 or more, not '{text}'")
    return int(text)


def _counts(text: str) -> list[int]:
    return list(dict.fromkeys(_count(word.strip()) for word in text.split(",")))


def _shard(text: str) -> tuple[int, int]:
    found = re.fullmatch(r"([0-9]+)/([0-9]+)", text)
    if not found or not 1 <= int(found[1]) <= int(found[2]):
        raise argparse.ArgumentTypeError(f"expected I/N with I from 1 to N, such as 1/4, not '{text}'")
    return int(found[1]), int(found[2])
