"""Work out on the CPU what a model's steps must give, what rounding explains, and whose fault a wrong step is."""

from contextlib import suppress
from functools import partial
from pathlib import Path
from tempfile import mkdtemp
from typing import Any

import numpy as np

from modeltests.accuracy.calibration.bounds import error_of, is_repeated
from modeltests.accuracy.calibration.draws import FEWEST_DRAWS, MOST_DRAWS, Draws
from modeltests.accuracy.calibration.emulator import Emulator
from modeltests.accuracy.calibration.task import StoredOutputs
from modeltests.accuracy.comparing.outputs import Values
from modeltests.accuracy.reference.evaluator import Evaluator
from modeltests.accuracy.reference.unrounded import UnroundedEvaluator
from modeltests.accuracy.steps.script import Call, Script, by_file, in_types_of
from modeltests.accuracy.steps.tasks import ALONE, AT_ONCE, PADDED, AnswerSteps, BlameStep, CalibrateSteps, StepAnswer
from modeltests.backends.ort.types import with_types
from modeltests.common.errors import CaseError
from modeltests.common.nodes import with_inner
from modeltests.results.calibration import Calibration
from modeltests.results.records import Cause
from modeltests.suites import model_file
from modeltests.suites.state.loop import Run
from modeltests.worker.graphs import Graph
from modeltests.worker.parts import open_on_cpu
from modeltests.worker.tasks import Progress


def save(file: Path, values: Values) -> None:
    """Write arrays under any names."""
    np.savez(file, np.array(list(values), str), *values.values())


def load(file: Path) -> dict[str, Any]:
    """Read what `save` wrote."""
    with np.load(file) as stored:
        names, *arrays = stored.values()
    return dict(zip(names.tolist(), arrays, strict=True))


def on_the_cpu(folder: Path) -> Run:
    """Run a model's files on the CPU provider, with optimisation off."""
    return by_file(lambda file: in_types_of(file, open_on_cpu(file, folder, shares_cores=True).run))


class _Evaluators:
    """Runs a model's files on the independent evaluator, with `instead` in the place of some."""

    def __init__(
        self, folder: Path, budget_s: float, instead: dict[Path, Path], kind: type[Evaluator] = Evaluator
    ) -> None:
        self._folder, self._budget_s, self._instead, self._kind = folder, budget_s, instead, kind
        self._opened: list[Evaluator] = []
        self.run = by_file(self._open)

    def _open(self, file: Path) -> Call:
        file = self._instead.get(file, file)
        self._opened.append(evaluator := self._kind(file, self._folder, self._budget_s))
        return in_types_of(file, lambda feeds: list(evaluator.run(feeds).values()))

    @property
    def left(self) -> list[str]:
        """The operators that the CPU provider ran for it."""
        return sorted({operator for each in self._opened for operator in each.covered.left})


def answer_steps(task: AnswerSteps, progress: Progress) -> StepAnswer:
    """Compute the answer independently, or else on the CPU provider, and list the ways that must give it."""
    progress(f"computing the right outputs of the steps of {task.inputs.model}")
    script = Script(task.inputs)
    try:
        return _answer(task, script, _Evaluators(task.folder, task.budget_s, {}).run, "independent")
    except CaseError:
        return _answer(task, script, on_the_cpu(task.folder), "cpu")


def _answer(task: AnswerSteps, script: Script, run: Run, source: str) -> StepAnswer:
    stateful, ways, gap = script.stateful, [ALONE], ""
    takes_all = stateful.is_decoder and not stateful.one_token
    shares_scales = takes_all and _quantises_dynamically(stateful.model)
    answer = script.in_one_call(run) if takes_all and not shares_scales else {}
    if in_one_call := bool(answer):
        ways += [PADDED] if script.can_pad else []
    else:
        answer = script.step_by_step(run)
        if shares_scales:
            try:
                errors = _errors_of_export(task, script)
                answer = {name: value - errors.get(name, 0) for name, value in answer.items()}
            except CaseError:
                gap = "it has an operator that needs its rounded values, or is too large to compute without them"
        ways += [AT_ONCE] if not stateful.is_decoder and _is_causal(script, run) else []
    save(file := task.folder / "steps.npz", answer)
    return StepAnswer(task.inputs, file, source, in_one_call, ways, script.prompt, script.steps, gap)


