"""Calibrated bounds, through the command. The GPU is the fake one, so test_gpu_calibration.py has the real rounding."""

import json
import subprocess
import sys
import zipfile

import numpy as np
import onnx
import pytest

from modeltests.worker.fp16 import convert
from tests.support import models
from tests.support.fake_gpu import FakeGpu
from tests.support.faults import plant
from tests.support.networks import CANCELLING, SMALL, drawn, network, write_network, wrong_weight

RANDOM = "g (float[1,4] x) => (float[1,4] y) { noise = RandomUniformLike <high = 1e-5> (x) \n y = Add(x, noise) }"


def scaled(factor):
    return lambda y: y * np.float32(factor)


@pytest.fixture
def gpu(tmp_path):
    return FakeGpu(tmp_path / "gpu")


def test_a_fault_that_the_fixed_tolerance_passes_is_caught(cli, suite, gpu):
    write_network(suite / "sound")
    write_network(suite / "wrong", change=scaled(1.05))
    fixed = cli.validate(suite, "--calibrate", "off", targets="cuda-fp16", env=gpu.env)
    assert set(fixed.statuses.values()) == {"unchecked"} and not fixed.result("sound")["outputs"][0]["rounding"]
    done = cli.validate(suite, targets="cuda-fp16", env=gpu.env)
    assert done.statuses == {"sound": "pass", "wrong": "mismatch"}
    assert (
        done.result("sound")["outputs"][0]["rounding"]["ratio"]
        < 3
        < done.result("wrong")["outputs"][0]["rounding"]["ratio"]
    )
    for report in ("junit.xml", "summary.md", "report.html"):
        assert "times what FP16 rounding explains" in (cli.folder / report).read_text()
    assert "tolerance_overrides.json" not in done.text


@pytest.mark.parametrize(("target", "status"), [("cuda", "mismatch"), ("tensorrt", "pass"), ("cpu", "pass")])
def test_auto_decides_only_where_rounding_has_been_measured(cli, suite, gpu, target, status):
    write_network(suite, SMALL.replace("0.002", "0.05"), scaled(1.007))
    assert cli.validate(suite, targets=target, env=gpu.env).statuses == {"suite": status}
    assert cli.validate(suite, "--calibrate", "on", targets=target, env=gpu.env).statuses == {"suite": "mismatch"}


def test_what_a_user_sets_wins_and_list_shows_which_applies(cli, suite, gpu):
    for name in ("plain", "ruled", "configured", "off"):
        write_network(suite / name, change=scaled(1.05))
    (suite / "configured/config.txt").write_text("per_sample_tolerance: 0.01")
    rules = [{"case": "ruled", "gpu": "A10", "atol": 0.01}, {"case": "off", "calibrate": "off"}]
    flags = [suite, "--tolerances", models.write_rules(cli.home / "rules.json", *rules)]
    done = cli.validate(*flags, targets="cuda", env=gpu.env)
    assert [case for case, status in done.statuses.items() if status == "mismatch"] == ["plain"]
    rows = json.loads(cli("list", *flags, "-e", "cuda", "--json", env=gpu.env).out)
    assert {row["case"]: row["tolerance"] for row in rows if row["tolerance"] != "fixed"} == {"plain": "calibrated"}
    assert [row["case"] for row in rows if "TF32" in row["reason"]] == []
    assert cli.validate(suite / "plain", "--atol", 0.01, targets="cuda", env=gpu.env).code == 0


def test_in_fp32_rounding_excuses_only_a_case_with_no_stored_outputs_and_warns(cli, suite, tmp_path):
    write_network(suite / "stored", CANCELLING)
    models.write_case(suite / "bare", network(CANCELLING), ([drawn(0, 8, 64)], []))
    last_bits = """
        class Session(Base):
            def __init__(self, path, settings, **options):
                self.optimised = settings.graph_optimization_level != onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
                super().__init__(path, settings, **options)

            def run(self, names, inputs):
                error = float(os.environ["ERROR"]) * (self.optimised and not self.is_probe)
                return [y + np.float32(error) for y in super().run(names, inputs)]
    """
    env = plant(tmp_path / "fault", last_bits)
    done = cli.validate(suite, env=env | {"ERROR": 0.01})
    assert done.statuses == {"bare": "pass", "stored": "mismatch"}
    assert "outside its fixed tolerance, but passes: the error is" in done.result("bare")["warnings"][0]
    assert cli.validate(suite, env=env | {"ERROR": 1}).statuses == {"bare": "mismatch", "stored": "mismatch"}


