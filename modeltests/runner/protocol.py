"""One case on one target: validate it, then time it, in one scratch folder."""

from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path

from modeltests.backends import host
from modeltests.backends.failures import Failure, TaskFailed
from modeltests.backends.registry import TARGETS
from modeltests.backends.session import SessionRequest
from modeltests.common.cache import Cache
from modeltests.common.codec import digest
from modeltests.results.records import Result, Status
from modeltests.runner.fingerprints import workload
from modeltests.runner.outcomes import Finished, concluded
from modeltests.runner.plan import Pair
from modeltests.runner.processes.locks import CPU
from modeltests.runner.processes.pool import Need, Pool
from modeltests.runner.processes.process import Worker
from modeltests.runner.settings import Settings
from modeltests.runner.steps import stability, verdict
from modeltests.runner.steps.diagnosis import Diagnosis
from modeltests.runner.steps.references import References
from modeltests.runner.steps.retries import Retries
from modeltests.runner.steps.sessions import session_for
from modeltests.runner.tasks import Check, ConvertToFp16, Keep, Measure, Validate, Validation


@dataclass(frozen=True)
class Resources:
    settings: Settings
    pool: Pool
    references: Pool  # for the cases that have no stored outputs


class PairRun:
    """`result` grows with each step, so a failure keeps what the steps before it found."""

    def __init__(self, pair: Pair, blank: Result, resources: Resources) -> None:
        self._pair, self.result, self._target = pair, blank, pair.setup.target
        self._provider = pair.setup.provider
        self._pool, self._settings = resources.pool, resources.settings
        self._timeout_s = pair.decision.timeout or self._settings.timeout_s
        self._log: list[str] = []
        self._attempts = Retries(self._pool, self._log)
        self._judged: SessionRequest | None = None  # the session whose outputs were checked
        self._wrong_outputs = self._pool.scratch / f"wrong-{blank.key[:12]}"  # made only if there are any

    def run(self, references: References) -> Finished:
        lock, status, message, whole = self._pool.lock, Status.PASS, "", True
        started_s = lock.unwaited_s()
        try:
            with self._pool.folder() as folder:
                check = self._check(references)
                seen = self._diagnosed(self._request(folder), check)
                if self._settings.timed and self._pair.decision.action != "skip":
                    self._time(seen, check)
        except TaskFailed as failure:
            status, message, whole = failure.status, str(failure), failure.kind is not Failure.DAMAGED_FILE
            self.result = replace(self.result, failure=failure.kind.value)
        self._warn(self._attempts.warnings)
        result = concluded(self._pair, self.result, status, message, lock.unwaited_s() - started_s, ran=whole)
        outputs = self._wrong_outputs if status is not Status.PASS and self._wrong_outputs.exists() else None
        return Finished(self._pair, result, "".join(self._log), outputs=outputs)

    def _warn(self, warnings: list[str]) -> None:
        if warnings:
            self.result = replace(self.result, warnings=self.result.warnings + warnings)

    def _check(self, references: References) -> Check:
        reference = references.get(self._pair, self._timeout_s, self._log)
        unread = [f"{path} looks like test data, but is not read" for path in self._pair.case.unread[:3]]
        self.result = replace(self.result, reference=reference.source, warnings=reference.warnings + unread)
        keep = Keep(self._wrong_outputs, self._settings.keep_outputs_bytes)
        return Check(reference, self._pair.decision.tolerances, self._pair.fp16_case is not None, keep)

    def _request(self, folder: Path) -> SessionRequest:
        def convert(task: ConvertToFp16) -> float:
            return self._attempts.make(lambda worker: worker.call(task, folder, self._timeout_s), TARGETS["cpu"], CPU)

        request, warnings = session_for(self._pair, folder, self._settings, convert)
        self._warn(warnings)
        return request

    def _diagnosed(self, request: SessionRequest, check: Check) -> Validation:
        # TensorRT times its kernels as it builds, so a build needs the device to itself too.
        lock, device, builds = self._pool.lock, self._pair.setup.device, self._provider.compiles
        try:
            if not builds:
                return self._validate(request, check)
            with lock.alone(device):
                return self._build(request, check)
        except TaskFailed as failure:
            decision, budget_s = self._pair.decision, self._settings.diagnose_budget_s
            expected = decision.action == "skip" or (decision.action == "xfail" and decision.expect is Status.MISMATCH)
            if failure.status is not Status.MISMATCH or expected or not budget_s or not self._judged:
                raise
            with lock.alone(device) if builds else lock.shared(device):
                diagnosis = Diagnosis(self._pair, self._judged, check, self._pool, budget_s, self._log)
                self.result = replace(self.result, causes=diagnosis.causes(self.result.outputs))
            causes = "; ".join(cause.text for cause in self.result.causes)
            raise TaskFailed(failure.status, f"{failure}{causes and '. Cause: '}{causes}") from None

    def _validate(self, request: SessionRequest, check: Check) -> Validation:
        """Each attempt starts from the same result. That of the failure that counts is kept, with its outputs."""
        before, numbers = self.result, count()
        failed: dict[TaskFailed, tuple[Result, Path]] = {}

        def attempt(worker: Worker) -> Validation:
            self.result, folder = before, request.scratch / f"wrong-{next(numbers)}"
            task = Validate(request, replace(check, keep=Keep(folder, self._settings.keep_outputs_bytes)))
            try:
                return self._judge(worker.call(task, request.scratch, self._timeout_s))
            except TaskFailed as failure:
                failed[failure] = self.result, folder
                raise

        try:
            return self._attempts.make(attempt, self._target, self._pair.setup.device)
        except TaskFailed as failure:
            self.result, folder = failed[failure]
            if folder.exists():
                folder.rename(self._wrong_outputs)
            raise

    def _build(self, request: SessionRequest, check: Check) -> Validation:
        """Validate in a cold worker, because this is also the cold start that gets reported."""

        def validate(session: SessionRequest) -> Validation:
            task = Validate(session, check)
            return self._pool.call(task, session.scratch, self._timeout_s, self._log, self._target, Need.COLD)

        with Cache(self._settings.cache) as cache:  # so that its entries are held for this pair only
            pair = self._pair
            key = digest([self.result.content or "", self._target, pair.options, pair.batch, pair.tf32])[:16]
            engines = self._provider.build_cache(
                key, pair.options, pair.setup.environment, cache, self._settings.keep_engines
            )
            try:
                seen = self._judge(engines.validate(request, validate, self._log))
                engines.keep(request)
                if self._settings.measure_timing_cache:
                    engines.measure_timing_cache(request, lambda session: validate(session).start.seconds)
            finally:
                self.result = replace(self.result, build=engines.build)
                self._warn(engines.warnings)
        return seen

    def _judge(self, seen: Validation) -> Validation:
        placement, provider, self._judged = seen.placement, self._target.provider, seen.session
        self.result = replace(
            self.result,
            outputs=seen.outputs,
            placement=placement.counts,
            time_share=placement.time_share,
            kernel_time_us=placement.kernel_time_us,
            fell_back={other: operators for other, operators in placement.nodes.items() if other != provider},
            warnings=self.result.warnings
            + seen.warnings
            + self._pair.decision.unmatched([each.name for each in seen.outputs]),
        )
        verdict.require_placement(placement.counts, provider, self._pair.decision.min_share)
        verdict.require_agreement(seen.outputs)
        if self._settings.fail_weak:
            verdict.require_proof(seen.outputs)
        return seen

    def _time(self, validation: Validation, check: Check) -> None:
        request, gpu = replace(validation.session, mode=self._pair.mode), self._pair.setup.gpu
        engines_before, task = self._provider.built(request), Measure(request, check, self._settings.sampling)
        with self._pool.lock.alone(self._pair.setup.device):
            if self._provider.uses_gpu:
                self._pool.retire_idle_gpu_workers()
            with self._provider.watch(gpu) as watch:
                seen = self._pool.call(task, request.scratch, self._timeout_s, self._log, self._target, Need.COLD)
            work = workload(self._pair, seen.inputs_hash)  # here, where reading the files disturbs no other timing
        wrong = [replace(each, data_set=f"{each.data_set} (timed)") for each in seen.outputs if each.message]
        self.result = replace(self.result, outputs=self.result.outputs + wrong)
        verdict.require_agreement(seen.outputs, f"after timing ({request.mode.value}), ")
        timing = replace(seen.timing, gpu=watch(seen.sampled_from, seen.sampled_until))
        if self._provider.compiles:
            cold = validation.start
            timing = replace(
                timing,
                session_creation_ms=cold.session_creation_ms,
                first_inference_ms=cold.first_inference_ms,
                warm_session_creation_ms=timing.session_creation_ms,
            )
        rebuilt = engines_before is None or self._provider.built(request) != engines_before
        timing = replace(
            timing,
            throughput_per_s=1000 * (self._pair.batch or 1) / timing.latency_ms.median,
            unstable=stability.disturbances(timing, on_gpu=self._provider.uses_gpu, rebuilt=rebuilt),
            workload=work,
            virtual_cpu=host.is_virtual() and not self._provider.uses_gpu,
        )
        self.result = replace(self.result, timing=timing)
