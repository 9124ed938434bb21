"""The README's commands. test_docker.py runs the one that needs an engine."""

import numpy as np
import onnx
import pytest

from tests.support import models, readme
from tests.support.networks import SMALL, drawn, network

pytestmark = [pytest.mark.network, pytest.mark.no_gpu]


def test_the_first_command_validates_and_times_the_built_in_models(cli):
    done = readme.execute(cli, readme.RUN, "-k cnn-classifier")  # test_verdicts.py times them all, but briefly
    assert done.code == 0 and all(result["timing"] for result in done.data["results"]), done.text
    assert "cpu works" in readme.execute(cli, readme.DOCTOR).out


def test_the_second_runs_the_tests(cli):
    done = readme.execute(cli, readme.TEST, env={"PYTEST_ADDOPTS": "tests/runner/test_verdict.py -p no:cacheprovider"})
    assert done.code == 0 and " passed" in done.out, done.text


def test_the_quick_subset_has_unit_tests_and_a_few_end_to_end_ones(cli):
    files = "tests/accuracy/test_compare.py tests/runner/test_verdicts.py tests/reports/test_layout.py"
    listed = readme.execute(cli, readme.QUICK, f"{files} --collect-only -q -p no:cacheprovider").out
    assert "test_compare.py" in listed and "test_a_planted_fault" in listed, listed
    assert "test_layout.py" not in listed and "test_rules_decide_the_status" not in listed


def test_ones_own_models_do_not_pass_on_the_cpu_alone_where_a_gpu_is_asked_for(cli):
    models.good(cli.home / "path/to/models")
    done = readme.execute(cli, readme.OWN_MODELS)
    assert done.code == 3 and "cuda does not work here" in done.err, done.text


def test_two_models_are_qualified_on_a_file_of_samples(cli):
    onnx.save(network(SMALL), cli.home / "fp32.onnx")
    onnx.save(network(SMALL.replace("0.002", "0.00201")), cli.home / "int8.onnx")
    np.savez(cli.home / "data.npz", x=drawn(0, 50, 8, 64))
    done = readme.execute(cli, readme.QUALIFY, "-e cpu --mode validate")
    assert done.code == 0 and "GO" in done.out, done.text
