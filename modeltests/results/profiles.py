"""Where a slowdown lies, as the profiles of two builds show it."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class OperatorCost:
    """The time that all nodes of one operator take in one run, on each side."""

    operator: str
    base_ms: float
    new_ms: float
    base_nodes: int
    new_nodes: int


@dataclass(frozen=True)
class NodeCost:
    node: str
    operator: str
    base_ms: float | None  # None if the base did not run this node
    new_ms: float


@dataclass(frozen=True)
class NodeGroup:
    """Nodes of one operator that the new build runs differently."""

    operator: str
    count: int
    nodes: list[str]  # the names of the first few
    base_provider: str = ""  # these two are set for nodes that moved
    new_provider: str = ""


@dataclass(frozen=True)
class Profile:
    operators: list[OperatorCost] = field(default_factory=list)  # those that account for it, the largest first
    nodes: list[NodeCost] = field(default_factory=list)  # likewise
    moved: list[NodeGroup] = field(default_factory=list)  # to another provider
    unfused: list[NodeGroup] = field(default_factory=list)  # they run by themselves, where the base had fused them
    gone: list[OperatorCost] = field(default_factory=list)  # what only the base ran, such as its fused nodes
    notes: list[str] = field(default_factory=list)  # what the profiles cannot tell
