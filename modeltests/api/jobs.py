"""What the API and the pytest plugin have a child process do."""

import os
import shutil
import sys
from collections.abc import Sequence
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path

from modeltests.backends.failures import TaskFailed
from modeltests.common.errors import UserError
from modeltests.common.scratch import scratch_root
from modeltests.gate.baseline import read_gate
from modeltests.model_pair.options import QualifyRequest
from modeltests.model_pair.qualify import qualify_models
from modeltests.model_pair.records import ModelQualification
from modeltests.options.settings import RERUN_FOLDER, Settings
from modeltests.results.folder import ResultFolder
from modeltests.results.run import Run
from modeltests.runner.listing import list_pairs
from modeltests.runner.runner import run_suites
from modeltests.suites.inputs.choices import Choices, read_config
from modeltests.worker.parent.pool import open_pool
from modeltests.worker.tasks import MakeReference


def runtime_folder() -> Path | None:
    """Return the folder from which this process imports ONNX Runtime, or would. A job takes its caller's."""
    module = sys.modules.get("onnxruntime")
    spec = getattr(module, "__spec__", None) if module else find_spec("onnxruntime")
    return Path(spec.origin).absolute().parents[bool(spec.submodule_search_locations)] if spec and spec.origin else None


def run_job(suites: Sequence[str], settings: Settings, output: Path | None, runtime: Path | None) -> Run:
    """Run the suites. With no `output` no file is kept, and no result names a log or evidence."""
    launch = [*_use(runtime, settings), sys.executable]
    aside = output / RERUN_FOLDER if output else Path(RERUN_FOLDER)

    def command(spec: str) -> list[str]:
        return [*launch, "-m", "modeltests", "run", spec, "-o", str(aside)]

    with scratch_root(settings.scratch) as scratch:
        folder, run = ResultFolder(output or scratch / "result"), Run()
        run_suites(suites, settings, folder, command, run, quiet=True, gate=read_gate)
    if not output:
        run.results = [replace(result, log=None, evidence=None) for result in run.results]
    return run


def draw_job(model: Path, original: Path, settings: Settings, runtime: Path | None) -> str:
    """Add to a model's data sets the inputs that a run would draw. Return why none can be drawn, or else "".

    The model is a copy of `original`, beside which a config.json may lie.
    """
    _use(runtime, settings)
    given = tuple(model.parent.glob("test_data_set_*"))
    number = len(given)
    with scratch_root(settings.scratch) as scratch, open_pool(settings, scratch) as pool:
        for dims in settings.combinations(settings.sizes):
            draws = Choices({}, dims, read_config(original), settings.deep)
            with pool.folder() as folder:
                task = MakeReference(model, given, folder, draws=draws, further=bool(given))
                try:
                    with pool.lock.shared():
                        made = pool.call(task, folder, settings.timeout_s, [])
                except TaskFailed as failure:
                    return f"{failure.status.value}: {failure}"
                for data_set in made.data_sets:
                    kept = model.with_name(f"test_data_set_{number}_{data_set.name}")
                    shutil.copytree(
                        data_set, kept, ignore=lambda _, names: [n for n in names if not n.startswith("input")]
                    )
                    number += 1
    return ""


def qualify_job(request: QualifyRequest, settings: Settings, runtime: Path | None) -> ModelQualification:
    """Qualify a candidate model or build."""
    _use(runtime, settings)
    return qualify_models(request, settings)


def list_job(suites: Sequence[str], settings: Settings, runtime: Path | None) -> list[tuple[str, str, str, str]]:
    """List what a run would test: each suite as one would name it, the suite's name, the case and the target."""
    _use(runtime, settings)
    pairs = list_pairs(suites, settings, None, install=True)
    for pair in pairs:
        if pair.case.is_placeholder:
            raise UserError(pair.case.problem)
    if not pairs:
        raise UserError(f"{', '.join(suites)}: no case was found or matched. Check the suite and its options.")
    return list(dict.fromkeys((pair.spec, pair.case.suite, pair.case.id, pair.setup.target.name) for pair in pairs))


def _use(runtime: Path | None, settings: Settings) -> list[str]:
    """Have workers import the caller's runtime, unless an option names one. Return the words that a rerun needs."""
    if settings.python or settings.wheel or settings.ray or runtime in (None, runtime_folder()):
        return []
    sys.path.insert(0, str(runtime))
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [str(runtime), os.environ.get("PYTHONPATH")]))
    return ["env", f"PYTHONPATH={os.environ['PYTHONPATH']}"]
