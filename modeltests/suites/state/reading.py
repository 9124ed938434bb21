"""Read a model's graph for the shape of its state, and for what a decoder's other inputs hold."""

import re
from dataclasses import replace
from pathlib import Path

import onnx

from modeltests.common.errors import CaseError, suggestion
from modeltests.suites import model_file
from modeltests.suites.data.values import described, dims_of, dtype_of
from modeltests.suites.inputs.drawing import Drawer
from modeltests.suites.inputs.roles import Kind, is_whole
from modeltests.suites.inputs.sizes import Scale, labels
from modeltests.suites.inputs.uses import table_of
from modeltests.suites.state.configs import Config
from modeltests.suites.state.names import RECURRENT
from modeltests.suites.state.stateful import Carried, Feed, Port, Stateful

_FEEDS = (  # the first that suits an input's name, whether it holds whole numbers, and its rank
    ("encoder.*mask", Feed.ENCODER_MASK, True, (2,)),
    ("encoder", Feed.ENCODED, False, (3,)),
    ("embed", Feed.EMBEDDINGS, False, (3,)),
    ("mask", Feed.MASK, None, (2,)),
    ("cache_position", Feed.CACHE_POSITIONS, True, (1,)),
    ("position|(^|_)pos(_|$)", Feed.POSITIONS, True, (2, 3)),
    ("use_cache", Feed.SWITCH, True, (0, 1)),
    ("seqlens_k", Feed.LAST_PLACES, True, (1, 2)),
    ("past_seq.*len", Feed.PAST_LENGTH, True, (0, 1)),
    ("total_seq.*len", Feed.TOTAL_LENGTH, True, (0, 1)),
    ("token_type|logits_to_keep", Feed.ZEROS, True, (0, 2)),
    ("ids$|token", Feed.TOKENS, True, (2,)),
)
_FOLLOW_THE_CACHE = (Kind.MASK, Kind.POSITION, Kind.LENGTH, Kind.SWITCH)
_FIRST_STATE = 5  # a recurrent node's input `initial_h`, which `initial_c` follows, as `Y_c` follows its output 1


def read_state(
    path: Path, first: Path, pairs: dict[str, str], config: Config, *, is_named: bool
) -> Stateful | str | None:
    """Describe the state that these pairs of an input and an output make, or say why a cache cannot be driven.

    Raises CaseError for a wrong named pair.
    """
    model = Drawer(model_file.load(path, weights=False))
    opener = model if first == path else Drawer(model_file.load(first, weights=False))
    inputs = {port.name: port for port in model.ports}
    outputs = {port.name: port for each in (opener, model) for port in each.model.graph.output}
    if is_named:
        _require_pairs(pairs, inputs, outputs)
    else:
        pairs = _recurrent_pairs(model) | pairs
        pairs = {name: output for name, output in pairs.items() if _fits(inputs[name], outputs[output])}
    crossed = [name for name, role in model.roles.items() if role.kind is Kind.CROSS_CACHE]
    others = [port for port in model.ports if port.name not in (*pairs, *crossed)]
    if not is_named and (unfed := _unfed_cache(model, others)):
        return f"no output is known to feed its cache '{unfed}'"
    if not pairs or not (others or is_named):
        return None
    shapes = model.sizes(Scale()).shapes
    carried = [
        _carried(model, port, outputs.get(pairs.get(name, "")), shapes[name], config)
        for name, port in inputs.items()
        if name in pairs or name in crossed
    ]
    streaming = Stateful(path, path, tuple(replace(each, once=False) for each in carried if each.output))
    grows = any(each.grows is not None for each in carried)
    if grows and (decoder := _decoder(Stateful(path, first, tuple(carried)), model, opener, config)):
        return decoder
    tied = [port.name for port in others if model.roles[port.name].kind in _FOLLOW_THE_CACHE]
    if not (grows and tied):  # one with no weights is the test of an operator, whose inputs are no stream
        return streaming if is_named or model.uses.has_weights else None
    if is_named:
        cause = f"its state grows, and it is no decoder for which '{tied[0]}' can be made to follow"
        raise CaseError(f"its list entry has a `state`, but {cause}. Remove the key.")
    if not model.uses.has_weights:
        return None
    usual = dict(config.usual_names)
    if unknown := next((port.name for port in others if not _feed(model, port, usual)), None):
        return f"it has a cache, but what its input '{unknown}' holds at each step is not known"
    return "it has a cache, but no one input takes any number of tokens"


