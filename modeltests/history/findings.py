"""Group the steps that share a range of commits, and the concerns that share a commit."""

from collections import Counter, defaultdict
from collections.abc import Iterable

from modeltests.common.codec import digest
from modeltests.results.trends import CONCERNS, Concern, Finding, Notice, Shift

STATES = ("open", "accepted", "recovered", "faster")


def group(shifts: Iterable[Shift]) -> list[Finding]:
    """Group steps into findings: those to act on first, then the newest."""
    kinds: dict[tuple[str, str], list[Shift]] = defaultdict(list)
    for shift in shifts:
        kinds[shift.subject.branch, shift.state].append(shift)
    findings = []
    for rest in kinds.values():
        while rest:  # the range that most of them name takes every step that could lie in it
            ranges = Counter(
                (shift.last_before.commit, shift.first_after.commit, shift.first_after.commit_date) for shift in rest
            )
            (before, after, date), _ = ranges.most_common(1)[0]
            core = [each for each in rest if (each.last_before.commit, each.first_after.commit) == (before, after)]
            fits = [
                (each.last_before.commit, each.first_after.commit) == (before, after) or _could_be_at(each, date)
                for each in rest
            ]
            members = [each for each, fit in zip(rest, fits, strict=True) if fit]
            rest = [each for each, fit in zip(rest, fits, strict=True) if not fit]
            findings.append(_finding(core[0], members))
    findings.sort(key=lambda finding: (finding.first_after.commit_date, finding.first_after.number), reverse=True)
    return sorted(findings, key=lambda finding: STATES.index(finding.state))


def _could_be_at(shift: Shift, date: str) -> bool:
    earliest, latest = (run.commit_date for run in shift.span)
    return earliest < latest and earliest <= date <= latest


def _finding(first: Shift, shifts: list[Shift]) -> Finding:
    branch, before, after = first.subject.branch, first.last_before, first.first_after
    return Finding(
        id=digest([branch, before.commit, after.commit, first.state == "faster"])[:8],
        state=first.state,
        branch=branch,
        last_before=before,
        first_after=after,
        changed=list(dict.fromkeys(change for shift in shifts for change in shift.changed)),
        shifts=sorted(shifts, key=lambda shift: -abs(shift.change)),
    )


def notices(concerns: Iterable[Concern]) -> list[Notice]:
    """Group concerns into notices: in the order of CONCERNS and the newest first, with those set aside last."""
    groups: dict[tuple[str, str, str, str | None], list[Concern]] = defaultdict(list)
    for concern in concerns:
        groups[concern.kind, concern.subject.branch, concern.since.commit, concern.reason].append(concern)
    found = []
    for (kind, branch, commit, reason), members in groups.items():
        passed = [each.last_before for each in members if each.last_before]
        before = min(passed, key=lambda run: run.commit_date, default=None)
        found.append(
            Notice(digest([kind, branch, commit, reason])[:8], kind, branch, before, members[0].since, reason, members)
        )
    found.sort(key=lambda notice: notice.since.commit_date, reverse=True)
    return sorted(found, key=lambda notice: (notice.reason is not None, CONCERNS.index(notice.kind)))
