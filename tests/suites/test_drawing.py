"""The inputs that are drawn for a model with no test data. Each draw must run on the real CPU provider."""

import json

import numpy as np
import onnxruntime
import pytest

from modeltests.common.errors import CaseError
from modeltests.suites.case import InputHint
from modeltests.suites.inputs.choices import read_config
from modeltests.suites.inputs.drawing import Drawer
from modeltests.suites.inputs.recipes import has_plain_shapes, planned
from tests.support.models import parse
from tests.support.networks import DECODER, with_weights

X = "float[1,4,6] x"


def draws(model, *, deep=False, batch=None, **choices):
    """The first draw of each data set, by name."""
    drawer = Drawer(parse(model) if isinstance(model, str) else model, **choices)
    session = onnxruntime.InferenceSession(drawer.model.SerializeToString(), providers=["CPUExecutionProvider"])
    found = {name: drawer.draw(recipes[0]).inputs for name, recipes in planned(drawer, batch, deep=deep)}
    for inputs in found.values():
        assert all(np.isfinite(output).all() for output in session.run(None, inputs))
    return found


def test_floats_are_positive_signed_and_mostly_negative_and_a_recipe_repeats():
    text = "g (float[1,500] x) => (float[1,500] y) { y = Neg(x) }"
    negative = [(each["x"] < 0).mean() for each in draws(text).values()]
    assert negative[0] == 0 and 0.4 < negative[1] < 0.6 and 0.9 < negative[2] < 1
    assert np.array_equal(draws(text)["seed_1"]["x"], draws(text)["seed_1"]["x"])


@pytest.mark.parametrize(
    ("nodes", "rows"),
    [
        ("y = Gather(table, i)", 900),
        ("y = Gather <axis = 1> (table, i)", 70),
        ("f = Flatten(i) \n c = Cast <to = 6> (f) \n y = Gather(table, c)", 900),
        ("shifted = Add(i, two) \n y = Gather(table, shifted)", 898),
        ("shifted = Sub(i, two) \n y = Gather(table, shifted)", 902),
        ("low = Max(two, i) \n c = Clip(low, two, depth) \n m = Mod(c, depth) \n y = Gather(table, m)", 900),
        ("t = Transpose(table) \n y = Gather(t, i)", 70),
        ("a = Gather(table, i) \n y = Gather <axis = 1> (table, i)", 70),
        ("y = OneHot(i, depth, pair)", 40),
        (
            """y = If (yes) <then_branch = a () => (float[] p) { p = Gather(table, i) },
                             else_branch = b () => (float[] q) { q = Neg(table) }>""",
            900,
        ),
    ],
)
def test_an_index_spans_the_smallest_table_that_it_reaches(nodes, rows):
    constants = "int64 two = {2}, int64 depth = {40}, float[2] pair = {0, 1}, bool yes = {1}"
    model = with_weights(f"g (int64[1,n] i) => (float[] y) <{constants}> {{ {nodes} }}", table=(900, 70))
    for inputs in draws(model, deep=True).values():
        assert inputs["i"].max() < rows and (inputs["i"].size < 3 or np.ptp(inputs["i"]) == rows - 1)


def test_ids_that_come_as_floats_or_are_looked_up_in_a_function_span_the_table():
    text = """g (float[1,n] i) => (float[] y) { c = Cast <to = 7> (i) \n y = own.look(table, c) }
        <domain: "own", opset_import: ["" : 17]> look (t, k) => (r) { r = Gather(t, k) }"""
    model = with_weights(text, table=(900, 2))
    model.opset_import.add(domain="own", version=1)
    assert np.ptp(draws(model)["seed_0"]["i"]) == 899


def test_a_name_alone_makes_no_cache_and_no_mask_that_is_added():
    text = """g (float[b,t,4] past_values, float[b,t] mask, float[b,t] attention_mask) => (float[] y, float[] z)
        <float less = {-1}> { y = Neg(past_values) \n m = Add(mask, less) \n z = Add(m, attention_mask) }"""
    inputs = draws(text)["seed_0"]
    assert (inputs["past_values"].shape, inputs["mask"].min(), inputs["attention_mask"].max()) == ((1, 32, 4), 1, 0)


