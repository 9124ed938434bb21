"""junit.xml: one test for each case and target, written with unittest-xml-reporting's builder.

Its builder takes names and times as given. Its unittest runner would split `squeezenet1.1-7` at the dot.
"""

from itertools import groupby

from xmlrunner.builder import TestXMLBuilder, replace_nontext

from modeltests.old_harness.names import GTEST_CLASS, GTEST_METHOD
from modeltests.reports.wording import details
from modeltests.results.records import Result, Status
from modeltests.results.run import Run
from modeltests.results.verdict import Outcome

_WRONG_ANSWERS = (Status.MISMATCH, Status.FALLBACK, Status.XPASS)
_COUNTERS = {"failure": "failures", "error": "errors", "skipped": "skipped"}


def render(run: Run) -> bytes:
    """Return the XML: the results, then what is worse or undecided against a baseline, then the run itself.

    That is an error if the run is incomplete, or if it did not pass and no other test says so. An unchecked result
    is skipped, which is the only amber that JUnit has.
    """
    builder = TestXMLBuilder()
    verdict = run.verdict
    is_red = any(result.failed for result in run.results)
    builder.begin_context("testsuites", "modeltests")
    labels = {id(result): label for result, label in zip(run.results, run.labels(), strict=True)}
    for name, group in groupby(sorted(run.results, key=_class_name), key=_class_name):
        results = list(group)
        builder.begin_context("testsuite", name)
        for result in results:
            _begin_result(builder, name, labels[id(result)], result, as_gtest=run.run.test_names == "gtest")
            if element := _element(result):
                message = f"unchecked: {result.message}" if result.status is Status.UNCHECKED else result.message
                _outcome(builder, element, result.status.value, message, details(result))
            _end(builder, result.duration_s)
        _end(builder, sum(result.duration_s for result in results))
    if run.baseline:
        builder.begin_context("testsuite", "baseline")
        for change in run.baseline.changes:
            outcome = run.baseline.outcome_of(change)
            if outcome is Outcome.PASSED:
                continue
            is_red |= bool(outcome.exit_code)
            _begin_test(builder, f"baseline.{change.target}", f"{change.case}: {change.kind}")
            message = f"{change.effect.word}: {change.text}"
            _outcome(builder, "failure" if outcome.exit_code else "skipped", change.kind, message, change.text)
            _end(builder, 0)
        _end(builder, 0)
    if verdict.outcome is Outcome.INCOMPLETE or (verdict.exit_code and not is_red):
        builder.begin_context("testsuite", "modeltests")
        _begin_test(builder, "modeltests", "run")
        _outcome(builder, "error", "run", verdict.line, "")
        _end(builder, 0)
        _end(builder, 0)
    _end(builder, sum(result.duration_s for result in run.results))
    return bytes(builder.finish())


def _class_name(result: Result) -> str:
    return f"{result.suite}.{result.target}"


def _element(result: Result) -> str | None:
    if result.failed:
        return "failure" if result.status in _WRONG_ANSWERS else "error"
    return None if result.passed else "skipped"


def _begin_result(builder: TestXMLBuilder, class_name: str, label: str, result: Result, *, as_gtest: bool) -> None:
    if as_gtest and result.test_name:
        _begin_test(builder, GTEST_CLASS, f"{GTEST_METHOD}/{result.test_name}{label.removeprefix(result.case)}")
    else:
        _begin_test(builder, class_name, label)
    if result.test_name:
        test = builder.current_context().element
        create = test.ownerDocument.createElement
        named = test.appendChild(create("properties")).appendChild(create("property"))
        named.setAttribute("name", "gtest_name")
        named.setAttribute("value", replace_nontext(result.test_name))


def _begin_test(builder: TestXMLBuilder, class_name: str, name: str) -> None:
    builder.begin_context("testcase", name)
    builder.current_context().element.setAttribute("classname", replace_nontext(class_name))
    builder.increment_counter("tests")


def _outcome(builder: TestXMLBuilder, element: str, kind: str, message: str, text: str) -> None:
    node = builder.append_cdata_section(element, text)
    node.setAttribute("type", kind)
    node.setAttribute("message", replace_nontext(message))
    builder.increment_counter(_COUNTERS[element])


def _end(builder: TestXMLBuilder, seconds: float) -> None:
    element = builder.current_context().element
    builder.end_context()
    element.setAttribute("time", f"{seconds:.3f}")  # the builder has put the time that writing took
