"""Make the first attempt at several small validations in one go.

For a tiny model, switching between the parent and a worker costs more than the validation. So the worker takes a
series, and stops at any that may need a retry. Each test then goes through its steps as usual, with that answer as
its first attempt and that worker as its own.
"""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from modeltests.backends.failures import TaskFailed
from modeltests.backends.session import SessionRequest
from modeltests.options.settings import Settings
from modeltests.results.records import Result
from modeltests.runner.calibrations import Calibrations, is_needed
from modeltests.runner.plan import Pair
from modeltests.runner.steps.sessions import check_for, plain_session
from modeltests.worker.parent.pool import Need, Pool
from modeltests.worker.parent.process import Answer, Worker
from modeltests.worker.tasks import Check, Keep, Reference, Validate, Validation


@dataclass(frozen=True)
class EarlyAttempt:
    """The first attempt at one validation, made before its test began."""

    check: Check
    answer: Answer[Validation]
    worker: Worker

    def replay(self, request: SessionRequest, wrong_outputs: Path) -> Validation:
        """Return or raise what the worker would have for this request, and move any wrong outputs to their folder."""
        if not self.answer.passed and self.check.keep and self.check.keep.folder.exists():
            self.check.keep.folder.rename(wrong_outputs)
        if isinstance(seen := self.answer.outcome, TaskFailed):
            raise seen
        return replace(seen, session=request)


def is_plain(pair: Pair, settings: Settings) -> bool:
    """Say whether a pair needs no more than any worker on this machine's CPU, and the usual time limit."""
    provider = pair.setup.provider
    special = pair.setup.gpu or pair.setup.plugin or provider.compiles or pair.setup.target.fp16
    return not (
        special or settings.timed or settings.isolates or settings.concurrency or pair.batch or pair.decision.timeout
    )


def _ready(
    jobs: Iterable[tuple[Pair, Result]], calibrations: Calibrations, settings: Settings
) -> Iterator[tuple[Pair, Check]]:
    """Yield the leading pairs that are plain and need nothing to be made first, each with its check."""
    for pair, blank in jobs:
        if not (is_plain(pair, settings) and pair.case.has_outputs()):
            return
        check = check_for(pair, Reference(pair.case.data_sets, "stored"))
        if is_needed(pair, check):
            check = replace(check, calibration=calibrations.cached(pair, check.reference, blank.content))
            if not check.calibration:
                return
        yield pair, check


@contextmanager
def early_attempts(jobs: Iterable[tuple[Pair, Result]], pool: Pool, settings: Settings) -> Iterator[list[EarlyAttempt]]:
    """Yield an attempt for each of the leading pairs that can have one, which may be none. They share one setup."""
    series = list(_ready(jobs, Calibrations(pool, settings.cache), settings))
    if len(series) < 2 or pool.build.image or any(pair.setup is not series[0][0].setup for pair, _ in series):
        yield []
        return
    setup = series[0][0].setup
    with pool.folder() as folder, pool.worker(setup.target, Need.ANY) as worker:
        tasks = []
        for number, (pair, check) in enumerate(series):
            keep = Keep(folder / f"wrong-{number}", settings.keep_outputs_bytes)
            tasks.append(Validate(plain_session(pair, folder, settings), replace(check, keep=keep)))
        was_used = worker.used
        with pool.lock.shared(setup.device):
            answers = worker.call_in_turn(tasks, folder, settings.timeout_s)
        worker.used = (
            was_used or len(answers) > 1
        )  # as it was when the last of them began, which alone may need a retry
        yield [EarlyAttempt(task.check, answer, worker) for task, answer in zip(tasks, answers, strict=False)]
        worker.used = True
