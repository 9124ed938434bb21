"""Calibrated bounds against a real GPU's rounding: `pytest -m gpu`."""

import numpy as np
import pytest

from tests.accuracy.test_deep import FAINT
from tests.support.networks import CANCELLING, write_network, wrong_weight

pytestmark = [pytest.mark.gpu, pytest.mark.parametrize("target", ["cuda", "cuda-fp16"])]


def test_calibration_ends_a_false_alarm_and_a_false_pass(cli, suite, target):
    write_network(suite / "sensitive", CANCELLING)
    write_network(suite / "wrong", change=lambda y: y * np.float32(1.05))
    fixed = cli.validate(suite, "--calibrate", "off", targets=target)
    if target == "cuda" and not fixed.result("wrong")["variant"]["tf32"]:
        pytest.skip("this GPU has no TF32")
    assert fixed.statuses == {"sensitive": "mismatch", "wrong": "unchecked"}
    done = cli.validate(suite, targets=target)
    assert done.statuses == {"sensitive": "pass", "wrong": "mismatch"}
    rounding = done.result("sensitive")["outputs"][0]["rounding"]
    assert 1 / 2.5 < rounding["rms_error"] / rounding["predicted_rms"] < 2.5


def test_deep_finds_a_fault_that_the_outputs_hide(cli, suite, tmp_path, target):
    write_network(suite, FAINT)
    assert cli.validate(suite, "--deep", targets=target).code == 0
    done = cli.validate(suite, "--deep", targets=target, env=wrong_weight(tmp_path / "fault", "w1", 1.05))
    assert [each["node"] for each in done.result("suite")["nodes"]["wrong"]] == ["weak"]
    assert not done.result("suite")["outputs"][0]["message"]
