"""The tests that `pytest --modeltests` collects, and the runs that give them their results."""

import glob
import shutil
import sys
import tempfile
from collections import defaultdict
from collections.abc import Generator, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import pytest

from modeltests.api import describe
from modeltests.api.child import in_child
from modeltests.api.jobs import list_job, run_job, runtime_folder
from modeltests.backends.registry import parse_targets
from modeltests.common.codec import decode, digest, from_strict_json, to_strict_json
from modeltests.common.errors import UserError
from modeltests.common.files import write_atomically
from modeltests.common.locks import locked
from modeltests.common.text import printable, without_credentials
from modeltests.options.project_file import KEYS, Choices, with_project_file
from modeltests.reports import wording
from modeltests.results.records import Result, Status
from modeltests.results.run import needs_attention

_OF_A_WHOLE_RUN = {"output", "resume", "baseline", "strict"}
_GROWTH, _LARGEST_BATCH = 4, 256
_Batch = tuple[str, str, tuple[str, ...]]  # a suite, a target and some of the suite's cases


@dataclass(frozen=True)
class _Outcome:
    """What the run of one batch gave."""

    results: list[Result] = field(default_factory=list)
    tested: list[str] = field(default_factory=list)  # each build, with its device
    error: str = ""


class Suites:
    """The plugin's hooks and state for one session.

    A run takes a second to start, so cases run in batches. These begin small, so that -x stops soon. Under xdist the
    first process to need a batch runs it, and leaves the outcome in a folder for the others.
    """

    def __init__(self, config: pytest.Config) -> None:
        try:
            self.choices = _choices(config)
        except UserError as error:
            raise pytest.UsageError(without_credentials(f"--modeltests: {error}")) from None
        if not (shared := getattr(config, "workerinput", {}).get("modeltests")):
            shared = tempfile.mkdtemp(prefix="pytest-modeltests-")
            config.add_cleanup(partial(shutil.rmtree, shared, ignore_errors=True))
        self._shared = Path(shared)
        self._batches: dict[CaseTest, _Batch] = {}
        self._outcomes: dict[_Batch, _Outcome] = {}
        self._reported: set[str] = set()  # pytest's words for how our tests ended

    def pytest_report_header(self) -> str:
        """Name the suites, and the project file that was read."""
        file = f"; project file {self.choices.file}, less any baseline" if self.choices.file else ""
        return printable(f"modeltests: {', '.join(self.choices.suites)}{file}")

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        """Tell a worker of xdist where the outcomes are shared."""
        node.workerinput["modeltests"] = str(self._shared)

    @pytest.hookimpl(hookwrapper=True)
    def pytest_make_collect_report(self, collector: pytest.Collector) -> Generator[None, Any, None]:
        """Add the suites to whatever else the session collects."""
        report = (yield).get_result()
        if isinstance(collector, pytest.Session):
            report.result.append(Cases.from_parent(collector, name="modeltests", nodeid="modeltests", suites=self))

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        """Note how one of our tests ended."""
        if report.nodeid.startswith("modeltests::") and (report.when == "call" or report.skipped):
            self._reported.add(report.outcome)

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        """Exit 5, as a run does, if every case was skipped or failed as expected."""
        if self._reported == {"skipped"} and session.exitstatus == pytest.ExitCode.OK:
            session.exitstatus = pytest.ExitCode.NO_TESTS_COLLECTED

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        """Say which builds were tested, since pytest hides the log of a test that passes."""
        for words in sorted({words for path in self._shared.glob("*.json") for words in _read(path).tested}):
            terminalreporter.write_line(printable(f"modeltests tested {words}"))
        if self._reported == {"skipped"}:
            terminalreporter.write_line("modeltests: no case passed, so this session does not pass", red=True)

    def results_of(self, test: "CaseTest") -> list[Result]:
        """Return a test's results, of which a sweep of sizes gives several. Fail the test if there are none."""
        self._batches = self._batches or dict(_batches(test.session.items))
        batch = self._batches[test]
        if batch not in self._outcomes:
            self._outcomes[batch] = self._outcome(batch)
        outcome = self._outcomes[batch]
        if not (results := [result for result in outcome.results if result.case == test.case]):
            pytest.fail(outcome.error or f"{test.case} gave no result. Was it removed?", pytrace=False)
        return results

    def _outcome(self, batch: _Batch) -> _Outcome:
        self._shared.mkdir(exist_ok=True)  # a worker may be on another machine
        path = self._shared / f"{digest([sys.executable, batch])}.json"
        with locked(path.with_suffix(".lock")):
            if not path.exists():
                write_atomically(path, to_strict_json(self._run(*batch)).encode(), durable=False)
        return _read(path)

    def _run(self, suite: str, target: str, cases: tuple[str, ...]) -> _Outcome:
        patterns = list(map(glob.escape, cases))
        settings = replace(self.choices.settings, targets=parse_targets([target]), patterns=patterns, shard=(1, 1))
        settings = replace(settings, rule_names_checked=True)  # in collecting; here, another suite's may look misspelt
        try:
            run = in_child(partial(run_job, [suite], settings, None, runtime_folder()))
        except UserError as error:
            return _Outcome(error=str(error))
        place = f", under {run.run.python}" if run.run.python else ""
        return _Outcome(run.results, [wording.describe(each) + place for each in run.environments.values()])


