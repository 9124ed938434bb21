"""What a repair asks of the worker that holds the two graphs. A unit is named by its place in `Matched.units`."""

from dataclasses import dataclass
from pathlib import Path

from modeltests.worker.tasks import Task


@dataclass(frozen=True)
class Restorable:
    """One unit of the candidate."""

    operator: str  # of its main node
    nodes: list[str]  # of the base; one that has no name goes by the unit's
    setting: list[str]  # the names by which a quantiser or a converter would leave it out
    unnamed: int  # how many of its nodes that misses
    has_weights: bool  # it is a product whose weights are in low precision
    gains: bool  # whether its quantisation buys speed or saves space


@dataclass(frozen=True)
class Matched:
    """What the candidate holds in low precision."""

    units: list[Restorable]
    is_fp16: bool


@dataclass(frozen=True)
class MatchGraphs(Task[Matched]):
    """Match a candidate with its base, and keep both for the tasks below."""

    handler = "modeltests.model_pair.repair.graph_worker:match_graphs"
    reply = Matched
    base: Path
    candidate: Path
    folder: Path


@dataclass(frozen=True)
class FindRisks(Task[list[int]]):
    """List the units that FP16 would put at risk, on a file of samples."""

    handler = "modeltests.model_pair.repair.graph_worker:find_risks"
    reply = list[int]
    base: Path
    inputs: Path
    folder: Path
    decoder: Path | None = None  # the base, if the samples are only its tokens


@dataclass(frozen=True)
class WriteModel(Task[Path]):
    """Write the candidate with these units restored, and reply with its path."""

    handler = "modeltests.model_pair.repair.graph_worker:write_model"
    reply = Path
    restored: list[int]
    name: str
    stands_alone: bool  # or else it shares its weights with the other trials