def test_a_model_that_cannot_be_emulated_has_the_fixed_tolerance_and_the_verdict_says_so(cli, suite):
    models.write_case(suite / "near", RANDOM, ([models.X], [models.X]))
    models.write_case(suite / "far", RANDOM, ([models.X], [models.X + 1]))
    done = cli.validate(suite, "--calibrate", "on")
    assert done.statuses == {"near": "pass", "far": "mismatch"} and "1 not calibrated" in done.out
    assert "change from run to run" in done.result("near")["not_calibrated"]


def test_the_nodes_stand_in_for_a_check_that_rounding_swamps(cli, suite, gpu, tmp_path):
    write_network(suite, swamped := CANCELLING.replace("0.05", "0.0005"))
    result = cli.validate(suite, "--fail-weak", targets="cuda", env=gpu.env).result("suite")
    (check,) = result["outputs"]
    assert (result["status"], result["nodes"]["checked"], check["weak"]) == ("pass", 5, False)
    assert check["rounding"]["weak"] and "5 nodes were checked" in check["note"]
    write_network(suite, swamped, scaled(0.5))
    done = cli.validate(suite, targets="cuda", env=gpu.env)
    assert done.code == 4 and "the CPU provider does not give its stored outputs" in done.out


def test_a_wrong_node_behind_a_bound_that_proves_nothing_is_caught_with_no_flag(cli, suite, tmp_path):
    models.write_case(suite, network(CANCELLING.replace("0.05", "0.000001")), ([drawn(0, 8, 64)], []))
    done = cli.validate(suite, env=wrong_weight(tmp_path / "fault", "scale", 1.05))
    assert done.statuses == {"suite": "mismatch"} and "node 'y' (Mul) is wrong" in done.out


def test_a_label_may_differ_only_at_a_near_tie(cli, suite, gpu):
    text = (
        "g (float[40,4] x) => (int64[40] y) <float k = {1.1}> { s = Mul(x, k) \n y = ArgMax <axis=1, keepdims=0> (s) }"
    )
    x = np.tile(np.float32([0.1, 0.7, 0.3, 0.2]), (40, 1))
    x[0, 2] = 0.69999
    for name, place, label in (("tie", 0, 2), ("other-label", 0, 3), ("other-row", 1, 2)):
        models.write_case(suite / name, text, ([x], [np.where(np.arange(40) == place, label, 1)]))
    done = cli.validate(suite, targets="cuda-fp16", env=gpu.env)
    assert done.statuses == {"tie": "pass", "other-label": "mismatch", "other-row": "mismatch"}
    assert "1 of 40 differ at near ties" in done.result("tie")["outputs"][0]["note"]


def test_rows_in_any_order_are_held_to_the_calibrated_bound(cli, suite, gpu):
    write_network(suite / "sound", change=lambda y: y[::-1].copy())
    write_network(suite / "wrong", change=lambda y: y[::-1] * np.float32(1.2))
    rules = models.write_rules(cli.home / "rules.json", {"compare": "rows"})
    done = cli.validate(suite, "--tolerances", rules, targets="cuda-fp16", env=gpu.env)
    assert done.statuses == {"sound": "pass", "wrong": "mismatch"}


def test_a_calibration_is_cached_by_content_and_a_damaged_one_is_made_again(cli, suite, tmp_path):
    counting = """
        class Session(Base):
            def __init__(self, path, settings, **options):
                if path.endswith("emulated.onnx"):
                    print(file=open(os.environ["COUNT"], "a"), flush=True)
                super().__init__(path, settings, **options)
    """
    env = plant(tmp_path / "count", counting) | {"COUNT": (count := tmp_path / "emulations")}

    def emulations():
        assert cli.validate(suite, "--calibrate", "on", env=env).code == 0
        return count.read_text().count("\n")

    write_network(suite / "first")
    assert emulations() == 1
    (suite / "first").rename(suite / "moved")
    assert emulations() == 1
    (cached,) = cli.home.glob("cache/*/calibrations/*/*.json")
    cached.write_text("{")
    assert emulations() == 2
    write_network(suite / "moved", SMALL.replace("0.002", "0.003"))
    assert emulations() == 3


