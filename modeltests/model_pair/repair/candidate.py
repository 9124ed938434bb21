"""The candidate as numbered units: which to restore from the start, and the model and the words for any choice."""

from dataclasses import replace
from pathlib import Path

from modeltests.accuracy.restoring.restorer import Restorer, node_names
from modeltests.accuracy.restoring.units import Unit
from modeltests.common.files import copy_file
from modeltests.common.text import counted
from modeltests.model_pair.models import BASE, NEW, Side
from modeltests.model_pair.repair.records import Search, Trial
from modeltests.model_pair.repair.search import Score, Units
from modeltests.model_pair.samples import batches
from modeltests.model_pair.samples.batches import Batch
from modeltests.model_pair.tasks import FindRisks
from modeltests.model_pair.true_fp16 import uses_fp16
from modeltests.suites.model_file import external_files

_TABLE_BYTES = 1 << 16  # weights that save more than this in low precision are worth a trial, although not for speed


class Candidate:
    """The new side's model, matched with the base's."""

    def __init__(self, sides: list[Side], folder: Path) -> None:
        """Raise CaseError if the graphs cannot be matched."""
        base, self._model = (sides[side].pair.case.model for side in (BASE, NEW))
        self._base, self._restorer = sides[BASE], Restorer(base, self._model, folder / "restoring")
        self._is_fp16 = uses_fp16(self._model) and not uses_fp16(base)
        self.units = self._restorer.units
        self._products = Units(number for number, unit in enumerate(self.units) if unit.has_weights)

    def split(self, samples: Batch, seconds: float) -> tuple[Units, list[int]]:
        """Give the units that are restored without a trial of their own, and the others. Raises SideFailed."""
        start = self._at_risk(samples, seconds) if self._is_fp16 else _without_gain(self.units)
        return start, [number for number in range(len(self.units)) if number not in start]

    def keeps_enough(self, restored: Units) -> bool:
        """Say whether a model is more than the base with some roundings added."""
        return not (self._products and self._products <= restored)

    def trial(self, restored: Units, name: str) -> Path:
        """Write a model that shares its weights with the other trials."""
        return self._restorer.trial(self._of(restored), name)

    def save(self, restored: Units, path: Path) -> None:
        """Write a model that stands alone, whole or not at all."""
        if restored or external_files(self._model):
            self._restorer.save(self._of(restored), path)
        else:
            copy_file(self._model, path, durable=True)

    def searched(self, samples: int, tried: dict[Units, Score], chosen: Units | None) -> Search:
        """Make the record of these trials. Of those that restore as many units, it keeps the chosen or the best."""
        by_size = {len(each): each for each in sorted(tried, key=lambda each: (each == chosen, -tried[each].error))}
        trials = {restored: self._record(restored, tried[restored]) for restored in sorted(by_size.values(), key=len)}
        search = Search(samples, list(trials.values()))
        return search if chosen is None else replace(search, chosen=trials[chosen], setting=self._setting(chosen))

    def _of(self, restored: Units) -> list[Unit]:
        return [self.units[number] for number in sorted(restored)]

    def _record(self, restored: Units, score: Score) -> Trial:
        names = dict.fromkeys(name or unit.name for unit in self._of(restored) for name in unit.nodes)
        return Trial(list(names), len(self._products - restored), score.error, score.values)

    def _setting(self, restored: Units) -> str:
        units = self._of(restored)
        if not (names := node_names(units)):
            return ""
        text = f"{'node_block_list' if self._is_fp16 else 'nodes_to_exclude'}={names!r}"
        if unnamed := sum(unit.nodes.count("") for unit in units):
            text += f"  # and {counted(unnamed, 'node')} that you must first give a name"
        return text

    def _at_risk(self, samples: Batch, seconds: float) -> Units:
        """Find the units that could overflow. No trial would, since they ruin the answer until all are restored."""
        base = self._base.limited_to(seconds)
        with base.session() as session, base.blamed():
            batches.write(inputs := session.folder / "inputs", samples)
            risks = set(session.call_on_cpu(FindRisks(base.pair.case.model, inputs, base.input_names, session.folder)))
        return Units(number for number, unit in enumerate(self.units) if not risks.isdisjoint(unit.outputs))


def _without_gain(units: list[Unit]) -> Units:
    """Find the quantisation that buys no speed and saves no space. What feeds an integer Conv saves it a conversion."""
    found, feeds_a_conv = set(), set[str]()
    for number, unit in reversed(list(enumerate(units))):
        if unit.has_weights or unit.added_bytes > _TABLE_BYTES:
            if "Conv" in unit.operator:
                feeds_a_conv.update(unit.inputs)
        elif feeds_a_conv.isdisjoint(unit.outputs) or unit.is_product:
            found.add(number)
        else:
            feeds_a_conv.update(unit.inputs)
    return Units(found)
