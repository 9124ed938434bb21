"""What a result's checks prove: what it was compared with, how much was covered, and how tight the bound was."""

from collections import defaultdict
from dataclasses import dataclass
from decimal import ROUND_CEILING, Context

from modeltests.common.text import counted
from modeltests.results.records import REFERENCES, OutputCheck, Result, Status

_TWO_DIGITS_UP = Context(prec=2, rounding=ROUND_CEILING)  # so that no figure flatters a check


@dataclass(frozen=True)
class Proof:
    """The evidence for one result, in words. What is not known is empty."""

    against: str
    covered: list[str]
    bound_used: str
    least_failing: str


def has_proof(result: Result) -> bool:
    """Say whether a result belongs in the table of what each pass proves."""
    return (result.passed or result.status is Status.UNCHECKED) and not result.only_times


def proof_of(result: Result) -> Proof:
    """Word the evidence for a result."""
    shares = [check.tolerance_used for check in result.outputs]
    if result.stepped:
        shares.append(result.stepped.tolerance_used)
    known = [share for share in shares if share is not None]
    used = _percent(max(known)) if known and len(known) == len(shares) else ""
    least = least_failing_error(result)
    failing = "" if least is None else _percent(least) if least else "any"
    return Proof(_against(result), _covered(result), used, failing)


def least_failing_error(result: Result) -> float | None:
    """Give the least share by which any one output, scaled as a whole, would have failed. None if that is not known.

    An output fails if one of its data sets does. Outputs that are zero or empty have no relative error.
    """
    by_output: dict[str, list[OutputCheck]] = defaultdict(list)
    for check in result.outputs:
        if check.least_failing_error is not None or check.largest or not check.trivial:
            by_output[check.name].append(check)
    figures = []
    for checks in by_output.values():
        known = [check.least_failing_error for check in checks if check.least_failing_error is not None]
        if not known:
            return None
        figures.append(min(known))
    return max(figures, default=None)


def _against(result: Result) -> str:
    if result.reference == "cpu":
        whose = "the base build's" if result.reference_from_base else "the"
        return f"{whose} CPU provider, with optimisation off"
    words = REFERENCES.get(result.reference or "", "")
    return f"{words}, and computed ones for the rest" if result.unstored else words


def _covered(result: Result) -> list[str]:
    outputs, data_sets = {check.name for check in result.outputs}, {check.data_set for check in result.outputs}
    parts = [f"{counted(len(outputs), 'output')} on {counted(len(data_sets), 'data set')}"] if outputs else []
    if covered := result.covered:
        parts.append(f"{covered.nodes} of {counted(covered.total, 'node')} computed independently")
    if result.nodes and result.nodes.checked:
        parts.append(f"{counted(result.nodes.checked, 'node')} checked one by one")
    if stepped := result.stepped:
        against = " against the CPU provider" if stepped.reference == "cpu" else ""
        parts.append(f"{counted(stepped.steps, 'step')}{against} ({', '.join(stepped.ways)})")
    return parts


def _percent(share: float) -> str:
    if 0 < share < 1e-6:
        return "under 0.0001%"
    return f"{_TWO_DIGITS_UP.create_decimal(f'{100 * share:.6g}').normalize():f}%"