def _quantises_dynamically(model: Path) -> bool:
    """Say whether the tokens of a call share a scale, so that they round differently all at once."""
    nodes = with_inner(model_file.load(model, weights=False).graph.node)
    return any(node.op_type.startswith("DynamicQuantize") for node in nodes)


def _errors_of_export(task: AnswerSteps, script: Script) -> dict[str, Any]:
    """Measure how far the steps lie from all tokens at once when nothing is rounded. A sound export has zeros."""
    run = _Evaluators(task.folder, task.budget_s, {}, UnroundedEvaluator).run
    right, stepped = script.in_one_call(run), script.step_by_step(run)
    shared = (name for name in right.keys() & stepped.keys() if right[name].shape == stepped[name].shape)
    with np.errstate(invalid="ignore"):  # a logit of minus infinity rules a token out
        return {name: np.where(stepped[name] == right[name], 0, stepped[name] - right[name]) for name in shared}


def _is_causal(script: Script, run: Run) -> bool:
    """Say whether a streaming model takes all its chunks at once, and the later ones then leave the first alone."""
    with suppress(Exception):  # whatever it refuses, it need not take
        first, alone = script.up_to(0, AT_ONCE, run), script.up_to(0, ALONE, run)
        return bool(first) and all(is_repeated(alone[name], value) for name, value in first.items())
    return False


def calibrate_steps(task: CalibrateSteps, progress: Progress) -> Calibration:
    """Bound each output of the answer. Where the answer was stepped, so is each draw, and its errors add up."""
    progress("emulating the rounding of its steps")
    script, emulators = Script(task.answer.inputs), dict[Path, Emulator]()

    def emulated(number: int, gain: float, file: Path) -> Call:
        if file not in emulators:
            graph = Graph(file, Path(mkdtemp(dir=task.folder), "graph"), inline=True)
            emulators[file] = Emulator(with_types(graph.whole(), graph.folder), graph.folder, task.arithmetic)
        return in_types_of(file, partial(emulators[file].draw, number=number, gain=gain))

    def draw(number: int, gain: float) -> Values:
        run = by_file(partial(emulated, number, gain))
        return script.in_one_call(run) if task.answer.in_one_call else script.step_by_step(run)

    exact, answer, stored = draw(0, 0.0), load(task.answer.file), StoredOutputs(allowed=True)
    rules = {name: task.check.tolerances.of(name) for name in exact}
    draws = Draws(exact, draw, rules, most=FEWEST_DRAWS if script.stateful.is_decoder else MOST_DRAWS)
    formats = [each for emulator in emulators.values() for each in emulator.output_formats if each]
    bounds = [draws.bound(name, min(formats), stored.if_near(rules[name], exact[name], answer[name])) for name in exact]
    precision = min(each.coarsest for each in emulators.values()).name
    return Calibration(precision, {ALONE: bounds}, list(exact), stored.reproduced)


def blame_step(task: BlameStep, progress: Progress) -> list[Cause]:
    """Blame the export if the evaluator's outputs lie nearer to the target's than to the right ones."""
    progress(f"stepping the independent evaluator to step {task.step}")
    script, wrong = Script(task.answer.inputs), load(task.wrong_outputs)
    evaluators = _Evaluators(task.wrong_outputs.parent, task.budget_s, {script.stateful.model: task.model})
    own = script.up_to(task.step, task.way, evaluators.run)
    right = script.expected(task.way, load(task.answer.file), wrong)
    how = "the independent evaluator, given the same feeds,"
    if any(_distance(own[name], right[name]) < _distance(own[name], value) for name, value in wrong.items()):
        return [Cause("runtime", f"{how} gives the right outputs, so the runtime is at fault")]
    if left := evaluators.left:
        either = f"the export or the CPU provider's {', '.join(left)} is at fault"
        return [Cause("export", f"{how} goes wrong too, but it cannot compute every node, so {either}")]
    return [Cause("export", f"{how} agrees with the runtime, so the export is at fault")]


def _distance(first: Any, second: Any) -> float:
    if first.shape != second.shape or (np.isfinite(first) != np.isfinite(second)).any():
        return np.inf
    return float(np.linalg.norm(error_of(first, second)))
