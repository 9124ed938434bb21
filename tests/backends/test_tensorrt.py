"""The CUDA and TensorRT targets, on a fake GPU. tests/support/fake_gpu.py says what is real in it."""

import json
import shlex
import sys
from pathlib import Path

import jsonschema
import ml_dtypes
import numpy as np
import pytest

from modeltests.backends.tensorrt import timing_cache
from modeltests.runner.doctor.selftest_models import split_at_no_shape
from modeltests.suites.builtin.suite import write_case as write_generated
from tests.results.test_formats import SCHEMA, closed
from tests.support import models
from tests.support.command import ROOT
from tests.support.fake_gpu import FakeGpu
from tests.support.faults import plant
from tests.support.models import X, write_case

pytestmark = pytest.mark.no_gpu

DYNAMIC = "g (float[n,4] x) => (float[n,4] y) { y = Add(x, x) }"
ROWS = np.concatenate([X, 2 * X, 3 * X])
QUICK = ["-t", 5, "--time-budget", 0.2]
ELEVEN = {"FAKE_TENSORRT": "11.1.0.106"}


@pytest.fixture
def gpu(cli, tmp_path):
    fake = FakeGpu(tmp_path / "gpu")
    cli.env |= {name: str(value) for name, value in fake.env.items()}
    return fake


def dynamic(folder):
    return write_case(folder, DYNAMIC, ([ROWS[:2]], [2 * ROWS[:2]]), ([X], [2 * X]), ([ROWS], [2 * ROWS]))


def profile(target, *shapes):
    keys = (f"trt_profile_{which}_shapes" for which in ("min", "opt", "max"))
    return ["--option", f"{target}:" + " ".join(map("{}|{}".format, keys, shapes))]


def cache_file(cli):
    (path,) = cli.home.glob("cache/modeltests/timing/*/cache.zip")
    return path


def test_one_engine_is_built_under_a_derived_profile_and_timed_with_cuda_beside_it(cli, gpu, suite):
    done = cli("run", dynamic(suite), "-e", "cuda,tensorrt", *QUICK, "--measure-timing-cache")
    assert done.code == 0, done.text
    sessions = [session for session in gpu.sessions() if "trt_engine_cache_path" in session["options"]]
    # The check builds one and the measurement two. Each of the three shapes is then timed on the first.
    assert [session["built"] for session in sessions] == [True] * 3 + [False] * 3
    for session in sessions:
        assert [session["options"][f"trt_profile_{w}_shapes"] for w in ("min", "opt", "max")] == [
            "x:1x4",
            "x:2x4",
            "x:3x4",
        ]
    result = done.result("suite", "tensorrt")
    assert result["timing"]["session_creation_ms"] >= 200 and result["timing"]["warm_session_creation_ms"] > 0
    assert result["build"]["seconds"]["without_cache"] >= 0.2
    assert "against CUDA" in done.out and "without timing cache" in done.out
    assert not list(cli.scratch.iterdir()) and not list(cli.home.glob("cache/*/engines"))
    jsonschema.validate(done.data, closed(SCHEMA))


@pytest.mark.slow
def test_a_split_graph_is_timed_kept_recorded_and_explained(cli, gpu, suite):
    write_generated(split_at_no_shape(), suite / "model.onnx")
    for engine in ("built", "kept"):
        done = cli("run", suite, "-e", "tensorrt", *QUICK, "--keep-engines")
        result = done.result("suite")
        assert (done.code, result["build"]["engine"]) == (0, engine) and "inferred shapes" in done.out, done.text
        assert not [reason for reason in result["timing"]["unstable"] if "engine" in reason]
    assert cli("record", suite, "-e", "tensorrt").code == 0
    done = cli("explain", suite, "-e", "tensorrt", "--deep")
    assert done.code == 0, done.text


def test_on_tensorrt_11_an_fp16_target_runs_a_converted_model_and_fp32_is_no_fp16(cli, gpu, suite):
    done = cli.validate(models.good(suite), "--calibrate", "off", targets="tensorrt-fp16", env=ELEVEN)
    assert done.code == 0 and "TensorRT 11.1.0.106" in done.out, done.text
    assert [Path(session["model"]).name for session in gpu.sessions()] == ["model-fp16.onnx"]
    env = {"FAKE_FAULT": "ignores-fp16", "LD_LIBRARY_PATH": f"{gpu.folder}:{gpu.folder}/tensorrt"}
    done = cli.validate(suite, targets="tensorrt-fp16", env=env)
    assert done.code == 3 and "asked for FP16, but computed in FP32" in done.err, done.text


