"""Planted faults, each in a real model on the real runtime."""

import shlex

import numpy as np
import pytest
from onnx import numpy_helper

from tests.support import models
from tests.support.command import Command
from tests.support.faults import plant
from tests.support.models import CLASSIFY, DOUBLE, TWO_OUTPUTS, X, write_case, write_rules


def replace_model(content):
    return lambda folder: (models.good(folder) / "model.onnx").write_bytes(content)


def data(model, outputs, inputs=(X,)):
    return lambda folder: write_case(folder, model, (inputs, outputs))


FAULTS = {
    "one-wrong-element": (data(DOUBLE, [np.float32([[2, 4, 6.1, 8]])]), "mismatch", "idx=2. 1 of 4 differ"),
    "wrong-class": (data(CLASSIFY, [np.array([1])]), "mismatch", "label: expected 1, got 3"),
    "nan": (data(DOUBLE, [2 * X], [X * np.float32("nan")]), "mismatch", "4 non-finite"),
    "wrong-shape": (data(DOUBLE, [2 * X[0]]), "mismatch", "shape mismatch, expected {4}, got {1,4}"),
    "wrong-type": (data(DOUBLE, [2 * X.astype(np.float64)]), "mismatch", "expected float64, got float32"),
    "model-lacks-output": (data(DOUBLE, [("y", 2 * X), ("z", X)]), "mismatch", "z: output count mismatch"),
    "only-stored-output-wrong": (data(TWO_OUTPUTS, [("y", X)]), "mismatch", "y: expected 4"),
    "only-unnamed-output-wrong": (data(TWO_OUTPUTS, [X]), "mismatch", "y: expected 4"),
    "last-set-wrong": (lambda f: write_case(f, DOUBLE, ([X], [2 * X]), ([X], [X])), "mismatch", "test_data_set_1"),
    "one-set-lacks-outputs": (lambda f: write_case(f, DOUBLE, ([X], [2 * X]), ([X], [])), "error", "no outputs"),
    "corrupt-model": (replace_model(b"\x08\xffnot a model"), "error", "model.onnx: not an ONNX model"),
    "empty-model": (replace_model(b""), "error", "model.onnx: not an ONNX model"),
    "lfs-model": (replace_model(b"version https://git-lfs.github.com/spec/v1"), "error", "git lfs pull"),
    "unknown-operator": (data(DOUBLE.replace("Add", "Nope"), [X]), "error", "model.onnx"),
    "wrong-input-shape": (data(DOUBLE, [X], [X.T]), "error", "test_data_set_0"),
    "lost-weights": (lambda f: (models.with_external_weights(f) / "weights.bin").unlink(), "error", "weights.bin"),
    "bad-config": (lambda f: (models.good(f) / "config.txt").write_text("tolerance"), "error", "config.txt: line 1"),
}


@pytest.fixture(scope="module")
def sweep(tmp_path_factory):
    home = tmp_path_factory.mktemp("sweep")
    for name, (plant_in, _, _) in FAULTS.items():
        plant_in(home / "suite" / name)
    models.good(home / "suite/z-good")
    return Command(home)("run", home / "suite", "-e", "cpu", "-t", 3)


@pytest.mark.xdist_group("sweep")
@pytest.mark.parametrize("name", FAULTS)
def test_a_planted_fault_gives_its_status_and_costs_one_result(sweep, name):
    _, status, words = FAULTS[name]
    result = sweep.result(name)
    assert (sweep.code, result["status"], result["timing"]) == (1, status, None)
    assert words in result["message"] and result["message"] in sweep.out
    assert result["message"] in (sweep.folder / result["log"]).read_text()
    assert sweep.result("z-good")["status"] == "pass"


def test_builtin_passes_with_no_weak_check(cli):
    done = cli("run", "-e", "cpu", "-t", 5)
    assert done.code == 0, done.text
    assert len(done.statuses) == 5
    for result in (each for each in done.data["results"] if "phase" not in each["variant"]):
        assert result["reference"] == ("independent" if result["case"] == "text-decoder" else "stored")
        assert not any(check["weak"] for check in result["outputs"])
        assert list(result["placement"]) == ["CPUExecutionProvider"]
        timing = result["timing"]
        assert timing["session_creation_ms"] > 0 and timing["first_inference_ms"] > 0
        assert 0 < timing["latency_ms"]["median"] <= timing["latency_ms"]["p90"] <= timing["latency_ms"]["p99"]
    assert not list(cli.scratch.iterdir())


