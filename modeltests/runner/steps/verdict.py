"""Turn what a worker saw into a status. Nothing here touches a file or a process."""

from collections.abc import Sequence

from modeltests.backends.failures import Failure, TaskFailed
from modeltests.results.records import OutputCheck, Status
from modeltests.rules.decide import Decision


def require_placement(placement: dict[str, int], provider: str, min_share: float) -> None:
    """Fail as a fallback if the provider ran none of the nodes, or too few."""
    total, own = sum(placement.values()), placement.get(provider, 0)
    if total and (not own or own / total < min_share):
        others = ", ".join(f"{count} on {name}" for name, count in placement.items() if name != provider)
        short = f", below the min_share of {min_share:g}" if own else ""
        raise TaskFailed(Status.FALLBACK, f"{provider} ran {own} of {total} nodes{short} ({others})", Failure.REFUSED)


def require_agreement(outputs: Sequence[OutputCheck], when: str = "") -> None:
    """Fail as a mismatch if any output is wrong, and as an error if none was compared."""
    if not outputs:
        raise TaskFailed(Status.ERROR, "no output was compared")
    if wrong := [check for check in outputs if not check.passed]:
        more = f" (and {len(wrong) - 1} more of {len(outputs)} checks)" if len(wrong) > 1 else ""
        raise TaskFailed(Status.MISMATCH, f"{when}{wrong[0].data_set}: {wrong[0].name}: {wrong[0].message}{more}")


def require_proof(outputs: Sequence[OutputCheck]) -> None:
    """Fail if every check is weak."""
    if all(check.weak for check in outputs):
        raise TaskFailed(
            Status.ERROR,
            "every check is weak (--fail-weak): zeros or another input's output would pass too. "
            "Store better test data, or tighten the tolerance.",
            Failure.REFUSED,
        )


def with_expectation(status: Status, message: str, decision: Decision) -> tuple[Status, str]:
    """Apply an `xfail` rule. A failure other than the expected one keeps its own status."""
    if decision.action != "xfail":
        return status, message
    if status is decision.expect:
        return Status.XFAIL, f"{message} [expected: {decision.reason}]"
    if status is Status.PASS:
        return Status.XPASS, f"passed, but a rule expects {decision.expect.value}: {decision.reason}"
    return status, message
