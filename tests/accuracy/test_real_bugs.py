"""Real bugs of ONNX Runtime, in releases that have them, on models with no test data."""

import json
import subprocess
import sys
import zipfile

import numpy as np
import onnx.parser
import pytest

from tests.support import models
from tests.support.command import ROOT


@pytest.fixture
def old(python_with):
    return python_with("with-bugs", "onnxruntime==1.20.1", "numpy", "onnx")


def write_bug(suite, name, *data_sets):
    model = onnx.parser.parse_model((ROOT / f"benchmarks/real_bugs/{name}.onnxtxt").read_text())
    return models.write_case(suite / name, model, *data_sets)


def reduced_repro(cli, python, *flags):
    assert cli("bundle", cli.folder, "-o", "b.zip", "--python", python, *flags).code == 0
    zipfile.ZipFile(cli.home / "b.zip").extractall(cli.home)
    return subprocess.run([python, cli.home / "b/reduced/repro.py"], capture_output=True, text=True)


@pytest.mark.network
def test_a_wrong_fusion_is_caught_named_and_bundled(cli, suite, old):
    for name in ("pad_maxpool", "pad_averagepool"):
        write_bug(suite, name)
    assert cli.validate(suite, "--deep").code == 0
    for result in cli.validate(suite, "--python", old).data["results"]:
        assert (result["status"], result["causes"][0]["optimisers"]) == ("mismatch", ["Pad_Fusion"])
        assert 'disabled_optimizers=["Pad_Fusion"]' in result["message"]
    shown = reduced_repro(cli, old, "-k", "pad_maxpool")
    assert shown.returncode == 1 and "seen with 1.20.1" in shown.stdout
    assert shown.stdout.endswith("disabled_optimizers=['Pad_Fusion']:\ntest_data_set_0: y: agrees\n")


@pytest.mark.network
def test_a_model_that_an_optimiser_makes_unloadable_says_so_and_is_reduced(cli, suite, old):
    result = cli.validate(write_bug(suite, "div_mul_cast"), "--python", old).result("div_mul_cast")
    assert result["status"] == "error" and "it loads and passes with graph optimisation off" in result["message"]
    assert result["causes"][0]["optimisers"] == ["DivMulFusion"]
    assert "it failed: " in reduced_repro(cli, old).stdout
    found = json.loads(cli("explain", suite, "-e", "cpu", "--python", old, "--json").out)
    assert (found["cause"], found["nodes"]) == ("error", ["cast", "mul"])


@pytest.mark.network
@pytest.mark.slow
def test_run_explain_and_qualify_agree_on_a_bug_that_the_reference_has_too(cli, suite, old):
    case = write_bug(suite, "cast_int_bool")
    assert [cli.validate(suite, *flags).code for flags in ([], ["--deep"])] == [0, 0]
    assert "node 'to_bool' (Cast)" in cli.validate(suite, "--python", old).out

    def qualified(base, new):
        return cli("qualify", suite, "--base", base, "--new", new, "-e", "cpu", "--mode", "validate")

    fix, regression = qualified(old, sys.executable), qualified(sys.executable, old)
    assert (fix.code, "fixed" in fix.out, regression.code, "suspect ONNX Runtime" in regression.out) == (
        0,
        True,
        1,
        True,
    )
    explained = cli("explain", suite, "-e", "cpu", "--base", old).out
    assert "agrees with the new build" in explained and "still fails" not in explained
    found = json.loads(cli("explain", suite, "-e", "cpu", "--python", old, "--base", sys.executable, "--json").out)
    assert (found["right"], found["nodes"]) == ("base", ["to_int", "to_bool"])

    x = np.linspace(-1.5, 2, 8, dtype=np.float32)[None]
    for stored, cause, explained in ((np.abs(x) >= 1, "runtime", "node"), (np.abs(x) < 1, None, "node")):
        write_bug(suite, case.name, ([x], [stored]))
        causes = cli.validate(suite, "--python", old).result(case.name)["causes"]
        assert [each["kind"] for each in causes] == [cause] * bool(cause)
        assert json.loads(cli("explain", suite, "-e", "cpu", "--python", old, "--json").out)["cause"] == explained
    same_build = cli("explain", suite, "-e", "cpu", "--base", sys.executable, "--json")
    assert (same_build.code, json.loads(same_build.out)["cause"]) == (1, "data")
    assert [each["kind"] for each in cli.validate(suite).result(case.name)["causes"]] == ["data"]
    assert json.loads(cli("explain", suite, "-e", "cpu", "--json").out)["cause"] == "data"


@pytest.mark.network
def test_a_wrong_kernel_is_caught_by_the_independent_answer(cli, suite, old):
    write_bug(suite, "reduce_empty_axes")
    result = cli.validate(suite, "--python", old).result("reduce_empty_axes")
    assert "node 'reduce'" in result["message"] and "the independent answer differs" in result["message"]
    assert reduced_repro(cli, old).returncode == 1
    assert subprocess.run([old, cli.home / "b/repro.py"], capture_output=True).returncode == 1
    for script in ("b/repro.py", "b/reduced/repro.py"):  # a release with the fix passes both
        assert subprocess.run([sys.executable, cli.home / script], capture_output=True).returncode == 0
    assert cli.validate(suite).result("reduce_empty_axes")["covered"]["nodes"] == 1
