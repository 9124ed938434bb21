"""How long each node takes in one run, from ONNX Runtime's profile."""

import json
import statistics
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from modeltests.backends.session import NodeTime, SessionRequest

_SUFFIX = "_kernel_time"
_COLD_RUNS = 3  # the first ones allocate memory and choose algorithms


def start_profile(settings: Any, request: SessionRequest) -> None:
    """Make a session that is opened with these settings keep a profile."""
    settings.enable_profiling = True
    settings.profile_file_prefix = str(request.scratch / "profile")


def end_profile(session: Any) -> list[dict[str, Any]]:
    """Stop the profile, and give its events."""
    return list(json.loads(Path(session.end_profiling()).read_bytes()))


def is_kernel(event: dict[str, Any]) -> bool:
    """Say whether an event of a profile is one node's work."""
    return event.get("cat") == "Node" and event["name"].endswith(_SUFFIX)


def node_times(events: Sequence[dict[str, Any]]) -> tuple[list[NodeTime], float]:
    """Give each node's median time over the warm runs, and the median time of a run, in milliseconds.

    A node in a loop counts with all its passes. A node that holds a subgraph does not count the nodes inside it.
    """
    runs = sorted((event["ts"], event["dur"]) for event in events if event["name"] == "model_run")[_COLD_RUNS:]
    starts = [start for start, _ in runs]
    spent: dict[tuple[str, str, str], Counter[int]] = defaultdict(Counter)  # by node, then by run
    around: list[tuple[int, Counter[int]]] = []  # the nodes that are under way, each with its end
    for event in sorted(filter(is_kernel, events), key=lambda event: (event["ts"], -event["dur"])):
        if (run := bisect_right(starts, event["ts"]) - 1) < 0:
            continue
        while around and around[-1][0] <= event["ts"]:
            around.pop()
        if around:
            around[-1][1][run] -= event["dur"]
        own = spent[event["name"].removesuffix(_SUFFIX), event["args"]["op_name"], event["args"]["provider"]]
        own[run] += event["dur"]
        around.append((event["ts"] + event["dur"], own))
    nodes = [
        NodeTime(*node, max(0.0, statistics.median(by_run[run] for run in range(len(runs))) / 1000))
        for node, by_run in spent.items()
    ]
    return nodes, statistics.median(length for _, length in runs) / 1000 if runs else 0.0
