"""One case, from its reference to a result for each target."""

import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path

from modeltests.backends.session import SessionRequest
from modeltests.common.errors import CaseError
from modeltests.common.scratch import temporary_folder
from modeltests.results.records import Result, Status, now
from modeltests.runner import verdict
from modeltests.runner.gate import Gate
from modeltests.runner.plan import Pair, content_hash, fingerprint
from modeltests.runner.pool import Pool
from modeltests.runner.settings import Settings
from modeltests.runner.tasks import MakeReference, Measure, Reference, TaskFailed, Validate


@dataclass(frozen=True)
class Resources:
    pool: Pool
    gate: Gate
    settings: Settings
    earlier: Mapping[str, Result]  # by key, from the run that is being resumed


@dataclass(frozen=True)
class Finished:
    pair: Pair
    result: Result
    log: str = ""
    reused: bool = False


def run_case(pairs: list[Pair], resources: Resources) -> Iterator[Finished]:
    content, problem = "", ""
    if any(pair.decision.action != "skip" for pair in pairs):
        try:
            with resources.gate.shared():
                content = content_hash(pairs[0].case)
        except CaseError as error:
            problem = str(error)
    with ExitStack() as cleanup:
        references = _References(resources, cleanup)
        for pair in pairs:
            job = _PairRun(pair, content, resources)
            earlier = resources.earlier.get(job.result.key)
            if pair.decision.action == "skip":
                yield job.finish(Status.SKIPPED, pair.decision.reason)
            elif problem:
                yield job.finish(Status.ERROR, problem)
            elif earlier and job.could_reuse(earlier):
                yield Finished(pair, earlier, reused=True)
            else:
                yield job.run(references)


class _References:
    """A case's answers: the stored ones, or the CPU's, which are made once for all its targets."""

    def __init__(self, resources: Resources, cleanup: ExitStack) -> None:
        self._pool, self._cleanup = resources.pool, cleanup
        self._made: Reference | None = None

    def get(self, pair: Pair, timeout_s: float, log: list[str]) -> Reference:
        case = pair.case
        if any(path.name.lower().startswith("output") for path in case.data_files()):
            return Reference(case.data_sets, "stored")
        if self._made is None:
            folder = self._cleanup.enter_context(temporary_folder(self._pool.scratch, "reference-"))
            task = MakeReference(case.model, case.data_sets, folder)
            self._made = self._pool.call(task, folder, timeout_s, log, reuse="cpu")
        return self._made


class _PairRun:
    """`result` grows with each step, so a failure keeps what the steps before it found."""

    def __init__(self, pair: Pair, content: str, resources: Resources) -> None:
        self._pair, self._resources = pair, resources
        self._timeout_s = pair.decision.timeout or resources.settings.timeout_s
        self._started = time.monotonic()
        self._log: list[str] = []
        self.result = Result(
            suite=pair.case.suite,
            case=pair.case.id,
            target=pair.setup.target.name,
            variant=pair.setup.variant,
            environment=pair.setup.environment.id,
            fingerprint=fingerprint(pair, content, resources.settings),
            status=Status.ERROR,
            strict=pair.decision.strict,
            timeout_s=self._timeout_s,
        )

    def could_reuse(self, earlier: Result) -> bool:
        timed_out = Status.TIMEOUT in (earlier.status, self._pair.decision.expect)
        return earlier.fingerprint == self.result.fingerprint and (
            not timed_out or earlier.timeout_s == self._timeout_s
        )

    def run(self, references: _References) -> Finished:
        try:
            with temporary_folder(self._resources.pool.scratch, "pair-") as folder:
                with self._resources.gate.shared():
                    reference = references.get(self._pair, self._timeout_s, self._log)
                    self._validate(folder, reference)
                if self._resources.settings.timed:
                    with self._resources.gate.alone(self._pair.setup.device):
                        self._time(folder, reference)
        except TaskFailed as failure:
            return self.finish(failure.status, str(failure))
        return self.finish(Status.PASS, "")

    def finish(self, status: Status, message: str) -> Finished:
        decision = self._pair.decision
        status, message = verdict.with_expectation(status, message, decision)
        result = replace(
            self.result,
            status=status,
            message=message,
            rules=decision.applied([check.name for check in self.result.outputs]),
            finished=now(),
            duration_s=round(time.monotonic() - self._started, 3),
        )
        return Finished(self._pair, result, "".join(self._log))

    def _request(self, folder: Path) -> SessionRequest:
        return SessionRequest(self._pair.case.model, self._pair.setup.target, folder, self._pair.setup.options)

    def _validate(self, folder: Path, reference: Reference) -> None:
        target, decision = self._pair.setup.target, self._pair.decision
        self.result = replace(self.result, reference=reference.source)
        task = Validate(self._request(folder), reference, decision.tolerances)
        seen = self._resources.pool.call(task, folder, self._timeout_s, self._log, reuse=target.name)
        warnings = reference.warnings + seen.warnings
        self.result = replace(self.result, outputs=seen.outputs, placement=seen.placement, warnings=warnings)
        verdict.require_placement(seen.placement, target.provider, decision.min_share)
        verdict.require_agreement(seen.outputs)
        if self._resources.settings.fail_weak:
            verdict.require_proof(seen.outputs)

    def _time(self, folder: Path, reference: Reference) -> None:
        sampling = self._resources.settings.sampling
        task = Measure(self._request(folder), reference, self._pair.decision.tolerances, sampling)
        seen = self._resources.pool.call(task, folder, self._timeout_s, self._log)
        wrong = [replace(check, data_set=f"{check.data_set} (timed)") for check in seen.outputs if check.message]
        self.result = replace(self.result, outputs=self.result.outputs + wrong)
        verdict.require_agreement(seen.outputs, "after timing, ")
        self.result = replace(self.result, timing=seen.timing)
