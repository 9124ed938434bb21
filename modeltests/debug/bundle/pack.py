"""Find the failure, gather its files, and zip them."""

import shutil
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any
from zipfile import ZIP_DEFLATED, ZipFile

from modeltests.accuracy.steps.tasks import WriteSteps
from modeltests.backends.failures import TaskFailed
from modeltests.backends.registry import TARGETS, find_target, provider_of
from modeltests.backends.session import SessionRequest
from modeltests.backends.targets import Target
from modeltests.builds.variables import scrubbed
from modeltests.common.errors import CaseError, UserError
from modeltests.common.files import replacing
from modeltests.common.privacy import is_hidden
from modeltests.common.scratch import scratch_root
from modeltests.common.text import counted, matches
from modeltests.debug.bundle import contents
from modeltests.debug.explain.workflow import search
from modeltests.options.settings import Settings
from modeltests.results.folder import RESULTS, ResultFolder
from modeltests.results.records import Environment, Result
from modeltests.results.run import Run
from modeltests.runner.chosen_pairs import open_chosen_pairs, require_one
from modeltests.runner.fingerprints import content_of
from modeltests.runner.pair_session import PairSession, open_pair_session
from modeltests.runner.plan import Pair
from modeltests.runner.runner import run_suites
from modeltests.runner.steps.stepping import answer_of, step_name
from modeltests.suites.catalogue import GENERATED
from modeltests.suites.compiled import form_of
from modeltests.suites.copying import copy_model
from modeltests.suites.data.data_sets import open_data_sets, read_signature
from modeltests.suites.data.values import write_data_set
from modeltests.suites.inputs.drawing import Drawer
from modeltests.suites.inputs.recipes import usual
from modeltests.suites.state.finding import find_state


def bundle(spec: str, settings: Settings, destination: Path, suite: str | None = None) -> Result | None:
    """Zip the one failure of a result folder, or of a suite that is run first. Return it, or None if none failed."""
    with scratch_root(settings.scratch) as scratch:
        if Path(spec, RESULTS).is_file():
            results = ResultFolder(Path(spec))
            run = results.read()
        else:
            results, run = ResultFolder(scratch / "result"), Run()
            run_suites([spec], replace(settings, timed=False), results, lambda _: [], run, quiet=True)
        failed = [result for result in run.results if result.failed and _is_meant(result, settings)]
        failed = [result for result in failed if settings.sizes.keys() <= _sizes(result).keys()] or failed
        if not failed:
            return None
        require_one([f"{result.label} on {result.target}" for result in failed], "failures")
        result, folder = replace(failed[0], reproduce=None), scratch / destination.stem
        folder.mkdir(exist_ok=True)
        environment = run.environments[result.environment]
        shown = {name: value for name, value in environment.variables.items() if not is_hidden(value)}
        _gather(result, replace(environment, variables=shown), suite, settings, folder)
        if result.evidence:
            for path in (results.path / result.evidence).glob("*"):
                shutil.copyfile(path, folder / path.name)
        if result.log and (results.path / result.log).is_file():
            printed = (results.path / result.log).read_bytes().decode(errors="backslashreplace")
            (folder / "log.txt").write_bytes(scrubbed(printed).encode())
        with replacing(destination) as file, ZipFile(file, "w", ZIP_DEFLATED, compresslevel=1) as zipped:
            for path in sorted(filter(Path.is_file, folder.rglob("*"))):
                zipped.write(path, path.relative_to(scratch))
        return result


def _is_meant(result: Result, settings: Settings) -> bool:
    names = (result.case, result.label, result.former_label, result.test_name or "")
    named = any(matches(name, settings.patterns or ["*"]) for name in names)
    sized = all(size in settings.sizes.get(name, [size]) for name, size in _sizes(result).items())
    return named and sized and (not settings.targets or find_target(result.target) in settings.targets)


def _sizes(result: Result) -> dict[str, int]:
    return result.drawn.dims if result.drawn else dict(result.variant.get("dims", {}))


def _gather(result: Result, environment: Environment, suite: str | None, settings: Settings, folder: Path) -> None:
    """Write a failure's files. Only the CPU is used, so one from a GPU machine can be packed on any other."""
    target = find_target(result.target)
    if not provider_of(target).uses_onnxruntime:
        raise UserError(f"{target.name} does not use ONNX Runtime, so a bundle cannot run it. Report it with trtexec.")
    if not (spec := suite or result.source):
        raise UserError("these results do not say where their models are. Name the suite with --suite.")
    if environment.custom_ops and not settings.custom_ops and (result.reference != "stored" or target.fp16):
        names = " and ".join(each.name for each in environment.custom_ops)  # results are data, and load no code
        raise UserError(f"packing {result.case} needs its custom operators. Name {names} with --custom-ops.")
    variant = {key: value for key, value in result.variant.items() if key in ("batch", "dims")}
    alone = settings.narrowed(result.case, TARGETS["cpu"], variant, result.frozen_rules)
    chosen = replace(alone, options=[], mirror=settings.mirror, offline=settings.offline, scratch=settings.scratch)
    if result.drawn:  # the same draws again
        deep = any(not name.startswith("seed_") for name in result.drawn.data_sets)
        chosen = replace(chosen, dims=list(result.drawn.dims.items()), deep=deep)
    with (
        open_chosen_pairs([spec], chosen) as runner,
        runner.open(_as_on(runner.only_pair(), target, result)) as session,
    ):
        pair = session.pair
        try:
            if content_of(pair.case, pair.fp16_case).hash != result.content and spec not in GENERATED:
                raise CaseError(f"{pair.case.model}: the model or its data has changed since it failed. Run it again.")
            _write(session, result, environment, folder)
        except (CaseError, TaskFailed) as error:
            raise UserError(f"{result.case} cannot be packed: {error}") from None


