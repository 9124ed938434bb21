"""The tree ensembles. All rows go down all trees together, a level at a time."""

from typing import Any, NamedTuple

import numpy as np

from modeltests.accuracy.comparing.elementwise import Tensor
from modeltests.accuracy.reference.definitions import Exactly, NoOpinion, defines, wide
from modeltests.accuracy.reference.operators.scores import ML, as_float32, classified, rows_of, transformed

_MODES = ["BRANCH_LEQ", "BRANCH_LT", "BRANCH_GTE", "BRANCH_GT", "BRANCH_EQ", "BRANCH_NEQ", "BRANCH_MEMBER", "LEAF"]
_TESTS = (np.less_equal, np.less, np.greater_equal, np.greater, np.equal, np.not_equal)
_MEMBER, _LEAF = 6, 7
_AGGREGATES = ["AVERAGE", "SUM", "MIN", "MAX"]
_TRANSFORMS = ["NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO", "PROBIT"]
_PATHS = 1 << 16  # that are followed at a time


class _Forest(NamedTuple):
    """Trees whose nodes, the leaves too, are numbered together."""

    roots: Tensor
    modes: Tensor
    features: Tensor
    thresholds: Tensor
    if_true: Tensor
    if_false: Tensor
    missing_is_true: Tensor
    members: Tensor  # of all the sets, each as its node + 1j * its value
    voters: Tensor  # the leaf that casts each vote
    targets: Tensor
    weights: Tensor

    def scores(self, x: Tensor, count: int, aggregate: str = "SUM") -> Tensor:
        """Combine the votes of the leaves that each row reaches. A target with no vote scores 0."""
        combine = {"MIN": np.minimum, "MAX": np.maximum}.get(aggregate, np.add)
        empty = {"MIN": np.inf, "MAX": -np.inf}.get(aggregate, 0.0)
        order, cast = np.argsort(self.voters, kind="stable"), np.bincount(self.voters, minlength=len(self.modes))
        firsts, y = cast.cumsum() - cast, np.full((len(x), count), empty)
        step = max(1, _PATHS // len(self.roots))
        for start in range(0, len(x), step):
            rows = np.arange(start, min(start + step, len(x))).repeat(len(self.roots))
            leaves = self._leaves(x, rows)
            counts = cast[leaves]
            votes = order[(firsts[leaves] - counts.cumsum() + counts).repeat(counts) + np.arange(counts.sum())]
            combine.at(y, (rows.repeat(counts), self.targets[votes]), self.weights[votes])
        y[y == empty] = 0
        return y / len(self.roots) if aggregate == "AVERAGE" else y

    def _leaves(self, x: Tensor, rows: Tensor) -> Tensor:
        nodes, going = np.resize(self.roots, len(rows)), np.arange(len(rows))
        for _ in self.modes:
            going = going[self.modes[nodes[going]] != _LEAF]
            if not going.size:
                return nodes
            at = nodes[going]
            nodes[going] = np.where(
                self._holds(at, x[rows[going], self.features[at]]), self.if_true[at], self.if_false[at]
            )
        raise NoOpinion("a tree has a cycle")

    def _holds(self, nodes: Tensor, values: Tensor) -> Any:
        modes, holds = self.modes[nodes], np.isnan(values) & self.missing_is_true[nodes]
        for mode in np.flatnonzero(np.bincount(modes)):
            if mode == _MEMBER:
                holds |= (modes == mode) & np.isin(nodes + 1j * values, self.members)
            else:
                holds |= (modes == mode) & _TESTS[mode](values, self.thresholds[nodes])
        return holds


@defines("TreeEnsemble", domain=ML)
def tree_ensemble(
    x: Tensor, *, n_targets: int, aggregate_function: int = 1, post_transform: int = 0, **given: Any
) -> Any:
    """Score each row with trees whose leaves are listed apart from their other nodes."""
    modes, weights = given["nodes_modes"], wide(given["leaf_weights"])
    members = wide(given.get("membership_values", ()))
    owners = np.flatnonzero(modes == _MEMBER)[np.isnan(members).cumsum()[~np.isnan(members)]]
    if_true, if_false = (
        np.add(given[f"nodes_{side}nodeids"], np.multiply(given[f"nodes_{side}leafs"], len(modes)))
        for side in ("true", "false")
    )
    forest = _Forest(
        roots=np.array(given["tree_roots"]),
        modes=np.concatenate([modes, np.full(len(weights), _LEAF)]),
        features=np.array(given["nodes_featureids"]),
        thresholds=wide(given["nodes_splits"]),
        if_true=if_true,
        if_false=if_false,
        missing_is_true=_missing_is_true(given),
        members=owners + 1j * members[~np.isnan(members)],
        voters=len(modes) + np.arange(len(weights)),
        targets=np.array(given["leaf_targetids"]),
        weights=weights,
    )
    return transformed(
        forest.scores(rows_of(x), n_targets, _AGGREGATES[aggregate_function]), _TRANSFORMS[post_transform]
    )


@defines("TreeEnsembleRegressor", domain=ML)
def tree_regressor(
    x: Tensor, *, n_targets: int, aggregate_function: str = "SUM", post_transform: str = "NONE", **given: Any
) -> Exactly:
    """Score each row."""
    scores = _forest(given, "target").scores(rows_of(x), n_targets, aggregate_function)
    return as_float32(transformed(scores + _numbers(given, "base_values"), post_transform))


@defines("TreeEnsembleClassifier", domain=ML)
def tree_classifier(x: Tensor, *, post_transform: str = "NONE", **given: Any) -> Any:
    """Give each row's label and scores.

    Of two classes, the trees may score one only. That is then the second class's probability if no weight is negative
    and nothing transforms it, and its margin otherwise.
    """
    labels = given.get("classlabels_strings") or given["classlabels_int64s"]
    forest, base = _forest(given, "class"), _numbers(given, "base_values")
    scores = forest.scores(rows_of(x), len(labels))
    if len(labels) == 2 and np.ptp(forest.targets) == 0:
        if base.size > 1 or forest.targets[0] or post_transform not in ("NONE", "LOGISTIC"):
            raise NoOpinion("the second score of trees that score one class is unspecified")
        second = scores[:, 0] + base
        is_probability = post_transform == "NONE" and forest.weights.min() >= 0
        scores = np.stack([1 - second if is_probability else -second, second], 1)
    else:
        scores += base
    return classified(scores, labels, post_transform)


def _forest(given: dict[str, Any], kind: str) -> _Forest:
    """Read trees whose nodes are named by a tree's id and a node's id."""
    trees = np.array(given["nodes_treeids"], np.int64)
    names = (trees << 32) + given["nodes_nodeids"]
    order = names.argsort()

    def numbers(tree_ids: Any, node_ids: Any) -> Any:
        return order.take(np.searchsorted(names[order], (np.asarray(tree_ids) << 32) + node_ids), mode="clip")

    return _Forest(
        roots=np.unique(trees, return_index=True)[1],
        modes=np.array(list(map(_MODES.index, given["nodes_modes"]))),
        features=np.array(given["nodes_featureids"]),
        thresholds=_numbers(given, "nodes_values"),
        if_true=numbers(trees, given["nodes_truenodeids"]),
        if_false=numbers(trees, given["nodes_falsenodeids"]),
        missing_is_true=_missing_is_true(given),
        members=np.empty(0),
        voters=numbers(given[f"{kind}_treeids"], given[f"{kind}_nodeids"]),
        targets=np.array(given[f"{kind}_ids"]),
        weights=_numbers(given, f"{kind}_weights"),
    )


def _missing_is_true(given: dict[str, Any]) -> Tensor:
    return np.array(given.get("nodes_missing_value_tracks_true") or [0] * len(given["nodes_modes"]), bool)


def _numbers(given: dict[str, Any], name: str) -> Tensor:
    """Read an attribute that may be a list or a tensor, and is 0 if it is neither."""
    return wide(given.get(f"{name}_as_tensor", given.get(name) or 0))
