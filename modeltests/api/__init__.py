"""Use modeltests from Python: `run` a suite, `check` one model, `qualify` a candidate, or `load` earlier results."""

import os
import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from modeltests.api.child import in_child
from modeltests.api.jobs import draw_job, run_job, runtime_folder
from modeltests.common.errors import ExitCode, MachineError, UserError, machine_error
from modeltests.common.files import absolute
from modeltests.model_pair.files import write_models
from modeltests.model_pair.options import QualifyRequest, is_model, model_at, settings_for
from modeltests.model_pair.records import Metric, ModelQualification
from modeltests.options.project_file import KEYS, with_project_file
from modeltests.reports.wording import details
from modeltests.results.folder import ResultFolder
from modeltests.results.records import Environment, OutputCheck, Result, Status, Timing
from modeltests.results.run import Run
from modeltests.results.verdict import Outcome, Verdict
from modeltests.runner.output import qualifying

if TYPE_CHECKING:
    import onnx

__all__ = [
    "Environment",
    "ExitCode",
    "MachineError",
    "Metric",
    "ModelQualification",
    "Outcome",
    "OutputCheck",
    "Result",
    "Run",
    "Status",
    "Timing",
    "UserError",
    "Verdict",
    "check",
    "load",
    "qualify",
    "run",
]

_Path = str | os.PathLike[str]
_Values = Mapping[str, Any] | Iterable[Mapping[str, Any]]


def run(*suites: _Path | Iterable[_Path], **options: Any) -> Run:
    """Test suites as `modeltests run` does, and return the results. A test that fails raises nothing.

    Args:
        suites: Folders, models, archives, model lists or names. The default is the project file's, or else `builtin`.
        options: Any long flag of `modeltests run`, such as `targets=["cpu"]` or `fail_weak=True`. They win over the
            project file, which `no_config=True` ignores. Files are written only if `output` is given here.

    Raises:
        UserError: An option, a suite or a file of rules is wrong.
        MachineError: This machine cannot do what was asked, as when a target does not work.
    """
    named: list[object] = []
    for each in suites:
        named += each if isinstance(each, Iterable) and not isinstance(each, str | bytes) else [each]
    if suites and not named:
        raise UserError("the list of suites is empty. Name at least one.")
    chosen = with_project_file({"suites": named or None, **options}, KEYS.keys() - {"output"})
    if options.get("resume") and not chosen.output:
        raise UserError("resume goes on from the results in a folder. Name that with output.")
    return in_child(partial(run_job, chosen.suites or ["builtin"], chosen.settings, chosen.output, runtime_folder()))


def check(
    model: "_Path | onnx.ModelProto",
    inputs: _Values | None = None,
    expected: _Values | Callable[[dict[str, Any]], Any] | None = None,
    target: str = "cpu",
    **options: Any,
) -> Run:
    """Assert that a model gives the right outputs on a target, and return the results.

    Args:
        model: An .onnx file, or a loaded model.
        inputs: A dict with a value for each input, or any iterable of such dicts. An array keeps its type, and
            plain numbers, strings and lists take the model's. The default is to draw them.
        expected: Likewise for some or all outputs. Or a function, which is called in this thread with the dict of
            each data set's inputs, and returns arrays or PyTorch tensors in a dict or in order. Any output that
            is left out is checked against the usual reference.
        target: A target, or a provider's full name.
        options: As for `run`. Nothing is timed unless `mode` asks, and no project file is read unless `config`
            names one. With `output`, the case is kept there too, so that a failure can be reproduced.

    Raises:
        AssertionError: Anything but a pass: a failure of any kind, a skip, or an answer that no check could judge.
        UserError: The values do not fit the model, or an option is wrong.
        MachineError: The target does not work on this machine.
    """
    from modeltests.api.case import write_case  # these import onnx
    from modeltests.api.own_reference import store_answers

    __tracebackhide__ = True  # pytest then shows the caller's line
    if refused := sorted(options.keys() & {"targets", "suites"}):
        name = refused[0]
        raise UserError(f"check takes one model and one target, so it has no option '{name}'. Use modeltests.run.")
    keywords = {"targets": target, "mode": "validate", "no_config": options.get("config") is None, **options}
    taken = KEYS.keys() - {"output", "suites", "k", "shard", "baseline", "strict"}
    settings, _, output, _ = with_project_file(keywords, taken)
    with _case_folder(output, settings.scratch) as folder:
        copy = write_case(model, inputs, None if callable(expected) else expected, folder)
        if callable(expected):
            if inputs is None or settings.deep:
                config = Path(model) if isinstance(model, str | os.PathLike) else copy
                if problem := in_child(partial(draw_job, copy, config, settings, runtime_folder())):
                    raise AssertionError(problem)
            store_answers(copy, expected)
        done = in_child(partial(run_job, [str(copy.parent)], settings, output, runtime_folder()))
    if not output:
        name = str(model) if isinstance(model, str | os.PathLike) else "the model"
        done.results = [
            replace(result, message=result.message.replace(str(copy), name), reproduce=None, source=None)
            for result in done.results
        ]
    if done.exit_code is not ExitCode.OK or not all(result.passed for result in done.results):
        raise AssertionError(describe(done.results) or done.verdict.line)
    return done