def test_a_builder_that_finds_fp32_fastest_for_the_probes_stops_nothing_and_still_counts_as_tf32(cli, gpu, suite):
    done = cli.validate(models.good(suite), targets="tensorrt,tensorrt-fp16", env={"FAKE_FAULT": "fp32-is-faster"})
    assert done.code == 0 and done.result("suite", "tensorrt")["variant"]["tf32"], done.text


def test_the_plugins_provider_gets_profiles_caches_and_the_fp16_flag(cli, gpu, suite):
    name = "TensorRTPluginExecutionProvider"
    done = cli.validate(dynamic(suite), targets=f"{name},trt-plugin-fp16", env={"FAKE_PROVIDER": name})
    result = done.result("suite", name)
    assert (done.code, result["variant"]["tf32"], result["build"]["timing_cache"]) == (0, True, "cold"), done.text
    given = {(each["options"]["trt_profile_max_shapes"], each["options"]["trt_fp16_enable"]) for each in gpu.sessions()}
    assert given == {("x:3x4", "False"), ("x:3x4", "True")}


def test_tensorrt_rtx_gets_its_own_options_and_a_converted_model(cli, gpu, suite):
    name = "NvTensorRTRTXExecutionProvider"
    done = cli("run", dynamic(suite), "-e", f"{name},trt-rtx-fp16", *QUICK, env={"FAKE_PROVIDER": name})
    assert done.code == 0 and done.result("suite", name)["variant"]["tf32"], done.text
    sessions = gpu.sessions()
    assert {Path(each["model"]).name for each in sessions} == {"model.onnx", "model-fp16.onnx"}
    assert {each["options"]["nv_profile_max_shapes"] for each in sessions} == {"x:3x4"}
    assert all(each["options"]["nv_runtime_cache_path"].startswith(str(cli.scratch)) for each in sessions)
    narrow = "trt-rtx:nv_profile_min_shapes|x:1x4 nv_profile_opt_shapes|x:1x4 nv_profile_max_shapes|x:2x4"
    listed = cli("list", suite, "-e", "trt-rtx", "--option", narrow)
    assert listed.code == 2 and "out of range" in listed.err


def test_the_selftest_fails_a_provider_that_leaves_everything_to_the_cpu(cli, tmp_path):
    idle = """
        onnxruntime.get_available_providers = lambda: ["IdleExecutionProvider", "CPUExecutionProvider"]

        class Session(Base):
            def __init__(self, path, settings, providers, **options):
                super().__init__(path, settings, providers=["CPUExecutionProvider"], **options)
                self.get_providers = lambda: [name for name, _ in providers]
    """
    done = cli("doctor", "--selftest", "-e", "IdleExecutionProvider", env=plant(tmp_path / "fault", idle))
    assert done.code == 1 and "FAILED  passes a right answer, and times it: got fallback" in done.out, done.text


def test_a_bad_profile_is_an_error_before_any_build_and_list_exits_2(cli, gpu, suite):
    narrow = profile("tensorrt", "x:1x4", "x:1x4", "x:2x4")
    done = cli.validate(dynamic(suite), *narrow, targets="tensorrt")
    message = done.result("suite")["message"]
    assert (done.code, done.statuses, gpu.sessions()) == (1, {"suite": "error"}, []) and "input 'x'" in message
    listed = cli("list", suite, "-e", "tensorrt", *narrow, env={"PYTHONPATH": "", "LD_LIBRARY_PATH": ""})
    assert listed.code == 2 and message in listed.err
    assert cli("list", suite, "-e", "tensorrt", *profile("tensorrt", "x:1x4", "x:1x4", "x:3x4")).code == 0


