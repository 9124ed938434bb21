"""Group the shifts that share a range of commits, and the concerns that share a commit."""

import statistics
from collections import defaultdict
from collections.abc import Iterable

from modeltests.common.codec import digest
from modeltests.history.records import CONCERNS, Concern, ConcernGroup, Shift, ShiftGroup

STATES = ("open", "accepted", "recovered", "faster")


def group_shifts(shifts: Iterable[Shift]) -> list[ShiftGroup]:
    """Group shifts by their range of commits: those to act on first, then the newest."""
    kinds: dict[tuple[str, str], list[Shift]] = defaultdict(list)
    for shift in shifts:
        kinds[shift.subject.branch, shift.state].append(shift)
    groups = []
    for rest in kinds.values():
        while rest:  # the range that most of them name takes every shift that could lie in it
            commits, date = statistics.mode((_range(each), each.first_after.commit_date) for each in rest)
            first = next(each for each in rest if _range(each) == commits)
            groups.append(_shift_group(first, [each for each in rest if _fits(each, commits, date)]))
            rest = [each for each in rest if not _fits(each, commits, date)]
    groups.sort(key=lambda group: (group.first_after.commit_date, group.first_after.number), reverse=True)
    return sorted(groups, key=lambda group: STATES.index(group.state))


def _range(shift: Shift) -> tuple[str, str]:
    return shift.last_before.commit, shift.first_after.commit


def _fits(shift: Shift, commits: tuple[str, str], date: str) -> bool:
    earliest, latest = (run.commit_date for run in shift.span)
    return _range(shift) == commits or (earliest < latest and earliest <= date <= latest)


def _shift_group(first: Shift, shifts: list[Shift]) -> ShiftGroup:
    branch, before, after = first.subject.branch, first.last_before, first.first_after
    return ShiftGroup(
        id=digest([branch, before.commit, after.commit, first.state == "faster"])[:8],
        state=first.state,
        branch=branch,
        last_before=before,
        first_after=after,
        changed=list(dict.fromkeys(change for shift in shifts for change in shift.changed)),
        shifts=sorted(shifts, key=lambda shift: -abs(shift.change)),
    )


def group_concerns(concerns: Iterable[Concern]) -> list[ConcernGroup]:
    """Group concerns by kind and commit: in the order of CONCERNS and the newest first, with those set aside last."""
    groups: dict[tuple[str, str, str, str | None], list[Concern]] = defaultdict(list)
    for concern in concerns:
        groups[concern.kind, concern.subject.branch, concern.since.commit, concern.reason].append(concern)
    found = []
    for (kind, branch, commit, reason), members in groups.items():
        passed = [each.last_before for each in members if each.last_before]
        before = min(passed, key=lambda run: run.commit_date, default=None)
        name = digest([kind, branch, commit, reason])[:8]
        found.append(ConcernGroup(name, kind, branch, before, members[0].since, reason, members))
    found.sort(key=lambda group: group.since.commit_date, reverse=True)
    return sorted(found, key=lambda group: (group.reason is not None, CONCERNS.index(group.kind)))
