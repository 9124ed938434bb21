"""Translate the old command lines that ran models or posted results into arguments of `modeltests`."""

import argparse
import logging
import re
import shlex
from dataclasses import dataclass, field
from pathlib import Path

from modeltests.common.errors import UserError
from modeltests.common.files import absolute
from modeltests.old_harness.names import ACL
from modeltests.old_harness.paths import ZOO_LIST, default_models, find_models
from modeltests.results.folder import OWN_NAMES

log = logging.getLogger(__name__)

_CSV_FLAGS = {f"benchmark_{name}_csv": f"{name}.csv" for name in ("fail", "success", "latency", "metrics")}
_CSV_FLAGS["system_info_csv"] = "specs.csv"


@dataclass(frozen=True)
class Translation:
    """What an old command line becomes."""

    arguments: list[str]  # for modeltests, starting with the command
    copies: dict[Path, Path] = field(default_factory=dict)  # to make afterwards: a result file, and its old name


def benchmark(argv: list[str], program: str = "benchmark.py") -> Translation:
    """Translate benchmark.py or benchmark_wrapper.py. Flags that only `modeltests run` knows are passed on."""
    old, rest = _benchmark_parser(program).parse_known_args(argv)
    workspace, output = absolute(old.workspace or "/"), absolute(old.perf_result_path or "result")
    given = old.model_source or ZOO_LIST
    inside = workspace / given.lstrip("/")  # the old script joined the two as text
    models = str(inside) if old.workspace and inside.exists() else find_models(given, [workspace / "perf"])
    root = ["--models-root", str(workspace / "perf")] if (workspace / "perf").is_dir() else []
    copies = {output / name: output / getattr(old, flag) for flag, name in _CSV_FLAGS.items() if getattr(old, flag)}
    if taken := next((new for ours, new in copies.items() if new != ours and new.name in OWN_NAMES), None):
        raise UserError(f"{taken}: another result file has this name. Choose a new one.")
    return Translation(["run", _operand(models), "-o", str(output), *root, *_run_flags(old), *rest], copies)


def perf(argv: list[str], program: str = "perf.sh") -> Translation:
    """Translate perf.sh, or run_perf_machine.sh, which worked in ~/perf."""
    parser = argparse.ArgumentParser(prog=program, allow_abbrev=False, epilog="Other flags go to `modeltests run`.")
    parser.add_argument("-d", default=".", metavar="DIR", help="results go to DIR/result/GROUP")
    parser.add_argument("-o", required=True, metavar="GROUP", help="a named suite; with -m, any name")
    parser.add_argument("-m", metavar="SUITE", help="a model list or a folder")
    parser.add_argument("-b", metavar="False", help="False tests the wheel in DIR/Release/dist")
    add_extra_flags(parser)
    old, rest = parser.parse_known_args(joined(argv))
    home = absolute(old.d)
    require_group_name(old.o)
    roots = [home, Path.home() / "perf", Path.home()] if program != "perf.sh" else [home]
    models = find_models(old.m, roots) if old.m else default_models(old.o, home, None) or old.o
    wheel = ["--wheel", str(built_wheel(home))] if old.b == "False" else []
    places = [f"--models-root={root}" for root in roots[:2] if root.is_dir()]
    output = str(home / "result" / old.o)
    return Translation(["run", _operand(models), "-o", output, *places, *wheel, *extra_flags(old.a), *rest])


def poster(argv: list[str], program: str = "post.py") -> Translation:
    """Translate post.py into `modeltests post`."""
    parser = argparse.ArgumentParser(prog=program, allow_abbrev=False, epilog="Other flags go to `modeltests post`.")
    add = parser.add_argument
    add("-r", "--report_folder", required=True)
    add("-c", "--commit_hash")
    add("-u", "--report_url")
    add("-t", "--trt_version")
    add("-b", "--branch")
    add("-d", "--commit_datetime")
    add("--kusto_conn")
    add("--database")
    add("--use_tensorrt_oss_parser", nargs="?", const="True")
    old, rest = parser.parse_known_args(argv)
    if old.kusto_conn or old.database:
        log.warning("--kusto_conn and --database are not used: the history is in SQLite or MySQL. --db chooses it.")
    flags = {
        "--commit": old.commit_hash,
        "--url": old.report_url,
        "--tensorrt": old.trt_version,
        "--branch": old.branch,
        "--commit-date": old.commit_datetime,
        "--note": old.use_tensorrt_oss_parser and f"oss_parser={old.use_tensorrt_oss_parser}",
    }
    words = [f"{flag}={value}" for flag, value in flags.items() if value]
    return Translation(["post", old.report_folder, *words, *rest])


def front_door(argv: list[str]) -> list[str]:
    """Expand run_perf_docker.sh's -a, and drop the empty values that its callers passed for unused flags."""
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    add_extra_flags(parser)
    old, rest = parser.parse_known_args(joined(argv))
    return [*extra_flags(old.a), *rest]


