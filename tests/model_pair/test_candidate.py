"""`qualify` on two models, from the command line and from Python."""

import json

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

import modeltests
from modeltests.model_pair.options import settings_for
from tests.support import models
from tests.support.fake_gpu import FakeGpu
from tests.support.faults import plant

RANDOM = np.random.default_rng(0)
WEIGHTS = {"w1": RANDOM.normal(size=(8, 16)), "w2": RANDOM.normal(size=(16, 16)), "w3": RANDOM.normal(size=(16, 10))}
X = RANDOM.normal(size=(400, 8)).astype(np.float32)
LABELS = (np.maximum(X @ WEIGHTS["w1"], 0) @ WEIGHTS["w2"] @ WEIGHTS["w3"]).argmax(1)
LAYERS = "a = MatMul({x}, w1) \n b = Relu(a) \n c = MatMul(b, w2) \n {y} = MatMul(c, w3)"
UNTIMED = ("--mode", "validate")


def save(path, body=LAYERS, x="x", y="y", dtype=np.float32, **weights):
    kind = "float16" if dtype is np.float16 else "float"
    model = models.parse(f"g ({kind}[n,8] {x}) => ({kind}[n,10] {y}) {{ {body.format(x=x, y=y)} }}")
    model.graph.initializer.extend(numpy_helper.from_array(v.astype(dtype), k) for k, v in (WEIGHTS | weights).items())
    onnx.save(model, path)
    return path


@pytest.fixture
def home(cli, monkeypatch):
    monkeypatch.setenv("MODELTESTS_LOCKS", cli.env["MODELTESTS_LOCKS"])
    save(cli.home / "base.onnx")
    save(cli.home / "new.onnx")
    np.savez_compressed(cli.home / "samples.npz", x=X, labels=LABELS)
    return cli.home


def qualify(cli, *more, samples=("--samples", "samples.npz"), **options):
    done = cli("qualify", "--base", "base.onnx", "--new", "new.onnx", *samples, *more, **options)
    path = cli.home / "qualify/qualify.json"
    found = json.loads(path.read_text(), parse_constant=pytest.fail) if path.exists() else None
    assert found is None or found["go"] == (done.code == 0)
    return done, found


def test_an_fp16_port_with_other_names_is_a_go(cli, home):
    save(home / "new.onnx", x="half_in", y="half_out", dtype=np.float16)
    required = ("--require", "cosine>=0.999", "--require=relative_accuracy>=95%")
    done, found = with_fault(cli, "slow", "new.onnx", *required, "--json")
    assert found["new"]["emulated"] and found["metrics"]["speedup"]["value"] < 0.5  # so the real file was timed
    assert (done.code, found["samples"], json.loads(done.out)) == (0, 400, found), done.text
    assert {"top1_agreement", "accuracy", "psnr", "speedup"} < found["metrics"].keys()
    assert all(each["low"] <= each["value"] <= each["high"] for each in found["metrics"].values())
    assert 50 < found["metrics"]["psnr"]["value"] < 100 and "by position" in found["notes"][0]


def test_a_wrong_weight_is_a_no_go_that_names_the_worst_samples(cli, home):
    save(home / "new.onnx", w2=(w2 := WEIGHTS["w2"] * (np.arange(16) > 3)))
    done, found = qualify(cli, "--require", "top1_agreement>=0.99", "--require", "psnr>=0", *UNTIMED)
    assert (done.code, [each["holds"] for each in found["requirements"]]) == (1, [False, True]), done.text
    assert "speedup" not in found["metrics"]
    hidden = np.maximum(X @ WEIGHTS["w1"], 0)
    base, new = (hidden @ each @ WEIGHTS["w3"] for each in (WEIGHTS["w2"], w2))
    errors = np.linalg.norm(new - base, axis=1) / np.linalg.norm(base, axis=1) * (new.argmax(1) != LABELS)
    assert [each["name"] for each in found["differing"]] == [f"sample {n}" for n in np.argsort(-errors)[:10]]
    for name in ("qualify.html", "summary.md"):
        text = (home / "qualify" / name).read_text()
        assert "NO-GO" in text and found["differing"][0]["name"] in text


def test_too_few_samples_are_undecided_and_a_later_error_leaves_no_verdict(cli, home):
    models.write_files(home / "sets/test_data_set_0", "input", [X[:1]])
    done, found = qualify(cli, "--require", "top1_agreement>=0.99", *UNTIMED, samples=("--samples", "sets"))
    assert done.code == 4 and "on 1 sample; about 368 samples are needed" in done.out.splitlines()[-1], done.text
    done, found = qualify(cli, "--require", "accuracy>=0.5", samples=("--samples", "sets"))
    assert (done.code, found) == (2, None) and "accuracy cannot be computed" in done.err and "no 'labels'" in done.err


