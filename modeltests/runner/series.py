"""Open the next tests of an executor. Small ones have their validations done ahead, in one go.

For a tiny model, switching between the parent and a worker costs more than the validation. So one worker takes a
series of the tasks that the tests are expected to ask for. A test that does ask for its task gets that answer.
"""

from collections import deque
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace

from modeltests.options.settings import Settings
from modeltests.results.records import Result
from modeltests.runner.calibrations import Calibrations, is_needed
from modeltests.runner.plan import Pair
from modeltests.runner.steps.state import RunningTest
from modeltests.worker.parent.pool import Need, Pool
from modeltests.worker.tasks import Reference, Validate


def is_plain(pair: Pair, settings: Settings) -> bool:
    """Say whether a pair needs no more than any worker on this machine's CPU, and the usual time limit."""
    setup = pair.setup
    if setup.gpu or setup.plugin or setup.provider.compiles or setup.target.fp16:
        return False
    timed = settings.timed or settings.timed_later
    return not (timed or settings.isolates or settings.concurrency or pair.batch or pair.decision.timeout)


@contextmanager
def next_tests(waiting: deque[tuple[Pair, Result]], pool: Pool, settings: Settings) -> Iterator[list[RunningTest]]:
    """Take one or more tests from the front of `waiting`. Their folders last for the block."""
    with ExitStack() as stack:
        tests: list[RunningTest] = []
        tasks: list[Validate] = []
        for pair, blank in waiting:
            if tests and pair.setup is not tests[0].pair.setup:
                break
            tests.append(RunningTest(pool, pair, settings, stack.enter_context(pool.folder()), blank))
            if not (task := _expected_task(tests[-1])):
                break
            tasks.append(task)
        count = 1
        if len(tasks) > 1:
            worker = stack.enter_context(pool.worker(tests[0].pair.setup.target, Need.ANY))
            with tests[0].claim():
                answers = worker.call_ahead([(task, task.session.scratch) for task in tasks], settings.timeout_s)
            for test, answer in zip(tests, answers, strict=False):
                test.retries.ahead.append(answer)
                test.spent_s = answer.seconds
            count = len(answers)
        for _ in range(count):
            waiting.popleft()
        yield tests[:count]


def _expected_task(test: RunningTest) -> Validate | None:
    """Give the first task of a test that is plain, and needs nothing to be made for it."""
    pair = test.pair
    if test.pool.build.image or pair.draws.deep or not is_plain(pair, test.settings) or not pair.case.has_outputs():
        return None
    check = test.first_check(Reference(pair.case.data_sets, "stored"))
    if is_needed(pair, check):
        cached = Calibrations(test.pool, test.settings.cache).cached(pair, check.reference, test.result.content)
        if not cached:
            return None
        check = replace(check, calibration=cached)
    return Validate(test.plain_request(), check)
