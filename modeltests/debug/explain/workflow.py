"""`modeltests explain`: the first node that goes wrong, and the smallest model that shows it."""

import json
import logging
import shutil
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from modeltests.backends.failures import TaskFailed
from modeltests.backends.session_settings import as_given
from modeltests.builds.build import Build
from modeltests.builds.finding import find_build
from modeltests.common.ci_commands import shell_line
from modeltests.common.codec import encode
from modeltests.common.errors import CaseError, UserError
from modeltests.common.files import copy_files
from modeltests.debug.explain.tasks import Explain, Explanation, Expose
from modeltests.options.settings import Settings
from modeltests.results.calibration import Calibration
from modeltests.results.folder import EXPLANATION, ResultFolder, is_ours
from modeltests.runner.chosen_pairs import open_chosen_pairs
from modeltests.runner.pair_session import PairSession
from modeltests.runner.plan import Pair
from modeltests.runner.steps.references import References
from modeltests.runner.steps.stepping import has_state, step_through
from modeltests.suites.compiled import require_plain
from modeltests.worker.parent.pool import open_pool
from modeltests.worker.tasks import MakeReference, Reference, Validate

log = logging.getLogger(__name__)

FORMAT = 1
_OURS = (EXPLANATION, "model.onnx", "weights.bin", "config.txt", "test_data_set_0")


def explain(
    spec: str, settings: Settings, against: Path | None, output: Path, program: list[str], base: str | None = None
) -> Explanation:
    """Search one case for its faulty node, and write what is found to `output`. Raises CaseError if it cannot run.

    The reference is the model `against`, or the build `base`, or else the same model on this build's CPU provider.
    """
    with ResultFolder(output).claimed():
        return _explain_into(output, spec, settings, against, program, base)


def _explain_into(
    output: Path, spec: str, settings: Settings, against: Path | None, program: list[str], base: str | None
) -> Explanation:
    if any(output.iterdir()) and not is_ours(output / EXPLANATION):
        raise UserError(f"{output}: this holds files that explain did not write. Choose another folder with -o.")
    with open_chosen_pairs([spec], settings) as runner, runner.open(runner.only_pair()) as session:
        pair = session.pair
        if pair.case.problem:
            raise CaseError(pair.case.problem)
        for model in filter(None, (pair.case.model, against)):
            require_plain(model, "searched for a faulty node", "Explain its original")
        if any(model.is_relative_to(output) for model in filter(None, (pair.case.model, against))):
            raise UserError(f"{output}: the model itself lies here. Choose another folder with -o.")
        try:
            found = search(session, against, find_build(base, settings, runner.stores, [pair.case]) if base else None)
            if found.cause == "none" and not against and has_state(pair):
                found = _by_steps(session) or found
        except TaskFailed as failure:
            raise CaseError(f"{pair.case.id} cannot be explained: {failure}") from None
        if found.node or found.sub_model_nodes:
            _clear(output)
        if found.sub_model_nodes:
            found = _keep(found, session.folder / "smallest", output, pair, settings, program)
    if found.node:
        (output / EXPLANATION).write_text(json.dumps({"format": FORMAT, **encode(found)}, indent=1))
    return found


def search(session: PairSession, against: Path | None = None, base: Build | None = None) -> Explanation:
    """Search a pair for its faulty node. The smallest model that fails goes to `smallest` in the session's folder."""
    pair, settings = session.pair, session.settings
    with ExitStack() as stack:
        base_tensors = None
        if base:
            pool = stack.enter_context(open_pool(settings, session.pool.scratch, base))
            data, base_tensors = _from_the_base(session, PairSession(pool, pair, settings, session.folder))
        if not base_tensors:  # two builds that agree may both be wrong
            data = stack.enter_context(session.reference())
        conversion, calibration = session.convert(data.data_sets), None
        if not against and pair.decision.tolerances.may_calibrate("on", "auto"):
            calibration = _calibration(session, data)
        task = Explain(
            session=session.plain_request(),
            conversion=conversion,
            reduced_precision=pair.setup.target.fp16 or pair.tf32,
            reference_model=against or pair.case.model,
            data_sets=data.data_sets,
            stored=data.source in ("stored", "independent"),
            tolerances=pair.decision.tolerances,
            folder=session.folder / "smallest",
            calibration=calibration,
            role=pair.calibration_role(stored=data.source == "stored"),
            arithmetic=session.pair.arithmetic if not against and (calibration or settings.deep) else None,
            deep=settings.deep,
            base_tensors=base_tensors,
        )
        return session.call(task)


def _by_steps(session: PairSession) -> Explanation | None:
    """Look for a fault that shows only as a model carries its state."""
    with References(session.pool, session.settings.cache) as references:
        found = step_through(session, references)
    return Explanation("steps", mismatch=found.message()) if found.wrong else None


def _from_the_base(new: PairSession, base: PairSession) -> tuple[Reference, tuple[Path, list[str]] | None]:
    """Get the base build's outputs and tensors for the first data set on which the target gives other outputs."""
    pair, case, tensors = new.pair, new.pair.case, base.folder / "base"
    data = base.call_on_cpu(
        MakeReference(case.model, case.data_sets, base.folder / "base-data", pair.batch, pair.draws)
    )
    seen = new.call(Validate(new.request(data.data_sets), new.check(data)))
    if not (failed := [each.data_set for each in seen.outputs if not each.passed]):
        return data, None
    first = next(path for path in data.data_sets if path.as_posix().endswith(f"/{failed[0]}"))
    tensors.mkdir()
    names = base.call_on_cpu(Expose(case.model, first, tensors))
    return replace(data, data_sets=(first,)), (tensors, names)


def _calibration(session: PairSession, data: Reference) -> Calibration | None:
    found = session.calibration(data)
    if not found.problem:
        return found
    log.warning("%s could not be calibrated, so the fixed tolerance is used: %s", session.pair.case.id, found.problem)
    return None


def _clear(output: Path) -> None:
    for path in (output / name for name in reversed(_OURS)):
        if path.is_dir():
            shutil.rmtree(path)
        else:
            path.unlink(missing_ok=True)


def _keep(
    found: Explanation, made: Path, output: Path, pair: Pair, settings: Settings, program: list[str]
) -> Explanation:
    """Copy the smallest model out as a suite, with the case's tolerance, since no rule names the new case."""
    tolerance = pair.decision.tolerances.of()
    config = f"per_sample_tolerance: {tolerance.atol}\nrelative_per_sample_tolerance: {tolerance.rtol}\n"
    (made / "config.txt").write_text(config)
    (output / EXPLANATION).touch()  # so that an interrupted copy is still known as ours
    copy_files(made, output)
    target = pair.setup.provider.targets[0] if pair.fp16_case else pair.setup.target  # that model is FP16 already
    own = (option for option in settings.options if pair.setup.target.is_named_by(option.target))
    again = Settings(
        [target],
        options=[replace(option, target=target.name) for option in own],
        timed=False,
        tf32=settings.tf32,
        optimisation=settings.optimisation,
        python=settings.python,
        wheel=settings.wheel,
        deep=bool(found.finding),
        session_settings=as_given(pair.session_settings),
        custom_ops=settings.custom_ops,
        plugins=settings.plugins if pair.setup.plugin else [],
    )
    command = [*program, "run", str(output), "--no-config", *again.arguments()]
    return replace(found, suite=str(output), reproduce=shell_line(command))
