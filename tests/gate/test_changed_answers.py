"""`run --baseline` on a model that has no stored outputs, or has lost them."""

import numpy as np
import onnx.parser

from tests.support import models
from tests.support.faults import plant

WRONG_KERNEL = """
    class Session(Base):
        def run(self, *arguments):
            return [output * np.float32(0.7) for output in super().run(*arguments)]
"""
# Nothing but the runtime computes this operator.
INVERSE = onnx.parser.parse_model("""<ir_version: 8, opset_import: ["": 17, "com.microsoft": 1]>
    g (float[4,4] x) => (float[4,4] y) { y = com.microsoft.Inverse(x) }""")


def test_a_build_that_agrees_only_with_itself_is_worse(cli, suite, tmp_path):
    models.write_case(suite / "bare", INVERSE)
    identity = np.eye(4, dtype=np.float32)
    models.write_case(suite / "stripped", INVERSE, ([2 * identity], [identity / 2]))
    timed = ["run", suite, "-e", "cpu", "--time-budget", 0.05]
    assert cli(*timed, "-o", "base").code == 0
    assert cli.validate(suite, "--baseline", "base").code == 0
    for stored in suite.glob("stripped/*/output_*"):
        stored.unlink()
    wrong = plant(tmp_path / "fault", WRONG_KERNEL)
    for line in ([*timed, "--mode", "validate"], [*timed, "-k", "bare"]):
        done = cli(*line, "--baseline", "base", env=wrong)
        found = {(each["case"], each["kind"]) for each in done.data["baseline"]["changes"] if each["effect"] == "worse"}
        kinds = {"bare": "changed answer", "stripped": "weaker check"}
        assert done.code == 1 and set(done.statuses.values()) == {"pass"}, done.text
        assert found == {(case, kinds[case]) for case in done.statuses} and "measured again" not in done.err
