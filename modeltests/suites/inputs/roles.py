"""Work out what each input of a model is for: from the graph first, and from its name second."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum

import onnx

from modeltests.suites.data.values import dims_of, dtype_of
from modeltests.suites.inputs.uses import Use, Uses, attribute


class Kind(Enum):
    """What an input is for."""

    DATA = "data"  # any value of its type
    POSITIVE = "positive"  # floats under a root or a logarithm, or integers that divide
    BITS = "bits"  # integers that steer the graph in some unknown way, so that only 0 and 1 are safe
    INDEX = "index"
    POSITION = "position"
    MASK = "mask"
    LENGTH = "length"
    SIZE = "size"  # a shape, a count or an axis
    SWITCH = "switch"
    SETTING = "setting"  # of a search for the next tokens
    CACHE = "cache"  # the keys or values of earlier tokens
    CROSS_CACHE = "cross cache"  # likewise, of an encoder's tokens


@dataclass(frozen=True)
class Role:
    """An input's kind, with the nodes that show it."""

    kind: Kind = Kind.DATA
    uses: Sequence[Use] = ()
    may_be_huge: bool = False  # whether it is an integer that stays one, and is never an index or a size


_CACHE = re.compile(r"past|cache")
_POSITION = re.compile(r"position|(^|_)pos(_|$)")
_LENGTH = re.compile(r"(^|_|seq)(len|lens|length|lengths)(_|$)")
_POSITIVE = {"Log": 0, "Sqrt": 0, "QuantizeLinear": 1, "DequantizeLinear": 1, "BatchNormalization": 4}
_BEAMS = ("max_length", "min_length", "num_beams", "num_return_sequences", "length_penalty", "repetition_penalty")
_ONE_BEAM = ("max_length", "min_length", "repetition_penalty")
_SEARCHES = {"BeamSearch": _BEAMS, "WhisperBeamSearch": _BEAMS, "GreedySearch": _ONE_BEAM, "Sampling": _ONE_BEAM}
_FLOATS = (onnx.TensorProto.FLOAT, onnx.TensorProto.FLOAT16, onnx.TensorProto.BFLOAT16)


def roles_of(ports: Sequence[onnx.ValueInfoProto], uses: Uses) -> dict[str, Role]:
    """Give each input its role."""
    roles = {port.name: _role(port, uses) if port.type.HasField("tensor_type") else Role() for port in ports}
    tokens = [port.type.tensor_type.shape for port in ports if roles[port.name].kind is Kind.INDEX]
    for port in ports:  # whatever its name, such an input says which of the tokens count
        if port.type.tensor_type.shape in tokens and len(dims_of(port.type) or ()) == 2 and is_whole(port):
            readers = {use.operator for use in uses.of_values(port.name)}
            if roles[port.name].kind in (Kind.DATA, Kind.BITS) and readers & {"Sub", "Where", "Equal", "And", "Not"}:
                roles[port.name] = Role(Kind.MASK)
    return roles


def is_whole(port: onnx.ValueInfoProto) -> bool:
    """Say whether an input is a tensor of integers or booleans."""
    return bool(port.type.tensor_type.elem_type) and dtype_of(port.type).kind in "biu"


def setting_of(use: Use) -> str:
    """Name the setting that a search takes at this position, or return ""."""
    return dict(enumerate(_SEARCHES.get(use.operator, ()), 1)).get(use.position, "")


def _role(port: onnx.ValueInfoProto, uses: Uses) -> Role:
    name, direct, rank = port.name.lower(), list(uses.of_values(port.name)), len(dims_of(port.type) or ())
    sizes = [use for use in direct if use.is_size]
    if settings := list(filter(setting_of, direct)):
        return Role(Kind.SETTING, settings)
    if lookups := uses.lookups(port.name):
        return Role(Kind.POSITION if _POSITION.search(name) else Kind.INDEX, lookups)
    if not is_whole(port):
        return Role(Kind.SIZE, sizes) if sizes else _floats(name, rank, direct, uses)
    if sequences := [use for use in sizes if use.operator in ("GRU", "LSTM", "RNN", "ReverseSequence")]:
        return Role(Kind.LENGTH, sequences)
    if any(use.operator == "If" for use in direct) or "use_cache" in name:
        return Role(Kind.SWITCH)
    for kind, named in ((Kind.MASK, "mask" in name), (Kind.POSITION, _POSITION.search(name))):
        if named and rank:
            return Role(kind)
    if _LENGTH.search(name) and rank <= 1:
        return Role(Kind.LENGTH)
    return Role(Kind.SIZE, sizes) if sizes else _plain_integers(port, direct, uses)


def _floats(name: str, rank: int, direct: list[Use], uses: Uses) -> Role:
    if _CACHE.search(name) and rank >= 3:
        if re.search("encoder|cross", name):
            return Role(Kind.CROSS_CACHE)
        if any(use.operator == "Concat" or use.operator.endswith("Attention") for use in direct):
            return Role(Kind.CACHE)
    if "mask" in name and (rank == 2 or re.search("attention|attn", name)):
        sums = (use for use in direct if use.operator == "Add")
        return Role(Kind.MASK, [use for use in sums if uses.weight_shape(use.node.input[1 - use.position]) is None])
    return Role(Kind.POSITIVE if any(_POSITIVE.get(use.operator) == use.position for use in direct) else Kind.DATA)


def _plain_integers(port: onnx.ValueInfoProto, direct: list[Use], uses: Uses) -> Role:
    if any(use.operator in ("Div", "Mod", "Pow", "BitShift") and use.position == 1 for use in direct):
        return Role(Kind.POSITIVE)
    reached = list(uses.downstream(port.name))
    is_picture = dtype_of(port.type).itemsize == 1 and len(dims_of(port.type) or ()) > 2
    if not is_picture and any(use.is_lookup or use.is_size or use.operator == "If" for use in reached):
        return Role(Kind.BITS)
    narrowed = any(use.operator == "Cast" and attribute(use.node, "to", 0) in _FLOATS for use in reached)
    return Role(may_be_huge=dtype_of(port.type).itemsize == 8 and not narrowed)
