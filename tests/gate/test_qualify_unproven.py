"""`qualify` gives no go for a model that proves nothing."""

import pytest

from tests.gate.test_qualify import qualify
from tests.support import models
from tests.support.builds import build_with

REFUSES = """
    class Session(Base):
        def run(self, *arguments):
            if "/refused/" in self.path:
                raise RuntimeError("{words}")
            return super().run(*arguments)
"""


@pytest.mark.parametrize("flags", [[], ["--fail-weak"]])
def test_a_weak_check_and_draws_that_neither_build_runs_are_undecided(cli, suite, tmp_path, flags):
    models.good(suite / "sound")
    models.good(suite / "loose")
    models.write_case(suite / "nan", "g (float[1,9] x) => (float[1,9] y) { z = Sub(x, x) \n y = Div(z, z) }")
    models.write_case(suite / "refused")
    rules = models.write_rules(cli.home / "rules.json", {"case": "loose", "atol": 1000})
    base = build_with(tmp_path / "base", REFUSES.format(words="the shapes are wrong"))
    new = build_with(tmp_path / "new", REFUSES.format(words="these sizes do not broadcast"))
    done, changes = qualify(cli, suite, base, new, "--mode", "validate", "--tolerances", rules, *flags)
    kinds = {case: each["kind"] for case, each in changes.items()}
    assert (done.code, kinds) == (4, dict.fromkeys(("loose", "nan", "refused"), "not checked")), done.text
