"""Say which operators and nodes account for a slowdown, from profiles that the two builds took in turns."""

import statistics
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

from modeltests.backends.session import NodeTime, NodeTimes
from modeltests.results.changes import NodeCost, NodeGroup, OperatorCost, Profile

Rounds = Sequence[Sequence[NodeTimes]]  # in each, the base's and the new build's
K = TypeVar("K")

_MOST = 5  # operators, nodes, and names in a group
_LEAST_OPERATOR_SHARE, _LEAST_NODE_SHARE = 0.1, 0.03  # of the slowdown, for one to be listed
_EXPLAINED = 0.5
_BROAD = 0.8  # of the time: if the nodes that take this much all grew alike, no operator is to blame


def attribute(rounds: Rounds, ratio: float) -> Profile:
    """Find what grew. `ratio` is the slowdown that timing confirmed, which the profiles may not show in full."""
    base, new = rounds[0]
    slowdown_ms = (ratio - 1) * statistics.median(each[0].run_ms for each in rounds)
    before, after = (Counter(_operator(node) for node in side.nodes) for side in (base, new))
    by_operator = _costs(rounds, _operator)
    costs = {name: OperatorCost(name, *each[:2], before[name], after[name]) for name, each in by_operator.items()}
    operators = [costs[name] for name in _grown(by_operator, _LEAST_OPERATOR_SHARE * slowdown_ms)]
    gone = sorted(
        (each for each in costs.values() if each.base_nodes and not each.new_nodes), key=lambda each: -each.base_ms
    )
    by_node, known = _costs(rounds, _node), set(map(_node, base.nodes))
    nodes = [
        NodeCost(*key, by_node[key][0] if key in known else None, by_node[key][1])
        for key in _grown(by_node, _LEAST_NODE_SHARE * slowdown_ms)
        if any(each.operator == key[1] for each in operators)
    ]
    moved = list(_moved(base, new))
    unfused = [each for each in _unfused(base, new) if all(each.operator != other.operator for other in moved)]
    return Profile(
        operators[:_MOST],
        nodes[:_MOST],
        moved,
        unfused,
        gone[:_MOST],
        list(_limits(by_operator, slowdown_ms, ratio, new)),
    )


def _operator(node: NodeTime) -> str:
    """Name a node's operator. A compiled subgraph's name changes with each build, so they all share one."""
    return f"{_short(node.provider)} engine" if node.compiled else node.operator


def _node(node: NodeTime) -> tuple[str, str]:
    return "all its subgraphs" if node.compiled else node.name, _operator(node)


def _short(provider: str) -> str:
    return provider.removesuffix("ExecutionProvider")


def _costs(rounds: Rounds, key_of: Callable[[NodeTime], K]) -> dict[K, tuple[float, float, float]]:
    """Give each key's two times in the round of its middle growth, and its least growth in any round."""
    times: dict[K, list[list[float]]] = defaultdict(lambda: [[0.0, 0.0] for _ in rounds])
    for number, sides in enumerate(rounds):
        for side, profile in enumerate(sides):
            for node in profile.nodes:
                times[key_of(node)][number][side] += node.ms
    ranked = {key: sorted(each, key=lambda both: both[1] - both[0]) for key, each in times.items()}
    return {
        key: (each[len(each) // 2][0], each[len(each) // 2][1], each[0][1] - each[0][0]) for key, each in ranked.items()
    }


def _grown(costs: dict[K, tuple[float, float, float]], least_ms: float) -> list[K]:
    """List those that grew by enough, and in every round, the largest growth first."""
    grown = {key: after - before for key, (before, after, least) in costs.items() if least > 0}
    return sorted((key for key in grown if grown[key] >= least_ms), key=lambda key: -grown[key])


def _gained(base: NodeTimes, new: NodeTimes, key_of: Callable[[NodeTime], K]) -> Iterator[tuple[K, int, list[str]]]:
    """Yield each key that the new build has more nodes of, with how many more, and the names that the base lacks."""
    before, after = ([node for node in side.nodes if not node.compiled] for side in (base, new))
    known = {(key_of(node), node.name) for node in before}
    for key, count in (Counter(map(key_of, after)) - Counter(map(key_of, before))).most_common():
        yield key, count, [node.name for node in after if key_of(node) == key and (key, node.name) not in known][:_MOST]


def _moved(base: NodeTimes, new: NodeTimes) -> Iterator[NodeGroup]:
    def place(node: NodeTime) -> tuple[str, str]:
        return node.operator, node.provider

    lost = {operator: (provider, count) for (operator, provider), count, _ in _gained(new, base, place)}
    compiler = next((node.provider for node in base.nodes if node.compiled), None)
    for (operator, provider), count, names in _gained(base, new, place):
        source, left = lost.get(operator, (compiler if operator in new.in_the_model else None, count))
        if source and source != provider:
            yield NodeGroup(operator, min(count, left), names, _short(source), _short(provider))


def _unfused(base: NodeTimes, new: NodeTimes) -> Iterator[NodeGroup]:
    """Say what the base had fused: it ran fewer of these nodes than the model has."""
    ran = Counter(node.operator for node in base.nodes)
    for operator, count, names in _gained(base, new, lambda node: node.operator):
        if (fused := new.in_the_model.get(operator, 0) - ran[operator]) > 0:
            yield NodeGroup(operator, min(count, fused), names)


def _limits(
    costs: dict[str, tuple[float, float, float]], slowdown_ms: float, ratio: float, new: NodeTimes
) -> Iterator[str]:
    for provider in dict.fromkeys(node.provider for node in new.nodes if node.compiled):
        yield f"the profile cannot see inside a {_short(provider)} engine, which runs many nodes as one"
    total, growth = (sum(each[side] for each in costs.values()) for side in (0, 1))
    growth -= total
    alike = [
        before for before, after, _ in costs.values() if 0.5 < (after - before) / (before or 1e-9) / (ratio - 1) < 2
    ]
    if growth < _EXPLAINED * slowdown_ms:
        share = max(0.0, growth / slowdown_ms) if slowdown_ms else 0.0
        yield (
            f"the nodes account for only {share:.0%} of the slowdown. The rest lies where the profile cannot see, such "
            "as copies, scheduling and the Python binding"
        )
    elif len(alike) > 2 and sum(alike) > _BROAD * total:
        yield "most operators grew alike, so suspect what they share, such as the threads or the allocator"
