"""The history's findings, as text."""

from collections.abc import Sequence

from modeltests.common.text import counted, printable
from modeltests.reports.table import table
from modeltests.results.trends import Finding, Posted

_MOST_SHIFTS = 10
TITLES = {"open": "Slower", "accepted": "Slower, accepted", "recovered": "Slower, then recovered", "faster": "Faster"}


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
