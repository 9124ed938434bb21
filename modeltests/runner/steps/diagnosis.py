"""Find the cause of a mismatch with a few cheap experiments. Each cause states what one showed, and no more."""

import time
from dataclasses import replace
from itertools import count

from modeltests.backends.failures import TaskFailed
from modeltests.backends.registry import TARGETS, provider_of
from modeltests.backends.session import SessionRequest
from modeltests.backends.targets import CPU
from modeltests.results.records import Cause, OutputCheck, Status
from modeltests.runner.plan import Pair
from modeltests.runner.processes.pool import Pool
from modeltests.runner.steps.state import RunningTest
from modeltests.runner.tasks import Check, Experiment, Observation

_EVALUATOR_LIMIT_S = 10  # it is plain numpy, and hopeless on a large model
_EVALUATOR = replace(TARGETS["cpu"], name="evaluator")  # it has its own worker, since it is slow to import


def diagnose(test: RunningTest, check: Check, failure: TaskFailed) -> TaskFailed:
    """Return the failure with its causes, if it is a mismatch that no rule expects. Any other comes back as it is."""
    setup, budget_s = test.pair.setup, test.settings.diagnose_budget_s
    if failure.status is not Status.MISMATCH or test.expects_mismatch or not budget_s or not test.judged:
        return failure
    with (test.pool.lock.alone if setup.provider.compiles else test.pool.lock.shared)(setup.device):
        diagnosis = Diagnosis(test.pair, test.judged, check, test.pool, budget_s, test.log)
        test.record(causes=diagnosis.causes(test.result.outputs))
    causes = "; ".join(cause.text for cause in test.result.causes)
    return TaskFailed(failure.status, f"{failure}{causes and '. Cause: '}{causes}")


class Diagnosis:
    """The experiments on one mismatch, which share a budget of time."""

    def __init__(
        self, pair: Pair, request: SessionRequest, check: Check, pool: Pool, budget_s: float, log: list[str]
    ) -> None:
        self._pair, self._request, self._pool, self._log = pair, request, pool, log
        self._check, self._deadline, self._numbers = replace(check, keep=None), time.monotonic() + budget_s, count()
        self._varied: list[tuple[SessionRequest, Observation | None]] = []

    def causes(self, checks: list[OutputCheck]) -> list[Cause]:
        """Run the experiments, and return what they showed. `checks` are those of the mismatch."""
        again = self._try("the same again", self._request, first=True)
        if not again:
            return []
        if again.passes or not again.repeats:
            how = "it passed when it was run again" if again.passes else "two runs on the same inputs differ"
            return [Cause("non-deterministic", f"{how}, so it is non-deterministic")]
        found = [Cause("order", "the same rows came in another order")] if again.passes_as_rows else []
        if again.answers_of:
            found.append(
                Cause("data", f"its answers are those stored in {again.answers_of}, so suspect the stored data")
            )
        found += self._variation(checks)
        return found or self._data()

    def _variation(self, checks: list[OutputCheck]) -> list[Cause]:
        """Try the provider's other ways to run the model, up to the first that passes."""
        pair = self._pair
        for name, request, cause in pair.setup.provider.variations(self._request, pair.case.model, pair.tf32):
            self._varied.append((request, seen := self._try(name, request)))
            if seen and seen.passes:
                if cause.kind == "fp16" and (bad := sum(check.non_finite for check in checks)):
                    return [Cause("overflow", f"FP16 overflowed: it gave {bad} non-finite values, and {cause.text}")]
                return [cause]
        return []

    def _data(self) -> list[Cause]:
        if self._check.reference.source != "stored":
            return []
        target = self._request.target
        on_cpu = SessionRequest(self._pair.case.model, TARGETS["cpu"], self._request.scratch, optimisation="disable")
        tried = next((seen for request, seen in self._varied if request == on_cpu), None)
        agreeing, cpu = [target.name], tried or self._try("the CPU with graph optimisation off", on_cpu)
        if cpu and cpu.passes:
            return [Cause("provider", "the CPU provider gives the stored answer")]
        if not cpu or not cpu.like_the_first:
            return []
        agreeing.append("the CPU provider with optimisation off")
        evaluated = self._try("onnx's reference evaluator", on_cpu, evaluator=True)
        if evaluated and evaluated.passes:
            return [Cause("runtime", "onnx's reference evaluator gives the stored answer, so suspect ONNX Runtime")]
        if evaluated and evaluated.like_the_first:
            agreeing.append("onnx's reference evaluator")
        elif evaluated:
            return []
        elif target.provider == CPU:  # one provider agreeing with itself clears nobody
            same = "it gives the same answer with optimisation off"
            return [Cause("data", f"{same}; check the stored data and the model")]
        agreed = f"all providers agree with each other ({', '.join(agreeing)})"
        return [Cause("data", f"{agreed}, so suspect the stored data, or a change to the model")]

    def _try(
        self, what: str, request: SessionRequest, *, first: bool = False, evaluator: bool = False
    ) -> Observation | None:
        """Run one experiment. It gives None if it failed or ran out of time, which shows nothing."""
        left_s, home = self._deadline - time.monotonic(), self._request.scratch
        if left_s <= 0:
            self._log.append(f"\nexperiment, {what}: no time was left (--diagnose-budget)\n")
            return None
        if not first:  # an engine that was built another way must not be found
            request = replace(request, scratch=home / f"experiment-{next(self._numbers)}", timing_cache=None)
            request.scratch.mkdir()
        task = Experiment(request, self._check, home / "first", first, evaluator)
        variables = provider_of(request.target).variables(request)
        worker, limit_s = (_EVALUATOR, min(left_s, _EVALUATOR_LIMIT_S)) if evaluator else (request.target, left_s)
        try:
            finding = self._pool.call(task, request.scratch, limit_s, [], worker, variables=variables)
        except (TaskFailed, OSError) as failure:
            self._log.append(f"\nexperiment, {what}: {failure}\n")
            return None
        self._log.append(f"\nexperiment, {what}: {'passes' if finding.passes else 'fails'}\n")
        return finding
