"""Time two sides in turns, for the speed-up of the candidate."""

import statistics
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from itertools import cycle
from math import sqrt
from typing import Any

from modeltests.backends.failures import TaskFailed
from modeltests.backends.session import SessionRequest
from modeltests.common.errors import UserError
from modeltests.gate.latency import checkpoints
from modeltests.gate.rounds import ROUND_SHARE, TURN_S, WARM_UP_SHARE, BaseFailed, Player, play_round
from modeltests.model_pair.metrics.intervals import TAIL
from modeltests.model_pair.models import BASE, NEW, Side, SideFailed
from modeltests.model_pair.records import DECODE_SPEEDUP, PREFILL_SPEEDUP, SPEEDUP, Metric, Requirement
from modeltests.results.ratios import from_rounds
from modeltests.results.records import DECODE, PREFILL, Sampling
from modeltests.results.tolerances import Tolerances
from modeltests.timing.tasks import DECODED_TOKENS, Hold
from modeltests.worker.parent.pool import Need
from modeltests.worker.tasks import Check, Reference

_GLANCE_ROUNDS, _FIRST_CHECKPOINT = 4, 6
_GLANCE_TURN_SHARE = 0.001  # of the time budget
_TIMED = {
    SPEEDUP: (None, "latency"),
    PREFILL_SPEEDUP: (PREFILL, "time to the first token"),
    DECODE_SPEEDUP: (DECODE, "time for each later token"),
}


def names_for(sides: Sequence[Side], required: Sequence[Requirement]) -> list[str]:
    """Name the speed-ups that these models have. Raises UserError if another is required."""
    names = [PREFILL_SPEEDUP, DECODE_SPEEDUP] if sides[NEW].decoder else [SPEEDUP]
    if other := next((each.metric for each in required if each.is_on_speed and each.metric not in names), None):
        why = (
            "a decoder's prompt and its later tokens gain differently" if sides[NEW].decoder else "they decode no text"
        )
        raise UserError(f"{other} does not apply to these models, since {why}. Require {' or '.join(names)}.")
    return names


def _prompt(sides: Sequence[Side], sample: dict[str, Any]) -> int | None:
    """Give the length of two decoders' prompt: the window's, if the later tokens still fit in both contexts."""
    if not (base := sides[BASE].decoder):
        return None
    room = [side.decoder.context - DECODED_TOKENS for side in sides if side.decoder and side.decoder.context]
    return max(1, min([int(sample[base.tokens].size), *room]))


class Speedup:
    """Rounds of interleaved timing. Each has a fresh process for either side, and the next of a few samples."""

    def __init__(self, sides: Sequence[Side], requests: Sequence[SessionRequest], name: str = SPEEDUP) -> None:
        self._sides, self._requests, self._settings = sides, requests, sides[NEW].settings
        self.phase, what = _TIMED[name]
        self.meaning = f"the base's {what} over {sides[NEW].name}'s, timed in turns"
        self._ratios: list[float] = []
        self._latencies: list[list[float]] = []
        self._looks = 1

    def measure(self, samples: Sequence[dict[str, Any]], required: Sequence[Requirement]) -> None:
        """Take rounds until the requirements are decided, or a few short ones if there is none. Raises SideFailed."""
        totals = checkpoints(_FIRST_CHECKPOINT, self._settings.max_rounds) if required else [_GLANCE_ROUNDS]
        self._looks, inputs = len(totals), cycle(samples)
        for total in totals:
            while len(self._ratios) < total:
                try:
                    self._play(next(inputs), glance=not required)
                except TaskFailed as failure:
                    raise SideFailed(self._sides[BASE if isinstance(failure, BaseFailed) else NEW], failure) from None
            if all(each.shown_by(self.metric()) is not None for each in required):
                return

    def metric(self, count: int | None = None) -> Metric:
        """Give the speed-up, with an interval that allows for each look at it. `count` is as for a `Tally`."""
        estimate, played = from_rounds([1 / ratio for ratio in self._ratios]), len(self._ratios)
        more = (count or played) / played
        estimate = replace(estimate, error=estimate.error / sqrt(more), freedom=estimate.freedom * more)
        ratio = estimate.ratio(self._looks, TAIL)
        return Metric(ratio.value, ratio.value**2 / ratio.high, ratio.high, count or played)

    def latency_ms(self, side: int) -> float:
        """Give one side's median over the rounds."""
        return statistics.median(each[side] for each in self._latencies)

    def _play(self, sample: dict[str, Any], *, glance: bool) -> None:
        budget_s = self._settings.sampling.budget_s
        if glance:
            round_s, turn_s = 0.0, budget_s * _GLANCE_TURN_SHARE
            warm_up = Sampling(2 * turn_s, runs=1)
        else:
            round_s, turn_s = budget_s * ROUND_SHARE, TURN_S
            warm_up = Sampling(budget_s * WARM_UP_SHARE, runs=1)
        with ExitStack() as stack:
            players = []
            for side, request in zip(self._sides, self._requests, strict=True):
                session = stack.enter_context(side.session())
                data_set = side.write_sample(session.folder / "sample", sample)
                inputs = Check(Reference((data_set,), "stored"), Tolerances(), model=side.decoder_file)
                task = Hold(
                    replace(request, takes_turns=True),
                    inputs,
                    warm_up,
                    phase=self.phase,
                    prompt=_prompt(self._sides, sample),
                )
                players.append(Player(session, task, checked=False))  # the stream has judged its answers
            played = play_round(players, len(self._ratios), round_s, turn_s, Need.FRESH)
        self._ratios.append(played.ratio)
        self._latencies.append([timing.latency_ms.median for timing in played.timings])
