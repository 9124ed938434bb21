"""Step a model on its target, and hold every step to the answer."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from tempfile import mkdtemp
from typing import Any

import numpy as np

from modeltests.accuracy.calibration.judging import Bounds, check_calibrated
from modeltests.accuracy.comparing.outputs import Values, check_outputs
from modeltests.accuracy.steps.answers import load, on_the_cpu, save
from modeltests.accuracy.steps.script import Call, Script, by_file, in_types_of
from modeltests.accuracy.steps.tasks import ALONE, SHARED, CheckSteps, SeenSteps
from modeltests.backends.registry import provider_of
from modeltests.backends.session import Cache, Session
from modeltests.backends.targets import CPU
from modeltests.results.calibration import Role
from modeltests.results.records import OutputCheck
from modeltests.suites.data.data_sets import read_signature
from modeltests.suites.state.sharing import shared_buffers
from modeltests.worker.opening import open_for
from modeltests.worker.tasks import Check, Progress


def check_steps(task: CheckSteps, progress: Progress) -> SeenSteps:
    """Judge all the steps of each way together, and only if they are wrong, find the first that is."""
    progress(f"loading {task.session.model} for its steps")
    script, answer = Script(task.answer.inputs), load(task.answer.file)
    target, checks = _Target(task, script), {}
    for way in [*task.answer.ways, *([SHARED] if target.shared else [])]:
        progress(f"running step 0 of {task.session.model} {way}")
        steps = []
        for outputs in script.walk(way, by_file(partial(target.call, way))):
            steps.append(outputs)
            progress(f"running step {len(steps)} of {task.session.model} {way}")
        checks[way] = _judge(task.check, script, way, answer, script.joined(steps))
        if all(each.passed for each in checks[way]):
            continue
        for step in range(len(steps)):
            actual = script.joined(steps[: step + 1])
            checks[way] = _judge(task.check, script, way, answer, actual)
            if wrong := {each.name: actual[each.name] for each in checks[way] if not each.passed}:
                save(task.wrong_outputs, wrong)
                by_bound = _judge(replace(task.check, role=Role.BOUND_ONLY), script, way, answer, wrong)
                if not any(each.passed for each in by_bound):  # a bundle needs the limits that a right answer keeps
                    checks[way] = by_bound
                return SeenSteps(checks, step)
    return SeenSteps(checks)


def _judge(check: Check, script: Script, way: str, answer: Values, actual: Values) -> list[OutputCheck]:
    """Compare the outputs so far with the answer. The check is weak if outputs that came a step late would pass."""
    expected = script.expected(way, answer, actual)
    actual = {name: actual[name] for name in expected}
    late = {name: np.roll(value, max(1, len(value) // (script.steps + 1)), 0) for name, value in expected.items()}
    if not (calibration := check.calibration) or calibration.problem:
        return check_outputs(way, expected, actual, check.tolerances, [late], summarise=False)
    by_output = dict(zip(calibration.outputs, calibration.bounds[ALONE], strict=True))
    bounds = Bounds(calibration.precision, by_output, check.role)
    return check_calibrated(way, expected, actual, check.tolerances, bounds, [late], summarise=False)


class _Target:
    """The files of a model on the target. The case's own is the one that was validated, which may be an FP16 copy."""

    def __init__(self, task: CheckSteps, script: Script) -> None:
        self._task, self._script, self._session = task, script, cache(self._open)
        stateful, provider = script.stateful, provider_of(task.session.target)
        self.shared = {}
        if (
            provider.uses_onnxruntime
            and not provider.compiles
            and (task.session.target.provider == CPU or provider.device_memory)
        ):
            self.shared = shared_buffers(task.session.model, stateful, stateful.fixed_batch or 1, script.length)

    def call(self, way: str, file: Path) -> Call:
        """Give the function that runs one file in this way."""
        session = self._session(file)
        return in_types_of(self._model(file), session.keeping(Cache("", self.shared)) if way == SHARED else session.run)

    def _model(self, file: Path) -> Path:
        return self._task.session.model if file == self._script.stateful.model else file

    def _open(self, file: Path) -> Session:
        request, model = self._task.session, self._model(file)
        scratch = Path(mkdtemp(dir=request.scratch))  # or an engine for these shapes would replace the validated one
        request = replace(request, model=model, scratch=scratch, shares_cores=True)
        return open_for(request, read_signature(model), lambda: self._feeds(file)).session

    def _feeds(self, file: Path) -> Iterator[tuple[str, dict[str, Any]]]:
        """Yield what a file will be fed, for a provider that builds an engine to fit."""
        for way in self._task.answer.ways:
            calls = self._script.calls(self._script.steps, way, on_the_cpu(self._task.session.scratch))
            yield from ((way, feeds) for called, feeds, _ in calls if called == file)
