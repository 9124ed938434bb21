"""The candidate as numbered units: which to restore from the start, and the model and the words for any choice."""

import math
from collections.abc import Iterable
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from modeltests.backends.registry import TARGETS
from modeltests.common.text import counted
from modeltests.model_pair.models import BASE, NEW, Side
from modeltests.model_pair.repair.records import Search, Trial
from modeltests.model_pair.repair.search import Score, Units
from modeltests.model_pair.repair.tasks import FindRisks, MatchGraphs, WriteModel
from modeltests.model_pair.samples import batches
from modeltests.model_pair.samples.batches import Batch
from modeltests.worker.parent.pool import Need
from modeltests.worker.tasks import Reply, Task


class Candidate:
    """The new side's model, matched with the base's in a worker. Whatever asks that worker may raise TaskFailed."""

    def __init__(self, stack: ExitStack, sides: list[Side], seconds: float = math.inf) -> None:
        """Match the graphs in so much time, with a worker and a folder that last as long as `stack`."""
        self._side, self._base = sides[NEW], sides[BASE].pair.case.model
        self._decoder = sides[BASE].decoder_file
        self.folder = stack.enter_context(self._side.pool.folder())
        self._worker = stack.enter_context(self._side.pool.worker(TARGETS["cpu"], Need.FRESH))
        matched = self._call(MatchGraphs(self._base, self._side.pair.case.model, self.folder / "graphs"), seconds)
        self.units, self._is_fp16 = matched.units, matched.is_fp16
        self._products = Units(number for number, unit in enumerate(self.units) if unit.has_weights)

    def split(self, samples: Batch, seconds: float) -> tuple[Units, list[int]]:
        """Give the units that are restored without a trial of their own, and the others.

        In FP16 those are the ones that could overflow, which ruin the answer until all of them are restored.
        """
        if self._is_fp16:
            batches.write(inputs := self.folder / "inputs", samples)
            start = Units(self._call(FindRisks(self._base, inputs, self.folder, self._decoder), seconds))
        else:
            start = Units(number for number, unit in enumerate(self.units) if not unit.gains)
        return start, [number for number in range(len(self.units)) if number not in start]

    def keeps_enough(self, restored: Units) -> bool:
        """Say whether a model is more than the base with some roundings added."""
        return not (self._products and self._products <= restored)

    def write(self, restored: Units, name: str, *, stands_alone: bool = False) -> Path:
        """Write a model in the folder. Unless it stands alone, it shares its weights with the other trials."""
        return self._call(WriteModel(sorted(restored), name, stands_alone))

    def searched(self, samples: int, tried: dict[Units, Score], chosen: Units | None) -> Search:
        """Make the record of these trials. Of those that restore as many units, it keeps the chosen or the best."""
        by_size = {len(each): each for each in sorted(tried, key=lambda each: (each == chosen, -tried[each].error))}
        trials = {restored: self._record(restored, tried[restored]) for restored in sorted(by_size.values(), key=len)}
        search = Search(samples, len(self._nodes(range(len(self.units)))), list(trials.values()))
        return search if chosen is None else replace(search, chosen=trials[chosen], setting=self._setting(chosen))

    def _call(self, task: Task[Reply], seconds: float = math.inf) -> Reply:
        with self._side.pool.lock.shared():
            return self._worker.call(task, self.folder, self._side.limited_to(seconds).settings.timeout_s)

    def _record(self, restored: Units, score: Score) -> Trial:
        return Trial(self._nodes(sorted(restored)), len(self._products - restored), score.error, score.values)

    def _nodes(self, units: Iterable[int]) -> list[str]:
        return list(dict.fromkeys(name for number in units for name in self.units[number].nodes))

    def _setting(self, restored: Units) -> str:
        units = [self.units[number] for number in sorted(restored)]
        if not (names := list(dict.fromkeys(name for unit in units for name in unit.setting))):
            return ""
        text = f"{'node_block_list' if self._is_fp16 else 'nodes_to_exclude'}={names!r}"
        unrounded = sorted({self.units[number].operator for number in self._products - restored} & {"Gemm", "MatMul"})
        if unrounded and not (self._is_fp16 or all(unit.gains for unit in units)):  # as the trials hand them on
            text += f", extra_options={{'OpTypesToExcludeOutputQuantization': {unrounded!r}}}"
        if unnamed := sum(unit.unnamed for unit in units):
            text += f"  # and {counted(unnamed, 'node')} that you must first give a name"
        return text
