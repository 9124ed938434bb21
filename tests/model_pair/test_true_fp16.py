"""An FP16 model is judged in FP16, although the CPU would compute it in FP32."""

import json

import numpy as np
import onnxruntime
import pytest

import modeltests
from tests.model_pair.test_candidate import WEIGHTS, X, save
from tests.support.fake_gpu import FakeGpu

LARGE = {"w1": 300 * WEIGHTS["w1"], "w2": 300 * WEIGHTS["w2"], "w3": WEIGHTS["w3"] / 1000}  # only `c` is too large
SAMPLES, COSINE = {"x": X[:40]}, "cosine>=0.999"


@pytest.fixture
def home(cli, monkeypatch):
    monkeypatch.setenv("MODELTESTS_LOCKS", cli.env["MODELTESTS_LOCKS"])
    return cli.home


def test_a_port_that_overflows_is_a_no_go_that_names_the_node(home):
    base, new = save(home / "base.onnx", **LARGE), save(home / "new.onnx", dtype=np.float16, **LARGE)
    found = modeltests.qualify(base, new, SAMPLES, COSINE, mode="validate")
    assert (found.exit_code, found.base.emulated, found.new.emulated) == (1, False, True)
    assert "with FP16 emulated" in found.verdict.line and "'c' (MatMul) reaches" in found.verdict.line


def test_a_file_that_cannot_be_emulated_is_no_go(home):
    settings = onnxruntime.SessionOptions()
    settings.optimized_model_filepath = str(home / "new.ort")
    onnxruntime.InferenceSession(save(home / "new.onnx", dtype=np.float16), settings)
    found = modeltests.qualify(save(home / "base.onnx"), home / "new.ort", SAMPLES, COSINE, mode="validate")
    assert found.requirements[0].holds and found.exit_code == 4 and not found.new.emulated
    assert "which cpu computes in FP32" in found.verdict.line


def test_an_fp16_target_leaves_in_fp32_what_a_later_sample_would_overflow(cli, home, tmp_path):
    x = X[:40] / 1000
    x[11] = X[11]
    np.savez(home / "samples.npz", x=x)
    sides = ("--base", save(home / "base.onnx", **LARGE), "--new", "base.onnx", "-e", "cpu,cuda-fp16")
    flags = ("--samples", "samples.npz", "--require", COSINE, "--mode", "validate", "--json")
    done = cli("qualify", *sides, *flags, env=FakeGpu(tmp_path / "gpu").env)
    found = json.loads(done.out)
    assert (done.code, found["samples"], found["new"]["emulated"]) == (0, 40, False), done.text
    assert "c" in found["new"]["kept_in_fp32"] and "a" not in found["new"]["kept_in_fp32"]


def test_an_fp16_model_is_not_qualified_against_itself_by_an_fp16_target(cli, home, tmp_path):
    np.savez(home / "samples.npz", **SAMPLES)
    sides = ("--base", save(home / "half.onnx", dtype=np.float16), "--new", "half.onnx", "-e", "cuda,cuda-fp16")
    flags = ("--samples", "samples.npz", "--require", COSINE, "--mode", "validate")
    done = cli("qualify", *sides, *flags, env=FakeGpu(tmp_path / "gpu").env)
    assert done.code == 4 and "half.onnx is in FP16 already" in done.out, done.text
