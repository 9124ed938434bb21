"""A gate passes only what it judged, and every report of a run says what its exit code does."""

import csv
from dataclasses import replace

import pytest
from junitparser import JUnitXml

from modeltests.debug.bisect.workflow import SKIPPED, _judged
from modeltests.gate.comparison import compare_runs
from modeltests.gate.qualify import Qualification
from modeltests.history.workflow import review
from modeltests.old_harness.csv_import import read_csv_folder
from modeltests.reports import changes, console
from modeltests.results.folder import ResultFolder
from modeltests.results.merge import merge
from modeltests.results.records import Status
from modeltests.runner.output import publish
from tests.gate.test_decisions import disturbed
from tests.history.test_database import post, rows
from tests.support.runs import result, run

STEADY = result("steady", 10)
UNCHECKED = result("a", status=Status.UNCHECKED, message="zeros would pass too")


def checked(status=Status.PASS, reference="stored", copies=1, **check):
    made = result("a", status=status, reference=reference)
    message = "off" if status is Status.MISMATCH else ""
    outputs = [replace(made.outputs[0], data_set=str(n), message=message, **check) for n in range(copies)]
    return replace(made, outputs=outputs)


@pytest.mark.parametrize(
    ("base", "new", "code", "words"),
    [
        ([result("a", 10, content="1"), STEADY], [result("a", 130, content="2"), STEADY], 4, "13 times, but the model"),
        ([result("a", 10, content="1"), STEADY], [result("a", 14, content="2"), STEADY], 0, "AS FAR AS CAN BE TOLD"),
        ([result("a", 10)], [disturbed(27, gpu=None, others_cpu_share=0.95)], 4, "a on cuda: 10 to 27 ms"),
        ([result("a")], [result("a", 10)], 4, "none of the new run's timings could be compared"),
        ([result("a", 10)], [result("a")], 0, "1 undecided"),
    ],
)
def test_a_gate_that_could_not_judge_a_slowdown_is_undecided(base, new, code, words):
    found = compare_runs(run(*base), run(*new), str)
    assert found.exit_code == code and words in changes.render(found).splitlines()[-1]


@pytest.mark.parametrize(
    ("base", "new", "expected", "code"),
    [
        (checked(), checked(reference="cpu"), "weaker check", 1),
        (checked(Status.MISMATCH), checked(reference="cpu"), "weaker check", 1),
        (checked(reference="original"), checked(reference="cpu"), "weaker check", 1),
        (checked(copies=2), checked(), "weaker check", 1),
        (checked(), checked(weak=True), "weaker check", 1),
        (checked(), checked(atol=0.1, max_abs_error=0.05), "weaker check", 1),
        (checked(), checked(Status.UNCHECKED, weak=True), "weaker check", 1),
        (checked(), checked(atol=0.1), None, 0),  # it meets the old tolerance too
        (checked(reference="cpu"), checked(), None, 0),
        (checked(reference="cpu"), checked(reference="independent"), None, 0),
        (checked(reference="independent"), checked(reference="cpu"), "weaker check", 1),
        (checked(weak=True), checked(Status.UNCHECKED, weak=True), "not checked", 4),
        (checked(Status.UNCHECKED), checked(Status.UNCHECKED), "not checked", 4),
        (checked(Status.MISMATCH), checked(Status.UNCHECKED), "not checked", 4),
        (checked(Status.UNCHECKED), checked(Status.XFAIL), "excused", 0),
        (checked(Status.UNCHECKED), checked(), "fixed", 0),
        (checked(Status.MISMATCH, max_abs_error=0.05), checked(atol=0.1, max_abs_error=0.05), "other tolerance", 0),
        (checked(Status.MISMATCH, max_abs_error=0.05), checked(atol=0.1), "fixed", 0),
    ],
)
def test_a_pass_counts_for_no_more_than_its_check(base, new, expected, code):
    found = compare_runs(run(base, STEADY), run(new, STEADY), str)
    assert (found.changes[0].kind if found.changes else None, found.exit_code) == (expected, code)


