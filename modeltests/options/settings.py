"""The choices that a user makes for a run. Each field of `Settings` is the one declaration of its option.

To add an option, add a field: `GROUP.option(default, usage, help, reader)`, with a reader from `values.py`. Its flag,
its help, its key in the project file and its keyword in the API all follow. `flags.Flag` lists the other arguments:
pass `rerun=False` unless it bears on a result. To store it in results.json, add a field to `RunInfo`, and fill that in
`Runner.run`.
"""

import glob
import itertools
import os
from collections.abc import Iterable, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, replace
from datetime import date
from functools import reduce
from pathlib import Path
from typing import Any

from modeltests.backends import session
from modeltests.backends.options import Option, parse_option
from modeltests.backends.registry import SHORT_NAMES, provider_of
from modeltests.backends.session import Mode
from modeltests.backends.session_settings import WHOLE_PROCESS, Setting
from modeltests.backends.targets import CPU, Target
from modeltests.common.errors import UserError
from modeltests.common.files import absolute
from modeltests.common.text import shown_url
from modeltests.options import values
from modeltests.options.flags import Flag, Group, declared_in, parts
from modeltests.options.values import address, amount, count, counts, json_text, opsets, rounds, seconds, share, size
from modeltests.results.evidence import DEFAULT_LIMIT_BYTES
from modeltests.results.records import Sampling
from modeltests.results.tolerances import CALIBRATE
from modeltests.rules.decide import Policy
from modeltests.rules.reading import Rule, parse_rules, read_all_rules
from modeltests.suites import shards
from modeltests.suites.case import Case
from modeltests.suites.selection import Filters, is_named
from modeltests.suites.suite import Suite

DEFAULT_TIMEOUT_S = 1800.0
MIRROR_VARIABLE = "MODELTESTS_MIRROR"
RERUN_FOLDER = "rerun"  # where a reproduction writes, so that it leaves the results of the whole run alone
RERUN_VARIABLE = "MODELTESTS_RERUN"  # in a container: the host's command that reruns a suite, less the suite
_TARGETS_HELP = f"{', '.join(SHORT_NAMES)}, or a provider's full name; `modeltests doctor` shows the default"
_DB_HELP = "a SQLite file, or mysql://USER@HOST/DATABASE with DASHBOARD_MYSQL_ORT_PASSWORD (or set MODELTESTS_DB)"

CASES, TARGET, RULES = Group("which cases"), Group("what they run on"), Group("how their outputs are judged")
RUN, TIMING, GATE = Group("how the run goes"), Group("timing"), Group("comparing with earlier results")
SHARDS, MACHINES = Group("splitting a run into shards"), Group("which build, and which machines")
FILES, DOWNLOADS = Group("where files go"), Group("downloads")

ON_OFF, MODES = {"on": True, "off": False}, {"validate": False, "both": True, "benchmark": True}
TIMING_MODES, TEST_NAMES = {mode.value: mode for mode in Mode}, {"id": "id", "gtest": "gtest"}
OPTIMISATIONS = {level: level for level in session.OPTIMISATIONS}


