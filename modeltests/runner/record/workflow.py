"""`modeltests record`: save a model's current outputs as a new data set."""

import json
import logging
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from modeltests.backends.failures import TaskFailed
from modeltests.common.codec import encode
from modeltests.common.errors import CaseError
from modeltests.common.files import sha256, write_atomically
from modeltests.common.locks import locked
from modeltests.options.settings import Settings
from modeltests.results.records import in_words, now
from modeltests.runner.chosen_pairs import ChosenPairs, open_chosen_pairs
from modeltests.runner.plan import Pair
from modeltests.runner.record.independent import require_independent_agreement
from modeltests.runner.record.tasks import Record
from modeltests.runner.steps import verdict
from modeltests.suites.case import Case
from modeltests.suites.compiled import original_beside
from modeltests.suites.copying import add_data_sets, copy_model, folder_for, numbered_sets
from modeltests.suites.data.layout import RECORDED, holds_outputs, inputs_hash
from modeltests.suites.inputs.choices import Choices, read_config
from modeltests.suites.ort_format import is_ort

log = logging.getLogger(__name__)


def record(specs: Sequence[str], settings: Settings, output: Path | None, seed: int | None) -> Iterator[Path | None]:
    """Record each case, and yield each data set as it is written, or None for a model that could not be recorded."""
    with open_chosen_pairs(specs, settings) as chosen:
        for pair in (pair for pair in chosen.pairs() if not pair.dims):
            try:
                if pair.decision.action == "skip":
                    log.info("%s is skipped: %s", pair.case.id, pair.decision.reason)
                elif pair.case.problem:
                    raise CaseError(pair.case.problem)
                elif pair.case.original and not output:
                    log.info("%s is left out, since its answers come from its original. -o records it.", pair.case.id)
                else:
                    yield from _record(chosen, pair, seed, output)
            except (CaseError, TaskFailed) as error:
                log.error("%s: %s", pair.case.id, error)
                yield None


def _sources(case: Case, seed: int | None) -> Sequence[Path]:
    """Choose the inputs: the data sets that still lack outputs, or else the first. With none, inputs are drawn."""
    if seed is not None:
        return []
    return [data for data in case.data_sets if not holds_outputs(data, case.model)] or case.data_sets[:1]


def _record(chosen: ChosenPairs, pair: Pair, seed: int | None, output: Path | None) -> Iterator[Path]:
    case, inputs = pair.case, tuple(_sources(pair.case, seed))
    home = folder_for(case.id, output) if output else _home(case, chosen)
    draws = Choices(case.hints, dict(chosen.settings.dims), read_config(case.model))
    with chosen.open(pair) as session:
        made = session.folder / "data"
        seen = session.call(Record(session.request(inputs or None), inputs, seed, draws, made))
        verdict.require_placement(seen.placement.counts, pair.setup.target.provider, pair.decision.min_share)
        for warning in seen.warnings:
            log.warning("%s: %s", case.id, warning)
        origin = {"format": 1, "recorded": now(), "target": pair.setup.target.name, "variant": pair.variant}
        origin["environment"] = encode(pair.setup.environment)
        hashes = {each: inputs_hash(each) for each in inputs}
        sources: list[dict[str, object]] = [{"inputs": hashes[each]} for each in seen.sources]
        sources += [{"inputs": name, "drawn": each} for name, each in seen.drawn.items()]
        for number, source in enumerate(sources):
            (made / str(number) / RECORDED).write_text(json.dumps(origin | source, indent=1))
        for each in seen.drawn.values():
            log.info("%s has drawn inputs: %s", case.id, in_words(each))
        new = [made / str(number) for number in range(len(sources))]
        require_independent_agreement(session, new)
        if output:
            _copy_config(case, replace(case, model=copy_model(case.model, home)))
        with locked(home):
            if stored := list(dict.fromkeys([*(() if output else case.data_sets), *numbered_sets(home)])):
                from modeltests.runner.record.contradictions import require_agreement  # imports onnx

                require_agreement(case.model, new, stored, pair.decision.tolerances)
            yield from add_data_sets(new, home)


def _copy_config(case: Case, copy: Case) -> None:
    """Give the copy its model's tolerances, unless it has some of its own."""
    if not case.config.is_file():
        return
    if not copy.config.exists():
        write_atomically(copy.config, case.config.read_bytes())
    elif sha256(copy.config) != sha256(case.config):
        log.warning("%s differs from %s, and is kept. Delete it to have that one copied.", copy.config, case.config)


def _home(case: Case, chosen: ChosenPairs) -> Path:
    """Choose a folder where a later run will find the new data set, and know whose it is."""
    remedy = "Name a folder for it with -o."
    if any(case.model.is_relative_to(place) for place in (chosen.stores.cache.root, chosen.stores.scratch)):
        raise CaseError(f"this model is generated, downloaded or unpacked, so nothing beside it would last. {remedy}")
    if case.shares_data:
        raise CaseError(f"it shares its data with another variant, which its answers would then judge too. {remedy}")
    if any(case.model.is_relative_to(data) for data in case.data_sets):
        raise CaseError(f"its data lies beside it with no folder of its own, which a new data set would hide. {remedy}")
    suffixes = "onnx|ort" if is_ort(case.model) else "onnx"  # a model in ORT format takes no data from an ONNX one
    models = [path for path in case.model.parent.iterdir() if re.fullmatch(rf"(?i)[^.].*\.({suffixes})", path.name)]
    if sum(not original_beside(path) for path in models) > 1 and not case.data_sets:
        raise CaseError(f"{case.model.parent} holds other models too, so the data would have no clear owner. {remedy}")
    return case.data_sets[0].parent if case.data_sets else case.model.parent
