"""What the steps of one test share."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from modeltests.backends.provider import HOST
from modeltests.backends.registry import TARGETS
from modeltests.backends.session import SessionRequest
from modeltests.options.settings import Settings
from modeltests.results.records import Result, Status
from modeltests.runner.pair_session import PairSession
from modeltests.runner.plan import Pair
from modeltests.worker.parent.pool import Pool
from modeltests.worker.parent.retries import Retries
from modeltests.worker.tasks import Check, Keep, Reference, Reply, Task, Validation


class RunningTest(PairSession):
    """One pair on its way through the steps, each of which adds to its result."""

    def __init__(self, pool: Pool, pair: Pair, settings: Settings, folder: Path, result: Result) -> None:
        super().__init__(pool, pair, settings, folder)
        self.result, self.retries = result, Retries(pool, self.log)
        self.spent_s = 0.0  # on it, before its steps began
        self.wrong_outputs = pool.scratch / f"wrong-{result.key[:12]}"  # it outlives the test, if there are any
        self.passed: tuple[Validation, Check] | None = None  # once it has, for the timings that share its check
        self.judged: SessionRequest | None = None  # the session whose outputs were checked
        self.other_floats = False  # whether those were stored in another float type than the model's
        self.loose_choices = False  # whether the values that it chose from were held to a bound that proves too little

    @property
    def expects_mismatch(self) -> bool:
        """Whether a rule has settled what a mismatch means, so that no time goes into explaining one."""
        decision = self.pair.decision
        return decision.action == "skip" or (decision.action == "xfail" and decision.expect is Status.MISMATCH)

    def first_check(self, reference: Reference) -> Check:
        """Say what its outputs are checked against before any calibration, and where wrong ones are kept."""
        check = self.plain_check(reference, Keep(self.wrong_outputs, self.settings.keep_outputs_bytes))
        return replace(check, repeats=True) if self.settings.deep else check

    def call_on_cpu(self, task: Task[Reply]) -> Reply:
        """Run a task that needs no device, with retries."""
        return self.retries.make(lambda worker: worker.call(task, self.folder, self.timeout_s), TARGETS["cpu"], HOST)

    def record(self, **fields: Any) -> None:
        """Set these fields of the result."""
        self.result = self.result.updated(**fields)

    def warn(self, warnings: list[str]) -> None:
        """Add warnings to the result."""
        if warnings:
            self.record(warnings=self.result.warnings + warnings)
