"""Which rules an audit calls stale, and which it leaves alone."""

import json
from dataclasses import replace
from datetime import date

import numpy as np
import pytest

from modeltests.accuracy.comparing.outputs import check_outputs
from modeltests.debug.tolerances.audit import Audit, Seen
from modeltests.results.records import Result, Status
from modeltests.rules.decide import Policy
from modeltests.rules.reading import read_all_rules
from modeltests.rules.selectors import Scope
from tests.support.models import write_rules

TODAY = date(2030, 6, 1)
RIGHT = np.float32([[100, 200, 300]])


@pytest.fixture
def rules(tmp_path):
    return lambda *each: write_rules(tmp_path / "rules.json", *each)


def ran(path, case="net", target="cpu", *, whole=True, outputs=None, **more):
    """What a run with this rule file would store. By default the one output is right."""
    scope, outputs = Scope(case, target, suite="zoo", opset=17), outputs or {"y": RIGHT}
    tolerances = Policy([path], TODAY, frozen="[]").decide(scope).tolerances
    checks = check_outputs("set", dict.fromkeys(outputs, RIGHT), outputs, tolerances)
    status = Status.PASS if all(check.passed for check in checks) else Status.MISMATCH
    return Seen(replace(Result("zoo", case, target, {}, "e", "", status, outputs=checks), **more), scope, whole)


def stale(path, *seen, shipped=False):
    """The kind and the text of each stale rule, by its place in the file."""
    read = read_all_rules(path)
    found = Audit(read * shipped, read * (not shipped), seen, ["mnist-8"], TODAY).findings()
    sources = [rule.source for rule in read]
    return {sources.index(each.source): f"{each.kind}: {each.text}" for each in found}


def test_a_rule_expires_after_its_last_day_and_then_hides_no_other(rules):
    path = rules(
        {"case": "net", "action": "skip", "until": "2030-06-01"},
        {"case": "net", "action": "skip", "until": "2030-05-31"},
    )
    found = stale(path, ran(path))
    assert found[0].startswith("passes") and found[1].startswith("expired: it expired on 2030-05-31")


@pytest.mark.parametrize(
    ("selectors", "whole", "unmatched"),
    [
        ({"case": "tpyo"}, True, True),
        ({"case": "tpyo", "opset": "7"}, True, True),
        ({"case": "tpyo"}, False, False),
        ({"case": "tpyo", "target": "cuda"}, True, False),
        ({"case": "tpyo", "suite": "another"}, True, False),
        ({"case": "mnist-*"}, True, False),
        ({"case": "net", "opset": "7"}, True, False),
        ({"opset": "7"}, True, False),
        ({"case": "net", "output": "z"}, False, True),
        ({"case": "net", "output": ["z", "Y"]}, True, False),
        ({"output": "z"}, True, True),
        ({"output": "z"}, False, False),
    ],
)
def test_a_name_is_unmatched_only_where_the_runs_would_have_met_it(rules, selectors, whole, unmatched):
    path = rules(selectors | {"atol": 1e-4})
    assert [text.split(":")[0] for text in stale(path, ran(path, whole=whole)).values()] == ["unmatched"] * unmatched


def test_a_model_that_gave_no_outputs_says_nothing_of_a_rule_for_one(rules):
    path = rules({"case": "net", "output": "z", "atol": 1})
    seen = ran(path)
    assert stale(path, replace(seen, result=replace(seen.result, status=Status.CRASH, outputs=[]))) == {}


def test_an_old_filter_for_another_provider_is_left_alone(tmp_path):
    filters = {"current_failing_tests": ["^gone"], "current_failing_tests_DML": ["^net"]}
    (path := tmp_path / "filters.jsonc").write_text(json.dumps(filters))
    assert list(stale(path, ran(path))) == [0]
    assert stale(path, ran(path, target="DmlExecutionProvider"))[1].startswith("passes")


