"""A pair's result: blank at first, taken over from the run that is being resumed, or concluded with a status."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from modeltests.backends.failures import Failure
from modeltests.old_harness.names import gtest_name
from modeltests.options.settings import Settings
from modeltests.results.records import Environment, Result, Status, now
from modeltests.runner.fingerprints import fingerprint
from modeltests.runner.plan import Pair
from modeltests.runner.steps import verdict
from modeltests.suites.case import Case


@dataclass(frozen=True)
class Finished:
    """A pair with its result, and with what the result folder keeps of it."""

    pair: Pair
    result: Result
    log: str = ""
    reused: bool = False
    outputs: Path | None = None  # a scratch folder of those that were wrong, for the receiver to delete


def blank_result(pair: Pair, content: str, settings: Settings) -> Result:
    """Make a pair's result as it is before anything has run."""
    return Result(
        suite=pair.case.suite,
        case=pair.case.id,
        target=pair.setup.target.name,
        variant=pair.variant,
        environment=pair.setup.environment.id,
        fingerprint=fingerprint(pair, content, settings),
        status=Status.ERROR,
        strict=pair.decision.strict,
        timeout_s=pair.decision.timeout or settings.timeout_s,
        source=pair.spec,
        opset=pair.opset,
        content=content or None,
        test_name=gtest_name(pair.setup.target.name, pair.case.test_path),
        machine=pair.setup.machine,
    )


def concluded(
    pair: Pair, result: Result, status: Status, message: str, duration_s: float = 0.0, *, ran: bool = True
) -> Result:
    """Give a result its final status. An `xfail` rule applies only if the model `ran`, or was there to be run."""
    decision = pair.decision
    status, message = verdict.with_expectation(status, message, decision) if ran else (status, message)
    unskipped = None
    if decision.action == "skip" and status is not Status.SKIPPED:
        found = f"{status.value}{': ' + message if message else ''}"
        unskipped, status, message = status, Status.SKIPPED, f"{decision.reason} [run all the same: {found}]"
    return result.updated(
        unskipped=unskipped,
        status=status,
        message=message,
        rules=decision.applied([check.name for check in result.outputs]),
        finished=now(),
        duration_s=round(duration_s, 4),
    )


class ResumeCache:
    """The results of the run that is being resumed."""

    def __init__(self, results: Mapping[str, Result], environments: Iterable[Environment]) -> None:
        """Take the results by their keys. Only those count that come from one of these environments."""
        self._results, self._environments = results, {each.id: each.gpu for each in environments}
        self._timed_further = {(each.suite, each.case) for each in results.values() if each.only_times}

    def __bool__(self) -> bool:
        return bool(self._results)

    def has_further_timings(self, case: Case) -> bool:
        """Say whether a case had results that can be planned only from its files."""
        return (case.suite, case.id) in self._timed_further

    def still_valid(self, pair: Pair, blank: Result) -> Result | None:
        """Return the earlier result of this pair, if it still holds."""
        if not self._results:
            return None
        for environment, gpu in self._environments.items():
            earlier = self._results.get(blank.key_in(environment)) if gpu == pair.setup.environment.gpu else None
            if not earlier or earlier.fingerprint != blank.fingerprint:
                continue
            may_pass = earlier.status is Status.CRASH or earlier.failure == Failure.OUT_OF_MEMORY.value
            timed_out = Status.TIMEOUT in (earlier.status, pair.decision.expect)
            if not may_pass and (earlier.timeout_s == blank.timeout_s or not timed_out):
                return earlier
        return None