class Cases(pytest.Collector):
    """All the cases of the suites that --modeltests names."""

    def __init__(self, *, suites: Suites, **more: Any) -> None:
        super().__init__(**more)
        self.suites = suites

    def collect(self) -> Iterator["CaseTest"]:
        """Yield a test for each case and target. With several suites, its name begins with its suite's."""
        choices = self.suites.choices
        try:
            listed = in_child(partial(list_job, choices.suites, choices.settings, runtime_folder()))
        except UserError as error:
            raise self.CollectError(printable(str(error))) from None
        several = len({suite for _, suite, _, _ in listed}) > 1
        for spec, suite, case, target in listed:
            name = printable(f"{suite}/{case}[{target}]" if several else f"{case}[{target}]")
            nodeid = f"{self.nodeid}::{name}"  # as text, or pytest would not match it with the one that --lf stores
            yield CaseTest.from_parent(
                self, name=name, nodeid=nodeid, suites=self.suites, spec=spec, case=case, target=target
            )


class CaseTest(pytest.Item):
    """One case on one target."""

    def __init__(self, *, suites: Suites, spec: str, case: str, target: str, **more: Any) -> None:
        super().__init__(**more)
        self._suites, self.spec, self.case, self.target = suites, spec, case, target

    def runtest(self) -> None:
        """Pass, fail, skip or xfail, as the case's result says. One that is unchecked fails."""
        results = self._suites.results_of(self)
        if failed := list(filter(needs_attention, results)):
            pytest.fail(printable(describe(failed)), pytrace=False)
        messages = {result.status: printable(result.message) for result in results}
        if Status.XFAIL in messages:
            self.add_marker(pytest.mark.xfail(reason=messages[Status.XFAIL]))
            pytest.fail(printable(describe(results)), pytrace=False)
        if Status.SKIPPED in messages:
            raise pytest.skip.Exception(messages[Status.SKIPPED], _use_item_location=True)
        if Status.XPASS in messages:
            self.add_marker(pytest.mark.xfail(reason=messages[Status.XPASS], strict=False))

    def reportinfo(self) -> tuple[str, int, str]:
        """Return the place and the heading under which pytest reports this test."""
        return self.spec, 0, self.name


def _read(path: Path) -> _Outcome:
    return decode(_Outcome, from_strict_json(path.read_bytes()))


def _choices(config: pytest.Config) -> Choices:
    """Merge the plugin's flags with the project file. Nothing is timed unless a flag asks."""
    given: dict[str, list[object]] = defaultdict(list)
    for key, equals, value in (text.partition("=") for text in config.getoption("modeltests_set")):
        if (key := key.lstrip("-").replace("_", "-")) in _OF_A_WHOLE_RUN:
            raise UserError(f"'{key}' is about a whole run, not one test. Use 'modeltests run' for it.")
        given[key].append(value if equals else True)
    given["suites"] += config.getoption("modeltests")
    given["targets"] += config.getoption("modeltests_targets") or []
    repeating = {key for key, flag in KEYS.items() if flag.repeats}
    keywords = {key: values if key in repeating else values[-1] for key, values in given.items() if values}
    return with_project_file({"mode": "validate", **keywords}, KEYS.keys() - _OF_A_WHOLE_RUN)


def _batches(items: list[pytest.Item]) -> Iterator[tuple[CaseTest, _Batch]]:
    """Yield each of our tests that was selected, with its batch."""
    groups: dict[tuple[str, str], list[CaseTest]] = defaultdict(list)
    for item in items:
        if isinstance(item, CaseTest):
            groups[item.spec, item.target].append(item)
    for (spec, target), tests in groups.items():
        size = 1
        while tests:
            batch = spec, target, tuple(test.case for test in tests[:size])
            yield from ((test, batch) for test in tests[:size])
            tests, size = tests[size:], min(_GROWTH * size, _LARGEST_BATCH)
