import pytest
from junitparser import Error, Failure, JUnitXml, Skipped

from modeltests.reports import junit
from modeltests.results.records import Result, Status
from modeltests.results.run import Run, RunInfo


def result(case, status, **more):
    return Result("zoo", case, "cpu", {}, "e", "f", status, **more)


def read(*results, complete=True):
    return JUnitXml.fromstring(junit.render(Run(RunInfo(complete=complete), results=list(results))))


def test_names_times_and_text_survive():
    nasty = '<a href="x">&]]>\x00'
    (suite,) = read(result("squeezenet1.1-7 é", Status.MISMATCH, message=nasty, duration_s=12.5, reproduce="again"))
    (case,) = suite
    assert (case.classname, case.name, case.time, suite.time) == ("zoo.cpu", "squeezenet1.1-7 é", 12.5, 12.5)
    assert case.result[0].message == nasty.replace("\x00", "\ufffd")
    assert "reproduce: again" in case.result[0].text


def test_each_status_has_its_element():
    (suite,) = read(*(result(status.value, status) for status in Status), result("lax", Status.XPASS, strict=False))
    assert {case.name: [type(outcome) for outcome in case.result] for case in suite} == {
        **{name: [] for name in ("pass", "lax")},
        **{name: [Failure] for name in ("mismatch", "fallback", "xpass")},
        **{name: [Error] for name in ("error", "crash", "timeout")},
        **{name: [Skipped] for name in ("skipped", "xfail", "unchecked")},
    }
    assert (suite.tests, suite.failures, suite.errors, suite.skipped) == (11, 3, 3, 3)


@pytest.mark.parametrize(("status", "complete"), [(Status.PASS, False), (Status.SKIPPED, True)])
def test_a_run_that_proved_nothing_is_red(status, complete):
    assert read(result("net", status), complete=complete).errors == 1
