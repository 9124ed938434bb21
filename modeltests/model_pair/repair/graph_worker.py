"""Hold a candidate and its base in a worker, and make models of the two."""

from pathlib import Path

from modeltests.accuracy.fp16.risks import at_risk
from modeltests.accuracy.restoring.restorer import Restorer, node_names
from modeltests.accuracy.restoring.units import Unit
from modeltests.model_pair.batch_worker import feeds
from modeltests.model_pair.repair.tasks import FindRisks, Matched, MatchGraphs, Restorable, WriteModel
from modeltests.model_pair.samples import batches
from modeltests.model_pair.true_fp16 import uses_fp16
from modeltests.suites.data.data_sets import read_signature
from modeltests.worker.fp16 import open_graph
from modeltests.worker.tasks import Progress

_TABLE_BYTES = 1 << 16  # weights that save more than this in low precision are worth a trial, although not for speed

_held: list[Restorer] = []


def match_graphs(task: MatchGraphs, progress: Progress) -> Matched:
    """List the units. Raises CaseError if the graphs cannot be matched."""
    progress(f"matching {task.candidate} with its base")
    _held[:] = [restorer := Restorer(task.base, task.candidate, task.folder)]
    gaining = _gaining(restorer.units)
    units = [
        Restorable(
            unit.operator,
            [name or unit.name for name in unit.nodes],
            node_names([unit]),
            unit.nodes.count(""),
            unit.has_weights,
            unit in gaining,
        )
        for unit in restorer.units
    ]
    return Matched(units, uses_fp16(task.candidate) and not uses_fp16(task.base))


def find_risks(task: FindRisks, progress: Progress) -> list[int]:
    """Run the base on the CPU, and measure its tensors."""
    progress(f"looking for the nodes of {task.base} that FP16 would put at risk")
    batch = batches.read(task.inputs)
    samples = feeds(batch, read_signature(task.base), {name: name for name in batch}, task.decoder)
    risks = at_risk(open_graph(task.base, task.folder), samples)
    return [number for number, unit in enumerate(_held[0].units) if not risks.keys().isdisjoint(unit.outputs)]


def write_model(task: WriteModel, progress: Progress) -> Path:
    """Write a trial or a final model."""
    progress(f"writing {task.name}")
    (restorer,) = _held
    units = [restorer.units[number] for number in task.restored]
    if not task.stands_alone:
        return restorer.trial(units, task.name)
    restorer.save(units, path := restorer.folder / "final" / task.name)
    return path


def _gaining(units: list[Unit]) -> set[Unit]:
    """Find the quantisation that buys speed or saves space. What feeds an integer Conv saves it a conversion."""
    found, feeds_a_conv = set(), set[str]()
    for unit in reversed(units):
        leads_to_a_conv = not (unit.is_product or feeds_a_conv.isdisjoint(unit.outputs))
        if unit.has_weights or unit.added_bytes > _TABLE_BYTES or leads_to_a_conv:
            found.add(unit)
        if leads_to_a_conv or (unit.has_weights and "Conv" in unit.operator):
            feeds_a_conv.update(unit.inputs)
    return found
