"""What the steps of one test share."""

from pathlib import Path
from typing import Any

from modeltests.backends.session import SessionRequest
from modeltests.options.settings import Settings
from modeltests.results.records import Result, Status
from modeltests.runner.plan import Pair
from modeltests.runner.steps.early import EarlyAttempt
from modeltests.runner.steps.retries import Retries
from modeltests.worker.parent.pool import Pool


class RunningTest:
    """One pair on its way through the steps, each of which adds to its result."""

    def __init__(self, pair: Pair, result: Result, settings: Settings, pool: Pool, early: EarlyAttempt | None) -> None:
        self.pair, self.result, self.settings, self.pool = pair, result, settings, pool
        self.early = early  # until validation has taken it
        self.timeout_s = pair.decision.timeout or settings.timeout_s
        self.log: list[str] = []  # what its workers printed
        self.retries = Retries(pool, self.log)
        self.judged: SessionRequest | None = None  # the session whose outputs were checked
        self.other_floats = False  # whether those were stored in another float type than the model's
        self.loose_choices = False  # whether the values that it chose from were held to a bound that proves too little

    @property
    def expects_mismatch(self) -> bool:
        """Whether a rule has settled what a mismatch means, so that no time goes into explaining one."""
        decision = self.pair.decision
        return decision.action == "skip" or (decision.action == "xfail" and decision.expect is Status.MISMATCH)

    @property
    def wrong_outputs(self) -> Path:
        """A folder that outlives the test, and is made only if there are any."""
        return self.pool.scratch / f"wrong-{self.result.key[:12]}"

    def record(self, **fields: Any) -> None:
        """Set these fields of the result."""
        self.result = self.result.updated(**fields)

    def warn(self, warnings: list[str]) -> None:
        """Add warnings to the result."""
        if warnings:
            self.record(warnings=self.result.warnings + warnings)