def _as_on(pair: Pair, target: Target, result: Result) -> Pair:
    options, level = result.variant.get("options", {}), result.variant.get("optimisation", "all")
    pair = replace(pair, session_settings=result.variant.get("session", {}))
    return replace(pair, setup=replace(pair.setup, target=target), options=options, optimisation=level)


def _write(session: PairSession, result: Result, environment: Environment, folder: Path) -> None:
    pair, notes = session.pair, []
    signature = read_signature(session.plain_request().model)
    with ExitStack() as stack:
        try:
            sources = stack.enter_context(session.reference()).data_sets
        except TaskFailed as failure:  # that may be the very fault, and inputs alone can show it
            notes.append(f"There are no expected outputs, since the CPU reference failed too: {failure}")
            sources = pair.case.data_sets or (session.folder / "drawn",)
            if not pair.case.data_sets:
                drawn = Drawer.of(pair.case.model, pair.draws).draw(usual(0)[0]).inputs
                write_data_set(sources[0], "input", signature.inputs, list(drawn.values()))
        request = replace(session.request(sources), allow_tf32=result.variant.get("tf32", True))
        signature = read_signature(copy_model(request.model, folder))
        data_sets = open_data_sets(sources, signature, cast_floats=pair.casts_floats)
        if result.reference_in_doubt:
            notes.append("The whole model has no expected outputs, since the CPU reference may have the fault too.")
        data = contents.write_data(folder, data_sets, inputs_only=result.reference_in_doubt)
        contents.add_bounds(data, data_sets, result)
    if result.stepped and result.stepped.wrong_step is not None:
        data += _add_steps(session, result, result.stepped.ways[-1], result.stepped.wrong_step, folder)
        notes.append(
            "After the data sets, repro.py makes the calls up to the wrong step, and carries the state itself."
        )
    contents.write_script(folder, request, environment, pair.decision.tolerances, data, result.optimisers)
    if result.optimisers or (result.nodes and result.nodes.wrong):
        notes.append(_add_reduced(session, request, result, environment, folder / "reduced"))
    contents.write_notes(folder, result, environment, notes)


def _add_steps(session: PairSession, result: Result, way: str, step: int, folder: Path) -> list[dict[str, Any]]:
    """Add the calls that lead to the first wrong step, and return their index."""
    wrong = [check for check in result.outputs if not check.passed and check.data_set == step_name(way, step)]
    answer = answer_of(session, session.folder)
    calls = session.call_on_cpu(WriteSteps(answer, way, step, [check.name for check in wrong], folder))
    calls[-1] |= {"name": wrong[0].data_set, "bounds": {check.name: contents.limits_of(check) for check in wrong}}
    if "model" in calls[0] and (stateful := find_state(answer.inputs.model, answer.inputs.draws.state)):
        (folder / "first").mkdir()
        copy_model(stateful.first, folder / "first")
    return calls


def _add_reduced(
    session: PairSession, request: SessionRequest, result: Result, environment: Environment, folder: Path
) -> str:
    """Add the smallest part of the model that still fails, with a script of its own. Return a note on it."""
    pair = session.pair
    if form := form_of(request.model):
        return f"There is no reduced model, since this one is {form}."
    if request.target != TARGETS["cpu"] or pair.setup.environment.onnxruntime != environment.onnxruntime:
        where = f"{result.target} with ONNX Runtime {environment.onnxruntime}"
        return f"For a reduced model, run `modeltests explain` on {where}."
    try:
        with open_pair_session(session.pool, pair, replace(session.settings, deep=bool(result.nodes))) as own:
            found = search(own)
            if not found.sub_model_nodes:
                return "No smaller model was found that still fails."
            folder.mkdir()
            signature = read_signature(copy_model(own.folder / "smallest/model.onnx", folder))
            data = contents.write_data(folder, open_data_sets([own.folder / "smallest/test_data_set_0"], signature))
    except TaskFailed as failure:
        return f"No smaller model could be made: {failure}"
    contents.write_script(folder, request, environment, pair.decision.tolerances, data, result.optimisers)
    return f"The folder `reduced` holds a model of {counted(found.sub_model_nodes, 'node')} that still fails."
