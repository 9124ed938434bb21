"""What a mismatch's experiments find, and `explain`."""

import json
import shlex

import numpy as np
import onnx
import pytest

from tests.support import models
from tests.support.fake_gpu import FakeGpu
from tests.support.faults import plant
from tests.support.models import DOUBLE, X, write_case

CHAIN = """g (float[1,4] x) => (float[1,4] y) <float[1] one = {1}, float[1] scale = {3}, float[1] shift = {0.5}> {
    a = Add(x, one)
    b = Sqrt(a)
    c = Mul(b, scale)
    d = Tanh(c)
    e = Sub(c, d)
    y = Add(e, shift)
}"""
FAULTS = """
    class Session(Base):
        def run(self, *arguments):
            outputs, self.calls = super().run(*arguments), self.calls + 1
            optimised = int(self.get_session_options().graph_optimization_level) > 0
            if "/random/" in self.path:
                return [output + np.random.rand(4).astype(np.float32) + 1 for output in outputs]
            if "/fatal/" in self.path and not optimised:
                os.abort()
            wrong = "/kernel/" in self.path or (optimised and "/optimiser/" in self.path)
            return [output + np.float32(wrong) for output in outputs]
"""


def test_each_cause_is_named_and_no_verdict_changes(cli, suite, tmp_path):
    for name in ("random", "optimiser", "kernel"):
        models.good(suite / name)
    models.off_by(suite / "data", 1)
    models.off_by(suite / "fatal", 1)
    write_case(suite / "swapped", DOUBLE, ([X], [4 * X]), ([2 * X], [2 * X]))
    write_case(suite / "order", DOUBLE.replace("1,4", "4,1"), ([X.T], [2 * X.T[::-1]]))
    done = cli.validate(suite, env=plant(tmp_path / "fault", FAULTS))
    assert set(done.statuses.values()) == {"mismatch"}
    said = {case: done.result(case)["message"].partition(". Cause: ")[2] for case in done.statuses}
    assert said.pop("data").startswith("all providers agree with each other")
    assert said == {
        "random": "two runs on the same inputs differ, so it is non-deterministic",
        "optimiser": "it passes with graph optimisation off",
        "kernel": "the independent evaluator gives the stored answer, so suspect ONNX Runtime",
        "swapped": "its answers are those stored in test_data_set_1, so suspect the stored data",
        "order": "the same rows came in another order",
        "fatal": "",
    }
    assert "Cause" not in cli.validate(suite / "data", "--diagnose-budget", 0).out


@pytest.mark.no_gpu
def test_tf32_is_named_and_gets_a_rule_for_that_gpu_alone(cli, suite, tmp_path):
    env = FakeGpu(tmp_path / "gpu").env | {"FAKE_FAULT": "coarse-tf32"}
    done = cli.validate(models.good(suite), "--calibrate", "off", targets="cuda,tensorrt", env=env)
    assert [result["causes"] for result in done.data["results"]] == [
        [{"kind": "tf32", "text": "it passes with TF32 off", "optimisers": []}]
    ] * 2
    assert cli("tolerances", "propose", cli.folder, "--write").code == 0
    rules = ["--tolerances", "tolerance_overrides.json"]
    assert cli.validate(suite, *rules, targets="cuda,tensorrt", env=env).code == 0
    written = json.loads((cli.home / "tolerance_overrides.json").read_text())["rules"]
    assert [(rule["target"], rule["gpu"], rule["tf32"]) for rule in written] == [
        ("cuda", "sm86", True),
        ("tensorrt", "sm86", True),
    ]
    assert "It passes with TF32 off" in written[0]["reason"]


def explained(cli, *arguments, target="cpu", **options):
    done = cli("explain", *arguments, "-e", target, "--json", **options)
    found = json.loads(done.out)
    assert done.code == (found["cause"] != "none"), done.text
    return found


def test_a_faulty_node_is_found_and_cut_out_as_a_suite_that_still_fails(cli, suite):
    original = write_case(cli.home / "original", CHAIN) / "model.onnx"
    write_case(suite, CHAIN.replace("{3}", "{3.1}"))
    found = explained(cli, suite, "--against", original)
    assert (found["cause"], found["node"], found["op_type"], found["sub_model_nodes"]) == ("node", "c", "Mul", 1)
    assert [(step["error"] > 0, step["own_error"] > 0) for step in found["growth"]] == [
        (0, 0),
        (0, 0),
        (1, 1),
        (1, 0),
        (1, 0),
        (1, 0),
    ]
    (cli.home / "modeltests.toml").write_text("rtol = 1")
    assert "MISMATCH" in cli(program=shlex.split(found["reproduce"])).out
    (cli.home / "modeltests.toml").unlink()
    assert "first node that goes wrong is c (Mul)" in cli("explain", suite, "-e", "cpu", "--against", original).out
    assert explained(cli, suite)["cause"] == "none" and (cli.home / "explained/model.onnx").exists()
    assert cli("explain", suite, "-e", "cpu", "-o", original.parent).code == 2 and original.exists()


def test_rounding_that_accumulates_blames_no_node(cli, suite):
    squares = "\n".join(f"v{n + 1} = Mul(v{n}, v{n})" for n in range(10))
    model = "g (float[1,4] x) => (float[1,4] v10) <float[1] w = {%s}> { v0 = Mul(x, w) \n" + squares + " }"
    write_case(suite, model % "1.00001", ([np.ones_like(X)], []))
    found = explained(cli, suite, "--against", write_case(cli.home / "original", model % "1") / "model.onnx")
    assert (found["cause"], found["node"]) == ("rounding", "v7")


def test_a_fault_that_exposure_hides_is_found_by_bisection(cli, suite, tmp_path):
    fusion = """
        import onnx
        class Session(Base):
            def __init__(self, path, settings, **options):
                model = onnx.load(path)
                made = {name: node for node in model.graph.node for name in node.output}
                hidden = "b" in made and "b" not in [port.name for port in model.graph.output]
                if hidden and "c" in made and int(settings.graph_optimization_level):
                    made["c"].op_type = "Div"
                super().__init__(model.SerializeToString(), settings, **options)
    """
    found = explained(cli, write_case(suite, CHAIN), env=plant(tmp_path / "fault", fusion))
    assert (found["cause"], found["nodes"], found["sub_model_nodes"]) == ("fusion", ["b", "c"], 2)
    assert [node.op_type for node in onnx.load(cli.home / "explained/model.onnx").graph.node] == ["Sqrt", "Mul"]


def test_bad_stored_data_blames_no_node_and_a_choice_of_cases_is_refused(cli, suite):
    models.off_by(suite / "a", 1)
    models.good(suite / "b")
    assert (lambda found: (found["cause"], found["node"]))(explained(cli, suite, "-k", "a")) == ("data", None)
    assert "2 cases match" in cli("explain", suite, "-e", "cpu").err
