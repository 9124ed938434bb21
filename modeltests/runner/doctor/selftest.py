"""`modeltests doctor --selftest`: put a target through a real run, with faults planted that it must catch."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

from modeltests.backends.failures import Failure
from modeltests.backends.options import Option
from modeltests.backends.tensorrt import timing_cache
from modeltests.common.cache import Cache
from modeltests.options.settings import Settings
from modeltests.results.folder import ResultFolder
from modeltests.results.records import Result, Sampling, Status
from modeltests.results.run import Run
from modeltests.runner.doctor.selftest_models import write_awkward, write_right_and_wrong
from modeltests.runner.machine import Setup
from modeltests.runner.runner import run_suites

Trial = tuple[str, str]  # what was tried, and what went wrong, if anything

_AWKWARD = {
    "data-dependent": "runs a model whose output's size depends on its data",
    "no-shape": "runs a graph that is split at a tensor with no shape",
    "two-inputs": "runs a split graph whose pieces have different inputs",
    "fp16": "computes in FP16",
}
_HEADER = slice(8, 64)  # of a timing cache. TensorRT does not publish its layout, but checks what lies at its start


def selftest(
    setup: Setup, settings: Settings, folder: Path, note: Callable[[Result, str], None] = lambda result, log: None
) -> Iterator[Trial]:
    """Yield each trial of a target as it ends, and give `note` each result with its log.

    Everything, the caches too, stays inside `folder`.
    """
    target, provider, suite = setup.target, setup.provider, write_right_and_wrong(folder / "suite")
    confined = replace(settings, scratch=folder, cache=folder / "cache", keep_engines=True)
    settings = replace(confined, targets=[target], jobs=1, sampling=Sampling(0.2))

    def run(suite: Path, chosen: Settings) -> list[Result]:
        run_suites([str(suite)], chosen, ResultFolder(folder / "result"), lambda _: [], done := Run(), quiet=True)
        for result in done.results:
            note(result, (folder / "result" / result.log).read_text(errors="replace") if result.log else "")
        return [result for result in done.results if not result.only_times]

    def classifier(most_batch: int = 4, case: str = "right", *, timed: bool = False, keep: bool = True) -> list[Result]:
        shapes = zip(provider.shape_options, (1, 1, most_batch), strict=False)
        options = [Option(target.name, key, f"image:{batch}x3x32x32") for key, batch in shapes]
        return run(suite, replace(settings, patterns=[case], timed=timed, options=options, keep_engines=keep))

    right, wrong = classifier(case="*", timed=True)
    yield "passes a right answer, and times it", _unless(right.passed and right.timing is not None, right)
    yield "catches a planted wrong answer", _unless(wrong.status is Status.MISMATCH, wrong)
    if not provider.caches_engines:
        return
    yield "builds one engine with a profile, and times that one", _unless(_timed_as_built(right), right)
    yield "shares the timing cache", _unless(bool(wrong.build and wrong.build.timing_cache == "partial"), wrong)
    (again,) = classifier()
    yield "reuses a kept engine", _unless(bool(again.passed and again.build and again.build.engine == "kept"), again)
    (narrow,) = classifier(1)
    refused = narrow.status is Status.ERROR and narrow.failure == Failure.REFUSED.value
    yield "refuses data outside the profile", _unless(refused, narrow)

    must_use_fp16 = target.fp16 and not provider.lowers_precision(setup.environment)  # a flag only allows it
    awkward = write_awkward(folder / "awkward", split=provider.uses_onnxruntime, fp16=must_use_fp16)
    for result in run(awkward, replace(settings, patterns=[], timed=True, options=[], calibrate="off")):
        split = len(result.placement) > 1 or result.case not in ("no-shape", "two-inputs")
        problem = _unless(result.passed and _timed_as_built(result), result)
        if not problem and not split:
            problem = "TensorRT took the whole graph, so this shows nothing"
        yield _AWKWARD[result.case], problem

    planted, (foreign,) = _make_timing_caches_foreign(folder / "cache"), classifier(keep=False)
    yield "survives a foreign timing cache", _unless(foreign.passed, foreign) if planted else "no build left one"


def _timed_as_built(result: Result) -> bool:
    return result.timing is not None and not any("engine" in reason for reason in result.timing.unstable)


def _unless(as_expected: bool, result: Result) -> str:
    detail = result.message or (result.timing and "; ".join(result.timing.unstable)) or result.build
    return "" if as_expected else f"got {result.status.value} ({detail})"


def _make_timing_caches_foreign(root: Path) -> bool:
    """Change the header of each stored timing cache, as if another device had made it. Say whether there was one."""
    with Cache(root) as cache:
        paths = timing_cache.stored_files(cache)
    for path in paths:
        content = bytearray((found := timing_cache.read_file(path)).content)
        content[_HEADER] = bytes(byte ^ 1 for byte in content[_HEADER])
        timing_cache.write_file(path, replace(found, content=bytes(content)))
    return bool(paths)
