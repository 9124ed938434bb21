"""`run --baseline` on a model that has no stored outputs, or has lost them."""

from tests.support import models
from tests.support.faults import plant

WRONG_KERNEL = """
    class Session(Base):
        def run(self, *arguments):
            return [output * np.float32(0.7) for output in super().run(*arguments)]
"""
RANDOM = (
    "g (float[1,4] x) => (float[1,4] y) { n = RandomUniformLike(x) \n y = Add(x, n) }"  # it has no independent answer
)


def test_a_build_that_agrees_only_with_itself_is_worse(cli, suite, tmp_path):
    models.write_case(suite / "bare", RANDOM)
    models.write_case(suite / "stripped", RANDOM)
    assert cli("record", suite, "-k", "stripped").code == 0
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