def add_extra_flags(parser: argparse.ArgumentParser) -> None:
    """Add the old scripts' -a to a parser."""
    parser.add_argument("-a", action="append", default=[], metavar="FLAGS", help="flags of benchmark.py, in one string")


def joined(argv: list[str]) -> list[str]:
    """Rewrite arguments as getopts reads them: the value of -a may start with a dash, and an empty value is none."""
    words, rest = [], list(argv)
    while rest:
        word = rest.pop(0)
        if word in ("-m", "-e", "-v", "-b", "-a", "-p") and rest and not rest[0].strip():
            rest.pop(0)
        else:
            words.append(f"-a={rest.pop(0)}" if word == "-a" and rest else word)
    return words


def extra_flags(texts: list[str]) -> list[str]:
    """Translate the flags of benchmark.py that were given to -a."""
    try:
        words = [word for text in texts for word in shlex.split(text) if word != "-a"]
    except ValueError as error:
        raise UserError(f"-a: {error}. Check its quotes.") from None
    old, rest = _benchmark_parser("-a").parse_known_args(words)
    if any(getattr(old, name) for name in ("model_source", "perf_result_path", "workspace", *_CSV_FLAGS)):
        raise UserError("-a: the models and the result files cannot be named here. Use -m, -o and -p.")
    return [*_run_flags(old), *rest]


def require_group_name(group: str) -> None:
    """Refuse a group that could not be the name of one folder."""
    if "/" in group or not group.strip(". "):
        raise UserError(f"-o '{group}': a group is a name for the results, not a path. Give models with -m.")


def built_wheel(harness: Path) -> Path:
    """Find the one wheel that the old pipeline's build left beside the harness."""
    wheels = sorted((folder := harness / "Release/dist").glob("*.whl"))
    if len(wheels) != 1:
        raise UserError(f"{folder}: -b False tests the one wheel here, and there are {len(wheels)}. Leave exactly one.")
    return wheels[0]


def _benchmark_parser(program: str) -> argparse.ArgumentParser:
    about = "The old flags; docs/migrating.md says what each does now. Other flags go to `modeltests run`."
    parser = argparse.ArgumentParser(prog=program, description=about, allow_abbrev=False)
    add = parser.add_argument
    add("-m", "--model_source")
    add("-w", "--workspace")
    add("-o", "--perf_result_path")
    add("-r", "--running_mode", choices=["validate", "benchmark", "both"])
    add("-e", "--ep_list", "--ep", nargs="+", action="extend", default=[])
    add("-c", "--comparison", choices=["cuda_trt", "acl"])
    add("-i", "--input_data", choices=["fix", "random"])
    add("-t", "--test_times")
    add("-g", "--graph_enablement", choices=["disable", "basic", "extended", "layout", "all"])
    add("-b", "--io_binding", type=_truth, nargs="?", const=True)
    add("-z", "--track_memory", type=_truth, nargs="?", const=True)
    add("--fp16", type=_truth, nargs="?", const=True)
    add("--percent_mismatch", type=float)
    for flag in ("trt_ep_options", "cuda_ep_options", "rtol", "atol", "write_test_result", "trtexec", *_CSV_FLAGS):
        add(f"--{flag}")
    return parser


def _run_flags(old: argparse.Namespace) -> list[str]:
    if old.percent_mismatch:
        log.warning("--percent_mismatch is not used: one wrong element fails, unless a rule allows outliers")
    if old.input_data == "random":
        log.warning("-i random is not used: a model is timed on the inputs that it was checked on")
    if old.trtexec:
        log.warning("--trtexec is not used: TRTFp32 and TRTFp16 run through the Python package 'tensorrt'")
    targets = " ".join(old.ep_list).split() or (["cpu", ACL] if old.comparison == "acl" else [])
    flags = {
        "-e": ",".join(targets),
        "--mode": old.running_mode,
        "--runs": old.test_times,
        "--optimisation": old.graph_enablement,
        "--timing-mode": old.io_binding and "device",
        "--atol": old.atol,
        "--rtol": old.rtol,
    }
    words = [f"{flag}={value}" for flag, value in flags.items() if value]
    return words + _options("tensorrt*", old.trt_ep_options) + _options("cuda*", old.cuda_ep_options)


def _options(target: str, text: str | None) -> list[str]:
    """Translate `k=v,k=v`. A comma that no key follows belongs to the value, as in a profile of two inputs."""
    pairs = re.split(r",\s*(?=\w+\s*=)", text) if text else []
    keys = [pair.partition("=")[0].strip() for pair in pairs]
    if twice := next((key for key in keys if keys.count(key) > 1), None):
        raise UserError(f"'{text}': the option {twice} is given twice. Remove one.")
    return [f"--option={target}:{pair}" for pair in pairs]


def _truth(text: str) -> bool:
    if text.lower() not in ("true", "false", "1", "0", "yes", "no", ""):
        raise argparse.ArgumentTypeError(f"expected True or False, not '{text}'")
    return text.lower() in ("true", "1", "yes")


def _operand(models: str) -> str:
    return f"./{models}" if models.startswith("-") else models
