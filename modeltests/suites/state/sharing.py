"""Make the buffers in which a decoder's past and present are one."""

from pathlib import Path
from typing import Any

from modeltests.suites.state.stateful import Stateful


def shared_buffers(running: Path, stateful: Stateful, rows: int, length: int) -> dict[str, tuple[str, Any]]:
    """Give each cache's output with its input and zeros, if the file that runs can write the one into the other."""
    if not stateful.shares_buffer or not running == stateful.model == stateful.first:  # a copy in FP16 casts its cache
        return {}
    zeros = stateful.empty(rows, length)
    return {each.output: (each.input, zeros[each.input]) for each in stateful.carried if not each.once}