def test_with_no_samples_and_no_requirement_it_reports_and_says_what_that_proves(cli, home):
    done, found = qualify(cli, *UNTIMED, samples=())
    assert (done.code, found["drawn"], found["metrics"]["psnr"]["value"]) == (4, True, 200), done.text
    assert "nothing is required, on 500 drawn inputs, which prove less" in (home / "qualify/qualify.html").read_text()


FAULTS = """
    class Session(Base):
        def run(self, names, feeds):
            outputs, fault, self.calls = super().run(names, feeds), os.environ["FAULT"], self.calls + 1
            if self.path.endswith(os.environ["SIDE"]):
                if fault == "crash" and self.calls == 300:
                    os.kill(os.getpid(), signal.SIGSEGV)
                if fault == "nan" and self.calls == 300:
                    outputs[0][0, 0] = np.nan
                if fault == "slow":
                    time.sleep(0.001)
            return outputs

        def get_providers(self):
            return ["Other"] if os.environ["FAULT"] == "lost" and self.calls == 300 else super().get_providers()
"""


def with_fault(cli, fault, side, *more):
    return qualify(cli, *more, env=plant(cli.home / "fault", FAULTS) | {"FAULT": fault, "SIDE": side})


@pytest.mark.parametrize(
    ("fault", "side", "code", "said"),
    [
        pytest.param("crash", "new.onnx", 1, "The new model could not be run: crash", marks=pytest.mark.slow),
        ("nan", "new.onnx", 1, "no usable answer for 1 of 400 samples: in sample 299"),
        ("lost", "base.onnx", 4, "The base could not be run: fallback"),
        pytest.param("nan", "base.onnx", 4, "The base gives NaN for 1 of 400 samples", marks=pytest.mark.slow),
    ],
)
def test_a_late_fault_on_one_side_is_never_a_go(cli, home, fault, side, code, said):
    done, _ = with_fault(cli, fault, side, "--require", "top1_agreement>=0.5", *UNTIMED)
    assert done.code == code and said in done.out, done.text


def test_the_second_target_is_the_new_sides_and_must_keep_its_nodes(cli, home, tmp_path):
    rules = models.write_rules(home / "rules.json", {"target": "cuda", "min_share": 0.9})
    env = FakeGpu(tmp_path / "gpu").env | {"FAKE_FAULT": "one-node"}
    done, found = qualify(cli, "-e", "cpu,cuda", "--tolerances", rules, "--require", "cosine>=0.9", env=env)
    assert done.code == 1 and "fallback: CUDAExecutionProvider ran 1 of" in found["failures"][0], done.text


@pytest.mark.slow
def test_an_fp16_target_runs_a_converted_model_under_the_given_settings(cli, home, tmp_path):
    flags = ("--new", "base.onnx", "-e", "cuda,cuda-fp16", "--option", "cuda*:use_tf32=0", "--require", "psnr>=40")
    done, found = qualify(cli, *flags, env=(gpu := FakeGpu(tmp_path / "gpu")).env)
    assert done.code == 0 and found["metrics"]["psnr"]["value"] < 100, done.text
    assert {each["options"]["use_tf32"] for each in gpu.sessions()} == {"0"}


@pytest.mark.slow
@pytest.mark.parametrize(("slow", "code"), [("new.onnx", 1), ("base.onnx", 0)])
def test_speedup_is_the_bases_time_over_the_new_models(cli, home, slow, code):
    done, found = with_fault(cli, "slow", slow, "--require", "speedup>=1", "--time-budget", "0.1")
    assert done.code == code and (found["new"]["latency_ms"] > found["base"]["latency_ms"]) == bool(code), done.text


@pytest.mark.parametrize(
    ("words", "said"),
    [
        ("--base base.onnx --new new.onnx --deep", "--deep does not apply"),
        pytest.param("builtin --base base.onnx --new new.onnx", "a suite does not apply", marks=pytest.mark.slow),
        pytest.param("--base base.onnx --new python", "'python' is not", marks=pytest.mark.slow),
        pytest.param("--base base.onnx --new none.onnx", "none.onnx: no such file", marks=pytest.mark.slow),
        ("--base python --new python --require cosine>=0.9", "on one model file, and none is named"),
    ],
)
def test_bad_usage(cli, home, words, said):
    done = cli("qualify", *words.split())
    assert done.code == 2 and said in done.err, done.text


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"dim": "n=2"}, "there are samples"),
        ({"mode": "validate", "max_rounds": 8}, "times nothing"),
        ({"targets": "cpu,cuda,cuda-fp16"}, "names 3 targets"),
        ({"targets": "cpu", "plugin": "onnxruntime_ep_webgpu"}, "would not be used"),
        ({"targets": "cpu", "option": "cuda:use_tf32=0"}, "would not be used"),
        ({"batch_sizes": [2]}, "--batch-sizes does not apply"),
    ],
)
def test_an_option_that_would_change_nothing_is_refused(options, said):
    with pytest.raises(modeltests.UserError, match=said):
        settings_for(options | {"no_config": True}, has_samples=True)


