"""What a failure leaves for the person who has to look into it."""

import json
import shlex
import subprocess
import sys
import zipfile

import numpy as np
import onnx
import pytest

from tests.suites.test_data import narrow
from tests.support import models
from tests.support.command import read_results
from tests.support.models import X, write_case


def test_a_failure_is_rerun_under_the_rules_that_judged_it_whatever_became_of_them(cli, suite):
    models.off_by(suite / "net [1]", 0.05)
    models.off_by(suite / "other", 0.05)
    rules = models.write_rules(cli.home / "rules.json", {"rtol": 0.02}, {"output": "y", "atol": 0.002})
    done = cli.validate(suite, "--tolerances", rules)
    failure = done.result("net [1]")
    for report in ("junit.xml", "summary.md", "fail.csv", failure["log"]):
        assert "-k 'net [[]1]'" in (cli.folder / report).read_text()
    models.write_rules(rules, {"rtol": 1})
    (suite / "net [1]/config.txt").write_text("per_sample_tolerance: 9")
    assert cli(program=shlex.split(failure["reproduce"])).code == 1
    (again,) = read_results(cli.folder / "rerun")["results"]
    assert again["outputs"] == failure["outputs"]

    evidence = cli.folder / failure["evidence"]
    assert np.array_equal(
        onnx.numpy_helper.to_array(onnx.load_tensor(evidence / "actual.test_data_set_0.output_0.pb")), 2 * X
    )
    kept = cli.validate(suite / "other", "--tolerances", evidence / "rules.json").result("other")
    assert kept["outputs"] == failure["outputs"]


def test_wrong_outputs_are_kept_up_to_a_limit_and_go_when_the_failure_does(cli, suite):
    for name in "abc":
        models.off_by(suite / name, 1)
    cli.validate(suite, "--keep-outputs", 60)
    assert (len(list(cli.folder.rglob("*.pb"))), len(list(cli.folder.rglob("rules.json")))) == (2, 3)
    for name in "abc":
        models.good(suite / name)
    assert cli.validate(suite, "--resume").code == 0
    assert not [*cli.folder.glob("failures/*"), *cli.folder.glob("logs/*"), *cli.folder.glob("fail.csv")]


def unpacked(cli, name="bundle"):
    zipfile.ZipFile(cli.home / f"{name}.zip").extractall(cli.home)
    return cli.home / name


def repro(folder):
    """With onnx and modeltests out of reach."""
    code = "import runpy, sys; sys.modules.update(onnx=None, modeltests=None)"
    code += "; runpy.run_path(sys.argv.pop(), None, '__main__')"
    return subprocess.run([sys.executable, "-c", code, folder / "repro.py"], capture_output=True, text=True)


def test_a_bundle_shows_the_failure_with_the_runtime_alone(cli, suite):
    models.with_external_weights(suite / "net", 3.3)
    models.off_by(suite / "other", 1)
    cli.validate(suite)
    assert "2 failures match" in cli("bundle", cli.folder).err
    assert cli("bundle", cli.folder, "-k", "net").code == 0
    assert cli("bundle", cli.folder, "-k", "net").code == 2  # it would replace the first
    shown = repro(folder := unpacked(cli))
    assert shown.returncode == 1 and "y: 4 of 4 differ" in shown.stdout, shown.stderr
    assert json.loads((folder / "environment.json").read_text())["onnxruntime"] in shown.stdout
    (folder / "weights.bin").write_bytes(np.full(4, 3, np.float32).tobytes())
    assert repro(folder).returncode == 0

    models.good(suite / "other")
    assert "has changed since it failed" in cli("bundle", cli.folder, "-k", "other", "-o", "late.zip").err
    assert cli("bundle", suite, "-k", "other", "-e", "cpu", "-o", "none.zip").code == 5
    assert cli.validate(cli.home / "bundle.zip").statuses == {"bundle": "mismatch"}


def sequence_of_strings(folder, off):
    model = "g (string[2] x) => (seq(string[2]) y) { y = SequenceConstruct(x) }"
    words = np.array(["é", "b"], object)
    write_case(folder, model, ([words], [onnx.numpy_helper.from_list([words[::-1]])]))


@pytest.mark.parametrize("write", [narrow("INT4"), sequence_of_strings])
def test_a_bundle_holds_any_type_of_data(cli, suite, write):
    write(suite, 1)
    assert cli("bundle", suite, "-e", "cpu").code == 0
    shown = repro(unpacked(cli))
    assert shown.returncode == 1 and "differ" in shown.stdout, shown.stderr