@pytest.mark.parametrize(
    ("results", "passes"),
    [
        ([{"status": Status.XPASS}], True),
        ([{"status": Status.SKIPPED, "unskipped": Status.PASS}], True),
        ([{"status": Status.SKIPPED}], False),
        ([{"status": Status.SKIPPED, "unskipped": Status.CRASH}], False),
        ([{"status": Status.XPASS}, {"status": Status.XFAIL, "target": "cuda"}], False),
        ([{"status": Status.XPASS}, {"status": Status.SKIPPED, "target": "cuda"}], True),
    ],
)
def test_an_excuse_is_stale_only_if_the_case_passed_wherever_it_ran(rules, results, passes):
    path = rules({"case": "net", "action": "xfail"})
    text = "passes: it expects a failure of what now passes: net. Narrow or remove it."
    assert list(stale(path, *(ran(path, **each) for each in results)).values()) == [text] * passes


def test_a_skip_that_a_later_rule_overrules_is_not_blamed_for_that_pass(rules):
    path = rules({"case": "*", "action": "skip"}, {"case": "net", "action": "run"})
    assert stale(path, ran(path)) == {}
    assert "n0, n1, n2, n3, n4 and 2 more." in stale(path, ran(path), *(ran(path, f"n{n}") for n in range(7)))[0]


@pytest.mark.parametrize(
    ("errors", "words"),
    [
        ([0.25, 0.5], "is 20 times looser than needed: atol=0.5, rtol=0 would pass its 2 checks"),
        ([0], "there is no error in its 1 check"),
        ([0, 1], None),
        ([0, 50], None),
        ([0, np.nan], None),
    ],
)
def test_a_tolerance_is_loose_only_if_every_check_used_under_a_tenth(rules, errors, words):
    path = rules({"case": "net*", "atol": 10, "rtol": 0})
    found = stale(path, *(ran(path, f"net{n}", outputs={"y": RIGHT + np.float32(e)}) for n, e in enumerate(errors)))
    assert words in found[0] if words else found == {}


def test_a_tolerance_is_judged_by_the_checks_that_it_decided(rules):
    path = rules({"case": "net", "atol": 10}, {"case": "net", "output": "z", "atol": 10})
    assert list(stale(path, ran(path, outputs={"y": RIGHT, "z": RIGHT + 5}))) == [0]
    assert list(stale(path, ran(path, outputs={"y": RIGHT + 5, "z": RIGHT}))) == [1]


def test_results_from_before_a_rule_was_edited_say_nothing_of_it(rules):
    seen = ran(rules({"case": "net", "atol": 10}))
    assert stale(rules({"case": "net", "atol": 5}), seen) == {}


@pytest.mark.parametrize(
    ("rule", "shipped", "loose"),
    [
        ({"atol": 10}, False, True),
        ({"atol": 10}, True, False),
        ({"atol": 10, "case": "net"}, True, True),
        ({"atol": 1e-3}, False, False),
        ({"atol": 10, "compare": "top-k"}, False, False),
        ({"compare": "cosine", "min_cosine": 0.5}, False, True),
        ({"compare": "cosine", "min_cosine": 0.9999}, False, False),
        ({"compare": "outliers", "outlier_cap": 100}, False, True),
        ({"compare": "outliers", "outlier_cap": 2}, False, False),
    ],
)
def test_only_a_rule_that_loosens_a_default_for_these_models_can_be_loose(rules, rule, shipped, loose):
    path = rules(rule)
    assert [text.split(":")[0] for text in stale(path, ran(path), shipped=shipped).values()] == ["loose"] * loose


def test_a_method_that_needs_its_limit_is_left_alone(rules):
    path = rules({"compare": "cosine", "min_cosine": 0.9, "output": "y"}, {"compare": "cosine", "output": "z"})
    turned = np.float32([[200, 100, 300]])
    assert stale(path, ran(path, outputs={"y": turned, "z": RIGHT})) == {}
    assert list(stale(path, ran(path, outputs={"y": RIGHT, "z": turned}))) == [0]


def test_an_unchecked_result_shows_nothing_of_a_tolerance_and_is_no_pass(rules):
    path = rules({"case": "net", "atol": 10}, {"case": "net", "action": "xfail", "expect": "unchecked"})
    assert stale(path, ran(path, status=Status.XFAIL), ran(path, status=Status.UNCHECKED)) == {}
    found = stale(path, ran(path, status=Status.XPASS))
    assert found[0].startswith("loose") and "it expects no check of what now passes: net" in found[1]