def qualify(
    base: _Path,
    new: _Path,
    samples: _Path | _Values | None = None,
    require: str | Iterable[str] = (),
    metrics: Mapping[str, Callable[[dict[str, Any], dict[str, Any], dict[str, Any]], Any]] | None = None,
    output: _Path | None = None,
    *,
    model: _Path | None = None,
    text: _Path | None = None,
    repair: _Path | None = None,
    repair_budget: float | None = None,
    **options: Any,
) -> ModelQualification:
    """Compare two models, or one on two builds, as `modeltests qualify` does. A no-go raises nothing: read `go`.

    Args:
        base: The original model's file. With `model`, the build in use: an interpreter, an image or a plugin.
        new: Likewise, the model or the build in question.
        samples: An .npz file, a folder of data sets, a dict of arrays as in an .npz file, or any iterable of dicts,
            each with a value for every input and perhaps `labels`. The default is to draw inputs.
        require: One or more requirements, such as "top1_agreement>=0.99".
        metrics: Your own, by name. Each takes the base's outputs, the candidate's and the sample, as three dicts,
            and returns a number or a bool. It runs in this thread, and its mean is the metric.
        output: A folder for the page, the summary and the JSON. Without it, no file is written.
        model: The one model on which two builds are compared.
        text: For decoders, a file of UTF-8 text in the place of `samples`.
        repair: Where to write the model nearest to the candidate that meets every requirement. The verdict is its.
        repair_budget: The seconds that the search for it may take. The default is 300.
        options: The long flags that apply to two models, such as `targets=["cuda", "cuda-fp16"]`.

    Raises:
        UserError: A model, a sample, a requirement or an option is wrong.
        MachineError: A target does not work on this machine.
    """
    from modeltests.api.caller import qualify_in_child  # imports numpy

    for given in (base, new, model or "", text or "", output or "", repair or ""):
        if not isinstance(given, str | os.PathLike):
            wrong = f"base, new, model, text, output and repair are paths, not {type(given).__name__}"
            raise UserError(f"{wrong}. Save a loaded model first.")
    builds = [os.fspath(base), os.fspath(new)] if model else []
    if any(map(is_model, builds)):
        raise UserError("with model, base and new are builds, and not model files. Leave model out to compare those.")
    settings = settings_for(options, has_samples=samples is not None, builds=builds)
    models = model_at(os.fspath(model or base)), model_at(os.fspath(model or new))
    folder = absolute(os.fspath(output)) if output else None
    required = list(require) if isinstance(require, Iterable) and not isinstance(require, str) else [require]
    repaired = absolute(os.fspath(repair)) if repair else None
    request = QualifyRequest(models, None, required, builds=builds, repair=repaired, repair_budget_s=repair_budget)
    request = replace(request, text=absolute(os.fspath(text)) if text else None)
    with ExitStack() as stack:
        try:
            if folder:
                stack.enter_context(qualifying(folder))
        except OSError as error:
            raise machine_error(error) from error
        found = qualify_in_child(request, samples, metrics or {}, settings)
        if folder:
            write_models(found, folder)
    return found


def load(folder: _Path) -> Run:
    """Read the results that a run wrote into a folder. Raises UserError if it holds none."""
    return ResultFolder(absolute(os.fspath(folder))).read()


def describe(results: Iterable[Result]) -> str:
    """Say what became of each result that is no pass, and how to reproduce it."""
    wrong = (result for result in results if not result.passed)
    return "\n\n".join(f"{each.label} on {each.target}: {each.status.value}: {details(each)}" for each in wrong)


@contextmanager
def _case_folder(output: Path | None, scratch: Path | None) -> Iterator[Path]:
    """Yield a new folder for the case of a check. It stays only if it is in `output`."""
    try:
        if parent := output or scratch:
            parent.mkdir(parents=True, exist_ok=True)
        folder = Path(tempfile.mkdtemp(prefix="check-", dir=parent))
        try:
            yield folder
        finally:
            if not output:
                shutil.rmtree(folder, ignore_errors=True)
    except OSError as error:
        raise machine_error(error) from error
