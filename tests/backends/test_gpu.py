"""On a real NVIDIA GPU: `pytest -m gpu`."""

import subprocess
import sys

import numpy as np
import onnx
import pytest

from modeltests.backends.cuda.driver import Buffer, Stream
from modeltests.worker.fp16 import convert
from tests.support import models

pytestmark = pytest.mark.gpu

CUDA = "CUDAExecutionProvider"


def passes_on_cuda(done):
    assert done.code == 0, done.text
    on_cuda = [result for result in done.data["results"] if result["target"] == "cuda"]
    assert on_cuda and {result["status"] for result in done.data["results"]} == {"pass"}
    for result in (each for each in on_cuda if "phase" not in each["variant"]):
        environment = done.data["environments"][result["environment"]]
        assert result["placement"][CUDA] > sum(result["placement"].values()) / 2
        assert result["timing"]["latency_ms"]["median"] > 0
        assert not any(check["weak"] for check in result["outputs"])
        assert all(environment[fact] for fact in ("gpu", "driver", "cuda", "cudnn", "compute_capability"))


def test_builtin(cli):
    passes_on_cuda(cli("run", "builtin", "-e", "cpu,cuda", "-t", 20))


def test_zoo(cli, zoo):
    passes_on_cuda(cli("run", zoo, "-e", "cpu,cuda", "-t", 20))


def test_cuda_is_a_default_and_catches_a_wrong_answer_and_a_fallback(cli, suite):
    models.off_by(suite / "wrong", 0.2)
    models.write_case(suite / "cpu-only", "g (float[3,3] x) => (float y) { y = Det(x) }")
    done = cli("run", suite, "--mode", "validate")
    assert [done.result(case, "cuda")["status"] for case in ("wrong", "cpu-only")] == ["mismatch", "fallback"]


def test_a_gpu_that_cuda_cannot_use_never_gives_a_green_cpu_run(cli, suite):
    done = cli("run", models.good(suite), env={"CUDA_VISIBLE_DEVICES": "99"})
    assert done.code == 3 and "no usable GPU" in done.err


def test_tf32_is_recorded_as_measured(cli, suite):
    done = cli.validate(models.good(suite), targets="cuda", env={"NVIDIA_TF32_OVERRIDE": "0"})
    assert (done.result("suite")["variant"]["tf32"], done.result("suite")["rules"]) == (False, [])
    done = cli.validate(suite, targets="cuda")
    (environment,) = done.data["environments"].values()
    assert done.result("suite")["variant"]["tf32"] == (int(environment["compute_capability"][2:]) >= 80)


def test_fp16_passes_builtin_and_what_it_converts_and_a_port_that_overflows_fails_with_its_count(cli, suite):
    square = "g (float[1,4] x) => (float[1,4] y) { s = Mul(x, x) \n y = Sqrt(s) }"
    big = models.X * 100
    data = ([models.X], [models.X]), ([big], [big]), ([models.X], [models.X])
    convert(models.write_case(suite / "converted", square, *data) / "model.onnx", cli.home / "port.onnx")
    models.write_case(suite / "overflow", onnx.load(cli.home / "port.onnx"), *data)
    rules = models.write_rules(cli.home / "rules.json", {"case": "overflow", "atol": 1e6})
    done = cli.validate("builtin", suite, "--tolerances", rules, targets="cuda,cuda-fp16")
    failed = [(result["case"], result["target"]) for result in done.data["results"] if result["status"] != "pass"]
    assert sorted(failed) == [("overflow", "cuda"), ("overflow", "cuda-fp16")], done.text
    assert "2 of 4 differ, 2 non-finite" in done.result("overflow", "cuda-fp16")["message"]


def test_the_tf32_switch_and_option_reach_the_gpu(cli, suite):
    models.write_case(suite, "g (float[512,512] x) => (float[512,512] y) { y = MatMul(x, x) }")
    for flags in (["--tf32", "off"], ["--option", "cuda:use_tf32|0 cudnn_conv_algo_search|heuristic"]):
        result = cli.validate(suite, *flags, targets="cuda").result("suite")
        assert (result["status"], result["variant"]["tf32"], result["rules"]) == ("pass", False, [])
        assert result["outputs"][0]["max_abs_error"] < 1e-3


@pytest.mark.parametrize("mode", ["end-to-end", "device", "cuda-graph"])
def test_each_timing_mode_is_validated_and_watched(cli, mode):
    done = cli("run", "builtin", "-k", "cnn*", "-e", "cuda,cuda-fp16", "--timing-mode", mode, "--time-budget", 2)
    assert done.code == 0, done.text
    for result in done.data["results"]:
        timing = result["timing"]
        assert timing["mode"] == mode and timing["peak_host_memory_mib"] > 100
        assert timing["gpu"]["peak_memory_mib"] > 100 and timing["gpu"]["sm_clock_mhz"][0] > 0


def test_device_timing_waits_for_the_gpu(cli, suite):
    """No GPU does these 1.1 TFLOP of FP32 in 2 ms, though launching them takes microseconds."""
    model = """g (float[1,1] x) => (float y) <int64[2] size = {8192, 8192}> {
        m = Expand(x, size) \n p = MatMul(m, m) \n y = ReduceMax <keepdims=0> (p) }"""
    models.write_case(suite, model, ([np.float32([[0.5]])], [np.array(2048, np.float32)]))
    done = cli("run", suite, "-e", "cuda", "--tf32", "off", "--timing-mode", "device", "-t", 5)
    assert done.result("suite")["timing"]["latency_ms"]["median"] > 2


def test_another_process_on_the_gpu_marks_a_timing_unstable(cli, suite):
    code = "from modeltests.backends.cuda.driver import Stream; Stream(0); print(flush=True); input()"
    with subprocess.Popen([sys.executable, "-c", code], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as other:
        other.stdout.readline()
        done = cli("run", models.good(suite), "-e", "cuda", "--time-budget", 1)
        other.communicate(b"\n")
    assert done.code == 0 and "other processes were on the GPU" in done.out


def test_the_driver_calls_behind_trt_native():
    stream, buffer, back = Stream(0), Buffer(), np.empty_like(models.X)
    stream.upload(models.X, buffer)
    replay = stream.capture(lambda: stream.wipe(buffer, 8))
    stream.download(buffer, back)
    stream.wait()
    assert back.tolist() == [[1, 2, 3, 4]]
    replay()
    stream.download(buffer, back)
    stream.wait()
    assert back.tolist() == [[0, 0, 3, 4]]


@pytest.mark.parametrize("target", ["tensorrt", "trt-native"])
def test_a_tensorrt_target_runs_its_selftest_or_exits_3_without_tensorrt(cli, target):
    done = cli("doctor", "--selftest", "-e", target)
    if " is not installed" in done.out:
        assert (done.code, cli("run", "-e", target).code) == (3, 3)
    else:
        assert done.code == 0, done.text


def test_the_selftest_passes_on_cuda(cli):
    done = cli("doctor", "--selftest", "-e", "cuda,cuda-fp16")
    assert (done.code, done.out.count("  ok ")) == (0, 4), done.text
