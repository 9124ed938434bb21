"""Call a model that has passed from several threads at once, to check its answers and to time them."""

from modeltests.backends.failures import TaskFailed
from modeltests.results.records import Cause, Status
from modeltests.runner.steps.state import RunningTest
from modeltests.runner.steps.timing import time_model
from modeltests.worker.tasks import Check, Validation

_BROKE = Cause("concurrency", "it passes when it is called once at a time")


def put_under_load(test: RunningTest, validation: Validation, check: Check) -> None:
    """Add the outcome to the result, with a timing if the run has them. Raises TaskFailed, with the cause."""
    try:
        time_model(test, validation, check)
    except TaskFailed as failure:
        if failure.status in (Status.ERROR, Status.CRASH) and not failure.harmless:
            test.record(causes=[_BROKE])
        cause = test.result.cause and f". Cause: {test.result.cause}"
        raise TaskFailed(failure.status, f"{str(failure).rstrip('.')}{cause}", failure.kind) from None
    if not test.settings.timed:
        test.record(timing=None)
