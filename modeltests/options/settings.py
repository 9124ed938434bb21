"""The choices that a user makes for a run. Each field is the one declaration of its option: see `flags.Flag`."""

import glob
from collections.abc import Iterable, Sequence
from copy import copy
from dataclasses import dataclass, replace
from functools import reduce
from pathlib import Path
from typing import Any

from modeltests.backends.options import Option, parse_option
from modeltests.backends.registry import TARGETS, provider_of
from modeltests.backends.session import OPTIMISATIONS, Mode
from modeltests.backends.targets import Target
from modeltests.common.files import absolute
from modeltests.options import values
from modeltests.options.flags import Flag, Group, declared_in, option, parts
from modeltests.policy.decide import Policy
from modeltests.results.evidence import DEFAULT_LIMIT_BYTES
from modeltests.results.records import Sampling
from modeltests.suites import shards
from modeltests.suites.case import Case
from modeltests.suites.selection import Filters, is_named
from modeltests.suites.suite import Suite

DEFAULT_TIMEOUT_S = 1800.0
MIRROR_VARIABLE = "MODELTESTS_MIRROR"
RERUN_FOLDER = "rerun"  # where a reproduction writes, so that it leaves the results of the whole run alone
RERUN_VARIABLE = "MODELTESTS_RERUN"  # in a container: the host's command that reruns a suite, less the suite
# Stored results hold a digest of these values in this order, so it cannot change.
_FIRST_IN_A_SPLIT = ("mode", "batch-sizes", "rules", "atol", "rtol", "fail-weak", "tf32", "optimisation")


