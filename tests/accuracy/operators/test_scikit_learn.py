"""Our ai.onnx.ml operators against the scikit-learn models that they stand for."""

from collections import defaultdict

import numpy as np
import pytest
from sklearn import ensemble, svm

from tests.support.nodes import ML, Node

X = np.random.RandomState(0).normal(size=(120, 4)).astype(np.float32)
TRAIN, TEST = X[:90], X[90:]


def classes(count):
    return np.argmax(TRAIN[:, :count] + np.sin(9 * TRAIN[:, -count:]), 1)


def trees(fitted, kind, votes):
    """The attributes of fitted trees. `votes` turns a leaf's values into a weight for each target."""
    given = defaultdict(list)
    for number, tree in enumerate(each.tree_ for each in fitted):
        leaves = tree.children_left < 0
        given["nodes_treeids"] += [number] * tree.node_count
        given["nodes_nodeids"] += range(tree.node_count)
        given["nodes_modes"] += np.where(leaves, "LEAF", "BRANCH_LEQ").tolist()
        given["nodes_values"] += tree.threshold.tolist()
        given["nodes_featureids"] += tree.feature.clip(0).tolist()
        given["nodes_truenodeids"] += tree.children_left.clip(0).tolist()
        given["nodes_falsenodeids"] += tree.children_right.clip(0).tolist()
        for leaf in np.flatnonzero(leaves).tolist():
            for target, weight in enumerate(votes(tree.value[leaf, 0]).tolist()):
                for name, value in {"treeids": number, "nodeids": leaf, "ids": target, "weights": weight}.items():
                    given[f"{kind}_{name}"].append(value)
    return given


def assert_classifies_like(model, operator, scores, **given):
    labels, ours = Node(operator, 1, TEST, outputs=2, domain=ML, **given).readings()[0]
    assert labels.tolist() == model.predict(TEST).tolist()
    np.testing.assert_allclose(ours, scores, atol=1e-5)


@pytest.mark.parametrize("count", [2, 3])
def test_a_forest(count):
    model = ensemble.RandomForestClassifier(7, min_samples_leaf=4, random_state=0).fit(TRAIN, classes(count))
    given = trees(model.estimators_, "class", lambda shares: (shares[1:] if count == 2 else shares) / 7)
    given["classlabels_int64s"] = range(count)
    assert_classifies_like(model, "TreeEnsembleClassifier", model.predict_proba(TEST), **given)


def test_boosted_trees_of_two_classes():
    model = ensemble.GradientBoostingClassifier(n_estimators=5, init="zero", random_state=0).fit(TRAIN, classes(2))
    given = trees(model.estimators_[:, 0], "class", lambda margin: margin * model.learning_rate)
    given |= {"classlabels_int64s": [0, 1], "post_transform": "LOGISTIC"}
    assert_classifies_like(model, "TreeEnsembleClassifier", model.predict_proba(TEST), **given)


def test_a_forest_that_regresses():
    model = ensemble.RandomForestRegressor(5, random_state=0).fit(TRAIN, TRAIN.prod(1))
    given = trees(model.estimators_, "target", lambda value: value)
    node = Node("TreeEnsembleRegressor", 1, TEST, domain=ML, n_targets=1, aggregate_function="AVERAGE", **given)
    np.testing.assert_allclose(node.readings()[0][0][:, 0], model.predict(TEST), atol=1e-5)


@pytest.mark.parametrize("kernel", ["linear", "poly", "rbf", "sigmoid"])
def test_a_support_vector_machine(kernel):
    model = svm.SVC(kernel=kernel, gamma=0.2, coef0=0.5, decision_function_shape="ovo").fit(TRAIN, classes(3))
    given = {
        "classlabels_ints": [0, 1, 2],
        "coefficients": model.dual_coef_.ravel().tolist(),
        "kernel_params": [0.2, 0.5, 3.0],
        "kernel_type": kernel.upper(),
        "rho": model.intercept_.tolist(),
        "support_vectors": model.support_vectors_.ravel().tolist(),
        "vectors_per_class": model.n_support_.tolist(),
    }
    assert_classifies_like(model, "SVMClassifier", model.decision_function(TEST), **given)