def _unfed_cache(model: Drawer, unpaired: list[onnx.ValueInfoProto]) -> str:
    """Name an input that is a cache of heads, if the model has weights and may give such a cache back."""
    shapes = [dims_of(port.type) for port in model.model.graph.output]
    if len(shapes) < 2 or not model.uses.has_weights or not any(dims is None or len(dims) > 3 for dims in shapes):
        return ""
    caches = (port for port in unpaired if model.roles[port.name].kind is Kind.CACHE)
    return next((port.name for port in caches if len(dims_of(port.type) or ()) > 3), "")


def _require_pairs(
    pairs: dict[str, str], inputs: dict[str, onnx.ValueInfoProto], outputs: dict[str, onnx.ValueInfoProto]
) -> None:
    start = "the `state` of its list entry"
    for name, output in pairs.items():
        if name not in inputs:
            raise CaseError(f"{start} names the input '{name}', which it lacks. {suggestion(name, inputs)}")
        if output not in outputs:
            raise CaseError(f"{start} names the output '{output}', which it lacks. {suggestion(output, outputs)}")
        if not _fits(inputs[name], outputs[output]):
            made, taken = described(outputs[output].type), described(inputs[name].type)
            raise CaseError(f"{start} feeds '{output}', {made}, to '{name}', {taken}. Name an output that fits.")


def _fits(taken: onnx.ValueInfoProto, made: onnx.ValueInfoProto) -> bool:
    """Say whether an input can take an output, as far as their declared types show."""
    ours, theirs = dims_of(taken.type), dims_of(made.type)
    if ours is None or taken.type.tensor_type.elem_type != made.type.tensor_type.elem_type:
        return False
    if theirs is None:
        return True
    return len(ours) == len(theirs) and all(
        None in both or both[0] == both[1] for both in zip(ours, theirs, strict=True)
    )


def _recurrent_pairs(model: Drawer) -> dict[str, str]:
    """Pair each input that is a recurrent layer's first state with the output that is its last."""
    outputs, pairs = {port.name for port in model.model.graph.output}, {}
    for port in model.ports:
        for use in model.uses.of_values(port.name):
            if use.operator not in RECURRENT or use.position < _FIRST_STATE or use.node.input[1] in model.roles:
                continue
            last = dict(enumerate(use.node.output[1:], _FIRST_STATE)).get(use.position)
            if last and len(reached := outputs & model.uses.copies(last)) == 1:
                pairs[port.name] = reached.pop()
    return pairs


def _carried(
    model: Drawer, port: onnx.ValueInfoProto, made: onnx.ValueInfoProto | None, usual: tuple[int, ...], config: Config
) -> Carried:
    """Tell apart the free axes of a state: the batch, the one that grows, and the size of a head."""
    names, kind, dims = labels(port.type), model.roles[port.name].kind, list(usual)
    free = [axis for axis, dim in enumerate(dims_of(port.type) or ()) if dim is None]
    counting = [axis for axis in free if re.search("past|seq|len|time", names[axis].lower())]
    batches = [axis for axis in free if "batch" in names[axis].lower()]
    batch = next(iter(batches or [axis for axis in free if axis not in counting]), None)
    readers = {use.operator for use in model.uses.of_values(port.name)}
    is_joined = kind is Kind.CACHE or ("Concat" in readers and readers.isdisjoint(RECURRENT))
    rest = [axis for axis in free if axis != batch]
    grows = (counting or rest)[0] if rest and is_joined and kind is not Kind.CROSS_CACHE else None
    if config.head_size and len(dims) - 1 in rest and grows != len(dims) - 1:
        dims[-1] = config.head_size
    output = made.name if made else ""
    return Carried(port.name, output, dtype_of(port.type), tuple(dims), batch, grows, kind is Kind.CROSS_CACHE)


