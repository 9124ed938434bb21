"""The search behind `explain`, on the real CPU provider, with a fault in the model or in its session."""

import math

import numpy as np
import onnx
import onnxruntime
import pytest

from modeltests.accuracy.nodes.tensors import relative_error, under_the_targets_names
from modeltests.backends.registry import TARGETS
from modeltests.backends.session import SessionRequest
from modeltests.common.errors import CaseError
from modeltests.debug.explain.search import explain
from modeltests.debug.explain.tasks import Explain
from modeltests.results.tolerances import Override, Tolerances
from modeltests.suites.data.data_sets import DataSet, read_signature
from modeltests.worker.graphs import Graph
from tests.support.models import DOUBLE, X, write_case

CHAIN = """g (float[1,4] x) => (float[1,4] y) <float[1] one = {1}, float[1] scale = {3}, float[1] shift = {0.5}> {
    a = Add(x, one)
    b = Sqrt(a)
    factor = Abs(scale)
    c = Mul(b, factor)
    d = Tanh(c)
    e = Sub(c, d)
    y = Add(e, shift)
}"""


@pytest.fixture
def search(tmp_path):
    def run(model, reference=None, data=(([X], []),), *, rule=None, reduced_precision=False):
        case = write_case(tmp_path / "case", model, *data)
        (scratch := tmp_path / "scratch").mkdir()
        task = Explain(
            session=SessionRequest(case / "model.onnx", TARGETS["cpu"], scratch),
            conversion=None,
            reduced_precision=reduced_precision,
            reference_model=write_case(tmp_path / "reference", reference or model) / "model.onnx",
            data_sets=tuple(sorted(case.glob("test_data_set_*"))),
            stored=bool(data[0][1]),
            tolerances=Tolerances((Override(rule or {}),)),
            folder=tmp_path / "smallest",
        )
        return explain(task, lambda phase: None)

    return run


def cut_out(tmp_path):
    """The operators of the smallest model, which must be wrong on the data beside it if its weights are."""
    path = tmp_path / "smallest/model.onnx"
    data = DataSet(path.with_name("test_data_set_0"), "", read_signature(path))
    (actual,), (expected,) = onnxruntime.InferenceSession(path).run(None, data.inputs()), data.outputs().values()
    assert not np.allclose(actual, expected, 1e-3, 1e-3)
    return [node.op_type for node in onnx.load(path).graph.node]


def miscompile(monkeypatch, when):
    """Turn the Mul that makes `c` into a Div, in each optimised session for whose nodes and outputs `when` holds."""

    class Session(onnxruntime.InferenceSession):
        def __init__(self, path, settings, **options):
            model = onnx.load(path)
            made = {name: node for node in model.graph.node for name in node.output}
            outputs = [port.name for port in model.graph.output]
            if "c" in made and int(settings.graph_optimization_level) and when(made, outputs):
                made["c"].op_type = "Div"
            super().__init__(model.SerializeToString(), settings, **options)

    monkeypatch.setattr(onnxruntime, "InferenceSession", Session)


def test_the_faulty_node_is_blamed_and_not_those_that_pass_its_error_on(search, tmp_path):
    found = search(CHAIN.replace("Sqrt", "Log"), CHAIN)
    assert (found.cause, found.node, found.op_type, found.also, found.tensors) == ("node", "b", "Log", [], 7)
    assert [step.tensor for step in found.growth if step.error] == ["b", "c", "d", "e", "y"]
    assert [step.tensor for step in found.growth if step.own_error] == ["b"]
    assert cut_out(tmp_path) == ["Log"] and found.mismatch.startswith("y: expected")


@pytest.mark.parametrize(("one", "node", "also"), [("2", "a", ["y"]), ("1.001", "y", [])])
def test_the_first_fault_is_blamed_unless_a_later_one_dwarfs_it(search, one, node, also):
    found = search(CHAIN.replace("{1}", f"{{{one}}}").replace("{0.5}", "{2}"), CHAIN)
    assert (found.node, found.also) == (node, also)


@pytest.mark.parametrize(("reduced_precision", "cause", "node"), [(False, "node", "a"), (True, "rounding", "b")])
def test_a_small_error_is_a_fault_or_rounding_by_the_precision(search, tmp_path, reduced_precision, cause, node):
    model = "g (float[1,4] x) => (float[1,4] y) <float w = {%s}, float p = {50}> { a = Mul(x, w) b = Pow(a, p) %s }"
    found = search(
        *(model % (w, "y = Neg(b)") for w in ("1.0005", "1")), [([X / X], [])], reduced_precision=reduced_precision
    )
    assert (found.cause, found.node) == (cause, node)
    assert cut_out(tmp_path) == ["Mul", "Pow", "Neg"][: 3 if reduced_precision else 2]  # the Mul alone would pass


def test_the_first_data_set_that_fails_is_the_one_searched(search):
    found = search(
        DOUBLE.replace("Add(x, x)", "Abs(x)"), DOUBLE.replace("Add(x, x)", "Relu(x)"), [([X], []), ([-X], [])]
    )
    assert (found.cause, found.data_set) == ("node", "test_data_set_1")


@pytest.mark.parametrize(("stored", "cause"), [(2 * X, "none"), (3 * X, "data")])
def test_no_node_is_blamed_where_the_target_agrees_with_the_reference(search, tmp_path, stored, cause):
    found = search(DOUBLE, data=[([X], [stored])])
    assert (found.cause, found.node) == (cause, None) and not (tmp_path / "smallest").exists()