def test_a_kept_engine_is_reused_but_never_for_other_weights_or_when_damaged(cli, gpu, suite):
    def run(weight):
        model = f"g (float[1,4] x) => (float[1,4] y) <float w = {{{weight}}}> {{ y = Mul(x, w) }}"
        done = cli.validate(write_case(suite, model, ([X], [3 * X])), "--keep-engines", targets="tensorrt")
        return done.result("suite")["status"], done.result("suite")["build"]["engine"]

    assert [run(3), run(3), run(4)] == [("pass", "built"), ("pass", "kept"), ("mismatch", "built")]
    (engine,) = cli.home.glob("cache/**/*.engine")
    engine.write_text("damaged")
    assert [run(3), run(3)] == [("pass", "built"), ("pass", "kept")]


def test_the_timing_cache_is_shared_kept_apart_by_gpu_and_rebuilt_when_bad(cli, gpu, suite):
    def warmth(**env):
        done = cli.validate(suite, "--jobs", 1, targets="tensorrt", env=env)
        assert done.code == 0, done.text
        return [(result["build"]["timing_cache"], bool(result["warnings"])) for result in done.data["results"]]

    models.good(suite / "a")
    dynamic(suite / "b")
    assert warmth() == [("cold", False), ("partial", False)]
    assert warmth() == [("warm", False), ("warm", False)]
    cache_file(cli).write_bytes(cache_file(cli).read_bytes()[:-30])
    assert warmth() == [("cold", True), ("partial", False)]
    assert warmth(FAKE_FAULT="refuse-cache") == [("cold", True), ("cold", True)]
    assert warmth(FAKE_GPU="NVIDIA A40")[0] == ("cold", False)


@pytest.mark.slow
def test_concurrent_runs_lose_no_entry_and_the_cache_travels(cli, gpu, suite, tmp_path):
    for name in "abc":
        models.good(suite / name)
    runs = [cli.start("run", suite, "-e", "tensorrt", "--mode", "validate", "-o", name) for name in "xy"]
    assert [cli.finish(run).code for run in runs] == [0, 0]
    assert timing_cache.read_file(cache_file(cli)).content.count(b"entry") == 6
    assert cli("timing-cache", "export", "exported").code == 0
    assert cli("timing-cache", "import", "exported", "--cache", "other").code == 0
    done = cli.validate(suite, "-k", "a", "--cache", "other", targets="tensorrt")
    assert done.result("a")["build"]["timing_cache"] == "warm"
    assert cli("timing-cache", "import", suite / "a/model.onnx").code == 2


def test_one_node_in_many_is_no_tensorrt_pass(cli, gpu):
    done = cli.validate("builtin", "-k", "cnn*", targets="tensorrt", env={"FAKE_FAULT": "one-node"})
    result = done.result("cnn-classifier")
    assert (result["status"], result["placement"]["TensorrtExecutionProvider"]) == ("fallback", 1)
    assert result["fell_back"]["CUDAExecutionProvider"]["Conv"] > 0 and "Conv x" in done.out


def test_the_tf32_tolerance_follows_what_the_probe_saw(cli, gpu, suite):
    models.off_by(suite, 0.005)
    for flags, tf32, status in (([], True, "pass"), (["--tf32", "off"], False, "mismatch")):
        results = cli.validate(suite, *flags, "--calibrate", "off", targets="cuda,tensorrt").data["results"]
        assert [(result["variant"]["tf32"], result["status"]) for result in results] == [(tf32, status)] * 2


def test_an_override_holds_for_one_model_on_one_gpu(cli, gpu, suite):
    rules = models.write_rules(cli.home / "rules.json", {"case": "a", "gpu": "A10", "rtol": 0.1})
    for name in "ab":
        models.off_by(suite / name, 0.05)
    for name, status in (("NVIDIA A10", "pass"), ("NVIDIA A100", "mismatch")):
        done = cli.validate(suite, "--tolerances", rules, targets="cuda", env={"FAKE_GPU": name})
        assert done.statuses == {"a": status, "b": "mismatch"}


