"""Read sizes and phases from the labels of series, and give their speeds in the terms that each is known by."""

import functools
import re
from collections.abc import Callable, Iterable

from modeltests.history.records import Series, Subject
from modeltests.reports.html.sweeps import Sweep
from modeltests.reports.speed import PHASE_UNITS, in_unit
from modeltests.results.records import DECODE, PHASES


def _parts(subject: Subject) -> tuple[str, list[str]]:
    """Split a label, as `label_of` writes it, into the case and its notes."""
    found = re.fullmatch(r"(.*) \[(.*)\]", subject.case)
    return (found[1], found[2].split(", ")) if found else (subject.case, [])


@functools.lru_cache(maxsize=1024)  # it is asked for each point
def phase_of(subject: Subject) -> str:
    """Give the phase of a decoder that a series times, or else nothing."""
    return next((note for note in _parts(subject)[1] if note in PHASES), "")


def speed(subject: Subject, ms: float) -> float:
    """Turn a latency into `unit`. The history does not keep the size of a batch, so tokens are those of one row."""
    return in_unit(phase_of(subject), ms)


def unit(subject: Subject) -> str:
    """Name the unit of `speed`."""
    phase = phase_of(subject)
    if phase == DECODE and any("batch" in note for note in _parts(subject)[1]):
        return f"{PHASE_UNITS[phase]} for each row"
    return PHASE_UNITS.get(phase, "ms")


def latest_sweeps(latest: Iterable[Series], line_of: Callable[[Subject], str]) -> list[Sweep]:
    """Gather the newest timings into a sweep for each size that varies while all else stays the same."""
    found: dict[tuple[str, str, str], Sweep] = {}
    for series in latest:
        subject, ms = series.subject, series.points[-1].latency_ms
        if not ms or series.replaced or any(each.kind == "stale" for each in series.concerns):
            continue
        case, notes = _parts(subject)
        for note in notes:
            if size := re.fullmatch(r"(batch|.+(?==))[ =]([0-9]+)", note):
                rest = [each for each in (*notes, subject.suite, subject.branch) if each not in ("", note, *PHASES)]
                key = f"{case} ({', '.join(rest)})", size[1], unit(subject)
                line = found.setdefault(key, Sweep(*key)).lines.setdefault(line_of(subject), {})
                line[int(size[2])] = speed(subject, ms)
    return [sweep for sweep in found.values() if len(sweep.sizes) > 1]