@dataclass(frozen=True)
class Settings:
    """The value of every option. A field that is None or empty leaves the choice to modeltests.

    A new field may go anywhere. Keep the others in their order: a stored bisection holds a hash of `arguments()`.
    """

    targets: list[Target] = TARGET.option(
        [], "-e --targets TARGET,...", f"run on these: {_TARGETS_HELP}", values.targets, separator=","
    )
    patterns: list[str] = CASES.option([], "-k GLOB", "keep only the cases whose whole id or gtest name matches")
    tolerances: list[Path] = RULES.option([], "--tolerances FILE", "add these tolerance rules", absolute, rerun=False)
    skips: list[Path] = RULES.option([], "--skips FILE", "add these skips and expected failures", absolute, rerun=False)
    options: list[Option] = TARGET.option(
        [], "--option TARGET:KEY=VALUE", "set a provider option; 'TARGET:K|V K|V' sets several", parse_option
    )
    tf32: bool | None = TARGET.option(None, "--tf32", "allow TF32 on GPUs (default: on from sm80)", ON_OFF, shards=True)
    batch_sizes: list[int] = RUN.option(
        [], "--batch-sizes N,...", "also test at these batch sizes", counts, separator=",", repeats=False, shards=True
    )
    keep_engines: bool = RUN.option(False, "--keep-engines", "keep TensorRT's engines in the cache for later runs")
    measure_timing_cache: bool = TIMING.option(
        False, "--measure-timing-cache", "print TensorRT's build times without and with its timing cache"
    )
    timing_mode: Mode = TIMING.option(
        Mode.END_TO_END, "--timing-mode", "time a GPU with its copies, without them, or as a CUDA graph", TIMING_MODES
    )
    timed: bool = RUN.option(True, "--mode", "only validate, or also time; benchmark means both", MODES, shards=True)
    sampling: Sampling = parts(
        Sampling,
        runs=TIMING.option(None, "--runs -t N", "time exactly N warm runs", count, yields_to=("time-budget",)),
        budget_s=TIMING.option(Sampling.budget_s, "--time-budget SECONDS", "limit one timing to this long", seconds),
    )
    timeout_s: float = RUN.option(
        DEFAULT_TIMEOUT_S,
        "--timeout SECONDS",
        "limit each reference, validation and timing to this long",
        seconds,
    )
    fail_weak: bool = RUN.option(False, "--fail-weak", "fail a case whose checks all prove nothing", shards=True)
    jobs: int | None = RUN.option(
        None,
        "--jobs N",
        "validate N cases at a time, on each GPU (default: as many as fit)",
        count,
        rerun=False,
    )
    isolate: bool = RUN.option(False, "--isolate", "give every case and target a fresh worker process")
    durations: list[Path] = SHARDS.option(
        [], "--durations DIR", "balance shards by past results", absolute, rerun=False
    )
    ray: str | None = MACHINES.option(
        None,
        "--ray ADDRESS",
        "run on this Ray cluster: HOST:PORT, or auto",
        rerun=False,
        yields_to=("wheel",),
    )
    ray_gpus: list[str] = MACHINES.option(
        [], "--ray-gpu TYPE", "use only the cluster's GPUs of this type, such as A10G", rerun=False, needs="ray"
    )
    shard: tuple[int, int] = SHARDS.option(
        (1, 1),
        "--shard I/N",
        "take only part I of N, counting from 1",
        values.shard,
        separator="/",
        rerun=False,
    )
    resume: bool = RUN.option(False, "--resume", "keep the finished results that still hold", rerun=False)
    python: str | None = MACHINES.option(
        None, "--python EXE", "test the ONNX Runtime of this interpreter", values.interpreter, yields_to=("wheel",)
    )
    scratch: Path | None = FILES.option(
        None,
        "--scratch DIR",
        "put temporary files here, not in $TMPDIR",
        absolute,
        rerun=False,
        container=False,
    )
    cache: Path | None = FILES.option(
        None, "--cache DIR", "keep downloads and timing caches here (default: the user's cache folder)", absolute
    )
    mirror: str | None = DOWNLOADS.option(  # a URL may hold a password, so a container gets it in the variable
        None,
        "--mirror URL|DIR",
        f"download the zoo's archives from here (or set {MIRROR_VARIABLE})",
        address,
        rerun=False,
        container=False,
        yields_to=(MIRROR_VARIABLE,),
    )
    offline: bool = DOWNLOADS.option(False, "--offline", "download nothing, and use the cache alone", rerun=False)
    diagnose_budget_s: float = RUN.option(
        30.0, "--diagnose-budget SECONDS", "limit the experiments that explain a mismatch to this long", amount
    )
    min_effect: float | None = GATE.option(
        None, "--min-effect SHARE", "count only slowdowns of at least this share, such as 3%", share, rerun=False
    )
    stream: bool = RUN.option(False, "--stream", "download each model in its turn, and then delete it", rerun=False)
    filters: Filters = parts(
        Filters,
        tags=CASES.option((), "--tag GLOB", "keep only the cases with this tag, such as 'text'", rerun=False),
        opset=CASES.option(None, "--opset RANGE", "keep only these opsets: 13, 7-12 or '>=13'", opsets, rerun=False),
        min_bytes=CASES.option(None, "--min-size SIZE", "leave out smaller models, as in 500MB", size, rerun=False),
        max_bytes=CASES.option(None, "--max-size SIZE", "leave out larger models", size, rerun=False),
    )
    roots: list[Path] = CASES.option([], "--models-root DIR", "also look here for a model list's paths", absolute)
    frozen_rules: str | None = RULES.option(
        None,
        "--rules JSON",
        "use these rules in place of the shipped ones and config.txt",
        json_text,
        shards=True,
    )
    atol: float | None = RULES.option(
        None, "--atol X", "set every output's absolute tolerance, over any rule", amount, rerun=False, shards=True
    )
    rtol: float | None = RULES.option(
        None, "--rtol X", "set every output's relative tolerance, over any rule", amount, rerun=False, shards=True
    )
    optimisation: str = TARGET.option(
        "all", "--optimisation", "set the level of graph optimisation", OPTIMISATIONS, shards=True
    )
    test_names: str = RUN.option("id", "--test-names", "name the tests in junit.xml this way", TEST_NAMES, rerun=False)
    keep_outputs_bytes: int = RUN.option(
        DEFAULT_LIMIT_BYTES, "--keep-outputs SIZE", "keep up to this much of the wrong outputs (default: 200MB)", size
    )
    run_skipped: bool = RUN.option(False, "--run-skipped", "run skipped cases too; they still count as skipped")
    baseline: Path | None = GATE.option(
        None, "--baseline DIR", "fail on whatever is worse than in these results", absolute, rerun=False
    )
    strict: bool = GATE.option(False, "--strict", "exit 4 if anything is undecided", rerun=False, needs="baseline")
    max_rounds: int = GATE.option(24, "--max-rounds N", "time a possible slowdown again in up to N rounds", rounds)
    database: str | None = GATE.option(  # a URL may hold a password
        None,
        "--db URL",
        f"use this history: {_DB_HELP}",
        address,
        rerun=False,
        secret=True,
        yields_to=("MODELTESTS_DB",),
    )
    wheel: Path | None = MACHINES.option(
        None,
        "--wheel FILE",
        "test this build, in its own environment",
        values.wheel,
        yields_to=("python", "ray"),
    )
    calibrate: str | None = RULES.option(
        None,
        "--calibrate",
        "judge by the error that rounding explains (default: auto, which does so in TF32 and FP16)",
        {mode: mode for mode in CALIBRATE},
        rerun=False,
        shards=True,
    )
    deep: bool = RULES.option(
        False, "--deep", "be surer, but slower: check each node, and draw more inputs", shards=True
    )
    dims: list[tuple[str, int]] = CASES.option(
        [],
        "--dim NAME=SIZE,...",
        "draw inputs with each of these sizes for a named dimension",
        values.dimension,
        separator="=",
        shards=True,
    )
    plugins: list[str] = TARGET.option(
        [],
        "--plugin MODULE|LIBRARY|WHEEL",
        "load this plugin provider, or the release NAME==VERSION; with no -e, its provider is tested",
        values.plugin,
    )
    session_settings: list[Setting] = TARGET.option(
        [],
        "--session KEY=VALUE",
        "set an attribute of SessionOptions, such as intra_op_num_threads, or a config entry",
        values.session_setting,
        separator="=",
        shards=True,
    )
    custom_ops: list[str] = TARGET.option(
        [], "--custom-ops MODULE|LIBRARY", "register these custom operators, for the reference too", values.custom_ops
    )
    ep_context: bool | None = RUN.option(
        None,
        "--ep-context",
        "check the EPContext model that a provider compiles (default: on for plugins)",
        ON_OFF,
        shards=True,
    )
    concurrency: list[int] = RUN.option(
        [],
        "--concurrency N,...",
        "also call one session from this many threads at once, and check their answers",
        values.thread_counts,
        separator=",",
        repeats=False,
        shards=True,
    )
    rule_names_checked: bool = False  # no option: set by a caller that has held rules and --dim against all its suites
    spare_dims: bool = False  # no option: the project file's `dim` may be meant for models that are not selected
    timed_later: bool = False  # no option: set by a caller that times the results of an untimed run itself

    @property
    def checks_names(self) -> bool:
        """Whether to hold rules and --dim against the suites. A container's host has, and it knows more of them."""
        return not self.rule_names_checked and RERUN_VARIABLE not in os.environ

    @property
    def sizes(self) -> dict[str, list[int]]:
        """The sizes that --dim gives to each name, from the smallest."""
        return {name: sorted({size for other, size in self.dims if other == name}) for name, _ in self.dims}

    def combinations(self, names: Iterable[str]) -> list[dict[str, int]]:
        """List every combination of sizes for those of these names that --dim has. With none, there is an empty one."""
        sizes = {name: self.sizes[name] for name in sorted(self.sizes.keys() & set(names))}
        return [dict(zip(sizes, each, strict=True)) for each in itertools.product(*sizes.values())]

    def one_size(self) -> dict[str, int]:
        """Return --dim for a command that cannot sweep. Raises UserError if a name has several sizes."""
        for name, sizes in self.sizes.items():
            if len(sizes) > 1:
                listed = ",".join(map(str, sizes))
                raise UserError(f"--dim {name}={listed}: this command takes one size. Give --dim {name}={sizes[0]}.")
        return dict(self.dims)

    @property
    def filtered(self) -> bool:
        return bool(self.patterns) or self.filters != Filters()

    @property
    def isolates(self) -> bool:
        """Whether no worker is used twice, which a session setting that outlives its session needs too."""
        return self.isolate or WHOLE_PROCESS in dict(self.session_settings)

    @property
    def leaves_cases_out(self) -> bool:
        return self.filtered or self.shard != (1, 1)

    @property
    def public_mirror(self) -> str | None:
        """The mirror, less any password."""
        return shown_url(self.mirror) if self.mirror and "://" in self.mirror else self.mirror

    def policy(self) -> Policy:
        """Read the rules that these settings name."""
        given: dict[str, float | str | None] = {"atol": self.atol, "rtol": self.rtol, "calibrate": self.calibrate}
        last = {key: value for key, value in given.items() if value is not None}
        return Policy([*self.tolerances, *self.skips], frozen=self.frozen_rules, last=last)

    def own_rules(self) -> list[Rule]:
        """Read the user's rules that are in force."""
        today = date.today()
        in_files = [rule for path in (*self.tolerances, *self.skips) for rule in read_all_rules(path)]
        typed = parse_rules(self.frozen_rules, today, "--rules") if self.frozen_rules else []
        return [rule for rule in typed + in_files if not rule.expired(today)]

    def wants(self, case: Case, target: Target) -> bool:
        """Say whether -k keeps this case on this target. A gtest name picks a target as well as a case."""
        return not self.patterns or case.is_placeholder or is_named(case, self.patterns, target.name)

    def wants_any(self, case: Case) -> bool:
        """Say whether -k keeps this case on at least one target."""
        return not self.targets or any(self.wants(case, target) for target in self.targets)

    def part_of(self, suites: Sequence[Suite]) -> shards.Part:
        """Return the part of the suites that falls to this shard."""
        return shards.part_of(suites, self.shard, shards.read_durations(self.durations))

    def arguments(self) -> list[str]:
        """Return the flags for whatever differs from the defaults."""
        flags = [flag for flag in self._changed() if not flag.secret]
        return [word for flag in flags for word in flag.words(self._value(flag))]

    def narrowed(self, case: str, target: Target, variant: Mapping[str, Any], rules: str) -> "Settings":
        """Return the settings that run one variant of a case on one target again, under these frozen rules."""
        return replace(
            self.with_values((flag, flag.default) for flag in self._changed() if not flag.rerun),
            targets=[target],
            patterns=[glob.escape(case)],
            options=[option for option in self.options if target.is_named_by(option.target)],
            batch_sizes=[variant["batch"]] if "batch" in variant else [],
            dims=list(variant.get("dims", {}).items()),
            concurrency=[variant["concurrency"]] if "concurrency" in variant else [],
            measure_timing_cache=self.measure_timing_cache and provider_of(target).compiles,
            frozen_rules=rules,
            plugins=[] if target.provider == CPU else self.plugins,
            ep_context=None if target.provider == CPU else self.ep_context,
            mirror=self.public_mirror,
        )

    def for_container(self) -> "Settings":
        """Return these settings without the options that a container does not get."""
        return self.with_values((flag, flag.default) for flag in self._changed() if not flag.container)

    def alike_in_all_shards(self) -> dict[str, object]:
        """Return the options that the shards of a run must agree on, where they differ from the defaults."""
        return {flag.key: self._value(flag) for flag in self._changed() if flag.shards}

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