def test_a_project_files_list_of_targets_is_not_taken_for_two_sides(tmp_path):
    (config := tmp_path / "modeltests.toml").write_text('targets = ["cpu", "cuda"]\ndeep = true')
    with pytest.raises(modeltests.UserError, match=r"modeltests\.toml names 2 targets"):
        settings_for({"config": config}, has_samples=True)
    assert not settings_for({"config": config, "targets": "cpu"}, has_samples=True).deep


def test_python_streams_a_generator_and_calls_a_closure(home):
    save(home / "new.onnx", w3=2 * WEIGHTS["w3"])
    taken, lead = [], []

    def samples():
        buffer = np.empty((2, 8), np.float32)
        for number in range(800):
            buffer[:], rows = X[number % 400], 1 + number % 2
            taken.append(number)
            yield {"x": buffer[:rows], "labels": [LABELS[number % 400]] * rows}

    def scale(base, new, sample):
        lead.append(len(taken) - len(lead))
        return new["y"].max() / base["y"].max()

    metrics = {"scale": scale, "pairs": lambda base, new, sample: len(sample["x"]) == 2}
    require = ["scale<=2.1", "pairs>=0.4", "accuracy>=0.99"]
    found = modeltests.qualify(home / "base.onnx", home / "new.onnx", samples(), require, metrics, mode="validate")
    assert found.go and (found.metrics["scale"].value, found.metrics["pairs"].value) == (2, 0.5)
    assert len(lead) == found.samples == 800 and max(lead) <= 512 and not (home / "qualify").exists()


@pytest.mark.slow
def test_an_error_in_the_callers_code_reaches_the_caller(home):
    def samples():
        raise EOFError("my loader")
        yield

    with pytest.raises(EOFError, match="my loader"):
        modeltests.qualify(home / "base.onnx", home / "new.onnx", samples())


@pytest.mark.slow
def test_a_metric_that_gives_nan_is_refused(home):
    with pytest.raises(modeltests.UserError, match="the metric 'mine' gave nan for sample 0"):
        modeltests.qualify(home / "base.onnx", home / "new.onnx", {"x": X}, metrics={"mine": lambda *_: np.nan})


@pytest.mark.slow
@pytest.mark.parametrize(
    ("graph", "said"),
    [
        ("g (uint8[n,8] x) => (float[n,8] y) { y = Cast <to=1> (x) }", "and uint8 [n, 8] in"),
        ("g (float[n,9] x) => (float[n,9] y) { y = Neg(x) }", "and float32 [n, 9] in"),
        ("g (float[n,8] x, float[n,8] z) => (float[n,8] y) { y = Add(x, z) }", "has the inputs ['x', 'z']"),
    ],
)
def test_models_whose_inputs_differ_are_refused(cli, home, graph, said):
    onnx.save(models.parse(graph), home / "new.onnx")
    done, _ = qualify(cli)
    assert done.code == 2 and said in done.err, done.text


@pytest.mark.slow
@pytest.mark.network
def test_the_oldest_runtime_serves_as_a_worker(cli, home, oldest_python):
    save(home / "new.onnx", w2=1.001 * WEIGHTS["w2"])
    done, found = qualify(cli, "--require", "cosine>=0.999", "--python", oldest_python)
    assert done.code == 0 and "1.17" in found["new"]["environment"], done.text


@pytest.mark.gpu
def test_one_model_on_cuda_against_cuda_fp16(cli, home):
    done, found = qualify(cli, "--new", "base.onnx", "-e", "cuda,cuda-fp16", "--tf32", "off", "--require", "psnr>=40")
    assert (done.code, found["base"]["target"], found["new"]["target"]) == (0, "cuda", "cuda-fp16"), done.text
    assert all(found[side]["placement"]["CUDAExecutionProvider"] for side in ("base", "new"))
    assert found["metrics"]["psnr"]["value"] < 100 and found["metrics"]["speedup"]["low"] > 0
