"""Check the round trip through an EPContext model: compile, load in a fresh process, and validate."""

from dataclasses import replace

from modeltests.backends.failures import TaskFailed
from modeltests.backends.session import SessionRequest
from modeltests.results.records import Cause, EpContext, Status
from modeltests.runner.steps import verdict
from modeltests.runner.steps.state import RunningTest
from modeltests.suites.compiled import form_of
from modeltests.worker.parent.pool import Need
from modeltests.worker.tasks import Check, Validate, Validation

CAUSE = Cause("ep-context", "it passes with no EPContext model")


def check_round_trip(test: RunningTest, request: SessionRequest, check: Check) -> None:
    """Add both start-up times to the result. Raises TaskFailed if the compiled model does not do as its source did."""
    if form := form_of(request.model):
        if test.settings.ep_context:
            test.warn([f"it is {form} already, so it was not compiled again"])
        return
    compiling, loading, written = (request.scratch / name for name in ("compiling", "loading", "ep-context"))
    for folder in (compiling, loading, written):  # apart, so that the load finds no cache that the compilation left
        folder.mkdir()
    model = written / f"{request.model.stem}_ctx.onnx"
    request = replace(request, timing_cache=None)
    with test.pool.lock.alone(test.pair.setup.device):
        first = _validated(test, replace(request, scratch=compiling, context_file=model), check, "as it was compiled")
        if not model.exists() and test.settings.ep_context:
            raise TaskFailed(Status.ERROR, "it was not compiled to an EPContext model, which --ep-context on requires")
        if not model.exists():
            test.warn(["it was not compiled to an EPContext model, so no round trip was checked"])
            return
        second = _validated(test, replace(request, scratch=loading, model=model), check, "from its EPContext model")
    size = sum(path.stat().st_size for path in written.rglob("*"))
    test.record(ep_context=EpContext(1000 * first.start.seconds, 1000 * second.start.seconds, size))


def _validated(test: RunningTest, request: SessionRequest, check: Check, when: str) -> Validation:
    task, target = Validate(request, check), request.target
    try:
        seen = test.pool.call(task, request.scratch, test.timeout_s, test.log, target, Need.COLD)
        wrong = [replace(each, data_set=f"{each.data_set} (EPContext)") for each in seen.outputs if not each.passed]
        test.record(outputs=test.result.outputs + wrong)
        verdict.require_placement(seen.placement.counts, target.provider, 0)
        verdict.require_agreement(seen.outputs)
    except TaskFailed as failure:
        test.record(causes=[CAUSE])
        raise TaskFailed(
            failure.status, f"{when}, {str(failure).rstrip('.')}. Cause: {CAUSE.text}", failure.kind
        ) from None
    return seen
