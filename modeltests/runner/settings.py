"""The choices that a user makes for a run, and the command line that makes them again."""

import glob
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from modeltests.backends.options import Option
from modeltests.backends.session import Mode
from modeltests.backends.targets import Target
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
_OF_THE_WHOLE_RUN = (  # a mirror is among them because it may hold a password
    *("tolerances", "skips", "atol", "rtol", "filters", "jobs", "shard", "resume", "durations", "ray", "ray_gpus"),
    *("scratch", "mirror", "offline", "stream", "test_names", "baseline", "min_effect", "strict", "database"),
)


@dataclass(frozen=True)
class Settings:
    targets: list[Target] = field(default_factory=list)  # none: the machine's defaults
    patterns: list[str] = field(default_factory=list)
    tolerances: list[Path] = field(default_factory=list)
    skips: list[Path] = field(default_factory=list)
    options: list[Option] = field(default_factory=list)
    tf32: bool | None = None  # None: as ONNX Runtime has it
    batch_sizes: list[int] = field(default_factory=list)
    keep_engines: bool = False
    measure_timing_cache: bool = False
    timed: bool = True
    timing_mode: Mode = Mode.END_TO_END
    sampling: Sampling = field(default_factory=Sampling)
    timeout_s: float = DEFAULT_TIMEOUT_S
    fail_weak: bool = False
    jobs: int | None = None  # None: what the machine has room for
    isolate: bool = False
    durations: list[Path] = field(default_factory=list)
    ray: str | None = None
    ray_gpus: list[str] = field(default_factory=list)
    shard: tuple[int, int] = (1, 1)
    resume: bool = False
    python: str | None = None
    scratch: Path | None = None
    cache: Path | None = None
    mirror: str | None = None
    offline: bool = False
    stream: bool = False
    filters: Filters = field(default_factory=Filters)
    roots: list[Path] = field(default_factory=list)
    frozen_rules: str | None = None
    atol: float | None = None
    rtol: float | None = None
    optimisation: str = "all"
    test_names: str = "id"
    keep_outputs_bytes: int = DEFAULT_LIMIT_BYTES
    diagnose_budget_s: float = 30.0
    run_skipped: bool = False
    baseline: Path | None = None
    min_effect: float | None = None
    strict: bool = False
    max_rounds: int = 24
    database: str | None = None  # no command line is made with it, since it may hold a password

    @property
    def filtered(self) -> bool:
        return bool(self.patterns) or self.filters != Filters()

    @property
    def leaves_cases_out(self) -> bool:
        return self.filtered or self.shard != (1, 1)

    def policy(self) -> Policy:
        last = {key: value for key, value in {"atol": self.atol, "rtol": self.rtol}.items() if value is not None}
        return Policy([*self.tolerances, *self.skips], frozen=self.frozen_rules, last=last)

    def wants(self, case: Case, target: Target) -> bool:
        """A gtest name picks a target as well as a case."""
        return not self.patterns or case.stands_in or is_named(case, self.patterns, target.name)

    def wants_any(self, case: Case) -> bool:
        return not self.targets or any(self.wants(case, target) for target in self.targets)

    def part_of(self, suites: Sequence[Suite]) -> shards.Part:
        return shards.part_of(suites, self.shard, shards.read_durations(self.durations))

    def arguments(self) -> list[str]:
        """The flags for whatever differs from the defaults."""
        flags: list[tuple[str, object]] = [
            ("-e", ",".join(target.name for target in self.targets) or None),
            *(("-k", pattern) for pattern in self.patterns),
            *(("--tolerances", path) for path in self.tolerances),
            *(("--skips", path) for path in self.skips),
            *(("--option", option) for option in self.options),
            ("--tf32", {True: "on", False: "off", None: None}[self.tf32]),
            ("--batch-sizes", ",".join(map(str, self.batch_sizes)) or None),
            ("--keep-engines", self.keep_engines or None),
            ("--measure-timing-cache", self.measure_timing_cache or None),
            ("--timing-mode", None if self.timing_mode is Mode.END_TO_END else self.timing_mode.value),
            ("--mode", None if self.timed else "validate"),
            ("--runs", self.sampling.runs),
            (
                "--time-budget",
                None if self.sampling.budget_s == Sampling.budget_s else self.sampling.budget_s,
            ),
            ("--timeout", None if self.timeout_s == DEFAULT_TIMEOUT_S else self.timeout_s),
            ("--fail-weak", self.fail_weak or None),
            ("--jobs", self.jobs),
            ("--isolate", self.isolate or None),
            *(("--durations", folder) for folder in self.durations),
            ("--ray", self.ray),
            *(("--ray-gpu", kind) for kind in self.ray_gpus),
            ("--shard", None if self.shard == (1, 1) else "{}/{}".format(*self.shard)),
            ("--resume", self.resume or None),
            ("--python", self.python),
            ("--scratch", self.scratch),
            ("--cache", self.cache),
            ("--mirror", self.mirror),
            ("--offline", self.offline or None),
            (
                "--diagnose-budget",
                None if self.diagnose_budget_s == Settings.diagnose_budget_s else self.diagnose_budget_s,
            ),
            ("--run-skipped", self.run_skipped or None),
            ("--baseline", self.baseline),
            ("--min-effect", self.min_effect),
            ("--strict", self.strict or None),
            ("--max-rounds", None if self.max_rounds == Settings.max_rounds else self.max_rounds),
            ("--stream", self.stream or None),
            *(("--tag", tag) for tag in self.filters.tags),
            ("--opset", self.filters.opset),
            ("--min-size", self.filters.min_bytes),
            ("--max-size", self.filters.max_bytes),
            *(("--models-root", root) for root in self.roots),
            ("--rules", self.frozen_rules),
            ("--atol", self.atol),
            ("--rtol", self.rtol),
            ("--optimisation", None if self.optimisation == "all" else self.optimisation),
            ("--test-names", None if self.test_names == "id" else self.test_names),
            ("--keep-outputs", None if self.keep_outputs_bytes == DEFAULT_LIMIT_BYTES else self.keep_outputs_bytes),
        ]
        return [word for flag, value in flags for word in _words(flag, value)]

    def narrowed(self, case: str, target: Target, batch: int | None, rules: str) -> "Settings":
        """For one pair alone, under these frozen rules."""
        return replace(
            self,
            targets=[target],
            patterns=[glob.escape(case)],
            options=[option for option in self.options if target.is_named_by(option.target)],
            batch_sizes=[batch] if batch else [],
            measure_timing_cache=self.measure_timing_cache and target.builds_engines,
            frozen_rules=rules,
            **{name: getattr(Settings(), name) for name in _OF_THE_WHOLE_RUN},
        )


def _words(flag: str, value: object) -> list[str]:
    if value is None or value is True:
        return [flag] if value else []
    return [f"{flag}={value}"] if str(value).startswith("-") else [flag, str(value)]
