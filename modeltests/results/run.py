"""A run as a whole, which is the content of results.json."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from modeltests.common.errors import ExitCode
from modeltests.common.privacy import shown_variables
from modeltests.common.text import counted
from modeltests.results.changes import Comparison
from modeltests.results.records import Environment, OutputCheck, Result, Status, now
from modeltests.results.verdict import GATE, RUN, Outcome, Reason, Verdict, tally

FORMAT = 1
SELF_CHECKED = (
    "its reference is this same .ort file on the CPU, which shows no fault of its conversion. "
    "Give it test data with outputs, or its original"
)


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
        labels = []
        for result, place in zip(self.results, places, strict=True):
            if place[:2] not in repeated:
                labels.append(result.label)
            elif alike[place] > 1:
                labels.append(f"{result.label} ({place[-1]}, {result.key[:6]})")
            else:
                labels.append(f"{result.label} ({place[-1]})")
        return labels

    @property
    def verdict(self) -> Verdict:
        if self.baseline and any(result.passed for result in self.results):
            headlines = RUN | {Outcome.NOTHING_SHOWN: GATE[Outcome.NOTHING_SHOWN]}
        else:
            headlines = RUN
        return Verdict(self._summary(), list(self._reasons()), headlines)

    @property
    def exit_code(self) -> ExitCode:
        return self.verdict.exit_code

    def _reasons(self) -> Iterator[Reason]:
        if not self.run.complete:
            yield Reason(Outcome.INCOMPLETE, self.run.problem or "the run did not finish")
        for result in self.results:
            if result.failed:
                yield Reason(Outcome.FAILED, f"{result.label} on {result.target}: {result.status.value}")
            elif result.status is Status.UNCHECKED:
                yield Reason(Outcome.UNDECIDED, f"no check could fail {result.label} on {result.target}")
        if not self.results:
            yield Reason(Outcome.NOTHING_SHOWN, "no case was found or matched. Check the suite, -k and --shard.")
        elif not any(result.passed for result in self.results):
            yield Reason(Outcome.NOTHING_SHOWN, "no case passed")
        if self.baseline:
            yield from self.baseline.verdict.reasons

    def _summary(self) -> str:
        """Count the results by their status, and say all that the run left out."""
        statuses = Counter(result.status for result in self.results)
        parts = [", ".join(tally({status.value: statuses[status] for status in Status}))]
        if self.results and not self.run.complete:
            parts.insert(0, f"{len(self.results)} of {self.run.planned} results")
        parts += _limits_of([result for result in self.results if result.passed])
        if self.baseline:
            ended = self.baseline.tally
            parts.append(
                f"{ended.worse} worse against the baseline, {ended.not_worse} not worse, {ended.undecided} undecided"
            )
            parts += tally({"not in the baseline": sum(change.kind == "added" for change in self.baseline.changes)})
        if self.results and (shard := self.run.shard) and shard.count > 1:
            parts.append(f"shard {shard.index}/{shard.count} only")
        if self.run.unused:
            parts.append(f"{counted(len(self.run.unused), 'file')} not used")
        parts += tally({"reused": self.run.reused})
        return "; ".join(filter(None, parts))


def severity(result: Result) -> tuple[bool, bool]:
    """Return a sort key that puts a failure last, and an unchecked result before it."""
    return result.failed, result.status is Status.UNCHECKED


def needs_attention(result: Result) -> bool:
    """Say whether a result keeps its run from passing: it failed, or it is unchecked."""
    return any(severity(result))


def weak_checks(result: Result) -> list[OutputCheck]:
    """List the checks of a pass that a wrong answer could pass too, unless something else stood in for them all.

    A draw is left out if another data set checks the same output strongly.
    """
    if not any(check.weak for check in result.outputs):
        return []
    checks = [check for check in result.outputs if not (result.drawn and check.data_set == "empty")]  # only shapes
    drawn = result.drawn.data_sets if result.drawn else {}
    strong = {check.name for check in checks if not check.weak}
    weak = [check for check in checks if check.weak and not (check.data_set in drawn and check.name in strong)]
    stood_in = result.proven and len(weak) == len(checks)
    return weak if result.passed and not stood_in else []


def without_secrets(environment: Environment) -> Environment:
    """Hide the values that an earlier release recorded, and that are not known to be harmless."""
    return replace(environment, variables=shown_variables(environment.variables))


def _limits_of(passes: list[Result]) -> list[str]:
    """Say what these passes do not show."""
    parts = []
    if weak := sum(len(weak_checks(result)) for result in passes):
        parts.append(counted(weak, "weak check"))
    nodes = [result.nodes for result in passes if result.nodes]
    parts += tally(
        {
            "not calibrated": sum(bool(result.not_calibrated) for result in passes),
            "checked only against the same .ort file": sum(SELF_CHECKED in result.warnings for result in passes),
            "with unchecked nodes": sum(bool(each.problem) for each in nodes),
        }
    )
    covered = [result.covered for result in passes if result.covered]
    if (computed := sum(each.nodes for each in covered)) < (total := sum(each.total for each in covered)):
        parts.append(f"{computed:,} of {total:,} nodes computed independently")
    return parts
