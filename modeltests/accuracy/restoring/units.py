"""List what a candidate holds in low precision, as units that can each be restored from the base."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import onnx
from onnx import TensorProto, helper

from modeltests.accuracy.calibration.formats import PRODUCTS
from modeltests.accuracy.restoring.matching import ACTIVATIONS, LOW, Cone, Match, cone, maker, unmatched
from modeltests.common.nodes import SHAPES, reads, with_inner
from modeltests.worker.graphs import Graph


@dataclass(frozen=True)
class Unit:
    """What lies between cut points, and is taken whole from one model. It is mostly one node.

    The rounding of a model's output is a unit too, with no nodes, where it can go while its maker stays.
    """

    name: str  # of its main node in the base, or of that node's output if it has none
    operator: str  # of that node
    nodes: tuple[str, ...]  # the names of the base's nodes, with "" for one that has none
    aliases: tuple[str, ...]  # other names that the quantiser knew its products by
    inputs: tuple[str, ...]  # the cut points that it reads, by the base's names
    outputs: tuple[str, ...]  # and those that it makes
    is_product: bool
    has_weights: bool  # it is a product, and the candidate holds its weights in low precision
    added_bytes: int  # how much larger its weights are in the base


def find_units(match: Match) -> tuple[list[Unit], list[Unit]]:
    """List the units in the base's order, and apart from them those that only read a low-precision tensor's shape."""
    cut_of = match.cut_of()
    units, followers = [], []
    for names in _groups(match):
        ours = cone(match.base, names, match.roots)
        theirs = cone(match.new, [match.roots[name] for name in names], cut_of)
        _require_cut_points(match, ours)
        added = _bytes(match.base, ours) - _bytes(match.new, theirs)
        if _is_low(match, names, ours, theirs):
            units.append(_unit(match, names, ours, theirs, added))
        elif any(node.op_type in SHAPES for node in theirs.nodes):
            followers.append(_unit(match, names, ours, theirs, added))
    low = {name for unit in units for name in unit.outputs}
    for output in match.new.outputs:
        name = cut_of.get(output)
        if name and match.types[output] == match.base_types[name]:
            forms = [*match.chain(output), match.roots[name]]
            is_rounded = any(match.types[form] in LOW for form in forms[1:])
            if is_rounded and (name not in low or can_give_floats(match, name)):
                units.append(Unit(output, "Output", (), (), (name,), (), False, False, 0))
    return units, followers


def can_give_floats(match: Match, name: str) -> bool:
    """Say whether a cut point's maker is an integer product whose kernel need not round its output."""
    node = maker(match.new, match.roots[name])
    if match.base_types[name] != TensorProto.FLOAT or maker(match.base, name).op_type in ACTIVATIONS:
        return False
    if node.op_type in ("MatMul", "Gemm") and match.types[node.output[0]] == TensorProto.FLOAT:
        return bool(maker(match.new, node.input[0]).op_type == "DequantizeLinear")
    return node.op_type in ("QLinearMatMul", "QGemm")


def is_product(node: onnx.NodeProto) -> bool:
    """Say whether a node multiplies matrices."""
    return bool(PRODUCTS.search(node.op_type)) or "MoE" in node.op_type


def _groups(match: Match) -> list[list[str]]:
    """Group the cut points that one node makes, in either graph."""
    names = sorted((name for name in match.roots if name in match.base.maker), key=match.base.maker.__getitem__)
    group = {name: [name] for name in names}
    first: dict[tuple[str, int], str] = {}
    for name in names:
        for node in (("base", match.base.maker[name]), ("new", match.new.maker[match.roots[name]])):
            earlier = group[first.setdefault(node, name)]
            if earlier is not group[name]:
                earlier += group[name]
                group |= dict.fromkeys(earlier, earlier)
    return [group[name] for name in names if group[name][0] == name]


def _require_cut_points(match: Match, ours: Cone) -> None:
    made = [node.output[0] for node in ours.nodes if is_product(node)]
    if len(made) > 2 and len(made) == sum(map(is_product, match.base.nodes)):
        raise unmatched("the candidate lacks these tensors", [name for name in made if name not in match.roots])


def _is_low(match: Match, names: list[str], ours: Cone, theirs: Cone) -> bool:
    for name in names:
        activation, root = maker(match.base, name).op_type, match.roots[name]
        if activation in ACTIVATIONS and activation != maker(match.new, root).op_type and match.is_quantised(root):
            return True
    if _dequantises(theirs) and not _dequantises(ours):  # a bias, whose 32 bits are not low by their type
        return True
    used = {match.types.get(form, 0) for name in _tensors(theirs) for form in (name, *match.chain(name))}
    known = {match.base_types.get(name, 0) for name in _tensors(ours)}
    return bool(((used | _inner_types(theirs)) & LOW) - known - _inner_types(ours))


def _dequantises(part: Cone) -> bool:
    return any(node.op_type == "DequantizeLinear" for node in with_inner(part.nodes))


def _tensors(part: Cone) -> Iterator[str]:
    for node in part.nodes:
        if node.op_type not in SHAPES:
            yield from (*reads(node), *node.output)


def _inner_types(part: Cone) -> set[int]:
    attributes = (each for node in with_inner(part.nodes) for each in node.attribute)
    return {tensor.data_type for each in attributes for tensor in each.g.initializer}


def _unit(match: Match, names: list[str], ours: Cone, theirs: Cone, added: int) -> Unit:
    nodes = [node for node in ours.nodes if not match.base.varying.isdisjoint(node.output)]
    products = [node for node in with_inner(nodes) if is_product(node)]
    main = products[0] if products else next((n for n in reversed(nodes) if n.op_type not in ACTIVATIONS), nodes[-1])
    constants = {match.types.get(name, 0) for name in _tensors(theirs) if name not in match.new.varying}
    narrow = ((constants | _inner_types(theirs)) & LOW) - {match.base_types[name] for name in names}
    weighted = any(not match.base.varying.issuperset(filter(None, node.input[:2])) for node in products)
    own = tuple(node.name for node in with_inner(nodes) if node.op_type != "Constant")
    known_as = (_before_quantising(node.name) for node in with_inner(theirs.nodes) if is_product(node))
    return Unit(
        name=main.name or main.output[0],
        operator=main.op_type,
        nodes=own,
        aliases=tuple(name for name in known_as if name and name not in own),
        inputs=tuple(sorted(ours.cuts)),
        outputs=tuple(names),
        is_product=bool(products),
        has_weights=weighted and bool(narrow),
        added_bytes=added,
    )


def _before_quantising(name: str) -> str:
    return name.removesuffix("_quant").removesuffix("_Q4").removesuffix("_Q8")


def _bytes(graph: Graph, part: Cone) -> int:
    kinds = {name: helper.tensor_dtype_to_np_dtype(graph.type_of(name)) for name in part.weights}
    return sum(math.prod(graph.dims_of(name)) * kind.itemsize for name, kind in kinds.items())
