"""Group the shifts that share a range of commits, and the concerns that share a commit."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator

from modeltests.common.codec import digest
from modeltests.history.records import CONCERNS, Concern, ConcernGroup, Shift, ShiftGroup

STATES = ("open", "accepted", "recovered", "faster")


def group_shifts(shifts: Iterable[Shift]) -> list[ShiftGroup]:
    """Group shifts by their range of commits: those to act on first, then the newest."""
    kinds: dict[tuple[str, str], list[Shift]] = defaultdict(list)
    for shift in shifts:
        kinds[shift.subject.branch, shift.state].append(shift)
    groups = [group for alike in kinds.values() for group in _by_range(alike)]
    groups.sort(key=lambda group: (group.first_after.commit_date, group.first_after.number), reverse=True)
    return sorted(groups, key=lambda group: STATES.index(group.state))


def _by_range(shifts: list[Shift]) -> Iterator[ShiftGroup]:
    """Let each range of commits take every shift that could lie in it. The range that most of them name goes first."""
    naming: dict[tuple[str, str], list[int]] = defaultdict(list)
    fitting: dict[str, list[int]] = defaultdict(list)  # by the date of a range's last commit
    dates = sorted({shift.first_after.commit_date for shift in shifts})
    for number, shift in enumerate(shifts):
        naming[shift.last_before.commit, shift.first_after.commit].append(number)
        earliest, latest = (run.commit_date for run in shift.span)
        if earliest < latest:
            for date in dates[bisect_left(dates, earliest) : bisect_right(dates, latest)]:
                fitting[date].append(number)
    rest = set(range(len(shifts)))
    for numbers in sorted(naming.values(), key=len, reverse=True):
        if own := rest.intersection(numbers):
            first = shifts[min(own)]
            taken = own | rest.intersection(fitting[first.first_after.commit_date])
            rest -= taken
            yield _shift_group(first, [shifts[number] for number in sorted(taken)])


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