def test_options_reach_the_provider_and_the_command_line_wins(cli, gpu, suite):
    models.off_by(suite, 1)
    own = {"cuda": {"prefer_nhwc": True, "gpu_mem_limit": 1, "+newer": "x"}, "tensorrt*": "trt_min_subgraph_size|2"}
    (suite / "list.json").write_text(json.dumps([{"model_name": "net", "model_path": "model.onnx", "options": own}]))
    flags = ["--option", "cuda:gpu_mem_limit=1000000", "--diagnose-budget", 0]
    done = cli.validate(suite / "list.json", *flags, targets="cuda")
    wanted = {"prefer_nhwc": "1", "gpu_mem_limit": "1000000", "newer": "x"}
    assert done.result("net")["variant"]["options"] == wanted
    assert cli("--diagnose-budget", 0, program=shlex.split(done.result("net")["reproduce"])).code == 1
    assert [session["options"] for session in gpu.sessions()] == [{"device_id": "0", **wanted}] * 2


def test_cuda_fp16_converts_in_scratch_or_takes_the_lists_model(cli, gpu, suite):
    dynamic(suite)
    write_case(suite / "half", DYNAMIC.replace("float", "float16"))
    write_case(suite / "wrong", DYNAMIC.replace("float", "float16").replace("Add", "Mul"))
    entry = {"model_path": "model.onnx", "test_data_path": "."}
    entries = [{"model_name": name, "model_path_fp16": f"{name}/model.onnx", **entry} for name in ("half", "wrong")]
    entries.append({"model_name": "fp32", "model_path_fp16": "model.onnx", **entry})
    (suite / "list.json").write_text(json.dumps([{"model_name": "converted", **entry}, *entries]))
    done = cli.validate(suite / "list.json", "--jobs", 1, targets="cuda-fp16")
    assert done.statuses == {"converted": "pass", "half": "pass", "wrong": "mismatch", "fp32": "error"}
    assert "computes nothing in FP16" in done.result("fp32")["message"]
    assert gpu.sessions()[0]["model"].startswith(str(cli.scratch)) and not list(cli.scratch.iterdir())


def test_a_sweep_validates_and_times_each_batch_size(cli, suite):
    dynamic(suite / "free")
    models.good(suite / "fixed")
    done = cli("run", suite, "-e", "cpu", "--batch-sizes", "1,8", *QUICK)
    assert done.code == 0 and "fixed has a fixed batch size" in done.err
    *_, one, eight = done.data["results"]
    assert (one["variant"], eight["timing"]["input_shapes"]) == ({"batch": 1}, {"x": [8, 4]})
    assert eight["timing"]["throughput_per_s"] == pytest.approx(8000 / eight["timing"]["latency_ms"]["median"])
    assert "free [batch 8]" in (cli.folder / "junit.xml").read_text()


def test_the_selftest_passes_on_tensorrt_and_leaves_one_file(cli, gpu):
    done = cli("doctor", "--selftest", "-e", "tensorrt")
    assert (done.code, done.out.count("  ok ")) == (0, 10), done.text
    text = (cli.home / "modeltests-selftest.json").read_text()
    report = json.loads(text)["targets"]["tensorrt"]
    assert [trial["passed"] for trial in report["trials"]] == [True] * 10
    assert report["environment"]["tensorrt"] == "10.14.1.48" and str(cli.scratch) not in text
    assert "SIGSEGV" in report["results"][-1]["warnings"][0]  # the foreign timing cache did reach the provider


def test_the_selftest_fails_on_a_broken_target_and_its_file_says_so(cli, gpu):
    done = cli("doctor", "--selftest", "-e", "cuda", "-o", "sent.json", env={"FAKE_FAULT": "coarse-tf32"})
    report = json.loads((cli.home / "sent.json").read_text())["targets"]["cuda"]
    assert (done.code, report["trials"][0]["passed"]) == (1, False) and "logits" in report["results"][0]["log"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("env", "code"), [({"FAKE_FAULT": "fp32-is-faster"}, 0), (ELEVEN, 0), ({"FAKE_FAULT": "one-node"}, 1)]
)
def test_the_selftest_in_fp16(cli, gpu, env, code):
    done = cli("doctor", "--selftest", "-e", "tensorrt-fp16", env=env)
    assert (done.code, "  ok      computes in FP16" in done.out) == (code, env == ELEVEN), done.text