def test_predict_gives_each_outputs_error_and_names_those_that_overflow(cli, suite):
    write_network(suite / "small")
    kept = write_network(suite / "kept", CANCELLING.replace("0.05", "50"))
    convert(kept / "model.onnx", cli.home / "port.onnx")
    write_network(suite / "large", CANCELLING.replace("0.05", "50"))
    onnx.save(onnx.load(cli.home / "port.onnx"), suite / "large/model.onnx")
    rows = {
        precision: {
            row["case"]: row
            for row in json.loads(cli("tolerances", "predict", suite, "--precision", precision, "--json").out)
        }
        for precision in ("fp32", "fp16")
    }
    assert (
        0
        < 50 * rows["fp32"]["small"]["rms_error"]
        < rows["fp16"]["small"]["rms_error"]
        < rows["fp16"]["small"]["max_error"]
        < 1e-5
    )
    assert [(name, case) for name in rows for case, row in rows[name].items() if row["overflows"]] == [
        ("fp16", "large")
    ]
    models.write_case(suite / "random", RANDOM)
    done = cli("tolerances", "predict", suite, "--precision", "fp16")
    assert done.code == 1 and "random cannot be emulated" in done.err and "overflow" in done.out


def test_propose_offers_a_tolerance_only_for_what_rounding_explains(cli, suite):
    write_network(suite / "rounding", CANCELLING, change=lambda y: y + np.float32(0.01))
    write_network(suite / "fault", CANCELLING, change=lambda y: y + np.float32(2))
    assert set(cli.validate(suite).statuses.values()) == {"mismatch"}
    shown = cli("tolerances", "propose", cli.folder).out
    (refusal,) = (line for line in shown.splitlines() if line.startswith("Refused"))
    assert '"case": "rounding"' in shown and refusal.startswith("Refused: fault") and "rounding explains" in refusal


def test_audit_lists_a_rule_that_calibration_makes_needless(cli, suite, gpu):
    write_network(suite / "needless")
    write_network(suite / "needed", SMALL.replace("0.002", "1"), change=scaled(1.05))
    rules = models.write_rules(
        cli.home / "rules.json", *({"case": case, "rtol": 0.1} for case in ("needless", "needed"))
    )
    assert cli.validate(suite, "--tolerances", rules, targets="cuda", env=gpu.env).code == 0
    found = json.loads(cli("tolerances", "audit", cli.folder, "--json").out)
    assert [(each["source"][-3:], each["kind"]) for each in found] == [("[0]", "needless")]


def test_explain_and_a_bundle_judge_by_the_bound_that_failed(cli, suite, tmp_path):
    write_network(suite)
    env = wrong_weight(tmp_path / "fault", "w1", 1.02)
    assert cli.validate(suite, "--calibrate", "on", env=env).code == 1
    explained = cli("explain", suite, "-e", "cpu", "--calibrate", "on", env=env)
    assert "The first node that goes wrong is second (MatMul)" in explained.out, explained.text

    write_network(suite, change=scaled(1.02))
    assert cli.validate(suite, "--calibrate", "on").code == 1
    assert cli("bundle", cli.folder, "-o", "failure.zip").code == 0
    zipfile.ZipFile(cli.home / "failure.zip").extractall(tmp_path / "bundle")
    (script,) = (tmp_path / "bundle").rglob("repro.py")
    shown = subprocess.run([sys.executable, script], capture_output=True, text=True)
    assert (shown.returncode, shown.stderr) == (1, ""), shown.stdout


def test_the_history_charts_the_ratio(cli, suite):
    write_network(suite)
    for _ in range(2):
        cli.validate(suite, "--calibrate", "on")
        assert cli("post", cli.folder, "--db", cli.home / "history.db").code == 0
    assert cli("dashboard", "--db", cli.home / "history.db", "-o", cli.home / "site").code == 0
    assert any("Error over what rounding explains" in page.read_text() for page in (cli.home / "site").rglob("*.html"))


