"""A run as a whole, which is the content of results.json."""

from collections import Counter
from dataclasses import dataclass, field

from modeltests.common.errors import ExitCode
from modeltests.results.changes import Comparison
from modeltests.results.records import Environment, Result, now

FORMAT = 1


@dataclass(frozen=True)
class Shard:
    """Which part of a run a folder holds. A whole run is part 1 of 1."""

    index: int
    count: int
    split: str  # a hash, equal for the parts of one run: of each part's cases, the targets, the mode and the rules
    filtered: bool  # whether -k or a filter left cases out of the whole run


@dataclass
class RunInfo:
    """Facts about a run as a whole: when it ran, what was asked of it, and whether it finished."""

    started: str = field(default_factory=now)
    complete: bool = False
    finished: str | None = None
    problem: str | None = "the run did not finish"
    planned: int = 0
    reused: int = 0
    test_names: str = "id"  # in JUnit
    rule_files: dict[str, list[str]] = field(default_factory=dict)  # that the user gave: "tolerances" and "skips"
    narrowed: bool | None = None  # whether some of its suites' cases were left out; None if that is not known
    python: str | None = None  # whose ONNX Runtime was tested, outside a container
    shard: Shard | None = None  # None for a merged run
    search_paths: dict[str, str] | None = None  # the variables that told that interpreter where to find its code
    unused: list[str] = field(default_factory=list)  # files that look like a model, an archive or test data


@dataclass
class Run:
    """The content of results.json: the results, their environments, and any comparison with a baseline."""

    run: RunInfo = field(default_factory=RunInfo)
    environments: dict[str, Environment] = field(default_factory=dict)
    results: list[Result] = field(default_factory=list)
    baseline: Comparison | None = None

    @property
    def targets(self) -> list[str]:
        return list(dict.fromkeys(result.target for result in self.results))

    def named(self) -> list[tuple[str, Result]]:
        """List the results, each with the name of its model."""
        return list(zip(self.names(), self.results, strict=True))

    def by_model(self) -> dict[str, dict[str, Result]]:
        """Return the results by the name of their model, then by target."""
        models: dict[str, dict[str, Result]] = {}
        for name, result in self.named():
            models.setdefault(name, {})[result.target] = result
        return models

    def names(self) -> list[str]:
        """List the name that reports give each result's model. It has the suite's if there are several."""
        several = len({result.suite for result in self.results}) > 1
        labels = self.labels()
        return [f"{r.suite}: {label}" for r, label in zip(self.results, labels, strict=True)] if several else labels

    def labels(self) -> list[str]:
        """List each result's label, with its device where the same pair ran in several environments."""
        counts = Counter((result.suite, result.label, result.target) for result in self.results)
        repeated = {(suite, label) for (suite, label, _), count in counts.items() if count > 1}
        if not repeated:
            return [result.label for result in self.results]
        devices = {key: each.gpu or each.cpu or key for key, each in self.environments.items()}
        places = [(each.suite, each.label, each.target, devices.get(each.environment)) for each in self.results]
        alike = Counter(places)
        return [
            f"{result.label} ({place[-1]}{f', {result.key[:6]}' * (alike[place] > 1)})"
            if place[:2] in repeated
            else result.label
            for result, place in zip(self.results, places, strict=True)
        ]

    @property
    def exit_code(self) -> ExitCode:
        if not self.run.complete:
            return ExitCode.MACHINE
        compared = self.baseline.exit_code if self.baseline else ExitCode.OK
        if compared is ExitCode.FAILED or any(result.failed for result in self.results):
            return ExitCode.FAILED
        if compared is ExitCode.UNDECIDED or any(result.passed for result in self.results):
            return compared
        return ExitCode.NOTHING_SHOWN
