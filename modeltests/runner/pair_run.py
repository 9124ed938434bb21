"""One case on one target: validate it, then time it, in one scratch folder."""

import shutil
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from modeltests.backends import gpu_monitor
from modeltests.backends.session import ENGINES, SessionRequest
from modeltests.common.cache import Cache
from modeltests.common.scratch import temporary_folder
from modeltests.results.old_names import gtest_name
from modeltests.results.records import Result, Status, now
from modeltests.runner import stability, verdict
from modeltests.runner.diagnosis import Diagnosis
from modeltests.runner.engines import Engines
from modeltests.runner.fingerprints import fingerprint
from modeltests.runner.gate import Gate
from modeltests.runner.plan import Pair
from modeltests.runner.pool import Pool
from modeltests.runner.references import References
from modeltests.runner.sessions import session_for
from modeltests.runner.settings import Settings
from modeltests.runner.tasks import Check, Keep, Measure, Reply, Task, TaskFailed, Validate, Validation


@dataclass(frozen=True)
class Resources:
    pool: Pool
    gate: Gate
    cache: Cache
    settings: Settings
    earlier: Mapping[str, Result]  # by key, from the run that is being resumed
    references: Pool  # for the cases that have no stored outputs


@dataclass(frozen=True)
class Finished:
    pair: Pair
    result: Result
    log: str = ""
    reused: bool = False
    outputs: Path | None = None  # a scratch folder of those that were wrong, for the receiver to delete