def test_a_table_allows_for_its_stored_outputs_and_is_weak_if_its_bound_is_wide(cli, suite, gpu):
    write_network(suite / "stored", "g (float[8,64] x) => (float[8,64] y) { y = Exp(x) }", scaled(1.0002))
    write_network(suite / "wide", SMALL.replace("0.002", "25"))
    rules = models.write_rules(cli.home / "rules.json", {"compare": "rows"})
    done = cli.validate(suite, "--tolerances", rules, targets="cuda", env=gpu.env)
    assert [(each["status"], each["outputs"][0]["rounding"]["weak"]) for each in done.data["results"]] == [
        ("pass", False),
        ("pass", True),
    ]


def test_the_rerun_that_excuses_one_output_does_not_erase_a_nan_in_another(cli, suite, tmp_path):
    text = CANCELLING.replace("y)", "y, float[8,64] d)", 1)
    models.write_case(suite, network(text), ([drawn(0, 8, 64)], []))
    once = """
        class Session(Base):
            def __init__(self, path, settings, **options):
                self.optimised = settings.graph_optimization_level != onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
                super().__init__(path, settings, **options)

            def run(self, names, inputs):
                outputs = super().run(names, inputs)
                if self.optimised and not self.is_probe:
                    outputs[0] += np.float32(0.01)
                    if not os.path.exists(os.environ["SEEN"]):
                        os.mkdir(os.environ["SEEN"])
                        outputs[1][:] = np.nan
                return outputs
    """
    env = plant(tmp_path / "fault", once) | {"SEEN": tmp_path / "seen"}
    assert [cli.validate(suite, "--isolate", env=env).code for _ in range(2)] == [1, 0]


def test_an_error_that_only_the_overall_bound_sees_is_not_blamed_on_the_order_of_rows(cli, suite, gpu):
    write_network(suite / "shifted", CANCELLING, lambda y: y + np.float32(8))
    write_network(suite / "reversed", change=lambda y: y[::-1].copy())
    done = cli.validate(suite, targets="cuda", env=gpu.env)
    assert "too large as a whole" in done.result("shifted")["message"]
    assert [each["case"] for each in done.data["results"] if "another order" in each["message"]] == ["reversed"]


def test_a_precision_that_an_option_asks_for_is_the_one_emulated(cli, suite, gpu):
    done = cli.validate(write_network(suite), "--option", "tensorrt:trt_bf16_enable=1", targets="tensorrt", env=gpu.env)
    assert done.result("suite")["outputs"][0]["rounding"]["precision"] == "BF16"


@pytest.mark.network
@pytest.mark.slow
def test_stock_int8_minilm_passes_with_no_rule_and_fails_with_a_fault(cli, tmp_path):
    done = cli.validate("huggingface", "-k", "*int8")
    assert (done.code, done.result("all-MiniLM-L6-v2-int8")["rules"]) == (0, []), done.text
    flags, scale = ["huggingface", "-k", "*int8", "--diagnose-budget", 0], "onnx::MatMul_836_scale"
    done = cli.validate(*flags, env=wrong_weight(tmp_path / "large", scale, 3))
    assert done.code == 1 and "times what FP32 rounding explains" in done.out
    done = cli.validate(*flags, "--deep", env=wrong_weight(tmp_path / "small", scale, 1.01))
    assert done.code == 1 and "node '/encoder/layer.3/attention/output/dense/MatMul" in done.out


def test_a_fill_that_fp16_clamps_is_neither_a_mismatch_nor_an_overflow(cli, suite, gpu):
    text = """g (float[8,64] x) => (float[8,64] y) <float zero = {0}, float fill = {-1e9}> {
        kept = Greater(x, zero) \n p = MatMul(x, w0) \n y = Where(kept, p, fill) }"""
    assert cli.validate(write_network(suite, text), targets="cuda-fp16", env=gpu.env).code == 0
    assert not json.loads(cli("tolerances", "predict", suite, "--precision", "fp16", "--json").out)[0]["overflows"]