def test_a_fault_in_the_target_outranks_bad_data_that_comes_before_it(search):
    data = [([X], [9 * X]), ([-X], [0 * X])]
    assert search(DOUBLE.replace("Add(x, x)", "Abs(x)"), DOUBLE.replace("Add(x, x)", "Relu(x)"), data).cause == "node"


def test_a_difference_within_the_cases_tolerance_is_no_failure(search):
    assert search(CHAIN.replace("{3}", "{3.1}"), CHAIN, rule={"rtol": 0.1}).cause == "none"


def test_inputs_and_outputs_that_a_converter_renamed_are_matched_by_position(search):
    renamed = CHAIN.replace(" x)", " given)").replace("(x,", "(given,").replace(" y", " made").replace("{0.5}", "{2}")
    assert search(renamed, CHAIN).node == "made"


@pytest.mark.parametrize("model", [CHAIN, CHAIN.replace("Sub(c, d)", "Neg(d)")], ids=["forked", "straight"])
def test_a_fault_that_needs_two_nodes_together_is_found_by_bisection(search, monkeypatch, tmp_path, model):
    miscompile(monkeypatch, lambda made, outputs: "b" in made and "b" not in outputs)
    found = search(model)
    assert (found.cause, found.node, found.nodes) == ("fusion", "b", ["b", "c"])  # `factor` is a constant
    assert [node.op_type for node in onnx.load(tmp_path / "smallest/model.onnx").graph.node] == ["Sqrt", "Abs", "Mul"]


def test_a_fault_that_no_cut_model_repeats_blames_nothing(search, monkeypatch):
    faults = iter([True])
    miscompile(monkeypatch, lambda made, outputs: next(faults, False))
    found = search(CHAIN)
    assert (found.cause, found.node) == ("unknown", None) and found.mismatch


def graph_of(folder, nodes, outputs="float[1,4] y"):
    path = write_case(folder, f"g (float[1,4] x, bool c) => ({outputs}) <float s = {{1}}> {{ {nodes} }}") / "model.onnx"
    return Graph(path, folder / "cut")


def test_nodes_are_put_in_order_with_what_their_subgraphs_read(tmp_path):
    branches = (
        "then_branch = t () => (float[1,4] p) { p = Neg(a) }, else_branch = e () => (float[1,4] q) { q = Abs(x) }"
    )
    graph = graph_of(tmp_path, f"y = If <{branches}> (c) a = Exp(x)")
    assert [node.op_type for node in graph.nodes] == ["Exp", "If"] and graph.leaving(0, 1, {"a", "y"}) == ["a"]
    indices, fed = graph.needed(1, ["y"], {"a"})
    assert (indices, sorted(fed)) == ([1], ["a", "c", "x"]) and graph.needed(1, ["y"], ())[0] == [0, 1]


def test_a_graph_with_a_cycle_is_refused(tmp_path):
    with pytest.raises(CaseError, match="cycle"):
        graph_of(tmp_path, "a = Add(x, y) y = Neg(a)")


def test_a_relu_that_a_quantiser_dropped_is_compared_after_the_dequantiser(tmp_path):
    original = graph_of(tmp_path / "a", "n = Neg(x) r = Relu(n) y = Exp(r)")
    graph = graph_of(tmp_path / "b", "r = Neg(x) q = QuantizeLinear(r, s) d = DequantizeLinear(q, s) y = Exp(d)")
    assert under_the_targets_names({"n": 1, "r": 2, "y": 3}, original, graph) == {"n": 1, "d": 2, "y": 3}


def test_so_is_one_whose_name_the_quantiser_dropped_too(tmp_path):
    original = graph_of(tmp_path / "a", "n = Neg(x) r = Relu(n) y = Exp(r)")
    graph = graph_of(tmp_path / "b", "n = Neg(x) q = QuantizeLinear(n, s) d = DequantizeLinear(q, s) y = Exp(d)")
    assert under_the_targets_names({"n": 1, "r": 2, "y": 3}, original, graph) == {"n": 1, "d": 2, "y": 3}


@pytest.mark.parametrize(
    ("reference", "actual", "error"),
    [
        (np.float32([1, 8]), np.float16([3, 8]), 0.25),
        (np.float32([0, 0]), np.float32([0, 0.5]), 0.5),
        (np.float32([-1e9, 2]), np.float32([-1e9, 3]), 0.5),
        (np.float32([1, 2]), np.float32([1, np.inf]), math.inf),
        (np.float32([1, 2]), np.float32([[1, 2]]), math.inf),
        (np.zeros(200, np.int8), np.int8([1] + [0] * 199), 0),
        (np.zeros(200, np.int8), np.int8([2] + [0] * 199), 0.005),
        (np.zeros(200, np.int64), np.int64([1] + [0] * 199), 0.005),
    ],
    ids=["float", "zeros", "mask", "infinity", "shape", "a quantiser's tie", "two steps", "indices"],
)
def test_an_error_is_a_share_of_the_largest_value(reference, actual, error):
    assert relative_error(reference, actual) == error


def test_a_constant_is_cut_out_with_its_reader_so_that_it_can_be_folded(tmp_path):
    graph = graph_of(tmp_path, "k = Neg(s) a = Exp(x) y = Mul(a, k)")
    assert graph.needed(2, ["y"], {"k", "a"}) == ([0, 2], ["a"])
