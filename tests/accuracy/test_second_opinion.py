"""onnx.reference as a second opinion on each node."""

import numpy as np

from modeltests.accuracy.nodes import checker
from modeltests.accuracy.reference import evaluator
from modeltests.backends.registry import TARGETS
from modeltests.backends.session import SessionRequest
from modeltests.results.calibration import PRECISIONS
from tests.support import models
from tests.support.networks import drawn, write_network


def opinions(folder, seconds):
    nodes = checker.NodeChecker(SessionRequest(folder / "model.onnx", TARGETS["cpu"], folder), PRECISIONS["fp32"])
    return {each.tensor: each.second_opinion for each in nodes.findings({"x": drawn(0, 8, 64)}, seconds)}


def test_only_the_nodes_that_it_computed_count_as_covered(tmp_path):
    text = """g (float[8,64] x) => (float[8,64] y) <float big = {1e30}> {
        a = Mul(x, big) \n open = Cast <to = 6> (a) \n y = Cast <to = 1> (open) }"""
    assert opinions(write_network(tmp_path, text), 60) == {"a": True, "open": False, "y": True}
    assert not any(opinions(tmp_path, 0).values())


def test_a_node_that_is_too_slow_is_cut_short_and_the_others_go_on(tmp_path, monkeypatch):
    real = evaluator.evaluate_node

    def endless(graph, node, values):
        while node.op_type == "MatMul":
            pass
        return real(graph, node, values)

    monkeypatch.setattr(evaluator, "evaluate_node", endless)
    monkeypatch.setattr(evaluator, "_NODE_S", 1)
    assert opinions(write_network(tmp_path), 60) == {"a": False, "b": True, "c": False, "y": True}


def test_a_large_element_hides_no_wrong_small_ones(tmp_path, monkeypatch):
    def evaluated(graph, node, values):
        return {"y": -values["x"] + np.float32([[0, 2, 0]])}

    monkeypatch.setattr(evaluator, "evaluate_node", evaluated)
    models.write_case(tmp_path, "g (float[1,3] x) => (float[1,3] y) { y = Neg(x) }")
    nodes = checker.NodeChecker(SessionRequest(tmp_path / "model.onnx", TARGETS["cpu"], tmp_path), PRECISIONS["fp32"])
    (finding,) = nodes.findings({"x": np.float32([[3000.1, 1.1, 1.1]])}, 60)
    assert finding.message.startswith("onnx.reference disagrees")
