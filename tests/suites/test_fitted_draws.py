"""Draws that follow a graph's own categories, words, thresholds and scales, and the rare ones of `--deep`."""

import numpy as np
import onnx.parser
import onnxruntime
import pytest

from modeltests.suites.case import InputHint
from modeltests.suites.inputs.drawing import Drawer
from modeltests.suites.inputs.recipes import planned, usual
from tests.support.networks import with_weights

HEAD = '<ir_version: 8, opset_import: ["" : 18, "ai.onnx.ml" : 3, "com.microsoft" : 1]>'


def draws(model, *, deep=False, **choices):
    """The first draw of each data set, by name. Each must run on the CPU provider."""
    drawer = Drawer(onnx.parser.parse_model(HEAD + model) if isinstance(model, str) else model, **choices)
    found = {name: drawer.draw(recipes[0]).inputs for name, recipes in planned(drawer, None, deep=deep)}
    session = onnxruntime.InferenceSession(drawer.model.SerializeToString(), providers=["CPUExecutionProvider"])
    for inputs in found.values():
        session.run(None, inputs)
    return found


def test_each_column_gets_the_categories_of_its_own_encoder():
    found = draws("""g (string[n,2] s, int64[n,1] k) => (float[] a, int64[] b, float[] c)
        <int64[1] first = {0}, int64[1] second = {1}> {
        left = Gather <axis = 1> (s, first) \n right = ai.onnx.ml.ArrayFeatureExtractor(s, second)
        a = ai.onnx.ml.OneHotEncoder <cats_strings = ["Lima", "Oslo"], zeros = 0> (left)
        b = ai.onnx.ml.LabelEncoder <keys_strings = ["free", "team"], values_int64s = [1, 2]> (right)
        c = ai.onnx.ml.OneHotEncoder <cats_int64s = [101, 205], zeros = 0> (k) }""")["seed_2"]
    assert [set(column) for column in (*found["s"].T, *found["k"].T)] == [
        {"Lima", "Oslo"},
        {"free", "team"},
        {101, 205},
    ]


def test_a_text_is_made_of_the_vocabulary_but_not_in_the_timed_draw():
    found = draws("""g (string[n] text) => (float[] y) {
        words = com.microsoft.Tokenizer <mark = 0, mincharnum = 1, pad_value = "#", tokenexp = "[a-z]+"> (text)
        y = TfIdfVectorizer <mode = "TF", min_gram_length = 1, max_gram_length = 1, max_skip_count = 0,
            ngram_counts = [0], ngram_indexes = [0, 1], pool_strings = ["oven", "bank"]> (words) }""")
    assert set(found["seed_1"]["text"][0].split()) == {"oven", "bank"}
    assert not {"oven", "bank"} & set(found["seed_0"]["text"][0].split())


TREE = """g (float[n,1] a, float[n,1] b) => (float[] y) { x = Concat <axis = 1> (a, b)
    y = ai.onnx.ml.TreeEnsembleRegressor <n_targets = 1, nodes_treeids = [0, 0, 0], nodes_nodeids = [0, 1, 2],
    nodes_modes = ["BRANCH_LEQ", "LEAF", "LEAF"], nodes_featureids = [1, 0, 0], nodes_values = [500.0, 0.0, 0.0],
    nodes_truenodeids = [1, 0, 0], nodes_falsenodeids = [2, 0, 0], target_treeids = [0, 0], target_nodeids = [1, 2],
    target_ids = [0, 0], target_weights = [1.0, 2.0]> (x) }"""


def test_a_tree_is_entered_on_both_sides_of_a_threshold_and_on_it():
    found = draws(TREE, deep=True)
    assert 0.2 < (found["seed_2"]["b"] > 500).mean() < 0.8 and found["seed_2"]["a"].max() < 9
    assert (found["ties"]["b"] == 500).all()


def test_the_timed_draw_and_those_of_a_recording_do_not_follow_the_graph():
    drawer = Drawer(onnx.parser.parse_model(HEAD + TREE))
    assert draws(TREE)["seed_0"]["b"] == np.float32(np.random.RandomState(0).random_sample(2)[1])
    assert drawer.draw(usual(1)[0]).inputs["b"] == np.float32(np.random.RandomState(1).normal(size=2)[1])


