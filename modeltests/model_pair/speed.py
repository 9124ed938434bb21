"""Time two models in turns, for the speed-up of the candidate."""

import statistics
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from itertools import cycle
from math import sqrt
from typing import Any

from modeltests.backends.failures import TaskFailed
from modeltests.backends.session import SessionRequest
from modeltests.common.scratch import temporary_folder
from modeltests.gate.latency import checkpoints
from modeltests.gate.rounds import BaseFailed, Held
from modeltests.model_pair.metrics.intervals import TAIL
from modeltests.model_pair.models import BASE, NEW, ModelOnTarget, SideFailed, device_of
from modeltests.model_pair.records import Metric, Requirement
from modeltests.options.settings import Settings
from modeltests.results.ratios import from_rounds
from modeltests.results.records import Sampling
from modeltests.results.tolerances import Tolerances
from modeltests.suites.data.values import converted, write_data_set
from modeltests.timing.tasks import Hold, SummariseTurns
from modeltests.worker.parent.pool import Need, Pool
from modeltests.worker.tasks import Check, Reference

MEANING = "the base's latency over the new model's, timed in turns"
_GLANCE_ROUNDS, _FIRST_CHECKPOINT = 4, 6
_TURN_S = 0.02
_ROUND, _WARM_UP, _GLANCE_TURN = 0.2, 0.04, 0.001  # as shares of the time budget


class Speedup:
    """Rounds of interleaved timing. Each has a fresh process for either side, and the next of a few samples."""

    def __init__(
        self, sides: Sequence[ModelOnTarget], requests: Sequence[SessionRequest], settings: Settings, pool: Pool
    ) -> None:
        self._sides, self._requests, self._settings, self._pool = sides, requests, settings, pool
        self._ratios: list[float] = []
        self._latencies: list[list[float]] = []
        self._looks = 1

    def measure(self, samples: Sequence[dict[str, Any]], required: Sequence[Requirement]) -> None:
        """Take rounds until the requirements are decided, or a few short ones if there is none. Raises SideFailed."""
        totals = checkpoints(_FIRST_CHECKPOINT, self._settings.max_rounds) if required else [_GLANCE_ROUNDS]
        self._looks, inputs = len(totals), cycle(samples)
        self._pool.retire_idle_gpu_workers()
        for total in totals:
            while len(self._ratios) < total:
                try:
                    self._play(next(inputs), glance=not required)
                except TaskFailed as failure:
                    raise SideFailed(BASE if isinstance(failure, BaseFailed) else NEW, failure) from None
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
        turn_s = budget_s * _GLANCE_TURN if glance else _TURN_S
        held = Held([NEW, BASE] if len(self._ratios) % 2 else [BASE, NEW], max(side.timeout_s for side in self._sides))
        with ExitStack() as stack:
            tasks = []
            for side, request in zip(self._sides, self._requests, strict=True):
                folder = stack.enter_context(temporary_folder(self._pool.scratch, "turns-"))
                values = [converted(sample[side.input_names[p.name]], p, "a sample") for p in side.signature.inputs]
                write_data_set(folder / "sample", "input", side.signature.inputs, values)
                unchecked = Check(Reference((folder / "sample",), "stored"), Tolerances())  # the stream has judged it
                warm_up = Sampling(2 * turn_s if glance else budget_s * _WARM_UP, runs=1)
                tasks.append(Hold(replace(request, takes_turns=True), unchecked, warm_up))
                lent = self._pool.worker(request.target, Need.FRESH, side.pair.setup.provider.variables(request))
                held.workers.append((stack.enter_context(lent), folder))
            with self._pool.lock.alone(device_of(self._sides)):
                held.timings.update({side: held.call(side, tasks[side]).timing for side in held.order})
                turns = held.turns_in(0 if glance else budget_s * _ROUND)
                self._ratios.append(statistics.median(held.take_turns(turns, turn_s)))
            self._latencies.append([held.call(side, SummariseTurns()).median for side in (BASE, NEW)])
