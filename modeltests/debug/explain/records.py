"""What `modeltests explain` finds out."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Step:
    """The error in one tensor, as a share of the reference's largest value. It is None where it is not finite."""

    node: str
    op_type: str
    tensor: str
    error: float | None  # in a whole run
    own_error: float | None  # when the node is given the reference's inputs


@dataclass(frozen=True)
class Explanation:
    """Where a mismatch starts, of what kind it is, and how the error grows from there."""

    cause: str = ""  # node, overflow, rounding, fusion, error, data, base, none or unknown
    node: str | None = None
    op_type: str | None = None
    tensor: str | None = None
    nodes: list[str] = field(default_factory=list)  # of a fusion
    also: list[str] = field(default_factory=list)  # later nodes that are wrong by themselves
    data_set: str | None = None
    mismatch: str | None = None
    tensors: int = 0  # that the target's model makes; `growth` has those that the reference makes too
    growth: list[Step] = field(default_factory=list)
    sub_model_nodes: int | None = None
    suite: str | None = None
    reproduce: str | None = None
    finding: str | None = None  # what the check of each node said of this one, if that is how it was found
    right: str | None = None  # "base" or "new": the one of two builds that onnx.reference agrees with