@pytest.mark.parametrize(
    "nodes",
    ["y = ai.onnx.ml.Scaler <offset = [900.0, 0.0], scale = [0.01, 1.0]> (x)", "c = Sub(x, mean) \n y = Div(c, std)"],
)
def test_a_scaler_gets_values_of_its_own_scale(nodes):
    text = f"g (float[n,2] x) => (float[] y) <float[2] mean = {{900, 0}}, float[2] std = {{100, 1}}> {{ {nodes} }}"
    x = draws(text, dims={"n": 200})["seed_2"]["x"]
    assert np.allclose(x.mean(0), [900, 0], atol=0.3, rtol=0.03) and np.allclose(x.std(0), [100, 1], rtol=0.2)


@pytest.mark.parametrize(
    ("node", "by", "pixels"), [("Div", 255, True), ("Mul", 1 / 255, True), ("Sub", 120, True), ("Sub", 0.5, False)]
)
def test_a_picture_that_the_graph_scales_down_holds_pixels(node, by, pixels):
    found = draws(f"g (float[1,3,8,8] x) => (float[] y) <float by = {{{by}}}> {{ y = {node}(x, by) }}")
    assert (found["seed_1"]["x"].max() > 200) == pixels and found["seed_0"]["x"].max() < 1


def test_a_search_gets_settings_that_suit_its_prompt():
    text = """g (int32[n,t] input_ids, int32[1] a, int32[1] b, int32[1] c, int32[1] d, float[1] e, float[1] f)
        => (int32[n,r,l] y) { y = com.microsoft.BeamSearch <eos_token_id = 1, pad_token_id = 1, model_type = 0,
        decoder = gpt (int32[n,t] input_ids, int32[n,t] position_ids, int32[n,s] attention_mask,
            float[2,n,1,p,4] past_0) => (float[n,t,9] logits, float[2,n,1,s,4] present_0) {
            logits = Gather(table, input_ids) \n present_0 = Identity(past_0) }> (input_ids, a, b, c, d, e, f) }"""
    model = with_weights(text, table=(9, 9))
    model.opset_import.add(domain="com.microsoft", version=1)
    found = draws(model)["seed_0"]
    assert [found[name].item() for name in "abcdef"] == [40, 1, 2, 1, 1, 1] and found["input_ids"].max() == 8


def test_the_size_of_a_caches_heads_follows_from_the_weights():
    text = """g (float[batch,new,8] x, float[batch,1,past,kv_cache_dim] past_key,
        float[batch,1,past,kv_cache_dim] past_value, int32[batch] seqlens_k, int32 total_sequence_length)
        => (float[] y, float[] k, float[] v) { packed = MatMul(x, w)
        y, k, v = com.microsoft.GroupQueryAttention <num_heads = 2, kv_num_heads = 1>
            (packed, "", "", past_key, past_value, seqlens_k, total_sequence_length) }"""
    model = with_weights(text, w=(8, 64))
    model.opset_import.add(domain="com.microsoft", version=1)
    assert [each["past_key"].shape for each in draws(model).values()] == [(1, 1, 0, 16), (1, 1, 8, 16), (2, 1, 5, 16)]


def test_each_free_dimension_gets_two_sizes_unless_the_user_or_an_engine_fixes_it():
    text = "g (float[n,t] x) => (float[] y) { y = Neg(x) }"
    assert [each["x"].shape for each in draws(text).values()] == [(1, 32), (1, 32), (2, 16)]
    assert draws(text, dims={"t": 5})["seed_2"]["x"].shape == (2, 5)
    assert draws(text, hints={"x": InputHint([1, 5])})["seed_2"]["x"].shape == (1, 5)
    assert draws(text, resize=False)["seed_2"]["x"].shape == (1, 32)


def test_rare_draws_are_made_only_for_a_graph_that_defines_them():
    def deep(node):
        return draws(f"g (float[n,6] x) => (float[] y) {{ y = {node}(x) }}", deep=True)

    plain, softmax, reduced = deep("Neg"), deep("Softmax"), deep("ReduceLogSumExp")
    assert plain["empty"]["x"].shape == (0, 6) and not {"masked", "large_mean"} & plain.keys()
    assert "empty" not in deep("com.microsoft.Gelu") and softmax["large_mean"]["x"].min() > 9990
    assert np.isinf(softmax["masked"]["x"]).mean(1).max() == 0.5
    assert np.isinf(reduced["masked"]["x"][-1]).all() and np.isfinite(reduced["masked"]["x"][0]).any()


@pytest.mark.parametrize(("reduction", "different"), [("add", 3), ("none", 40)])
def test_indices_repeat_only_where_a_scatter_says_what_that_means(reduction, different):
    text = f"""g (float[99] x, int64[40,1] i, float[40] u) => (float[] y) {{
        y = ScatterND <reduction = "{reduction}"> (x, i, u) }}"""
    assert len(np.unique(draws(text, deep=True)["ties"]["i"])) == different
