"""The operators in which two models differ, and what a few samples that agree are said to show."""

from types import SimpleNamespace

import onnx

import modeltests
from modeltests.model_pair import operators, text
from tests.model_pair.test_candidate import X, save
from tests.support import models

NESTED = """
<ir_version: 8, opset_import: ["": 17, "own": 1]>
g (float[2] x, bool c) => (float[2] y) {
    a = own.Twice(x)
    y = If(c) <then_branch = t () => (float[2] r) { r = own.Twice(a) },
               else_branch = e () => (float[2] s) { s = Abs(a) }>
}
<domain: "own", opset_import: ["": 17]>
Twice (x) => (y) { two = Constant <value_float = 2.0> () \n y = Mul(x, two) }
"""


def side(path, model):
    onnx.save(model, path)
    return SimpleNamespace(pair=SimpleNamespace(case=SimpleNamespace(model=path)))


def test_subgraphs_count_and_so_does_a_function_at_each_call(tmp_path):
    flat = models.parse("g (float[2] x, bool c) => (float[2] y) { a = Abs(x) \n y = Add(a, a) }")
    sides = [side(tmp_path / "base.onnx", onnx.parser.parse_model(NESTED)), side(tmp_path / "new.onnx", flat)]
    counts = [(each.operator, each.stored) for each in operators.differing(sides, {})]
    assert counts == [("Add", [0, 1]), ("Mul", [2, 0]), ("If", [1, 0])]


def test_attention_that_an_optimiser_left_alone_is_pointed_out(tmp_path):
    def model(name, first, second):
        graph = f"g (float[2] x) => (float[2] y) {{ a = {first}(x) \n y = {second}(a) }}"
        return side(tmp_path / f"{name}.onnx", models.parse(graph))

    base = model("base", "LayerNormalization", "Softmax")
    (note,) = operators.unfused([base, model("partly", "SkipLayerNormalization", "Softmax")])
    assert "still has 1 Softmax node and no Attention" in note
    assert not operators.unfused([base, model("fused", "SkipLayerNormalization", "Attention")])
    assert not operators.unfused([base, base])


def test_six_samples_that_agree_are_explained_and_are_no_go(cli, monkeypatch):
    monkeypatch.setenv("MODELTESTS_LOCKS", cli.env["MODELTESTS_LOCKS"])
    body = "a = Gemm({x}, w1) \n b = Relu(a) \n c = MatMul(b, w2) \n {y} = MatMul(c, w3)"
    base, new = save(cli.home / "base.onnx"), save(cli.home / "new.onnx", body)
    found = modeltests.qualify(base, new, {"x": X[:6]}, "cosine>=0.99", mode="validate")
    said = " ".join(text.render(found).split())
    assert found.exit_code == 4 and "-1 to 1" not in said
    assert "it is 1 on 6 samples, which is too few for an interval; about 30 samples are needed" in said
    assert "agree within the tolerance on every sample" in said and "differ on 46% of such inputs" in said
    assert "Operator Base has New has Base ran New ran" in said and "FusedGemm 0 0 0 1" in said
