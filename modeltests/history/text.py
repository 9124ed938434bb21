"""Put what the history shows into words, for the console and the dashboard."""

import functools
import json
from collections.abc import Mapping
from typing import Any

from modeltests.common.text import counted
from modeltests.history.records import ConcernGroup, Posted, Review, Shift, ShiftGroup, Subject
from modeltests.history.sizes import phase_of, speed, unit
from modeltests.reports.wording import paragraphs, table
from modeltests.results.records import DECODE
from modeltests.results.verdict import Verdict

_MOST_ROWS, _LONGEST_TEXT = 10, 160
TITLES = {"open": "Slower", "accepted": "Slower, accepted", "recovered": "Slower, then recovered", "faster": "Faster"}
# By the kind of a concern: its word, what its series are, and what its commit is to them.
CONCERN_WORDS = {
    "failing": ("Failing", "failing", "since"),
    "unchecked": ("Unchecked", "with no check that could fail,", "since"),
    "unconfirmed": ("Unconfirmed", "slower, in too few runs to be sure,", "since"),
    "stale": ("Stale", "not run", "since"),
    "untimed": ("Not timed", "cannot be judged, with no timing", "since"),
    "noisy": ("Too noisy", "cannot be cleared of a slowdown,", "as of"),
    "short": ("Too new", "cannot be judged, with too few timings", "as of"),
}
_ADVICE = {
    "open": "Confirm one with `qualify` or `bisect`, or clear it with `history accept ID`.",
    "stale": "If a stale series is retired, clear it with `history accept ID`, or all with `history accept stale`.",
    "noisy": "A larger --min-effect suits a noisy machine.",
}
_WORDS = {
    "batch": "batch {}",
    "concurrency": "concurrency {}",
    "timing_mode": "{} timing",
    "optimisation": "optimisation {}",
}


def short(run: Posted) -> str:
    """Name a run by the start of its commit, or else by its number."""
    return run.commit[:12] or f"run {run.number}"


def variant_text(variant: Mapping[str, Any]) -> str:
    """Describe a `Result.variant`, as in "TF32, batch 8, cudnn_conv_algo_search=HEURISTIC"."""
    parts = ["TF32" if variant["tf32"] else "no TF32"] if "tf32" in variant else []
    for key, value in sorted(variant.items()):
        if isinstance(value, Mapping):
            parts += [f"{name}={setting}" for name, setting in value.items()]
        elif key in _WORDS:
            parts.append(_WORDS[key].format(value))
        elif key != "tf32":
            parts.append(f"{key}={', '.join(map(str, value)) if isinstance(value, list) else value}")
    return ", ".join(parts)


@functools.lru_cache(maxsize=1024)
def stored_variant(variant: str) -> str:
    """Put the JSON of a series' variant into words."""
    return variant_text(json.loads(variant or "{}"))


def target_text(subject: Subject) -> str:
    """Name the target, variant and device of a series."""
    variant = stored_variant(subject.variant)
    return f"{subject.target} ({variant}) on {subject.device}" if variant else f"{subject.target} on {subject.device}"


def change_text(shift: Shift) -> str:
    """Give the size of a shift in percent, or from a doubling on in times."""
    size = f"{shift.change + 1:.3g} times" if 1 <= shift.change < 998 else f"{shift.change:+.1%}"
    if phase_of(shift.subject) == DECODE:  # its speed is shown as a rate, which goes the other way
        return f"{size} in time"
    return size


def levels_text(shift: Shift) -> str:
    """Give the speeds before and after a shift."""
    before, after = (speed(shift.subject, ms) for ms in (shift.before_ms, shift.after_ms))
    return f"{_digits(before)} to {_digits(after)} {unit(shift.subject)}"


def reasons(group: ShiftGroup) -> str:
    """Join the reasons for which the shifts of a group were accepted."""
    return "; ".join(dict.fromkeys(shift.reason for shift in group.shifts if shift.reason))


def render_review(review: Review, verdict: Verdict) -> str:
    """Return what `modeltests history` prints: the shifts, the open concerns, advice, and the verdict."""
    sections = [*map(shift_group_text, review.shift_groups), *map(_concern_group_text, review.open_concerns)]
    waiting = len(review.slowdowns)
    lines = [f"{counted(waiting, 'open slowdown')}. {_ADVICE['open']}"] if waiting else []
    lines += [_ADVICE[kind] for kind in dict.fromkeys(each.kind for each in review.open_concerns) if kind in _ADVICE]
    lines.append(verdict.line)
    return paragraphs(*sections, "\n".join(lines))


def shift_group_text(group: ShiftGroup) -> str:
    """Describe a group of shifts: its commits, what else changed there, and its largest shifts."""
    after = group.first_after
    title = f"{TITLES[group.state]} [{group.id}]: {short(group.last_before)}..{short(after)}"
    lines = [f"{title}{_place(after)} {after.url}".rstrip()]
    if group.changed:
        lines.append(f"  changed too: {', '.join(group.changed)}")
    if reasons(group):
        lines.append(f"  accepted because: {reasons(group)}")
    rows = [
        [
            f"{each.change:+.1%}",
            levels_text(each),
            f"{_model(each.subject)} of {each.models} models" if each.models else _model(each.subject),
            target_text(each.subject),
        ]
        for each in group.shifts
    ]
    return _section(lines, rows)


def _concern_group_text(group: ConcernGroup) -> str:
    word, state, when = CONCERN_WORDS[group.kind]
    title = f"{word} [{group.id}]: {len(group.concerns)} series {state} {when} {short(group.since)}"
    rows = [
        [_model(each.subject), target_text(each.subject), each.text.partition("\n")[0][:_LONGEST_TEXT]]
        for each in group.concerns
    ]
    lines = [title + _place(group.since)]
    if group.kind == "failing" and group.last_before:
        lines.append(f"  it began in {short(group.last_before)}..{short(group.since)}")
    return _section(lines, rows)


def _section(lines: list[str], rows: list[list[str]]) -> str:
    more = [f"  and {len(rows) - _MOST_ROWS} more, which `dashboard` lists"] if len(rows) > _MOST_ROWS else []
    return "\n".join([*lines, table([["", *row] for row in rows[:_MOST_ROWS]]), *more])


def _digits(value: float) -> str:
    return f"{value:.0f}" if value >= 1000 else f"{value:.4g}"


def _place(run: Posted) -> str:
    date = run.commit_date[:10]
    return f" on {run.branch}, {date}" if run.branch else f", {date}"


def _model(subject: Subject) -> str:
    return f"{subject.suite}: {subject.case}" if subject.suite else subject.case
