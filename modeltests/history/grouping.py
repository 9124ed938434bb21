"""Group the steps that share a range of commits, and the concerns that share a commit."""

from collections import Counter, defaultdict
from collections.abc import Iterable

from modeltests.common.codec import digest
from modeltests.results.trends import CONCERNS, Concern, ConcernGroup, Shift, ShiftGroup

STATES = ("open", "accepted", "recovered", "faster")


def group_shifts(shifts: Iterable[Shift]) -> list[ShiftGroup]:
    """Group steps into findings: those to act on first, then the newest."""
    kinds: dict[tuple[str, str], list[Shift]] = defaultdict(list)
    for shift in shifts:
        kinds[shift.subject.branch, shift.state].append(shift)
    shift_groups = []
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
            shift_groups.append(_shift_group(core[0], members))
    shift_groups.sort(key=lambda group: (group.first_after.commit_date, group.first_after.number), reverse=True)
    return sorted(shift_groups, key=lambda group: STATES.index(group.state))


def _could_be_at(shift: Shift, date: str) -> bool:
    earliest, latest = (run.commit_date for run in shift.span)
    return earliest < latest and earliest <= date <= latest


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
    """Group concerns into notices: in the order of CONCERNS and the newest first, with those set aside last."""
    groups: dict[tuple[str, str, str, str | None], list[Concern]] = defaultdict(list)
    for concern in concerns:
        groups[concern.kind, concern.subject.branch, concern.since.commit, concern.reason].append(concern)
    found = []
    for (kind, branch, commit, reason), members in groups.items():
        passed = [each.last_before for each in members if each.last_before]
        before = min(passed, key=lambda run: run.commit_date, default=None)
        found.append(
            ConcernGroup(
                digest([kind, branch, commit, reason])[:8], kind, branch, before, members[0].since, reason, members
            )
        )
    found.sort(key=lambda group: group.since.commit_date, reverse=True)
    return sorted(found, key=lambda group: (group.reason is not None, CONCERNS.index(group.kind)))
