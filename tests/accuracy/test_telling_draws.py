"""What draws find through the command: a dimension that is not free, and a runtime that fails on a valid input."""

import numpy as np

from tests.support import models
from tests.support.faults import plant
from tests.support.networks import with_weights

FAULTS = """
    class Session(Base):
        def run(self, names, inputs):
            if any(not each.size for each in inputs.values()):
                raise RuntimeError("Non-zero status code returned while running Neg node. It is empty")
            outputs = super().run(names, inputs)
            self.calls += 1
            if "raced" in inputs and self.calls == 12:
                return [y + np.float32(1) for y in outputs]
            return [np.where(np.isinf(y), np.float32("nan"), y) for y in outputs]
"""


def reshaped(shape):
    return (
        f"g (float[rows,n] x) => (float[] y) <int64[{len(shape)}] s = {{{str(shape)[1:-1]}}}> {{ y = Reshape(x, s) }}"
    )


def test_a_size_that_the_export_fixed_fails_and_one_that_is_limited_does_not(cli, suite):
    models.write_case(suite / "traced", reshaped([0, 4, 8]))
    models.write_case(suite / "stride", reshaped([0, -1, 32]))
    models.write_case(suite / "table", with_weights("g (float[1,n] x) => (float[] y) { y = Add(x, t) }", t=(1, 32)))
    joined = "g (float[batch,4] x) => (float[] y) { y = Concat <axis = 1> (x, t) }"
    models.write_case(suite / "batch", with_weights(joined, t=(1, 2)))
    models.write_case(suite / "empty", "g (float[1,boxes] x) => (float[] y) { y = ArgMax <axis = 7> (x) }")
    done = cli.validate(suite, "--dim", "boxes=0")
    assert [done.statuses[name] for name in ("traced", "batch", "stride", "table")] == [
        "error",
        "error",
        "pass",
        "pass",
    ]
    assert "'n' is declared free, but it works at 32 and not at 16 or 64" in done.result("traced")["message"]
    assert "'batch' is declared free, but it works at 1 and not at 2" in done.result("batch")["message"]
    assert "works at 32 and not at 16 or 64" in done.result("table")["drawn"]["notes"][-1]
    assert "[2, 64]" in done.result("stride")["drawn"]["data_sets"]["seed_2"]["x"]
    assert "--dim boxes" not in done.err


def test_deep_fails_a_runtime_on_a_valid_rare_input_even_beside_stored_data_and_on_a_rare_race(cli, suite, tmp_path):
    negation = "g (float[n,4] x) => (float[n,4] y) { y = Neg(x) }"
    models.write_case(suite / "empty", negation)
    models.write_case(suite / "stored", negation, ([models.X], [-models.X]))
    models.write_case(suite / "masked", "g (float[6] x) => (float[1] y) { y = ReduceLogSumExp(x) }")
    models.write_case(suite / "race", "g (float[1,4] raced) => (float[1,4] y) { y = Neg(raced) }")
    invalid = "g (float[n,4] x) => (int64[] y) { y = ArgMax(x) }"  # an empty axis has no greatest element
    models.write_case(suite / "invalid", invalid)
    done = cli.validate(suite, "--deep", env=plant(tmp_path / "fault", FAULTS))
    expected = {"empty": "error", "stored": "error", "masked": "mismatch", "race": "mismatch", "invalid": "pass"}
    assert done.statuses == expected
    assert done.result("masked")["message"].startswith("masked: y")
    assert "on the same inputs" in done.result("race")["message"]


def test_a_model_with_no_random_operator_is_not_excused_for_varying(cli, suite, tmp_path):
    wobble = """
        class Session(Base):
            def run(self, names, inputs):
                self.calls += 1
                factor = np.float32(1 if self.is_probe else 1 + self.calls / 100)
                return [y * factor if y.dtype == np.float32 else y for y in super().run(names, inputs)]
    """
    small = models.X * np.float32(1e-5)  # so that the fixed tolerance hides it
    models.write_case(suite / "output", models.DOUBLE, ([small], [2 * small]))
    inner = "g (float[1,4] x) => (int64[1,1] y) { [inner] a = Neg(x) \n y = ArgMin <axis = 1> (a) }"
    models.write_case(suite / "node", inner, ([models.X], [np.array([[3]])]))
    done = cli.validate(suite, "--deep", env=plant(tmp_path / "fault", wobble))
    assert done.statuses == {"output": "mismatch", "node": "mismatch"} and "'inner'" in done.result("node")["message"]
    assert all("varies between calls" in result["message"] for result in done.data["results"])
