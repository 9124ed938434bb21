"""Time a model that has been checked once more: in one of a decoder's phases, or on another stored shape."""

from dataclasses import replace

from modeltests.backends.failures import TaskFailed
from modeltests.results.records import Result, Status
from modeltests.runner.outcomes import Finished, concluded
from modeltests.runner.plan import Pair
from modeltests.runner.steps.state import RunningTest
from modeltests.runner.steps.timing import time_model


def time_further(first: RunningTest, checked: Result, pair: Pair, blank: Result) -> Finished:
    """Give the result of a pair that shares the check of the `first` test, which ended as `checked`."""
    if not (checked.passed and first.passed):
        why = f"not timed, since {checked.label} did not pass"
        return Finished(pair, concluded(pair, blank, Status.SKIPPED, why, ran=False))
    (validation, check), clock = first.passed, first.pool.lock.unwaited_s
    test = RunningTest(first.pool, replace(pair, conversion=first.pair.conversion), first.settings, first.folder, blank)
    test.record(build=checked.build)
    status, message, started_s = Status.PASS, "", clock()
    try:
        if test.settings.timed:
            time_model(test, validation, replace(check, keep=None, timed=pair.data_set_place))
    except TaskFailed as failure:
        status, message = failure.status, str(failure)
        test.record(failure=failure.kind.value, drawn=checked.drawn, reference=checked.reference)
    expects = status is not Status.PASS  # that an `xfail` rule did not come true is the first test's to report
    result = concluded(pair, test.result, status, message, clock() - started_s, ran=expects)
    return Finished(pair, result, "".join(test.log))
