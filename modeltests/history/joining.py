"""Join the stored series that timed the same thing, though a file beside the model changed."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace

from modeltests.results.trends import Point, Subject


def joined(
    subjects: Mapping[int, Subject], workloads: Mapping[int, set[str]], points: Mapping[int, list[Point]]
) -> list[list[list[int]]]:
    """Sort the ids of stored series into those that differ only in content, and each of these into whole series.

    Stored series are one if they share a workload. One that has neither content nor timings holds results that ended
    before their files were read, and joins the one that was posted to last.
    """
    alike: dict[Subject, list[list[int]]] = defaultdict(list)
    for key in points:
        groups, own = alike[replace(subjects[key], content="")], workloads.get(key, set())
        shared = [group for group in groups if own and any(own & workloads.get(other, set()) for other in group)]
        groups[:] = [*(group for group in groups if group not in shared), [key, *(n for each in shared for n in each)]]
    for groups in alike.values():
        groups.sort(key=lambda group: max(point.run.number for key in group for point in points[key]))
        for group in list(groups):
            blank = not any(subjects[key].content or any(point.latency_ms for point in points[key]) for key in group)
            if blank and len(groups) > 1:
                groups.remove(group)
                groups[-1] += group
    return list(alike.values())
