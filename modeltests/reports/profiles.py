"""The profile of a slowdown, in the words that every report uses."""

from modeltests.common.text import counted
from modeltests.reports.wording import figure
from modeltests.results.profiles import NodeGroup, Profile

HEADER = ["Slower", "Name", "Base, ms", "New, ms", "Added, ms"]


def cost_rows(profile: Profile) -> list[list[str]]:
    """List the operators that account for the slowdown, then the nodes, in the columns of HEADER."""
    rows = []
    for each in profile.operators:
        before = "" if each.base_nodes == each.new_nodes else f"{each.base_nodes}, now "
        name = f"{each.operator} ({before}{counted(each.new_nodes, 'node')})"
        rows.append(["operator", name, *_times(each.base_ms if each.base_nodes else None, each.new_ms)])
    return rows + [["node", f"{n.node} ({n.operator})", *_times(n.base_ms, n.new_ms)] for n in profile.nodes]


def remarks(profile: Profile) -> list[str]:
    """Say which nodes run differently, and what the profile cannot tell."""
    gone = ", ".join(
        f"{counted(each.base_nodes, f'{each.operator} node')} ({figure(each.base_ms)} ms)" for each in profile.gone
    )
    return [
        *(f"Moved from {each.base_provider} to {each.new_provider}: {_nodes(each)}." for each in profile.moved),
        *(f"No longer fused: {_nodes(each)}." for each in profile.unfused),
        *([f"Only the base ran {gone}."] if gone else []),
        *(f"{note[:1].upper()}{note[1:]}." for note in profile.notes),
    ]


def _times(base_ms: float | None, new_ms: float) -> list[str]:
    return [figure(base_ms), figure(new_ms), f"+{figure(new_ms - (base_ms or 0))}"]


def _nodes(group: NodeGroup) -> str:
    names = ", ".join(group.nodes + ["..."] * (0 < len(group.nodes) < group.count))
    return counted(group.count, f"{group.operator} node") + (f" ({names})" if names else "")
