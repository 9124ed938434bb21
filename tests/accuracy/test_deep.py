"""`--deep`: the check of each node."""

import numpy as np
import pytest

from modeltests.accuracy.nodes import checker, walk
from modeltests.accuracy.nodes.task import check_nodes
from modeltests.backends.registry import TARGETS
from modeltests.backends.session import SessionRequest
from modeltests.results.calibration import PRECISIONS
from modeltests.results.tolerances import Tolerances
from modeltests.worker.tasks import Check, CheckNodes, Reference
from tests.support import models
from tests.support.fake_gpu import FakeGpu
from tests.support.faults import plant
from tests.support.networks import drawn, network, write_network, wrong_weight

# The second product adds so little to the output that a fault in it hides in the first one's rounding.
FAINT = """g (float[8,64] x) => (float[8,64] y) <float faint = {1e-6}> {
    [strong] a = MatMul(x, w0) \n [weak] b = MatMul(x, w1) \n c = Mul(b, faint) \n y = Add(a, c) }"""


def test_a_fault_that_the_outputs_hide_is_named_with_its_node(cli, suite, tmp_path):
    write_network(suite, FAINT)
    env = wrong_weight(tmp_path / "fault", "w1", 1.01)
    assert cli.validate(suite, "--calibrate", "on", env=env).code == 0
    assert cli.validate(suite, "--deep").result("suite")["nodes"]["checked"] == 4
    result = cli.validate(suite, "--deep", env=env).result("suite")
    assert result["status"] == "mismatch" and "node 'weak' (MatMul) is wrong for its inputs" in result["message"]
    assert [each["node"] for each in result["nodes"]["wrong"]] == ["weak"] and "--deep" in result["reproduce"]
    assert "goes wrong is weak (MatMul)" in cli("explain", suite, "-e", "cpu", "--deep", env=env).out


def test_a_fault_that_exposing_tensors_undoes_is_still_caught_by_the_outputs(cli, suite, tmp_path):
    fused = """
        class Session(Base):
            def run(self, names, inputs):
                outputs = super().run(names, inputs)
                return [outputs[0] + 1] if self.path.endswith("model.onnx") else outputs
    """
    result = cli.validate(write_network(suite, FAINT), "--deep", env=plant(tmp_path / "fault", fused)).result("suite")
    assert (result["status"], result["nodes"]["wrong"]) == ("mismatch", [])


def test_a_model_whose_nodes_cannot_be_checked_is_unchecked(cli, suite, tmp_path):
    refusing = """
        class Session(Base):
            def __init__(self, path, settings, **options):
                if "/cut-" in path:
                    raise RuntimeError("no such kernel")
                super().__init__(path, settings, **options)
    """
    done = cli.validate(write_network(suite), "--deep", env=plant(tmp_path / "fault", refusing))
    assert done.code == 4 and "no such kernel" in done.result("suite")["message"]


@pytest.mark.parametrize("name", ["builtin", pytest.param("zoo", marks=pytest.mark.slow)])
def test_sound_models_raise_no_alarm(cli, request, name):
    done = cli.validate(request.getfixturevalue(name) if name == "zoo" else name, "--deep", "--calibrate", "on")
    assert done.code == 0, done.text
    assert all(each["nodes"]["checked"] and not each["not_calibrated"] for each in done.data["results"])


def test_only_a_stretch_of_tensors_is_held_at_a_time(tmp_path, monkeypatch):
    chain = "\n".join(f"t{number + 1} = Tanh(t{number})" for number in range(60))
    case = models.write_case(tmp_path, f"g (float[8,64] t0) => (float[8,64] t60) {{ {chain} }}")
    x, held = drawn(0, 8, 64), []
    monkeypatch.setattr(walk, "STRETCH_BYTES", 4 * x.nbytes)
    judge = checker.judge_nodes
    monkeypatch.setattr(checker, "judge_nodes", lambda *args: held.append(len(args[2]) + len(args[3])) or judge(*args))
    request = SessionRequest(case / "model.onnx", TARGETS["cpu"], tmp_path)
    findings = list(checker.NodeChecker(request, PRECISIONS["fp32"]).findings({"t0": x}))
    assert [each.tensor for each in findings if not each.message] == [f"t{number + 1}" for number in range(60)]
    assert max(held[1:]) == 6


def test_a_node_that_refuses_a_shaken_input_does_not_excuse_its_neighbours(cli, suite, tmp_path):
    text = """g (float[8,64] x, float[2] scales) => (float[8,?] y) <float faint = {1e-9}> {
        [weak] b = MatMul(x, w1) \n c = Mul(b, faint) \n y = Resize <mode = "linear"> (c, "", scales) }"""
    models.write_case(suite, network(text), ([drawn(0, 8, 64), np.float32([1, 1.3])], []))
    result = cli.validate(suite, "--deep", env=wrong_weight(tmp_path / "fault", "w1", -3)).result("suite")
    assert [each["node"] for each in result["nodes"]["wrong"]] == ["weak"]


def test_a_branch_may_name_its_output_as_the_graph_does(cli, suite):
    text = """g (bool on, float[1,4] x) => (float[1,4] y) {
        y = If (on) <then_branch = a () => (float[1,4] y) { y = Exp(x) },
                     else_branch = b () => (float[1,4] y) { y = Neg(x) }> }"""
    nodes = cli.validate(models.write_case(suite, text), "--deep").result("suite")["nodes"]
    assert (nodes["checked"], nodes["problem"]) == (1, "")


def test_a_random_node_is_not_counted_as_checked(cli, suite, tmp_path):
    reseeded = """
        class Session(Base):
            def __init__(self, path, settings, **options):
                onnxruntime.set_seed(len(path))
                super().__init__(path, settings, **options)
    """
    text = "g (float[1,4] x) => (float[1,4] y) { [noise] n = RandomUniformLike <high = 1e-5> (x) \n y = Add(x, n) }"
    done = cli.validate(
        models.write_case(suite, text, ([models.X], [models.X])), "--deep", env=plant(tmp_path / "seed", reseeded)
    )
    assert done.result("suite")["nodes"]["checked"] == 1 and "1 node could not be judged, such as 'noise'" in done.out


@pytest.mark.parametrize(("budget_s", "problem"), [(600, ""), (0, "there was time for only 1 of its 6 data sets")])
def test_data_sets_that_there_is_no_time_for_are_reported(tmp_path, budget_s, problem):
    case = models.write_case(tmp_path, models.DOUBLE, *[([models.X], [2 * models.X])] * 6)
    check = Check(Reference(tuple(case.glob("test_data*")), "stored"), Tolerances())
    task = CheckNodes(SessionRequest(case / "model.onnx", TARGETS["cpu"], case), check, PRECISIONS["fp32"], budget_s)
    assert check_nodes(task, len).problem.split(".")[0] == problem


@pytest.mark.no_gpu
def test_each_stretch_is_built_for_a_provider_that_compiles(cli, suite, tmp_path):
    done = cli.validate(
        write_network(suite), "--deep", targets="tensorrt,tensorrt-fp16", env=FakeGpu(tmp_path / "gpu").env
    )
    assert [(each["status"], each["nodes"]["checked"]) for each in done.data["results"]] == [("pass", 4)] * 2, done.text
