"""`tolerances propose` and `tolerances audit`."""

import json

import numpy as np
import pytest

from modeltests.common.config import parse_json
from modeltests.debug.tolerances.editing import with_rules
from tests.support import models
from tests.support.models import CLASSIFY, DOUBLE, X, write_case

MINE = '// mine\r\n{"rules": [ // [first]\r\n  {"case": "x", "atol": 1, "reason": "a ] and a // stay"} /* last */\r\n'
MINE += '], "format": 1}\r\n'


def test_propose_writes_the_tightest_rule_that_passes_and_refuses_what_would_hide_a_fault(cli, suite):
    models.off_by(suite / "near [1]", 0.01)
    models.off_by(suite / "far", -0.6)
    write_case(suite / "class", DOUBLE, ([np.float32([[1, 2, 4.1, 4]])], [np.float32([[2, 4, 8, 8.2]])]))
    write_case(suite / "label", CLASSIFY, ([X], [np.array([2])]))
    write_case(suite / "nan", DOUBLE, ([X * np.nan], [X]))
    write_case(suite / "order", DOUBLE.replace("1,4", "4,1"), ([X.T], [2 * X.T[::-1]]))
    (rules := cli.home / "rules.json").write_bytes(MINE.encode("utf-16"))
    cli.validate(suite, "--tolerances", rules, "--calibrate", "off")
    shown = cli("tolerances", "propose", cli.folder)
    assert shown.code == 1 and '+    "case": "near [[]1]",' in shown.out and rules.read_bytes() == MINE.encode("utf-16")
    refusals = {line.split()[1]: line for line in shown.out.splitlines() if line.startswith("Refused")}
    words = {
        "far": "wrong answer would pass",
        "class": "changed class",
        "label": "exact value",
        "nan": "NaN",
        "order": "detections",
    }
    assert refusals.keys() == words.keys() and all(words[case] in refusals[case] for case in words)

    for _ in range(2):
        cli("tolerances", "propose", cli.folder, "--write", "--margin", 0.1)
    text = rules.read_bytes().decode("utf-16")
    assert text.count("The margin is 10%") == 1 and "/* last */\r\n" in text and "\n" not in text.replace("\r\n", "")
    result = cli.validate(suite, "-k", "near*", "--tolerances", rules).result("near [1]")
    assert result["status"] == "pass" and 1 / 1.21 < result["outputs"][0]["tolerance_used"] < 1 / 1.1


@pytest.mark.parametrize("text", ['{"rules":[]}', '{rules: [{"a": 1},]}', '{"rules": [{"a": "]"} // ]\n]} // ]', MINE])
def test_rules_are_added_last_to_any_layout(text):
    before, after = (
        parse_json(each, "f").entries()["rules"].items() for each in (text, with_rules(text, [{"new": "é"}], "f"))
    )
    assert after[:-1] == before and after[-1].entries()["new"].value == "é"


def test_audit_lists_what_is_stale_within_the_scope_of_the_runs(cli, suite):
    for name in ("cured", "hoped"):
        models.good(suite / name)
    for name in ("loose", "tight", "broken"):
        models.off_by(suite / name, 0.01)
    stale = [
        {"case": "tpyo", "atol": 1},
        {"case": "ti*", "output": "z", "atol": 1},
        {"case": "tight", "atol": 1, "until": "2020-01-01"},
        {"case": "loose", "rtol": 0.2},
        {"case": ["cured", "broken"], "action": "skip"},
        {"case": "hoped", "action": "xfail", "strict": False},
    ]
    sound = [
        {"case": "tight", "rtol": 0.02},
        {"case": "tpyo", "target": "cuda", "atol": 1},
        {"case": "tpyo", "suite": "another", "atol": 1},
        {"case": "mnist-8", "atol": 1},
    ]
    rules = models.write_rules(cli.home / "rules.json", *stale, *sound)
    done = cli.validate(suite, "--skips", rules, "--run-skipped")
    assert (done.code, done.statuses["broken"], done.result("broken")["unskipped"]) == (0, "skipped", "mismatch")
    audit = cli("tolerances", "audit", cli.folder, "--json")
    found = [(each["source"][-3:], each["kind"]) for each in json.loads(audit.out)]
    kinds = ["unmatched", "unmatched", "expired", "loose", "passes", "passes"]
    assert (audit.code, found) == (1, [(f"[{n}]", kind) for n, kind in enumerate(kinds)])
    assert "now passes: cured. " in audit.out

    cli.validate(suite, "-k", "tight", "-k", "cured", "--skips", models.write_rules(rules, stale[0], stale[4], *sound))
    assert cli("tolerances", "audit", cli.folder).code == 0
