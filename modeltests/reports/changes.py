"""Put a comparison of two runs, and the profile of each slowdown, into the words that every report uses."""

import textwrap
from collections.abc import Mapping

from modeltests.common.text import counted
from modeltests.reports.wording import figure, paragraphs, table
from modeltests.results.changes import MEAN, Change, Comparison, NodeGroup, Profile

_MOST_CHANGES, _LONGEST = 100, 400
PROFILE_HEADER = ["Slower", "Name", "Base, ms", "New, ms", "Added, ms"]


def abridged(text: str, most: int) -> str:
    """Cut out the middle of a long text, since the runtime's messages end with their cause."""
    return text if len(text) <= most else f"{text[: most // 2]} ... {text[-most // 2 :]}"


def listed(comparison: Comparison) -> list[tuple[str, str, Change]]:
    """List the changes, then the geometric means that did not change, each with its effect and its model's name."""
    several = len({change.suite for change in comparison.changes} - {""}) > 1
    rows = [
        (each.effect.word, f"{each.suite}: {each.case}" if several and each.suite else each.case, each)
        for each in comparison.changes
    ]
    return rows + [("not worse", each.case, each) for each in comparison.unchanged if each.kind == MEAN]


def render(comparison: Comparison) -> str:
    """Return the whole text of a comparison, which ends with its verdict."""
    return paragraphs(details(comparison, "the output of --json"), comparison.verdict.line)


def steps_in_words(steps: Mapping[str, str]) -> str:
    """Write what to do next. A text to paste has a line of its own."""
    return "\n".join(f"{words}:\n{text}" if text else words for words, text in steps.items())


def details(comparison: Comparison, whole: str = "report.html") -> str:
    """Write all but the verdict: the two builds, the changes, and each one's cause. `whole` has every change."""
    every = listed(comparison)
    shown = every[:_MOST_CHANGES]
    rows = [
        [effect.upper() if effect == "worse" else effect, each.kind, name, each.target, abridged(each.text, _LONGEST)]
        for effect, name, each in shown
    ]
    changed = table(rows)
    if more := len(every) - len(shown):
        changed += f"\n{more} more are in {whole}."
    return paragraphs(
        "\n".join([*(f"base: {each}" for each in comparison.base), *(f"new:  {each}" for each in comparison.new)]),
        changed,
        *(_why(name, each) for effect, name, each in shown if effect == "worse"),
    )


def _why(name: str, change: Change) -> str:
    lines = [f"Cause: {change.cause}"] if change.cause else []
    if change.profile:
        if rows := cost_rows(change.profile):
            lines.append(table([PROFILE_HEADER, *rows]))
        lines += remarks(change.profile)
    return f"{name} on {change.target}:\n" + textwrap.indent("\n".join(lines), "  ") if lines else ""


def cost_rows(profile: Profile) -> list[list[str]]:
    """List the operators that account for the slowdown, then the nodes, in the columns of PROFILE_HEADER."""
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
    count = counted(group.count, f"{group.operator} node")
    if not group.nodes:
        return count
    rest = ", ..." if len(group.nodes) < group.count else ""
    return f"{count} ({', '.join(group.nodes)}{rest})"
