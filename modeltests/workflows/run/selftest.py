"""`modeltests doctor --selftest`: put a target through a real run, with faults planted that it must catch."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from modeltests.backends.failures import Failure
from modeltests.backends.options import Option
from modeltests.backends.registry import provider_of
from modeltests.backends.targets import Target
from modeltests.options.settings import Settings
from modeltests.results.folder import ResultFolder
from modeltests.results.records import Result, Run, Sampling, Status
from modeltests.suites.builtin.models import cnn_classifier
from modeltests.suites.builtin.suite import write_case
from modeltests.suites.data.data_sets import open_data_sets, read_signature
from modeltests.suites.data.values import write_data_set
from modeltests.workflows.run.runner import run_suites

Trial = tuple[str, str]  # what was tried, and what went wrong, if anything


def selftest(target: Target, settings: Settings, folder: Path) -> Iterator[Trial]:
    """Yield each trial of a target as it ends. Everything, the caches too, stays inside `folder`."""
    suite = _write_suite(folder / "suite")
    confined = replace(settings, scratch=folder, cache=folder / "cache", keep_engines=True)
    settings = replace(confined, targets=[target], jobs=1, sampling=Sampling(0.2))

    def run(most_batch: int = 4, *, case: str = "*", timed: bool = False) -> list[Result]:
        shapes = zip(provider_of(target).shape_options, (1, 1, most_batch), strict=False)
        options = [Option(target.name, key, f"image:{batch}x3x32x32") for key, batch in shapes]
        chosen = replace(settings, patterns=[case], timed=timed, options=options)
        run_suites([str(suite)], chosen, ResultFolder(folder / "result"), lambda _: [], done := Run(), quiet=True)
        return done.results

    right, wrong = run(timed=True)
    yield "passes a right answer, and times it", _unless(right.passed and right.timing is not None, right)
    yield "catches a planted wrong answer", _unless(wrong.status is Status.MISMATCH, wrong)
    if provider_of(target).shape_options:
        rebuilt = right.timing is None or any("engine" in reason for reason in right.timing.unstable)
        yield "builds one engine with a profile, and times that one", _unless(not rebuilt, right)
        yield "shares the timing cache", _unless(bool(wrong.build and wrong.build.timing_cache == "partial"), wrong)
        (again,) = run(case="right")
        kept = again.build is not None and again.build.engine == "kept"
        yield "reuses a kept engine", _unless(again.passed and kept, again)
        (narrow,) = run(1, case="right")
        refused = narrow.status is Status.ERROR and narrow.failure == Failure.REFUSED.value
        yield "refuses data outside the profile", _unless(refused, narrow)


def _unless(as_expected: bool, result: Result) -> str:
    return "" if as_expected else f"got {result.status.value} ({result.message or result.build})"


def _write_suite(suite: Path) -> Path:
    generated = cnn_classifier()
    for port in (*generated.model.graph.input, *generated.model.graph.output):
        port.type.tensor_type.shape.dim[0].dim_param = "batch"
    generated.inputs[1:] = [{"image": np.concatenate([inputs["image"] for inputs in generated.inputs[1:]])}]
    write_case(generated, suite / "right/model.onnx")
    folders = write_case(generated, suite / "wrong/model.onnx")
    data = open_data_sets(folders, read_signature(suite / "wrong/model.onnx"))[-1]
    outputs = [value.copy() for value in data.outputs().values()]
    outputs[0].flat[-1] += 1
    write_data_set(data.folder, "output", data.signature.outputs, outputs)
    return suite
