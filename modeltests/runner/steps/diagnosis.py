"""Find the cause of a failure with a few cheap experiments. Each cause states what one showed, and no more."""

import json
import time
from collections.abc import Sequence
from dataclasses import replace
from itertools import count

from modeltests.backends.failures import Failure, TaskFailed
from modeltests.backends.ort.optimisers import smallest_cure
from modeltests.backends.registry import TARGETS, provider_of
from modeltests.backends.session import SessionRequest
from modeltests.backends.targets import CPU
from modeltests.results.records import Cause, OutputCheck, Status
from modeltests.runner.plan import Pair
from modeltests.runner.steps.state import RunningTest
from modeltests.worker.parent.pool import Pool
from modeltests.worker.tasks import Check, Experiment, Observation

_EVALUATOR_LIMIT_S = 10  # a large model would leave the other experiments no time
_EVALUATOR = replace(TARGETS["cpu"], name="evaluator")  # it has its own worker, since it is slow to import


def diagnose(test: RunningTest, request: SessionRequest, check: Check, failure: TaskFailed) -> TaskFailed:
    """Return the failure with its causes, unless a rule expects it or no experiment could tell anything."""
    budget_s, decision = test.settings.diagnose_budget_s, test.pair.decision
    expected = decision.action == "skip" or (decision.action == "xfail" and decision.expect is failure.status)
    mismatched = failure.status is Status.MISMATCH and test.judged
    broke = failure.status in (Status.ERROR, Status.CRASH) and not test.judged and not failure.starved
    if expected or not budget_s or not (mismatched or broke) or failure.kind is Failure.DAMAGED_FILE:
        return failure
    with test.claim():
        diagnosis = Diagnosis(test.pair, test.judged or request, check, test.pool, budget_s, test.log)
        test.record(causes=diagnosis.causes(test.result.outputs) if mismatched else diagnosis.causes_of_error())
    causes = "; ".join(cause.text for cause in test.result.causes)
    return (
        TaskFailed(failure.status, f"{str(failure).rstrip('.')}. Cause: {causes}", failure.kind) if causes else failure
    )


class Diagnosis:
    """The experiments on one failure, which share a budget of time."""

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
            flaky = Cause("non-deterministic", f"{how}, so it is non-deterministic")
            return [flaky, *([] if again.passes else self._session_settings())]
        found = [Cause("order", "the same rows came in another order")] if again.passes_as_rows else []
        if again.answers_of:
            found.append(
                Cause("data", f"its answers are those stored in {again.answers_of}, so suspect the stored data")
            )
        found += self._session_settings() or self._original() or self._variation(checks)
        if self._check.reference.source == "stored":
            return found or self._data()
        return found or self._kernel()

    def causes_of_error(self) -> list[Cause]:
        """Find out whether a session setting or graph optimisation is why a model does not load or run."""
        if self._pair.setup.provider.compiles:  # engines take too long
            return []
        if found := self._session_settings():
            return [] if self._passes("the same again", self._request) else found
        if self._request.optimisation == "disable":
            return []
        seen = self._try("graph optimisation off", replace(self._request, optimisation="disable"))
        if not (seen and seen.passes) or self._passes("the same again", self._request):
            return []
        return [self._with_optimisers(Cause("optimisation", "it loads and passes with graph optimisation off"))]

    def _session_settings(self) -> list[Cause]:
        """Try without the user's session settings, and name the fewest whose absence cures the failure."""
        given = self._request.session_settings

        def cures(keys: Sequence[str]) -> bool:
            kept = {key: value for key, value in given.items() if key not in keys}
            return self._passes(f"without {' '.join(keys)}", replace(self._request, session_settings=kept))

        if not given or not (keys := smallest_cure(cures, list(given))):
            return []
        named = " and ".join(f"{key}={given[key]}" for key in keys)
        noun = "settings" if len(keys) > 1 else "setting"
        return [Cause("session", f"it passes without the session {noun} {named}")]

    def _original(self) -> list[Cause]:
        """Try the model that this one was compiled from, on the same target."""
        case = self._pair.case
        if not case.original or self._request.model != case.model:
            return []
        if not self._passes("its original", replace(self._request, model=case.original)):
            return []
        return [Cause("conversion", f"its original {case.original.name} passes, so suspect the conversion")]

    def _with_optimisers(self, cause: Cause) -> Cause:
        """Name the fewest optimisers whose absence cures the failure, and the setting that works round it."""

        def cures(names: Sequence[str]) -> bool:
            what = f"without {' '.join(names) if len(names) < 4 else f'{len(names)} optimisers'}"
            return self._passes(what, replace(self._request, disabled_optimisers=tuple(names)))

        if not (names := smallest_cure(cures)) or time.monotonic() > self._deadline:  # the search was cut short
            return cause
        setting = f"InferenceSession(..., disabled_optimizers={json.dumps(names)})"
        which = f"{'optimisers' if len(names) > 1 else 'optimiser'} {' and '.join(names)}"
        return Cause(cause.kind, f"{cause.text}, or without just the {which}. Work round it with {setting}", names)

    def _passes(self, what: str, request: SessionRequest) -> bool:
        return bool((seen := self._try(what, request)) and seen.passes)

    def _variation(self, checks: list[OutputCheck]) -> list[Cause]:
        """Try the provider's other ways to run the model, up to the first that passes."""
        pair = self._pair
        for name, request, cause in pair.setup.provider.variations(self._request, pair.case.model, pair.tf32):
            self._varied.append((request, seen := self._try(name, request)))
            if seen and seen.passes:
                if cause.kind == "fp16" and (bad := sum(check.non_finite for check in checks)):
                    return [Cause("overflow", f"FP16 overflowed: it gave {bad} non-finite values, and {cause.text}")]
                return [self._with_optimisers(cause) if cause.kind == "optimisation" else cause]
        return []

    def _kernel(self) -> list[Cause]:
        """Find out whether the CPU provider gives the independent answer."""
        if self._check.reference.source != "independent" or not (cpu := self._on_the_cpu()):
            return []
        if cpu.passes:
            return [Cause("provider", "the CPU provider gives the independent answer")]
        if cpu.like_the_first:
            return [Cause("kernel", "the CPU provider gives this with optimisation off too, so suspect ONNX Runtime")]
        return []

    @property
    def _plain(self) -> SessionRequest:
        return SessionRequest(self._pair.case.model, TARGETS["cpu"], self._request.scratch, optimisation="disable")

    def _on_the_cpu(self) -> Observation | None:
        tried = next((seen for request, seen in self._varied if request == self._plain), None)
        return tried or self._try("the CPU with graph optimisation off", self._plain)

    def _data(self) -> list[Cause]:
        target = self._request.target
        agreeing, cpu = [target.name], self._on_the_cpu()
        if cpu and cpu.passes:
            return [Cause("provider", "the CPU provider gives the stored answer")]
        if not cpu or not cpu.like_the_first:
            return []
        agreeing.append("the CPU provider with optimisation off")
        evaluated = self._try("the independent evaluator", self._plain, evaluator=True)
        if evaluated and evaluated.passes:
            return [Cause("runtime", "the independent evaluator gives the stored answer, so suspect ONNX Runtime")]
        if evaluated and evaluated.like_the_first:
            agreeing.append("the independent evaluator")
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
