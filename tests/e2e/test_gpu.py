"""On a real NVIDIA GPU: `pytest -m gpu`."""

import pytest

from tests.support import models

pytestmark = pytest.mark.gpu

CUDA = "CUDAExecutionProvider"


def passes_on_cuda(done):
    assert done.code == 0, done.text
    on_cuda = [result for result in done.data["results"] if result["target"] == "cuda"]
    assert on_cuda and {result["status"] for result in done.data["results"]} == {"pass"}
    for result in on_cuda:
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
