"""Which rare inputs a graph has a defined answer for."""

from collections.abc import Mapping

from modeltests.suites.inputs.roles import Kind, Role
from modeltests.suites.inputs.uses import Uses

_IGNORES_A_SHIFT = """GroupNormalization InstanceNormalization LayerNormalization LogSoftmax MeanVarianceNormalization
    ReduceLogSumExp ReduceMean Softmax""".split()  # noqa: SIM905
_TAKES_A_MASKED_ROW = {"ReduceLogSumExp", "ReduceMax"}
_TAKES_MASKED_SCORES = {*_TAKES_A_MASKED_ROW, "LogSoftmax", "Softmax"}


def _first_readers(name: str, role: Role, uses: Uses) -> set[str]:
    if role.kind is not Kind.DATA:
        return set()
    return {use.operator for use in uses.of_shape(name) if not use.position}


def takes_a_large_mean(name: str, role: Role, uses: Uses) -> bool:
    """Say whether an input goes straight to an operator that should cope with values far from zero."""
    return not _first_readers(name, role, uses).isdisjoint(_IGNORES_A_SHIFT)


def takes_masked_scores(name: str, role: Role, uses: Uses) -> bool:
    """Say whether minus infinity in an input means that an element does not count."""
    return bool(readers := _first_readers(name, role, uses)) and readers <= _TAKES_MASKED_SCORES


def takes_a_masked_row(name: str, role: Role, uses: Uses) -> bool:
    """Say whether a whole row may be masked. What a softmax makes of one depends on the fill and on rounding."""
    if role.kind is Kind.MASK:
        return not any(use.operator.endswith(("Softmax", "Attention")) for use in uses.downstream(name))
    return bool(readers := _first_readers(name, role, uses)) and readers <= _TAKES_A_MASKED_ROW


def has_something_to_mask(roles: Mapping[str, Role], uses: Uses) -> bool:
    """Say whether any input takes masked scores or a masked row."""
    return any(takes_masked_scores(*each, uses) or takes_a_masked_row(*each, uses) for each in roles.items())
