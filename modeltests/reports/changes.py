"""A comparison of two runs, and the history's findings, as text."""

from collections.abc import Sequence

from modeltests.common.errors import ExitCode
from modeltests.common.text import counted, printable
from modeltests.reports.table import table
from modeltests.results.changes import Comparison
from modeltests.results.trends import Finding, Posted

_MOST_CHANGES, _MOST_SHIFTS, _LONGEST = 100, 10, 240
TITLES = {"open": "Slower", "accepted": "Slower, accepted", "recovered": "Slower, then recovered", "faster": "Faster"}


def headline(comparison: Comparison, words: tuple[str, str] = ("NOTHING IS WORSE", "WORSE")) -> tuple[str, str]:
    """The verdict in the given words, and the tally behind it."""
    counts = comparison.counts
    if comparison.exit_code is ExitCode.NOTHING_SHOWN:
        return "NOTHING WAS COMPARED", "no case passed in both runs"
    tally = [f"{count} {effect}" for effect, count in counts.items() if count and effect != "note"]
    tally.append(
        f"{counted(comparison.compared, 'pair')} passed in both; {counted(comparison.steady, 'timing')} unchanged"
    )
    doubt = ", AS FAR AS CAN BE TOLD" if counts["inconclusive"] and not counts["worse"] else ""
    return words[bool(counts["worse"])] + doubt, "; ".join(tally)


def render(comparison: Comparison, words: tuple[str, str] = ("NOTHING IS WORSE", "WORSE")) -> str:
    several = len({change.suite for change in comparison.changes}) > 1
    rows = [
        [
            each.effect.upper() if each.effect == "worse" else each.effect,
            each.kind,
            f"{each.suite}: " * several + each.case,
            each.target,
            each.text[:_LONGEST],
        ]
        for each in comparison.changes[:_MOST_CHANGES]
    ]
    more = len(comparison.changes) - len(rows)
    sections = [
        "\n".join([*(f"base: {each}" for each in comparison.base), *(f"new:  {each}" for each in comparison.new)]),
        table(rows) + f"\n{more} more are in the JSON." * bool(more) if rows else "",
        ": ".join(headline(comparison, words)),
    ]
    return printable("\n\n".join(filter(None, sections)))


def short(run: Posted) -> str:
    return run.commit[:12] or f"run {run.number}"


def render_findings(findings: Sequence[Finding], judged: Sequence[bool]) -> str:
    """`judged` has an entry for each series."""
    sections = []
    for finding in findings:
        after = finding.first_after
        title = f"{TITLES[finding.state]} [{finding.id}]: {short(finding.last_before)}..{short(after)}"
        lines = [f"{title}{finding.branch and ' on '}{finding.branch}, {after.commit_date[:10]} {after.url}".rstrip()]
        lines += [f"  changed too: {', '.join(finding.changed)}"] if finding.changed else []
        rows = [
            [
                "",
                f"{each.change:+.1%}",
                f"{each.before_ms:.4g} to {each.after_ms:.4g} ms",
                f"{each.subject.suite}: {each.subject.case}",
                each.subject.label,
            ]
            for each in finding.shifts[:_MOST_SHIFTS]
        ]
        more = [f"  and {len(finding.shifts) - _MOST_SHIFTS} more"] if len(finding.shifts) > _MOST_SHIFTS else []
        sections.append("\n".join([*lines, table(rows), *more]))
    waiting = sum(finding.state == "open" for finding in findings)
    advice = " Confirm one with `qualify` or `bisect`, or clear it with `history accept ID`." * bool(waiting)
    if unjudged := judged.count(False):
        sections.append(f"{unjudged} series cannot be judged: too few timings, or none in the latest run.")
    tally = f"{counted(waiting, 'open slowdown')} in {sum(judged)} series.{advice}"
    return printable("\n\n".join([*sections, tally] if waiting or any(judged) else [*sections, "NOTHING WAS JUDGED"]))