@pytest.mark.network
@pytest.mark.parametrize("version", [pytest.param("1.22.0", marks=pytest.mark.slow), "1.24.1"])
def test_a_real_provider_that_compiles_and_splits_the_graph(cli, suite, python_with, version):
    if sys.version_info >= (3, 14):
        pytest.skip("onnxruntime-openvino has no wheel for this Python")
    python = python_with(f"openvino-{version}", f"onnxruntime-openvino=={version}", "onnx")
    chain = (
        "g (float[3,3] x) => (float y) { a = Tanh(x) \n b = Add(a, x) \n c = Sin(b) \n d = Mul(c, b) \n y = Det(d) }"
    )
    target, option = "OpenVINOExecutionProvider", "OpenVINOExecutionProvider:device_type|CPU precision|FP32"
    done = cli.validate(write_case(suite, chain), "--python", python, "--option", option, targets=target)
    result = done.result("suite")
    assert (result["status"], result["placement"]) == ("pass", {target: 4, "CPUExecutionProvider": 1}), done.text
    assert result["fell_back"] == {"CPUExecutionProvider": {"Det": 1}}
    assert sum(result["time_share"].values()) == pytest.approx(1)


@pytest.fixture
def native(cli, gpu, python_with):
    python = python_with("rtx", "tensorrt-rtx", "onnx", "onnxruntime")
    site = next(python.parents[1].glob("lib/*/site-packages"))
    if not (site / "tensorrt.py").exists():
        (site / "tensorrt.py").symlink_to(ROOT / "tests/support/fake_tensorrt.py")
    return ["--python", python, "-e", "trt-native", *QUICK]


@pytest.mark.network
@pytest.mark.xdist_group("native")
def test_trt_native_builds_and_runs_builtin_with_no_onnx_runtime(cli, native, suite):
    reshape = "g (float[1,4] x, int64[2] to) => (float[a,b] y) { y = Reshape(x, to) }"
    write_case(suite / "shape-input", reshape, ([X, np.array([2, 2])], [X.reshape(2, 2)]))
    write_case(suite / "unparsable", "g (float[3,3] x) => (float y) { y = Det(x) }")
    models.off_by(suite / "wrong", 1)
    for name, dtype in (("bfloat16", ml_dtypes.bfloat16), ("double", np.float64)):
        write_case(suite / name, models.DOUBLE.replace("float", name), ([X.astype(dtype)], [(2 * X).astype(dtype)]))
    fp8 = "g (float8e4m3fn[1,4] x) => (float[1,4] y) <float s = {2}> { y = DequantizeLinear(x, s) }"
    write_case(suite / "fp8", models.parse(fp8, opset=19), ([X.astype(ml_dtypes.float8_e4m3fn)], [2 * X]))
    done = cli("run", "builtin", suite, *native, "-k", "[!n]*")  # TensorRT-RTX cannot build the detector on a CPU
    failed = {case: status for case, status in done.statuses.items() if status != "pass"}
    assert (failed, len(done.statuses)) == (
        {"text-decoder": "skipped", "unparsable": "error", "wrong": "mismatch"},
        10,
    ), done.text
    assert "TensorRT cannot parse" in done.result("unparsable")["message"]


@pytest.mark.slow
@pytest.mark.network
@pytest.mark.xdist_group("native")
def test_trt_native_in_fp16_runs_a_converted_model_on_11_and_is_refused_where_it_gives_fp32(cli, native, suite):
    run = ["run", models.good(suite), *native[:2], "-e", "trt-native-fp16", "--mode", "validate"]
    done = cli(*run)
    assert done.code == 0, done.text
    done = cli(*run, env={"FAKE_TENSORRT": "10.14.1.48"})  # which claims a switch that the builder lacks
    assert done.code == 3 and "computed in FP32" in done.err, done.text


@pytest.mark.network
@pytest.mark.xdist_group("native")
def test_trt_native_takes_several_profiles_and_a_stale_graph_is_caught(cli, native, suite):
    two = profile("trt-native", "x:1x4,x:2x4", "x:1x4,x:2x4", "x:1x4,x:3x4")
    assert cli("run", dynamic(suite), *native, *two, "--timing-mode", "device").code == 0
    done = cli("run", suite, *native, *two, "--timing-mode", "cuda-graph")
    result = done.result("suite")
    assert result["status"] == "mismatch" and "after timing (cuda-graph)" in result["message"]
    assert "profile 1\nprofile 0\nprofile 1" in (cli.folder / result["log"]).read_text()
