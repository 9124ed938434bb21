"""Run a model on every data set, and judge where it ran and what it gave."""

from pathlib import Path
from zipfile import ZipFile

from modeltests.backends.failures import TaskFailed
from modeltests.backends.session import SessionRequest
from modeltests.common.cache import Cache
from modeltests.common.codec import digest
from modeltests.results.evidence import FAILING_DRAW
from modeltests.results.records import Result
from modeltests.runner.steps import verdict
from modeltests.runner.steps.state import RunningTest
from modeltests.worker.parent.pool import Need
from modeltests.worker.parent.process import Answer, Worker
from modeltests.worker.tasks import Check, Reference, Validate, Validation


def prepare(test: RunningTest, reference: Reference) -> tuple[SessionRequest, Check]:
    """Say which session to open, converting the model to FP16 if need be, and what to check its outputs against."""
    test.record(drawn=reference.drawn, reference=reference.source, answers=reference.answers, covered=reference.covered)
    test.record(unstored=reference.unstored)
    test.warn(reference.warnings)
    request = test.request(reference.data_sets)
    if test.pair.conversion:
        test.record(kept_in_fp32=test.pair.conversion.at_risk)
    test.warn(test.warnings)
    return request, test.first_check(reference)


def validate(test: RunningTest, request: SessionRequest, check: Check) -> Validation:
    """Validate the model, or raise TaskFailed."""
    if test.pair.setup.provider.compiles:
        return _build_alone(test, request, check)
    return _with_retries(test, Validate(request, check))


def _with_retries(test: RunningTest, task: Validate) -> Validation:
    """Start each attempt from the same result. Keep that of the failure that counts, with its wrong outputs."""
    before = test.result
    failed: dict[TaskFailed, tuple[Result, Path]] = {}

    def attempt(worker: Worker | Answer) -> Validation:
        test.result = before
        try:
            return _judge(test, worker.call(task, test.folder, test.timeout_s))
        except TaskFailed as failure:
            aside = test.folder / f"wrong-{len(failed)}"
            failed[failure] = test.result, aside
            if test.wrong_outputs.exists():
                test.wrong_outputs.rename(aside)
            raise

    try:
        return test.retries.make(attempt, task.session.target, test.pair.setup.device, task)
    except TaskFailed as failure:
        test.result, folder = failed[failure]
        if folder.exists():
            folder.rename(test.wrong_outputs)
        raise


def _build_alone(test: RunningTest, request: SessionRequest, check: Check) -> Validation:
    """Validate with the device alone and in a cold worker, because this build is also the start that is reported."""
    pair, setup, settings = test.pair, test.pair.setup, test.settings

    def build(session: SessionRequest) -> Validation:
        task = Validate(session, check)
        return test.pool.call(task, session.scratch, test.timeout_s, test.log, setup.target, Need.COLD)

    # Shape profiles are derived from the test data, which the content covers, or else from the draws.
    more: list[object] = [check.reference.drawn.data_sets] if check.reference.drawn else []
    more += [pair.session_settings] if pair.session_settings else []  # they may change the graph
    more += [pair.arithmetic.kept] if pair.arithmetic.kept else []
    key = digest([test.result.content or "", setup.target, pair.options, pair.batch, pair.tf32, *more])[:16]
    with test.pool.lock.alone(setup.device), Cache(settings.cache) as cache:  # entries are held for this pair only
        where, keep = setup.environment, settings.keep_engines
        caches = setup.provider.build_cache(key, pair.options, where, cache, keep, pair.tf32)
        try:
            seen = _judge(test, caches.validate(request, build, test.log))
            caches.keep(request)
            if settings.measure_timing_cache:
                caches.measure_timing_cache(request, lambda session: build(session).start.seconds)
        finally:
            test.record(build=caches.build, warnings=test.result.warnings + caches.warnings)
    return seen


def _judge(test: RunningTest, seen: Validation) -> Validation:
    placement, provider, decision = seen.placement, test.pair.setup.target.provider, test.pair.decision
    test.judged, test.other_floats = seen.session, seen.other_floats
    test.record(
        outputs=seen.outputs,
        placement=placement.counts,
        time_share=placement.time_share,
        kernel_time_us=placement.kernel_time_us,
        fell_back={other: operators for other, operators in placement.nodes.items() if other != provider},
        warnings=test.result.warnings + seen.warnings + decision.unmatched([each.name for each in seen.outputs]),
    )
    verdict.require_placement(placement.counts, provider, decision.min_share)
    verdict.require_agreement(seen.outputs)
    return seen


def validate_again(test: RunningTest, check: Check, limit_s: float) -> Validation:
    """Run the session that was judged once more, for another check. The result is left as it is."""
    assert test.judged
    task = Validate(test.judged, check)
    with test.pool.lock.shared(test.pair.setup.device):
        return test.pool.call(task, task.session.scratch, limit_s, [], task.session.target)


def keep_failing_draw(test: RunningTest, reference: Reference, message: str) -> None:
    """Zip the smallest draw that failed, among the test's wrong outputs. Expected outputs in doubt are left out."""
    result = test.result
    wrong_nodes = result.nodes.wrong if result.nodes else []
    names = {check.data_set for check in result.outputs if not check.passed} | {each.data_set for each in wrong_nodes}
    failed = [folder for folder in reference.data_sets if folder.name in names or f" on {folder.name}" in message]
    if not (failed := [folder for folder in failed if reference.drawn and folder.name in reference.drawn.data_sets]):
        return
    files = [sorted(folder.glob("input*" if result.reference_in_doubt else "*")) for folder in failed]
    size, smallest = min((sum(path.stat().st_size for path in each), each) for each in files)
    if size <= test.settings.keep_outputs_bytes:
        test.wrong_outputs.mkdir(exist_ok=True)
        with ZipFile(test.wrong_outputs / FAILING_DRAW, "w") as zipped:
            for path in smallest:
                zipped.write(path, f"test_data_set_0/{path.name}")
