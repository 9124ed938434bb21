"""`modeltests bisect`: the first release or commit at which a case fails, or is slower."""

import json
import logging
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Protocol

from modeltests.common.codec import decode, encode
from modeltests.common.errors import MachineError, UserError
from modeltests.common.files import write_atomically
from modeltests.common.scratch import scratch_root
from modeltests.gate.qualify import Qualification, qualify
from modeltests.options.settings import Settings
from modeltests.results.changes import LATENCY, NOT_CHECKED, Effect
from modeltests.results.folder import ResultFolder
from modeltests.results.records import Result, Status
from modeltests.runner.chosen_pairs import require_one

log = logging.getLogger(__name__)

FORMAT = 1
STATE = "bisect.json"
GOOD, BAD, SKIPPED = "good", "bad", "skipped"


class BuildRange(Protocol):
    """The builds from the good one to the bad one."""

    @property
    def points(self) -> list[str]: ...

    def built(self, point: str) -> AbstractContextManager[str]:
        """Yield a side to qualify, and delete it afterwards. Raises MachineError if it does not build."""


@dataclass(frozen=True)
class Tried:
    """The verdict on one point: GOOD, BAD or SKIPPED."""

    verdict: str
    why: str
    symptom: str = ""  # the status, or "slower"
    ratio: float | None = None


@dataclass
class State:
    """The content of bisect.json: the points that were tried, and the answer once there is one."""

    question: str  # a hash of what was asked, so that another question starts afresh
    tried: dict[str, Tried] = field(default_factory=dict)
    last_good: str | None = None
    first_bad: str | None = None
    undecided: list[str] = field(default_factory=list)  # between the two: any of these could be the first
    format: int = FORMAT


def search(points: list[str], judge: Callable[[str], str]) -> tuple[int, int]:
    """Return the last good and the first bad place, with only skipped ones between. The two ends are known."""
    low, high, skipped = 0, len(points) - 1, set[int]()
    while untried := [place for place in range(low + 1, high) if place not in skipped]:
        place = untried[len(untried) // 2]
        verdict = judge(points[place])
        if verdict == GOOD:
            low = place
        elif verdict == BAD:
            high = place
        else:
            skipped.add(place)
    return low, high


def bisect(
    spec: str, builds: BuildRange, settings: Settings, output: Path, question: str, phase: str | None = None
) -> State:
    """Find the first bad build, going on from any earlier search for the same `question`.

    It looks for a slowdown if the settings time, and in a decoder's `phase` if there is one. The state has no first
    bad point if the bad end was not bad.
    """
    wanted = partial(_is_followed, phase)
    good, bad, path = builds.points[0], builds.points[-1], output / STATE
    with ResultFolder(output).claimed(), scratch_root(settings.scratch) as scratch:
        state = _earlier(path, question)
        if state.first_bad and not state.undecided:
            return state
        with builds.built(good) as base:

            def judge(point: str) -> str:
                if point not in state.tried or state.tried[point].verdict == SKIPPED:  # the cause may have passed
                    known = state.tried.get(bad) if point != bad else None
                    least = (known.ratio - 1) / 2 if known and known.ratio else settings.min_effect
                    try:
                        with builds.built(point) as build:
                            sides, runs = (base, build), scratch / "runs"
                            found = qualify([spec], sides, settings, runs, [], least, quiet=True, wanted=wanted)
                        state.tried[point] = _judged(found, good, known, slowdown=settings.timed, phase=phase)
                    except MachineError as error:
                        if point == bad:
                            raise
                        state.tried[point] = Tried(SKIPPED, str(error))
                    _save(path, state)
                log.info("%s is %s: %s", point, state.tried[point].verdict, state.tried[point].why)
                return state.tried[point].verdict

            if judge(bad) == BAD:
                low, high = search(builds.points, judge)
                state.last_good, *state.undecided, state.first_bad = builds.points[low : high + 1]
            elif state.tried[bad].symptom == Status.UNCHECKED:
                raise UserError(f"the bad point {bad} cannot be judged ({state.tried[bad].why}).")
            else:
                del state.tried[bad]  # it may have been noise
        _save(path, state)
    return state


def _is_followed(phase: str | None, result: Result) -> bool:
    return result.phase == phase and "data_set" not in result.variant


def _judged(found: Qualification, good: str, known: Tried | None, *, slowdown: bool, phase: str | None = None) -> Tried:
    """Judge one point. If it goes wrong in another way than the `known` bad end, it is skipped."""
    require_one(list(dict.fromkeys(f"{each.case} on {each.target}" for each in found.new.results)), "cases")
    wanted = partial(_is_followed, phase)
    if not any(map(wanted, found.new.results)):
        raise UserError("--phase follows a decoder, and this case has no phases on this target. Leave it out.")
    # With --dim, the result at that size comes after the one on stored data.
    before, result = (list(filter(wanted, run.results))[-1] for run in (found.base, found.new))
    if not before.passed:
        raise UserError(f"the good point {good} does not pass ({before.status.value}: {before.message}). Pick another.")
    if not result.passed:
        status = result.status.value
        other = slowdown or result.status is Status.UNCHECKED or (known and known.symptom != status)
        return Tried(SKIPPED if other else BAD, f"{status}: {result.message}" if result.message else status, status)
    own = (each for each in found.comparison.changes if each.case == result.label)
    doubts = (each for each in own if each.effect in (Effect.WORSE, Effect.UNDECIDED))
    ignored = ("memory", "placement") if slowdown else ("memory", "placement", NOT_CHECKED)
    change = next((each for each in doubts if each.kind not in ignored), None)
    if not change:
        return Tried(GOOD, "it is no slower" if slowdown else "it passes")
    slower = change.effect == Effect.WORSE and change.kind == LATENCY
    return Tried(BAD if slower else SKIPPED, change.text, "slower", change.ratio)


def _earlier(path: Path, question: str) -> State:
    if not path.exists():
        return State(question)
    try:
        state = decode(State, json.loads(path.read_bytes()))
    except (ValueError, TypeError, AttributeError) as error:
        raise UserError(f"{path}: not the record of a bisection ({error}). Choose another folder with -o.") from None
    if state.format > FORMAT:
        raise UserError(f"{path}: format {state.format} is too new. Upgrade modeltests.")
    return state if state.question == question else State(question)


def _save(path: Path, state: State) -> None:
    write_atomically(path, json.dumps(encode(state), indent=1).encode())