def test_the_real_zoo_models_pass(cli, zoo):
    done = cli("run", zoo, "-e", "cpu", "-t", 3)
    assert done.code == 0, done.text
    assert done.statuses == dict.fromkeys(["mnist-8", "super-resolution-10", "version-RFB-320"], "pass")
    assert len(done.result("mnist-8")["outputs"]) == 3
    assert done.result("version-RFB-320")["reference"] == "independent"


def test_every_kind_of_value_passes_when_right_and_fails_when_wrong(cli, suite):
    words = np.array(["één", "two"], object)
    zipmap = (
        'g (float[1,2] x) => (seq(map(string, float)) y) { y = ai.onnx.ml.ZipMap <classlabels_strings=["a","b"]> (x) }'
    )
    vectorise = (
        'g (map(string, float) x) => (float[1,2] y) { y = ai.onnx.ml.DictVectorizer <string_vocabulary=["a","b"]> (x) }'
    )
    optional = "g (optional(float[1,4]) x) => (optional(float[1,4]) y) { y = Identity(x) }"

    def table(b):
        return {"a": np.float32(1), "b": np.float32(b)}

    sequence, some = numpy_helper.from_list, numpy_helper.from_optional
    kinds = {
        "strings": ("g (string[2] x) => (string[2] y) { y = Identity(x) }", words, words, words[::-1].copy()),
        "sequence": (
            "g (seq(float[1,4]) x) => (seq(float[1,4]) y) { y = Identity(x) }",
            *(sequence(items) for items in ([X, 2 * X], [X, 2 * X], [X, X])),
        ),
        "optional": (optional, some(X), some(X), some(None)),
        "empty-optional": (optional, some(None), some(None), some(X)),
        "map-out": (zipmap, np.float32([[1, 2]]), sequence([table(2)]), sequence([table(3)])),
        "map-in": (vectorise, numpy_helper.from_dict(table(2)), np.float32([[1, 2]]), np.float32([[2, 1]])),
    }
    expected = {}
    for name, (model, given, right, wrong) in kinds.items():
        write_case(suite / name / "right", model, ([given], [right]))
        write_case(suite / name / "wrong", model, ([given], [wrong]))
        write_case(suite / name / "seeded", model)
        expected |= {f"{name}/right": "pass", f"{name}/wrong": "mismatch", f"{name}/seeded": "pass"}
    models.with_external_weights(suite / "external")
    assert cli.validate(suite).statuses == expected | {"external": "pass"}


def test_the_reference_catches_a_faulty_optimiser(cli, suite, tmp_path):
    write_case(suite / "seeded")
    write_case(suite / "inputs-only", DOUBLE, ([X], []))
    fault = """
        class Session(Base):
            def run(self, *arguments):
                optimised = int(self.get_session_options().graph_optimization_level) > 0
                return [output + np.float32(optimised) for output in super().run(*arguments)]
    """
    assert set(cli.validate(suite).statuses.values()) == {"pass"}
    done = cli.validate(suite, env=plant(tmp_path / "fault", fault))
    assert [(result["status"], result["reference"]) for result in done.data["results"]] == [
        ("mismatch", "independent")
    ] * 2


def test_an_answer_that_goes_wrong_while_being_timed_has_no_latency(cli, suite, tmp_path):
    fault = """
        class Session(Base):
            def run(self, *arguments):
                self.calls += 1
                return [output + np.float32(self.calls > 3) for output in super().run(*arguments)]
    """
    done = cli("run", models.good(suite), "-e", "cpu", "-t", 5, env=plant(tmp_path / "fault", fault))
    assert (done.code, done.statuses, done.result("suite")["timing"]) == (1, {"suite": "mismatch"}, None)


def test_weak_checks_are_counted_and_can_fail(cli, suite):
    write_case(suite / "zeros", DOUBLE, ([0 * X], [0 * X]))
    write_case(suite / "nan", "g (float[1,4] x) => (float[1,4] y) { z = Sub(x, x) \n y = Div(z, z) }")
    write_case(suite / "half", DOUBLE, ([0 * X], [0 * X]), ([X], [2 * X]))
    done = cli.validate(suite)
    assert (done.code, done.statuses) == (4, {"nan": "unchecked", "half": "pass", "zeros": "pass"})
    assert "1 weak check" in done.out
    done = cli.validate(suite, "--fail-weak")
    assert (done.code, done.statuses) == (1, {"nan": "error", "half": "pass", "zeros": "error"})


