"""Pair rows off, as many as can be."""

from collections import deque
from collections.abc import Callable, Iterable


def match(rows: Iterable[int], candidates: Callable[[int], list[int]]) -> dict[int, int]:
    """For each row that can have one, a candidate of its own. An earlier row never loses out to a later one."""
    taken_by: dict[int, int] = {}
    partner: dict[int, int] = {}
    for row in rows:
        reached_from: dict[int, int] = {}
        waiting, free = deque([row]), None
        while waiting and free is None:
            seeker = waiting.popleft()
            for other in candidates(seeker):
                if other not in reached_from:
                    reached_from[other] = seeker
                    if other not in taken_by:
                        free = other
                        break
                    waiting.append(taken_by[other])
        while free is not None:  # each row on the path moves over by one
            seeker, given_up = reached_from[free], partner.get(reached_from[free])
            taken_by[free], partner[seeker], free = seeker, free, given_up
    return partner
