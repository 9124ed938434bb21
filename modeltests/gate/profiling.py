"""Profile a pair on two builds, to show where a slowdown lies."""

from collections.abc import Sequence
from dataclasses import replace

from modeltests.backends.failures import TaskFailed
from modeltests.backends.session import ONE_ENGINE
from modeltests.gate.attribution import attribute
from modeltests.gate.rounds import Contender, profile_round
from modeltests.options.settings import Settings
from modeltests.results.changes import Profile
from modeltests.worker.tasks import Reference

_PROFILED_ROUNDS = 3


def profile_slowdown(
    contenders: Sequence[Contender], reference: Reference, settings: Settings, ratio: float
) -> Profile:
    """Name the operators and nodes that make the second build `ratio` times as slow, or say why that is unknown."""
    provider = contenders[1].pair.setup.provider
    if not provider.uses_onnxruntime:  # spare the two builds of an engine
        return Profile(notes=[ONE_ENGINE])
    numbers = range(1 if provider.compiles else _PROFILED_ROUNDS)
    try:
        found = attribute([profile_round(contenders, reference, settings, number) for number in numbers], ratio)
    except TaskFailed as failure:
        return Profile(notes=[f"it could not be profiled: {failure}"])
    return replace(found, notes=[*found.notes, *provider.profile_notes])
