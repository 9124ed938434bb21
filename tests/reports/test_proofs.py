"""The figure for the smallest error that would have failed is true, and no setting is compared with itself."""

from dataclasses import replace

import numpy as np
import pytest
from onnx import helper

from modeltests.accuracy.calibration.judging import Bounds, check_calibrated
from modeltests.accuracy.comparing.outputs import check_outputs
from modeltests.reports.proof import least_failing_error, proof_of
from modeltests.results.calibration import Band, Bound, Role, Ties
from modeltests.results.folder import ResultFolder
from modeltests.results.tolerances import Override, Tolerances
from tests.support import models, runs

VALUES = np.random.RandomState(0).randn(500)
TIGHT, WIDE = [Band(1e-5, 0, 0.3)], [Band(0.01, 0, 0.3), Band(1e-4, 0.004, 0.5)]
DEFAULTS = Tolerances()


def with_checks(checks):
    return replace(runs.result("net"), outputs=checks)


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("scale", [0.01, 1, 100])
@pytest.mark.parametrize("bands", [TIGHT, WIDE], ids=["tight", "wide"])
@pytest.mark.parametrize("role", Role)
def test_an_error_just_above_the_figure_fails_and_one_just_below_it_passes(role, bands, scale, sign):
    expected = {"y": scale * VALUES}
    bounds = Bounds("FP16", {"y": Bound([replace(band, atol=scale * band.atol) for band in bands])}, role)
    tolerances = Tolerances((Override({"atol": 1e-3}),)) if role is Role.RECORD_ONLY else DEFAULTS

    def judged(error):
        return check_calibrated("set", expected, {"y": expected["y"] * (1 + sign * error)}, tolerances, bounds)

    least = least_failing_error(with_checks(judged(0)))
    assert judged(0.99 * least)[0].passed and not judged(1.01 * least)[0].passed


def test_the_figure_is_that_of_the_loosest_output_on_its_strictest_data_set():
    def checks(name, y, z):
        values = {"y": np.array([y]), "z": np.array([z]), "label": np.array([3]), "zeros": np.zeros(2)}
        return check_outputs(name, values, values, DEFAULTS)

    result = with_checks(checks("a", 10.0, 0.1) + checks("b", 1.0, 0.3))
    assert least_failing_error(result) == pytest.approx(1e-3 / 0.3 + 1e-3)
    assert proof_of(result).least_failing == "0.44%"  # rounded up
    assert proof_of(with_checks(result.outputs[2:3])).least_failing == "any"


def test_nothing_is_said_where_the_figure_is_not_known():
    values, labels = {"y": VALUES, "z": VALUES}, {"y": np.arange(4)}
    masked = {"y": np.append(VALUES, -1e9)}
    for settings in ({"compare": "cosine"}, {"compare": "top-k"}, {"post_processing": True}):
        checks = check_outputs("set", values, values, Tolerances((Override(settings, ("z",)),)))
        assert least_failing_error(with_checks(checks)) is None
    ties = Ties(1, "eJxjYIAAAAAIAAE=", reach=1)
    for outputs, bound in ((labels, Bound(ties=ties)), (masked, Bound(TIGHT))):
        checks = check_calibrated("set", outputs, outputs, DEFAULTS, Bounds("FP16", {"y": bound}, Role.BOUND_ONLY))
        assert least_failing_error(with_checks(checks)) is None
    assert proof_of(runs.result("of an earlier release")).least_failing == ""


def test_a_run_bears_the_figure_out_and_does_not_pass_a_setting_against_itself(cli, suite):
    least = 1e-3 / 8 + 1e-3
    for name, share in (("right", 0), ("below", 0.98 * least), ("above", 1.02 * least)):
        models.off_by(suite / name, share)
    undefined = models.parse("g (float[3,3] x) => (float[3,3] y) { y = com.microsoft.Inverse(x) }")
    undefined.opset_import.append(helper.make_opsetid("com.microsoft", 1))
    models.write_case(suite / "undefined", undefined)
    done = cli.validate(suite, "--optimisation", "disable")
    assert done.statuses == {"right": "pass", "below": "pass", "above": "mismatch", "undefined": "unchecked"}
    assert "which is the setting under test" in done.result("undefined")["message"]
    (right,) = (each for each in ResultFolder(cli.folder).read().results if each.case == "right")
    assert least_failing_error(right) == pytest.approx(least)
