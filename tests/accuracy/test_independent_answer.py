"""The independent answer as the default reference: in a run, in `record` and in the gates."""

import json
import sys

from tests.gate.test_qualify import qualify
from tests.support import models
from tests.support.builds import build_with
from tests.support.faults import plant
from tests.support.networks import network

CLASSIFIER = "g (float[8,64] x) => (float[8,64] y) { a = MatMul(x, w0) \n [choose] p = Softmax(a) \n y = Log(p) }"
# Each step doubles the last one's rounding, until no two implementations agree.
CHAOTIC = (
    "g (float[8,64] x) => (float[8,64] y) <float gain = {{9}}> {{ t0 = Identity(x) \n {} \n y = Neg(t12) }}".format(
        "\n".join(f"m{n} = MatMul(t{n}, w0) \n g{n} = Mul(m{n}, gain) \n t{n + 1} = Sin(g{n})" for n in range(12))
    )
)
# Its Softmax takes the wrong axis, with or without optimisation.
WRONG_SOFTMAX = """
    import onnx

    class Session(Base):
        def __init__(self, path, settings, **options):
            model = onnx.load(path)
            for node in (each for each in model.graph.node if each.op_type == "Softmax"):
                node.attribute.append(onnx.helper.make_attribute("axis", 0))
                onnx.save(model, path := os.path.abspath(f"faulty-{os.getpid()}.onnx"))
            super().__init__(path, settings, **options)
"""
NO_EVALUATOR = """
    sys.modules["onnx.reference"] = None
    Session = Base
"""


def test_a_wrong_kernel_is_named_is_not_recorded_and_is_no_worse_than_it_was(cli, suite, tmp_path):
    models.write_case(suite, network(CLASSIFIER))
    wrong = plant(tmp_path / "fault", WRONG_SOFTMAX)
    result = cli.validate(suite, env=wrong).result("suite")
    assert (result["status"], result["reference"], result["covered"]["nodes"]) == ("mismatch", "independent", 3)
    assert "node 'choose' (Softmax) is wrong" in result["message"] and result["causes"][0]["kind"] == "kernel"
    done = cli("record", suite, env=wrong)
    assert done.code == 1 and "node 'choose'" in done.err and not list(suite.glob("test_data*"))

    old = cli.validate(suite, env=wrong).data  # as a release wrote it that compared the CPU provider with itself
    old["results"][0] |= {"status": "pass", "reference": "cpu", "covered": None, "nodes": None, "causes": []}
    for check in old["results"][0]["outputs"]:
        check["message"] = ""
    (cli.home / "old").mkdir()
    (cli.home / "old/results.json").write_text(json.dumps(old))
    for env, kinds in ((wrong, ["still failing"]), ({}, [])):
        changes = cli.validate(suite, "--baseline", "old", env=env).data["baseline"]["changes"]
        assert [each["kind"] for each in changes] == kinds


def test_qualify_says_which_build_is_right(cli, suite, tmp_path):
    models.write_case(suite, network(CLASSIFIER))
    right, wrong = sys.executable, build_with(tmp_path / "wrong", WRONG_SOFTMAX)
    for base, new, code, said in (
        (wrong, right, 0, "the new build gives the independent answer"),
        (right, wrong, 1, "the base build gives the independent answer"),
        (wrong, wrong, 0, "both builds give the same outputs"),
    ):
        done, changes = qualify(cli, suite, base, new, "--mode", "validate", "--diagnose-budget=0")
        assert done.code == code and said in str(changes["suite"]), done.text


def test_sound_models_pass_and_their_answers_are_cached_within_the_limit(cli, suite, tmp_path):
    models.write_case(suite / "chaotic", network(CHAOTIC))
    models.write_case(suite / "zeros", "g (float[1,4] x) => (float[1,4] y) { y = Sub(x, x) }")
    models.write_case(
        suite / "random", "g (float[1,4] x) => (float[1,4] y) { n = RandomUniformLike(x) \n y = Add(x, n) }"
    )
    expected = {"chaotic": "independent", "zeros": "independent", "random": "cpu"}
    broken = plant(tmp_path / "fault", NO_EVALUATOR)
    done = cli.validate(suite)
    assert done.code == 0 and {each["case"]: each["reference"] for each in done.data["results"]} == expected
    assert "not calibrated" not in done.out
    cached = cli.validate(suite, "-k", "chaotic", env=broken).result("chaotic")
    whole = {"nodes": 38, "total": 38, "left": {}, "problem": "", "unexplained": False}
    assert (cached["status"], cached["covered"]) == ("pass", whole)

    done = cli.validate(models.write_case(suite / "new"), env=broken | {"MODELTESTS_CACHE_LIMIT_GB": 0})
    assert (done.code, done.result("new")["reference"]) == (0, "cpu") and "0 of 1 node computed" in done.out
    assert not list(cli.home.glob("cache/modeltests/answers/*"))


def test_a_disagreement_that_the_nodes_had_no_time_to_settle_is_unchecked(cli, suite, tmp_path):
    fault = """
    class Session(Base):
        def run(self, names, feeds):
            from modeltests.accuracy.nodes import task

            task.BUDGET_S = 0.0
            return [each if self.is_probe else each * np.float32(1.5) for each in super().run(names, feeds)]
    """
    done = cli.validate(models.write_case(suite), env=plant(tmp_path / "fault", fault))
    assert done.code == 4 and "contradicts the independent answer" in done.out, done.text
    later = cli.validate(suite, env=plant(tmp_path / "same", fault.replace("task.BUDGET_S = 0.0", "")))
    assert later.statuses == {"suite": "mismatch"}, later.text
