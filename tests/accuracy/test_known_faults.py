"""The evidence for each place where `onnx.reference` is not trusted."""

import numpy as np
import onnx
import pytest
from onnx import TensorProto

from modeltests.accuracy.reference import known_faults
from modeltests.accuracy.reference.definitions import is_defined
from modeltests.accuracy.reference.known_faults import FAULTS
from tests.support.nodes import ML, Node, ones, same, text

f, i = np.float32, np.int64
NAN, INF = np.nan, np.inf
ROW = f([[[1, 2, 3, 4]]])


def unspecified(words, node, neighbour=None, **changes):
    return pytest.param(words, node, neighbour or node.but(**changes), id=f"{node.proto.op_type}: {words}")


CASES = [
    unspecified("result is random", Node("RandomUniformLike", 13, ROW), Node("Identity", 13, ROW)),
    unspecified("training", Node("Dropout", 13, ROW, f(0.5), True), x2=False),
    unspecified("mask", Node("Dropout", 10, ROW, outputs=2), opset=12),
    unspecified("float outside", Node("Cast", 13, f([256]), to=TensorProto.UINT8), x0=f([-0.5, 255.5])),
    unspecified("float outside", Node("CastLike", 15, f([NAN]), i(0)), x0=f([-1.5])),
    unspecified("few bits", Node("Cast", 21, f([1.5]), to=TensorProto.INT4), to=TensorProto.INT8),
    unspecified("text of a float", Node("Cast", 13, f([1]), to=TensorProto.STRING), x0=i([1])),
    unspecified("truth", Node("Cast", 13, text("0"), to=TensorProto.BOOL), to=TensorProto.INT64),
    unspecified("one-sided", Node("DFT", 17, ones(1, 4, 2), i(4), inverse=1, onesided=1), inverse=0, onesided=0),
    unspecified("one part", Node("StringSplit", 20, text(""), outputs=2, delimiter=","), x0=text(",")),
    unspecified("one row", Node("FeatureVectorizer", 1, ones(2), domain=ML, inputdimensions=[2]), x0=ones(1, 2)),
    unspecified("order of NaN", Node("ArgMax", 13, f([1, NAN])), x0=f([1, INF])),
]
OLD, *CURRENT = FAULTS


@pytest.mark.parametrize(("words", "node", "neighbour"), CASES)
def test_an_entry_covers_its_fault_and_not_the_neighbour(words, node, neighbour):
    if node.fault() == OLD.reason:
        pytest.skip(OLD.reason)
    assert words in node.fault()
    assert neighbour.fault() == ""
    assert same(neighbour.on_runtime(), neighbour.on_evaluator())


def test_every_entry_has_evidence(monkeypatch):
    monkeypatch.setattr(known_faults, "ONNX_VERSION", (1, 24))
    assert {case.values[1].fault() for case in CASES} == {fault.reason for fault in CURRENT}


def test_no_entry_is_for_an_operator_that_we_define():
    operators = {operator for fault in FAULTS for operator in fault.operators.split()}
    nodes = [onnx.NodeProto(op_type=operator, domain=domain) for operator in operators for domain in ("", ML)]
    assert list(filter(is_defined, nodes)) == []


def test_an_old_evaluator_is_not_trusted_where_it_has_more_faults(monkeypatch):
    node = Node("Unique", 13, ROW)
    monkeypatch.setattr(known_faults, "ONNX_VERSION", (1, 23))
    assert (node.fault(), Node("Relu", 13, ROW).fault()) == (OLD.reason, "")
    monkeypatch.setattr(known_faults, "ONNX_VERSION", (1, 24))
    assert node.fault() == ""


def test_an_operator_of_another_domain_is_not_mistaken_for_its_namesake():
    assert Node("Bernoulli", 1, ROW, domain="custom").fault() == ""
