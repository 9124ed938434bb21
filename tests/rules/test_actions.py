import pytest

from tests.support import models

LENIENT = {"action": "xfail", "expect": "crash", "strict": False}


@pytest.mark.parametrize("between", [[], [{"action": "run"}]])
def test_an_xfail_rule_inherits_no_terms_from_an_earlier_one(cli, suite, between):
    models.good(suite / "cured")
    models.off_by(suite / "wrong", 0.5)
    rules = models.write_rules(cli.home / "rules.json", LENIENT, *between, {"action": "xfail"}, {"timeout": 99})
    done = cli.validate(suite, "--skips", rules)
    assert (done.code, done.statuses) == (1, {"cured": "xpass", "wrong": "xfail"}) and done.result("cured")["strict"]
