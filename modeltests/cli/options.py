"""The flags that several commands share, and their translation into Settings."""

import argparse
import os
import shutil
import sys
from pathlib import Path

from modeltests.backends.options import check_options, parse_option
from modeltests.backends.registry import TARGETS, parse_targets, provider_of
from modeltests.backends.session import OPTIMISATIONS, Mode
from modeltests.backends.targets import Target
from modeltests.common.errors import UserError
from modeltests.common.files import absolute
from modeltests.options import values
from modeltests.results.old_names import gtest_name, split_gtest_name
from modeltests.results.records import Sampling
from modeltests.runner.settings import DEFAULT_TIMEOUT_S, MIRROR_VARIABLE, Settings
from modeltests.suites.catalogue import NAMED, USERS_OWN
from modeltests.suites.selection import Filters

SUITE_HELP = "a folder, an .onnx file, an archive, a model list (.json), or a name: " + ", ".join([*NAMED, *USERS_OWN])


def add_suites(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("suites", nargs="*", default=["builtin"], metavar="SUITE", help=SUITE_HELP)


def add_patterns(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("-k", dest="patterns", action="append", metavar="GLOB", help="only cases whose id or gtest name matches")
    add("--tag", dest="tags", action="append", metavar="GLOB", help="only cases with this tag, such as 'text'")
    add("--opset", type=values.opsets, metavar="RANGE", help="only models of these opsets: 13, 7-12 or '>=13'")
    add("--min-size", type=values.size, metavar="SIZE", help="only models this large, such as 500MB")
    add("--max-size", type=values.size, metavar="SIZE", help="only models this small")
    add(
        "--models-root",
        dest="roots",
        action="append",
        type=absolute,
        metavar="DIR",
        help="a list's paths may start here",
    )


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
    add(
        "--rules",
        dest="frozen_rules",
        metavar="JSON",
        help="a list of rules in place of the shipped ones and config.txt",
    )
    add("--atol", type=values.amount, metavar="X", help="for every output, over any rule")
    add("--rtol", type=values.amount, metavar="X", help="likewise")
    add("--optimisation", choices=OPTIMISATIONS, help="ONNX Runtime's graph optimisation (default: all)")
    add("--option", action="append", metavar="TARGET:KEY=VALUE", help="a provider option; or 'TARGET:K|V K|V'")
    add("--tf32", choices=["on", "off"], help="for every GPU target (default: on from sm80, as in ONNX Runtime)")
    add("--shard", type=values.shard, metavar="I/N", help="only the I-th of N parts, counting from 1")
    add("--durations", action="append", type=absolute, metavar="DIR", help="earlier results, to balance shards by")


def add_execution(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--mode", choices=["validate", "both", "benchmark"], help="validate only, or time too (default: both)")
    add_timeout(parser)
    add("--jobs", type=values.count, metavar="N", help="validations at a time, on each GPU (default: by the machine)")
    add("--isolate", action="store_true", help="give every case and target a fresh worker")
    add("--resume", action="store_true", help="keep the finished results that still hold")
    add("--fail-weak", action="store_true", help="fail a case whose checks all prove nothing")
    add_timing(parser)
    add("--baseline", type=absolute, metavar="DIR", help="fail on what is worse than in these results")
    add_gate(parser)
    text = f"the most that are spent on measuring one pair again (default: {Settings.max_rounds})"
    add("--max-rounds", type=values.rounds, metavar="N", help=text)
    add(
        "--batch-sizes", type=values.counts, metavar="N,...", help="also check and time each model at these batch sizes"
    )
    add("--keep-engines", action="store_true", help="keep TensorRT's engines in the cache for later runs")
    add("--measure-timing-cache", action="store_true", help="print build times without and with the timing cache")
    add("--stream", action="store_true", help="download each model as its turn comes, and delete it afterwards")
    add("--keep-outputs", type=values.size, metavar="SIZE", help="of wrong outputs, in the results (default: 200MB)")
    add("--diagnose-budget", type=values.amount, metavar="SECONDS", help="for a mismatch's experiments (default: 30)")
    add("--run-skipped", action="store_true", help="run skipped cases too, as evidence; they still count as skipped")
    add("--test-names", choices=["id", "gtest"], help="in junit.xml (default: id)")
    add("-t", "--runs", type=values.count, metavar="N", help="time exactly N runs, after the warm-up")


def add_gate(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--min-effect", type=values.share, metavar="SHARE", help="the smallest slowdown that counts, such as 3%%")
    add("--strict", action="store_true", help="exit 4 if any comparison is undecided")
    add("--db", dest="database", metavar="URL", help="the history that knows each timing's night-to-night spread")


def add_timing(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "--time-budget",
        type=values.seconds,
        metavar="SECONDS",
        help=f"for one timing (default: {Sampling.budget_s:g})",
    )
    add("--timing-mode", choices=[mode.value for mode in Mode], help="on a GPU (default: end-to-end, with the copies)")


def add_timeout(parser: argparse.ArgumentParser) -> None:
    text = f"for each task (default: {DEFAULT_TIMEOUT_S:g})"
    parser.add_argument("--timeout", type=values.seconds, metavar="SECONDS", help=text)


def add_python(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--python", type=values.interpreter, metavar="EXE", help="test this interpreter's ONNX Runtime")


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
    targets = targets or _targets_in(given.get("patterns", []))
    options = [option for text in given.get("option", []) for option in parse_option(text)]
    check_options(options)
    if given.get("measure_timing_cache") and targets and not any(provider_of(target).compiles for target in targets):
        raise UserError("--measure-timing-cache needs a TensorRT target. Add one to -e.")
    mirror = given.get("mirror") or os.environ.get(MIRROR_VARIABLE) or None
    if mirror and "://" not in mirror and not Path(mirror).is_dir():
        raise UserError(f"the mirror {mirror} is neither a URL nor a folder. Check --mirror and {MIRROR_VARIABLE}.")
    mirror = mirror if not mirror or "://" in mirror else str(absolute(mirror))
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
        jobs=given.get("jobs"),
        isolate=given.get("isolate", False),
        durations=given.get("durations", []),
        ray=given.get("ray"),
        ray_gpus=given.get("ray_gpus", []),
        shard=given.get("shard", (1, 1)),
        resume=given.get("resume", False),
        python=given.get("python"),
        scratch=given.get("scratch"),
        cache=given.get("cache"),
        mirror=mirror,
        offline=given.get("offline", False),
        diagnose_budget_s=given.get("diagnose_budget", Settings.diagnose_budget_s),
        run_skipped=given.get("run_skipped", False),
        baseline=given.get("baseline"),
        min_effect=given.get("min_effect"),
        strict=given.get("strict", False),
        max_rounds=given.get("max_rounds", Settings.max_rounds),
        database=given.get("database"),
        stream=given.get("stream", False),
        filters=Filters(tuple(given.get("tags", ())), given.get("opset"), given.get("min_size"), given.get("max_size")),
        roots=given.get("roots", []),
        frozen_rules=given.get("frozen_rules"),
        atol=given.get("atol"),
        rtol=given.get("rtol"),
        optimisation=given.get("optimisation", "all"),
        test_names=given.get("test_names", "id"),
        keep_outputs_bytes=given.get("keep_outputs", Settings.keep_outputs_bytes),
    )


def _targets_in(patterns: list[str]) -> list[Target]:
    """Where every -k is a gtest name, they say what to run on. A GPU's name must not end in a run on no target."""
    providers = [(split_gtest_name(pattern) or ("",))[0].lower() for pattern in patterns]
    known = {gtest_name(name, "")[:-1]: target for name, target in TARGETS.items()}
    return [known[name] for name in dict.fromkeys(providers)] if known.keys() >= set(providers) else []


def program() -> list[str]:
    """How to start this installation from a shell."""
    script = absolute(sys.argv[0])
    if script.name != "modeltests":
        return [sys.executable, "-m", "modeltests"]
    on_path = shutil.which("modeltests")
    return ["modeltests" if on_path and Path(on_path).samefile(script) else str(script)]