def _decoder(stateful: Stateful, model: Drawer, opener: Drawer, config: Config) -> Stateful | None:
    """Describe a decoder, or return None unless we know what each of its inputs holds."""
    usual = dict(config.usual_names)
    state = {name for each in stateful.carried for name in (each.input, each.output)}
    ports, first_ports = (_ports(each, state, usual) for each in (model, opener))
    results = [port for port in opener.model.graph.output if port.name not in state]
    tokens = [port for port in first_ports if port.feed in (Feed.TOKENS, Feed.EMBEDDINGS)]
    if not (ports and results) or len(tokens) != 1 or tokens[0].dims[1] not in (None, 1):
        return None
    logits = next((port for port in results if "logits" in usual.get(port.name, port.name)), results[0])
    stateful = replace(stateful, ports=ports, first_ports=first_ports, logits=logits.name)
    width = (dims_of(logits.type) or [None])[-1] if "logits" in usual.get(logits.name, logits.name) else None
    readers = {use.operator for each in stateful.carried for use in model.uses.readers(each.input)}
    padding = ""
    if stateful.mask and "GroupQueryAttention" in readers:  # it only counts the ones in a row of the mask
        padding = "right"
    elif stateful.mask and stateful.positions:
        padding = "left"
    return replace(
        stateful,
        context=_least(config.context, _rows(model, stateful.positions)),
        vocabulary=_least(width, _rows(model, stateful.tokens)) or config.vocabulary,
        shares_buffer=config.may_share and readers == {"GroupQueryAttention"},
        padding=padding,
        prompt_dimension=next(labels(port.type)[1] for port in opener.ports if port.name == tokens[0].name),
        fixed_batch=tokens[0].dims[0],
        one_token=tokens[0].dims[1] == 1 or _is_for_later_tokens(opener, logits),
    )


def _ports(model: Drawer, state: set[str], usual: dict[str, str]) -> tuple[Port, ...]:
    """Describe the inputs that are no state, or none of them if one is unknown."""
    ports = []
    for port in (port for port in model.ports if port.name not in state):
        if not (feed := _feed(model, port, usual)):
            return ()
        dims = dims_of(port.type) or []
        if feed in (Feed.EMBEDDINGS, Feed.ENCODED):
            dims[-1] = dims[-1] or model.sizes(Scale()).shapes[port.name][-1]
        ports.append(Port(port.name, feed, dtype_of(port.type), tuple(dims)))
    return tuple(ports)


def _feed(model: Drawer, port: onnx.ValueInfoProto, usual: dict[str, str]) -> Feed | None:
    """Say what an input of a decoder holds, if that is known."""
    name, dims = usual.get(port.name, port.name).lower(), dims_of(port.type)
    if dims is None:
        return None
    for pattern, feed, whole, ranks in _FEEDS:
        if re.search(pattern, name) and whole in (None, is_whole(port)) and len(dims) in ranks:
            return feed
    return Feed.TOKENS if model.roles[port.name].kind is Kind.INDEX and len(dims) == 2 else None


def _is_for_later_tokens(model: Drawer, logits: onnx.ValueInfoProto) -> bool:
    """Say whether a file's shapes show that it was exported for one token at a time."""
    if any(role.kind is Kind.SWITCH for role in model.roles.values()):
        return False
    names = [name for port in model.ports for name in labels(port.type)]
    counts = [dim.dim_param or str(dim.dim_value) for dim in logits.type.tensor_type.shape.dim[1:-1]]
    return counts == ["1"] or any(re.search(r"past.*\+ *1$", name) for name in names)


def _rows(model: Drawer, name: str) -> int | None:
    """Count the rows of the smallest table of weights that an input indexes."""
    tables = [(model.uses.weight_shape(table_of(use)), use.offset) for use in model.uses.lookups(name)] if name else []
    return _least(*(shape[0] - offset for shape, offset in tables if shape))


def _least(*sizes: int | None) -> int | None:
    return min(filter(None, sizes), default=None)
