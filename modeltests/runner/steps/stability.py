"""Why a timing is unstable."""

from modeltests.results import noise
from modeltests.results.records import Timing


def disturbances(timing: Timing, *, on_gpu: bool, rebuilt: bool = False) -> list[str]:
    """List what disturbed a timing, in words."""
    found = [each.text for each in noise.disturbances(timing, on_gpu=on_gpu)]
    return found + ["the engine was built again for the timing"] * rebuilt