def test_a_scatter_never_writes_twice_to_one_place():
    text = "g (float[5,9] x, int64[5,7] i, float[5,7] u) => (float[5,9] y) { y = ScatterElements <axis = 1> (x, i, u) }"
    assert all(len(set(row)) == 7 for inputs in draws(text).values() for row in inputs["i"])


@pytest.mark.parametrize("total", ["past + new", "past + 1", "total", "new"])
def test_a_decoder_gets_an_empty_and_a_filled_cache_whatever_the_masks_length_is_called(total):
    model = with_weights(DECODER, words=(500, 8), places=(64, 8))
    model.graph.input[1].type.tensor_type.shape.dim[1].dim_param = total
    found = draws(model, deep=True)
    assert [found[name]["past_key"].shape[2] for name in ("seed_0", "seed_1", "larger_batch")] == [0, 8, 5]
    for inputs in (found[name] for name in found.keys() - {"empty", "masked"}):
        past, new = inputs["past_key"].shape[2], inputs["input_ids"].shape[1]
        assert inputs["attention_mask"].tolist()[0] == [1] * (past + new) and (new == 1 or total != "past + 1")
        assert inputs["position_ids"][0].tolist() == list(range(past, past + new))
        assert inputs["use_cache"].item() == (past > 0)


def test_dims_win_and_other_sizes_follow_from_them():
    model = with_weights(DECODER, words=(500, 8), places=(64, 8))
    for inputs in draws(model, deep=True, dims={"past": 0, "new": 5, "batch": 2}).values():
        assert (inputs["past_key"].shape, inputs["attention_mask"].shape) == ((2, 1, 0, 8), (2, 5))


@pytest.mark.parametrize(
    ("label", "size"), [("2*n", 20), ("floor(n/4) + 1", 3), ("n - 20", 0), ("n ** 9", 32), ("?", 32)]
)
def test_a_dimension_that_is_an_expression_is_solved(label, size):
    model = parse("g (float[1,m] b, float[1,n] a) => (float[] y) { y = Concat <axis = 1> (a, b) }")
    model.graph.input[0].type.tensor_type.shape.dim[1].dim_param = label
    assert draws(model, dims={"n": 10})["seed_0"]["b"].shape == (1, size)


@pytest.mark.parametrize("name", ["attention_mask", "input_2"])
def test_a_mask_keeps_a_leading_run_of_tokens(name):
    text = f"""g (int64[b,t] ids, int64[b,t] {name}) => (float[] y, float[] z) <float one = {{1}}> {{
        y = Gather(table, ids) \n f = Cast <to = 1> ({name}) \n z = Sub(one, f) }}"""
    found = draws(with_weights(text, table=(50, 2)))
    assert [found[seed][name][0].tolist() for seed in ("seed_0", "seed_1")] == [[1] * 32, [1] * 24 + [0] * 8]


@pytest.mark.parametrize(
    ("ports", "node"),
    [
        (f"{X}, int64[2] s", "Reshape(x, s)"),
        (f"{X}, int64[4] s", "Expand(x, s)"),
        (f"{X}, int64[3] s", "Tile(x, s)"),
        (f"{X}, int64[3] s", 'Resize(x, "", "", s)'),
        (f"{X}, float[3] s", 'Resize(x, "", s)'),
        (f"{X}, int64[1] a, int64[1] b, int64[1] c, int64[1] d", "Slice(x, a, b, c, d)"),
        (f"{X}, int64[6] s", "Pad(x, s)"),
        ("int64[2] s", "ConstantOfShape(s)"),
        ("float a, float b, float c", "Range(a, b, c)"),
        (f"{X}, int64[1] lengths", "ReverseSequence <batch_axis = 0, time_axis = 1> (x, lengths)"),
        (X, "Sqrt(x)"),
    ],
)
def test_sizes_and_lengths_are_valid_and_leave_something_to_check(ports, node):
    model = parse(f"g ({ports}) => (float[] y) {{ y = {node} }}")
    session = onnxruntime.InferenceSession(model.SerializeToString(), providers=["CPUExecutionProvider"])
    assert all(session.run(None, inputs)[0].size > 1 for inputs in draws(model, deep=True).values())