@dataclass(frozen=True)
class Settings:
    """The value of every option. A field that is None or empty leaves the choice to modeltests."""

    targets: list[Target] = option(
        [],
        "-e --targets TARGET,...",
        Group.TARGETS,
        f"run on these: {', '.join(TARGETS)}, or a provider's full name (default: those that suit the machine)",
        values.targets,
        repeats=True,
        separator=",",
    )
    patterns: list[str] = option(
        [], "-k GLOB", Group.CASES, "keep only the cases whose whole id or gtest name matches", repeats=True
    )
    tolerances: list[Path] = option(
        [], "--tolerances FILE", Group.RULES, "add these tolerance rules", absolute, repeats=True, rerun=False
    )
    skips: list[Path] = option(
        [], "--skips FILE", Group.RULES, "add these skips and expected failures", absolute, repeats=True, rerun=False
    )
    options: list[Option] = option(
        [],
        "--option TARGET:KEY=VALUE",
        Group.TARGETS,
        "set an option of a target's provider",
        parse_option,
        repeats=True,
    )
    tf32: bool | None = option(
        None, "--tf32", Group.TARGETS, "allow TF32 on GPUs (default: on from sm80)", values.ON_OFF, shards=True
    )
    batch_sizes: list[int] = option(
        [],
        "--batch-sizes N,...",
        Group.RUNNING,
        "also test these batch sizes",
        values.counts,
        separator=",",
        shards=True,
    )
    keep_engines: bool = option(False, "--keep-engines", Group.RUNNING, "keep TensorRT's engines for later runs")
    measure_timing_cache: bool = option(
        False, "--measure-timing-cache", Group.RUNNING, "time TensorRT's builds without and with its timing cache"
    )
    timed: bool = option(
        True, "--mode", Group.RUNNING, "only validate, or also time; benchmark means both", values.MODES, shards=True
    )
    timing_mode: Mode = option(
        Mode.END_TO_END,
        "--timing-mode",
        Group.TIMING,
        "time a GPU with the copies to and from it, without them, or as one CUDA graph",
        {mode.value: mode for mode in Mode},
    )
    sampling: Sampling = parts(
        Sampling,
        runs=option(None, "--runs -t N", Group.RUNNING, "time exactly N runs, after the warm-up", values.count),
        budget_s=option(
            Sampling.budget_s,
            "--time-budget SECONDS",
            Group.TIMING,
            "spend up to this long on a timing",
            values.seconds,
        ),
    )
    timeout_s: float = option(
        DEFAULT_TIMEOUT_S,
        "--timeout SECONDS",
        Group.RUNNING,
        "stop any one step of a test after this long",
        values.seconds,
    )
    fail_weak: bool = option(
        False, "--fail-weak", Group.RUNNING, "fail a case whose checks all prove nothing", shards=True
    )
    jobs: int | None = option(
        None,
        "--jobs N",
        Group.RUNNING,
        "validate N at once on each GPU (default: what fits)",
        values.count,
        rerun=False,
    )
    isolate: bool = option(False, "--isolate", Group.RUNNING, "give every case and target a fresh worker process")
    durations: list[Path] = option(
        [],
        "--durations DIR",
        Group.SHARDS,
        "balance shards by these earlier results",
        absolute,
        repeats=True,
        rerun=False,
    )
    ray: str | None = option(
        None, "--ray ADDRESS", Group.MACHINES, "run on this Ray cluster: HOST:PORT, or auto", rerun=False
    )
    ray_gpus: list[str] = option(
        [],
        "--ray-gpu TYPE",
        Group.MACHINES,
        "use only Ray's GPUs of this type, such as A10G",
        repeats=True,
        rerun=False,
    )
    shard: tuple[int, int] = option(
        (1, 1), "--shard I/N", Group.SHARDS, "take only the I-th of N parts", values.shard, separator="/", rerun=False
    )
    resume: bool = option(False, "--resume", Group.RUNNING, "keep the finished results that still hold", rerun=False)
    python: str | None = option(
        None, "--python EXE", Group.MACHINES, "test the ONNX Runtime of this interpreter", values.interpreter
    )
    scratch: Path | None = option(
        None, "--scratch DIR", Group.FILES, "put temporary files here", absolute, rerun=False, container=False
    )
    cache: Path | None = option(
        None, "--cache DIR", Group.FILES, "keep downloads and engines here (default: in the user's cache)", absolute
    )
    mirror: str | None = option(  # a URL may hold a password, so a container gets it in the variable
        None,
        "--mirror URL|DIR",
        Group.DOWNLOADS,
        f"download the zoo from here (or set {MIRROR_VARIABLE})",
        values.address,
        rerun=False,
        container=False,
    )
    offline: bool = option(False, "--offline", Group.DOWNLOADS, "download nothing, and use the cache", rerun=False)
    stream: bool = option(
        False, "--stream", Group.RUNNING, "download each model as its turn comes, and delete it afterwards", rerun=False
    )
    filters: Filters = parts(
        Filters,
        tags=option((), "--tag GLOB", Group.CASES, "keep only the cases with this tag", repeats=True, rerun=False),
        opset=option(
            None, "--opset RANGE", Group.CASES, "keep only these opsets: 13, 7-12 or '>=13'", values.opsets, rerun=False
        ),
        min_bytes=option(
            None,
            "--min-size SIZE",
            Group.CASES,
            "leave out models under a size such as 500MB",
            values.size,
            rerun=False,
        ),
        max_bytes=option(
            None, "--max-size SIZE", Group.CASES, "leave out models over this size", values.size, rerun=False
        ),
    )
    roots: list[Path] = option(
        [], "--models-root DIR", Group.CASES, "also look here for a model list's relative paths", absolute, repeats=True
    )
    frozen_rules: str | None = option(
        None, "--rules JSON", Group.RULES, "replace the shipped rules and config.txt", values.json_text, shards=True
    )
    atol: float | None = option(
        None,
        "--atol X",
        Group.RULES,
        "set the absolute tolerance, over any rule",
        values.amount,
        rerun=False,
        shards=True,
    )
    rtol: float | None = option(
        None,
        "--rtol X",
        Group.RULES,
        "set the relative tolerance, over any rule",
        values.amount,
        rerun=False,
        shards=True,
    )
    optimisation: str = option(
        "all", "--optimisation", Group.TARGETS, "optimise graphs this far", values.words(*OPTIMISATIONS), shards=True
    )
    test_names: str = option(
        "id",
        "--test-names",
        Group.RUNNING,
        "name tests this way in junit.xml",
        values.words("id", "gtest"),
        rerun=False,
    )
    keep_outputs_bytes: int = option(
        DEFAULT_LIMIT_BYTES, "--keep-outputs SIZE", Group.RUNNING, "keep up to this much of wrong outputs", values.size
    )
    diagnose_budget_s: float = option(
        30.0, "--diagnose-budget SECONDS", Group.RUNNING, "look this long for the cause of a mismatch", values.amount
    )
    run_skipped: bool = option(
        False, "--run-skipped", Group.RUNNING, "run skipped cases too, as evidence; they still count as skipped"
    )
    baseline: Path | None = option(
        None, "--baseline DIR", Group.BASELINE, "fail on what is worse than in these results", absolute, rerun=False
    )
    min_effect: float | None = option(
        None,
        "--min-effect SHARE",
        Group.BASELINE,
        "ignore slowdowns below a share such as 3%",
        values.share,
        rerun=False,
    )
    strict: bool = option(False, "--strict", Group.BASELINE, "exit 4 if any comparison is undecided", rerun=False)
    max_rounds: int = option(
        24, "--max-rounds N", Group.BASELINE, "measure a possible slowdown again in up to N rounds", values.rounds
    )
    database: str | None = option(  # a URL may hold a password
        None,
        "--db URL",
        Group.BASELINE,
        "learn each timing's noise from this history",
        values.address,
        rerun=False,
        secret=True,
    )
    wheel: Path | None = option(
        None, "--wheel FILE", Group.MACHINES, "test this build, in an environment of its own", values.wheel, rerun=False
    )

    @property
    def filtered(self) -> bool:
        return bool(self.patterns) or self.filters != Filters()

    @property
    def leaves_cases_out(self) -> bool:
        return self.filtered or self.shard != (1, 1)

    def policy(self) -> Policy:
        """Read the rules that these settings name."""
        last = {key: value for key, value in {"atol": self.atol, "rtol": self.rtol}.items() if value is not None}
        return Policy([*self.tolerances, *self.skips], frozen=self.frozen_rules, last=last)

    def wants(self, case: Case, target: Target) -> bool:
        """Say whether -k keeps this case on this target. A gtest name picks a target as well as a case."""
        return not self.patterns or case.stands_in or is_named(case, self.patterns, target.name)

    def wants_any(self, case: Case) -> bool:
        """Say whether -k keeps this case on at least one target."""
        return not self.targets or any(self.wants(case, target) for target in self.targets)

    def part_of(self, suites: Sequence[Suite]) -> shards.Part:
        """Return the part of the suites that falls to this shard."""
        return shards.part_of(suites, self.shard, shards.read_durations(self.durations))

    def arguments(self) -> list[str]:
        """Return the flags for whatever differs from the defaults."""
        return [word for flag in self._changed() if not flag.secret for word in flag.words(self._value(flag))]

    def narrowed(self, case: str, target: Target, batch: int | None, rules: str) -> "Settings":
        """Return the settings that run one case on one target again, under these frozen rules."""
        return replace(
            self.with_values((flag, flag.default) for flag in self._changed() if not flag.rerun),
            targets=[target],
            patterns=[glob.escape(case)],
            options=[option for option in self.options if target.is_named_by(option.target)],
            batch_sizes=[batch] if batch else [],
            measure_timing_cache=self.measure_timing_cache and provider_of(target).compiles,
            frozen_rules=rules,
        )

    def for_container(self) -> "Settings":
        """Return these settings without the options that a container does not get."""
        return self.with_values((flag, flag.default) for flag in self._changed() if not flag.container)

    def alike_in_all_shards(self) -> list[object]:
        """List what the shards of a run must agree on. A newer option counts only once it is set."""
        newer = [flag for flag in self._changed() if flag.shards and flag.key not in _FIRST_IN_A_SPLIT]
        return [self._value(FLAGS[key]) for key in _FIRST_IN_A_SPLIT] + [
            [flag.key, self._value(flag)] for flag in newer
        ]

    def with_values(self, changes: Iterable[tuple[Flag, Any]]) -> "Settings":
        """Return a copy in which each of these options has the value beside it."""
        changed: dict[str, Any] = {}
        for flag, value in changes:
            name, *part = flag.place
            changed[name] = replace(changed.get(name, getattr(self, name)), **{part[0]: value}) if part else copy(value)
        return replace(self, **changed)

    def _value(self, flag: Flag) -> Any:
        return reduce(getattr, flag.place, self)

    def _changed(self) -> list[Flag]:
        return [flag for flag in FLAGS.values() if self._value(flag) != flag.default]


FLAGS = declared_in(Settings)
