"""`qualify` on one model and two builds, by metrics."""

import json
import sys

import numpy as np
import pytest

import modeltests
from modeltests.cli.main import dispatch
from tests.model_pair.test_candidate import X, save
from tests.support import webgpu
from tests.support.builds import build_with
from tests.support.command import PROGRAM

UNFUSED_AND_WRONG = """
    class Session(Base):
        def __init__(self, path, settings, **options):
            settings.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
            super().__init__(path, settings, **options)

        def run(self, *arguments):
            return [each if self.is_probe else each + 50 for each in super().run(*arguments)]
"""
FUSABLE = "a = Gemm({x}, w1) \n b = Relu(a) \n c = MatMul(b, w2) \n {y} = MatMul(c, w3)"
COSINE = "cosine>=0.999"


@pytest.fixture
def model(cli, monkeypatch):
    monkeypatch.setenv("MODELTESTS_LOCKS", cli.env["MODELTESTS_LOCKS"])
    monkeypatch.chdir(cli.home)
    np.savez(cli.home / "samples.npz", x=X[:40])
    return save(cli.home / "net.onnx", FUSABLE)


def test_a_wrong_build_is_a_no_go_that_shows_its_lost_fusion(cli, model):
    new = build_with(cli.home / "new", UNFUSED_AND_WRONG)
    flags = ("--samples", "samples.npz", "--require", COSINE, "--time-budget", 0.1)
    done = cli("qualify", model, "--base", sys.executable, "--new", new, *flags)
    found = json.loads((cli.home / "qualify/qualify.json").read_text())
    assert (done.code, found["new"]["build"], found["requirements"][0]["holds"]) == (1, str(new), False), done.text
    assert {each["operator"]: each["ran"] for each in found["operators"]} == {
        "FusedGemm": [1, 0],
        "Gemm": [0, 1],
        "Relu": [0, 1],
    }
    assert "new build's" in found["metrics"]["speedup"]["meaning"] and "new model" not in done.out


def test_two_paths_to_one_build_are_no_check(cli, model):
    other = build_with(cli.home / "other", "class Session(Base): pass")
    found = modeltests.qualify(sys.executable, other, "samples.npz", COSINE, model=model, mode="validate")
    assert found.requirements[0].holds and found.exit_code == 4
    assert "both sides have the same build" in found.verdict.line


@pytest.mark.slow
@pytest.mark.network
def test_two_releases_that_agree_are_a_go(model, oldest_python):
    found = modeltests.qualify(oldest_python, sys.executable, "samples.npz", COSINE, model=model)
    assert found.go and "1.17" in found.base.environment and "1.17" not in found.new.environment


@pytest.mark.slow
@pytest.mark.network
@pytest.mark.no_gpu
def test_two_releases_of_a_plugin_run_on_its_provider(cli, model, tmp_path):
    cli.env |= webgpu.software_driver()
    sides = ("--base", webgpu.wheel(tmp_path, "0.3.0"), "--new", webgpu.wheel(tmp_path, "0.4.0"))
    flags = ("--samples", "samples.npz", "--require", COSINE, "--mode", "validate")
    done = cli("qualify", model, *sides, *flags, program=webgpu.with_a_fake_card(PROGRAM))
    assert done.code == 0 and done.out.count(f"on {webgpu.PROVIDER} with") == 2, done.text


@pytest.mark.parametrize(
    ("words", "said"),
    [
        ("builtin", "on one model file, not builtin"),
        ("net.onnx net.onnx", "not net.onnx and net.onnx"),
        ("none.onnx", "none.onnx: no such file"),
        ("net.onnx --deep", "--deep does not apply when two builds"),
        (f"net.onnx --python {sys.executable}", "neither side is one"),
        ("net.onnx --new ./none", "./none is not a program"),
    ],
)
def test_bad_usage(model, words, said):
    builds = ["--base", sys.executable, "--new", sys.executable]
    with pytest.raises(modeltests.UserError, match=said):
        dispatch(["qualify", *builds, "--samples", "samples.npz", *words.split()])


def test_python_refuses_a_model_as_a_build(model):
    with pytest.raises(modeltests.UserError, match="base and new are builds"):
        modeltests.qualify(model, sys.executable, model=model)