class PairRun:
    """`result` grows with each step, so a failure keeps what the steps before it found."""

    def __init__(self, pair: Pair, content: str, resources: Resources) -> None:
        self._pair, self._content, self._target = pair, content, pair.setup.target
        self._resources, self._settings = resources, resources.settings
        self._timeout_s = pair.decision.timeout or resources.settings.timeout_s
        self._started = time.monotonic()
        self._log: list[str] = []
        self._judged: SessionRequest | None = None  # the session whose outputs were checked
        self.result = Result(
            suite=pair.case.suite,
            case=pair.case.id,
            target=self._target.name,
            variant=pair.variant,
            environment=pair.setup.environment.id,
            fingerprint=fingerprint(pair, content, resources.settings),
            status=Status.ERROR,
            strict=pair.decision.strict,
            timeout_s=self._timeout_s,
            source=pair.spec,
            opset=pair.opset,
            content=content or None,
            test_name=gtest_name(self._target.name, pair.case.test_path),
        )
        self._wrong_outputs = resources.pool.scratch / f"wrong-{self.result.key[:12]}"  # made only if there are any

    def reusable(self) -> Result | None:
        """The result of the run that is being resumed, if it still holds."""
        earlier = self._resources.earlier.get(self.result.key)
        if not earlier or earlier.status is Status.CRASH or "out of memory" in earlier.message:  # maybe the machine's
            return None
        timed_out = Status.TIMEOUT in (earlier.status, self._pair.decision.expect)
        same_limit = earlier.timeout_s == self._timeout_s
        return earlier if earlier.fingerprint == self.result.fingerprint and (same_limit or not timed_out) else None

    def run(self, references: References) -> Finished:
        gate, device = self._resources.gate, self._pair.setup.device
        try:
            with temporary_folder(self._resources.pool.scratch, "pair-") as folder:
                with gate.shared():
                    check = self._check(references)
                    request = self._request(folder)
                # TensorRT times its kernels as it builds, so a build needs the device to itself too.
                with gate.alone(device) if self._target.builds_engines else gate.shared():
                    seen = self._diagnosed(
                        self._build if self._target.builds_engines else self._validate, request, check
                    )
                if self._settings.timed and self._pair.decision.action != "skip":
                    with gate.alone(device):
                        self._time(seen, check)
        except TaskFailed as failure:
            return self.finish(failure.status, str(failure))
        return self.finish(Status.PASS, "")

    def finish(self, status: Status, message: str, *, ran: bool = True) -> Finished:
        """A rule that expects a failure excuses only a model that was there to be run."""
        decision = self._pair.decision
        status, message = verdict.with_expectation(status, message, decision) if ran else (status, message)
        unskipped = None
        if decision.action == "skip" and status is not Status.SKIPPED:
            found = f"{status.value}{message and ': '}{message}"
            unskipped, status, message = status, Status.SKIPPED, f"{decision.reason} [run all the same: {found}]"
        result = replace(
            self.result,
            unskipped=unskipped,
            status=status,
            message=message,
            rules=decision.applied([check.name for check in self.result.outputs]),
            finished=now(),
            duration_s=round(time.monotonic() - self._started, 3),
        )
        outputs = self._wrong_outputs if self._wrong_outputs.exists() else None
        return Finished(self._pair, result, "".join(self._log), outputs=outputs)

    def _call(self, task: Task[Reply], folder: Path, *, reuse: bool) -> Reply:
        return self._resources.pool.call(task, folder, self._timeout_s, self._log, self._target, reuse=reuse)

    def _check(self, references: References) -> Check:
        reference = references.get(self._pair, self._timeout_s, self._log)
        unread = [f"{path} looks like test data, but is not read" for path in self._pair.case.unread[:3]]
        self.result = replace(self.result, reference=reference.source, warnings=reference.warnings + unread)
        keep = Keep(self._wrong_outputs, self._settings.keep_outputs_bytes)
        return Check(reference, self._pair.decision.tolerances, self._pair.fp16_case is not None, keep)

    def _request(self, folder: Path) -> SessionRequest:
        request, warnings = session_for(
            self._pair, folder, self._settings, lambda task: self._call(task, folder, reuse=True)
        )
        self.result = replace(self.result, warnings=self.result.warnings + warnings)
        return request

    def _diagnosed(
        self, validate: Callable[[SessionRequest, Check], Validation], request: SessionRequest, check: Check
    ) -> Validation:
        try:
            return validate(request, check)
        except TaskFailed as failure:
            decision, budget_s = self._pair.decision, self._settings.diagnose_budget_s
            expected = decision.action == "skip" or (decision.action == "xfail" and decision.expect is Status.MISMATCH)
            if failure.status is not Status.MISMATCH or expected or not budget_s or not self._judged:
                raise
            diagnosis = Diagnosis(self._pair, self._judged, check, self._resources.pool, budget_s, self._log)
            self.result = replace(self.result, causes=diagnosis.causes(self.result.outputs))
            causes = "; ".join(cause.text for cause in self.result.causes)
            raise TaskFailed(failure.status, f"{failure}{causes and '. Cause: '}{causes}") from None

    def _validate(self, request: SessionRequest, check: Check) -> Validation:
        """A model is not blamed for what an earlier one may have left behind on the GPU."""
        before, shared = self.result, self._target.uses_cuda and self._resources.pool.has_idle_worker(self._target)
        try:
            return self._judge(self._call(Validate(request, check), request.scratch, reuse=True))
        except TaskFailed as failure:
            if not shared or failure.harmless or failure.status in (Status.FALLBACK, Status.TIMEOUT):
                raise
            self._log.append(f"\nin a worker that other models had used: {failure}\nin a fresh one:\n")
            warning = f"in a worker that other models had used, it gave {failure.status.value}: {failure}"
        self.result = before
        shutil.rmtree(self._wrong_outputs, ignore_errors=True)
        seen = self._judge(self._call(Validate(request, check), request.scratch, reuse=False))
        self.result = replace(self.result, warnings=[*self.result.warnings, warning])
        return seen

    def _build(self, request: SessionRequest, check: Check) -> Validation:
        """Validate in a fresh worker, because this is also the cold start that gets reported."""

        def validate(session: SessionRequest) -> Validation:
            return self._call(Validate(session, check), session.scratch, reuse=False)

        with Cache(self._resources.cache.root) as cache:  # so that its entries are held for this pair only
            engines = Engines(self._pair, self._content, cache, keep=self._settings.keep_engines)
            try:
                seen = self._judge(engines.validate(request, validate, self._log))
                engines.keep(request)
                if self._settings.measure_timing_cache:
                    engines.measure_timing_cache(request, validate)
            finally:
                warnings = self.result.warnings + engines.warnings
                self.result = replace(self.result, build=engines.build, warnings=warnings)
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
        self._resources.pool.retire_idle_gpu_workers()
        engines_before = _listing(request.scratch / ENGINES)
        with gpu_monitor.watching(gpu.uuid if gpu and self._target.uses_cuda else None) as watch:
            seen = self._call(Measure(request, check, self._settings.sampling), request.scratch, reuse=False)
        wrong = [replace(each, data_set=f"{each.data_set} (timed)") for each in seen.outputs if each.message]
        self.result = replace(self.result, outputs=self.result.outputs + wrong)
        verdict.require_agreement(seen.outputs, f"after timing ({request.mode.value}), ")
        timing = replace(seen.timing, gpu=watch.state(seen.sampled_from, seen.sampled_until))
        if self._target.builds_engines:
            cold = validation.start
            timing = replace(
                timing,
                session_creation_ms=cold.session_creation_ms,
                first_inference_ms=cold.first_inference_ms,
                warm_session_creation_ms=timing.session_creation_ms,
            )
        uncached = request.options.get("trt_engine_cache_enable") == "False"
        rebuilt = uncached or _listing(request.scratch / ENGINES) != engines_before
        timing = replace(
            timing,
            throughput_per_s=1000 * (self._pair.batch or 1) / timing.latency_ms.median,
            unstable=stability.disturbances(timing, on_gpu=self._target.uses_cuda, rebuilt=rebuilt),
        )
        self.result = replace(self.result, timing=timing)


def _listing(folder: Path) -> dict[Path, int]:
    return {path: path.stat().st_mtime_ns for path in folder.glob("*.engine")}