def test_no_report_of_an_unchecked_result_is_green(tmp_path):
    made = run(STEADY, UNCHECKED)
    publish(made, ResultFolder(tmp_path))
    line = "UNDECIDED: 1 pass, 1 unchecked; no check could fail a on cuda"
    text = console.render(made, tmp_path)
    assert made.exit_code == 4 and text.endswith(line) and "UNCHECKED: a on cuda\n  zeros would pass too" in text
    summary = (tmp_path / "summary.md").read_text()
    assert f"## {line}" in summary and "### unchecked: a on cuda" in summary and "Excused" not in summary
    assert '<header class="warn">' in (tmp_path / "report.html").read_text()
    assert JUnitXml.fromfile(str(tmp_path / "junit.xml")).errors == 1
    statuses = csv.DictReader((tmp_path / "status.csv").read_text().splitlines())
    assert [row["ORT-CUDAFp32"] for row in statuses] == ["Pass", "Unchecked"]
    assert [each.status for each in read_csv_folder(tmp_path).results] == [Status.PASS, Status.UNCHECKED]
    assert run(UNCHECKED).exit_code == 4 and run(UNCHECKED, result("b", status=Status.CRASH)).exit_code == 1


@pytest.mark.parametrize("base", [result("a"), result("a", 1, content="other")])
def test_no_file_of_an_undecided_gate_is_green(tmp_path, base):
    made = run(result("a", 10, content="same"))
    made.baseline = compare_runs(run(base), made, str)
    publish(made, ResultFolder(tmp_path))
    tests = JUnitXml.fromfile(str(tmp_path / "junit.xml"))
    assert tests.errors + tests.failures == 1 and "UNDECIDED" in (tmp_path / "fail.csv").read_text()
    assert ResultFolder(tmp_path).read().exit_code == 4


def test_a_merge_is_judged_as_the_whole_run_would_be(tmp_path):
    base = run(STEADY, result("a"))
    parts = {tmp_path / each.case: run(each) for each in (STEADY, result("a", 10))}
    for old, part in zip(base.results, parts.values(), strict=True):
        part.baseline = compare_runs(replace(base, results=[old]), part, str)
    assert [part.exit_code for part in parts.values()] == [0, 4]
    assert merge(parts)[0].exit_code == 0


def test_bisect_skips_a_point_that_is_unchecked():
    base, new = run(result("a")), run(UNCHECKED)
    found = Qualification(base, new, compare_runs(base, new, str))
    assert _judged(found, "good", None, slowdown=False).verdict == SKIPPED


@pytest.mark.parametrize(
    ("last", "code", "words"),
    [
        (result("a", 10, content="1"), 0, "NOTHING IS WORSE: 0 worse, 2 not worse"),
        (replace(UNCHECKED, content="1"), 4, "1 unchecked; a on cuda: zeros would pass too"),
        (result("a", 130, content="2"), 4, "10 to 130 ms, 13 times"),
        (result("a", 11, content="2"), 0, "AS FAR AS CAN BE TOLD"),
    ],
)
def test_the_history_passes_only_what_it_judged(tmp_path, last, code, words):
    db = str(tmp_path / "history.db")
    post(db, run(result("a", 10, content="1"), STEADY))
    assert review(db, 0.02, None).verdict().exit_code == 4  # one night shows nothing
    post(db, *(run(result("a", 10, content="1"), STEADY, day=day) for day in range(1, 10)), run(last, STEADY, day=10))
    verdict = review(db, 0.02, None).verdict()
    assert verdict.exit_code == code and words in verdict.line


def test_the_old_dashboards_see_an_unchecked_result(tmp_path):
    post(db := str(tmp_path / "history.db"), run(UNCHECKED))
    (status,), (listed,) = rows(db, "ep_models_status"), rows(db, "ep_model_fails")
    assert (status["CudaEpFp32"], listed["ErrorType"]) == ("Unchecked", "unchecked")