def test_the_rows_of_a_larger_batch_have_different_lengths():
    node = "ReverseSequence <batch_axis = 0, time_axis = 1> (x, lengths)"
    found = draws(f"g (float[n,t] x, int64[n] lengths) => (float[] y) {{ y = {node} }}", deep=True)
    assert [found[name]["lengths"].tolist() for name in ("seed_1", "larger_batch")] == [[32], [7, 6, 5]]


def test_weights_and_a_config_give_free_sizes_and_an_undeclared_rank(tmp_path):
    picture = with_weights("g (float[n,c,h,w] x) => (float[] y) { y = Conv(x, k) }", k=(2, 5, 1, 1))
    (tmp_path / "config.json").write_text(json.dumps({"vision_config": {"image_size": 48}, "vocab_size": "many"}))
    assert draws(picture, config=read_config(tmp_path / "onnx/model.onnx"))["seed_0"]["x"].shape == (1, 5, 48, 48)
    assert draws(with_weights("g (float[] x) => (float[] y) { y = MatMul(x, k) }", k=(7, 2)))["seed_0"]["x"].shape == (
        1,
        7,
    )


@pytest.mark.parametrize("text", ["{", "[1]", '{"vision_config": 3}', '{"image_size": [1, 2]}'])
def test_a_config_for_another_program_says_nothing(tmp_path, text):
    (tmp_path / "config.json").write_text(text)
    assert read_config(tmp_path / "model.onnx") == {}


def test_deep_adds_edge_values_and_other_shapes():
    found = draws("g (float[n,t] x, int64[n,t] k) => (float[] y, int64[] z) { y = Neg(x) \n z = Abs(k) }", deep=True)
    assert 0.3 < (found["zeros"]["x"] == 0).mean() < 0.7 and len(np.unique(found["ties"]["x"])) < 14
    assert np.abs(found["huge"]["k"]).min() >= 2**31 and found["ties"]["x"].shape == (4, 32)
    assert [found[name]["x"].shape for name in ("larger_batch", "smallest")] == [(3, 7), (1, 1)]


@pytest.mark.parametrize("nodes", ["m = Mul(k, k) \n y = Gather(table, m)", "y = Cast <to = 1> (k)"])
def test_an_integer_that_may_become_an_index_or_a_float_is_never_huge(nodes):
    assert "huge" not in draws(with_weights(f"g (int64[9] k) => (float[] y) {{ {nodes} }}", table=(2, 2)), deep=True)


def test_a_hint_may_be_a_glob_and_an_exact_name_wins():
    text = "g (float[n] a_0, float[n] a_1, float[n] b) => (float[n] y) { y = Sum(a_0, a_1, b) }"
    inputs = draws(text, hints={"a_1": InputHint(value=2), "a_*": InputHint([5], value=7)})["seed_1"]
    assert (inputs["a_0"].tolist(), inputs["a_1"].tolist(), inputs["b"].shape) == ([7] * 5, [2] * 5, (5,))
    with pytest.raises(CaseError, match="which it lacks"):
        draws(text, hints={"c*": InputHint(value=1)})


@pytest.mark.parametrize(("dims", "plain"), [({}, True), ({"t": 32}, True), ({"t": 9}, False)])
def test_shapes_are_plain_only_if_earlier_releases_drew_them(dims, plain):
    model = parse("g (float[n,c,h,w] a, float[n,t] b) => (float[] y) { y = Neg(a) }")
    assert has_plain_shapes(Drawer(model, dims=dims), draws(model, dims=dims)["seed_0"], 1) is plain