@pytest.mark.parametrize(
    ("share", "rule", "status", "code"),
    [
        (0.05, {"rtol": 0.1}, "pass", 0),
        (0.05, {"rtol": 0.1, "gpu": "sm>=10"}, "mismatch", 1),
        (0.05, {"rtol": 0.1, "output": "other"}, "mismatch", 1),
        (0.05, {"rtol": 0.1, "opset": 17, "onnxruntime": ">=1.17", "output": "y"}, "pass", 0),
        (0.05, {"action": "skip"}, "skipped", 5),
        (0.05, {"action": "xfail"}, "xfail", 5),
        (0.05, {"action": "xfail", "expect": "error"}, "mismatch", 1),
        (0, {"action": "xfail"}, "xpass", 1),
        (0, {"action": "xfail", "strict": False}, "xpass", 0),
    ],
)
def test_rules_decide_the_status(cli, suite, share, rule, status, code):
    done = cli.validate(models.off_by(suite, share), "--skips", write_rules(cli.home / "rules.json", rule))
    assert (done.statuses, done.code) == ({"suite": status}, code)
    if status != "mismatch":
        assert [applied["reason"] for applied in done.result("suite")["rules"]] == ["a test"]


def test_an_expected_mismatch_does_not_excuse_an_error(cli, suite):
    replace_model(b"junk")(suite)
    done = cli.validate(suite, "--skips", write_rules(cli.home / "rules.json", {"action": "xfail"}))
    assert (done.statuses, done.code) == ({"suite": "error"}, 1)


def test_nothing_found_or_matched_exits_5(cli, suite):
    assert cli.validate(suite).code == 5
    done = cli.validate(models.good(suite), "--opset", "7")
    assert done.code == 5 and "NOTHING WAS SHOWN TO WORK" in done.out


def test_the_printed_command_reproduces_just_that_failure(cli, suite):
    name = "-odd [1] 'name' $(x)*"
    models.off_by(suite / name, 0.0001)
    models.good(suite / f"{name}-other")
    first = cli.validate(suite, "--tolerances", write_rules(cli.home / "tight.json", {"atol": 0, "rtol": 0}))
    command = first.result(name)["reproduce"]
    assert command in first.out
    again = cli(program=shlex.split(command))
    assert len(first.statuses) == 2
    again.folder /= "rerun"
    assert (again.code, again.statuses) == (1, {name: "mismatch"})


def test_one_suites_passes_do_not_hide_an_empty_suite(cli, suite, tmp_path):
    (tmp_path / "unmounted").mkdir()
    done = cli.validate(models.good(suite), tmp_path / "unmounted", "-k", "suite")
    assert (done.code, done.statuses) == (1, {"suite": "pass", "unmounted": "error"})


def test_an_expected_error_does_not_excuse_a_missing_model(cli, suite):
    (models.good(suite) / "model.onnx").unlink()
    rules = write_rules(cli.home / "rules.json", {"action": "xfail", "expect": "error"})
    assert cli.validate(suite, "--skips", rules).statuses == {"suite": "error"}


def test_whole_rows_may_come_in_any_order_only_where_a_rule_says_so(cli, suite):
    detector = """g (float[1,3,4] b, int64[1,3] l, float[1,3] s)
        => (float[1,3,4] box, int64[1,3] label, float[1,3] score)
        { box = Identity(b) \n label = Identity(l) \n score = Identity(s) }"""
    rows = [np.arange(12, dtype=np.float32).reshape(1, 3, 4), np.array([[7, 1, 63]]), np.float32([[0.9, 0.5, 0.5]])]
    swapped = [column[:, [0, 2, 1]] for column in rows]
    write_case(suite / "rows", detector, (rows, swapped))
    write_case(suite / "labels", detector, (rows, [rows[0], swapped[1], rows[2]]))
    assert cli.validate(suite).statuses == {"labels": "mismatch", "rows": "mismatch"}
    rules = write_rules(cli.home / "rules.json", {"compare": "rows"})
    assert cli.validate(suite, "--tolerances", rules).statuses == {"labels": "mismatch", "rows": "pass"}
