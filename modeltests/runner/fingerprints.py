"""Hashes that change whenever a result could."""

import functools
from pathlib import Path

from modeltests.common.codec import digest
from modeltests.common.errors import CaseError
from modeltests.common.files import sha256
from modeltests.runner.plan import Pair
from modeltests.runner.settings import Settings
from modeltests.suites import model_file
from modeltests.suites.case import Case


def content_hash(pair: Pair) -> str:
    """Of the model, its weights and its data, wherever they lie. Raises CaseError."""
    return hash_of(pair.case, pair.fp16_case)


def hash_of(case: Case, fp16: Case | None) -> str:
    return digest([[_content(each) for each in (case, fp16) if each], case.hints])[:32]


def fingerprint(pair: Pair, content: str, settings: Settings) -> str:
    """Equal only if the pair would be judged the same way. The runtime is in the result's environment."""
    covered = str(pair.case.config) if pair.case.pinned else None  # so that resuming needs no download
    rules = [(rule.settings, rule.outputs, rule.reason) for rule in pair.decision.rules if rule.source != covered]
    timing = settings.sampling if settings.timed else None
    extra_builds = settings.measure_timing_cache and pair.setup.target.builds_engines
    return digest([content, pair.variant, rules, timing, settings.fail_weak, extra_builds, _our_code()])[:32]


def _content(case: Case) -> object:
    if case.problem:
        raise CaseError(case.problem)
    if case.remote and case.pinned:
        return [case.remote.sha256, case.remote.member]
    try:
        weights = [sha256(path) for path in model_file.external_files(case.model) if path.is_file()]
        data = [
            ("" if path in case.data_sets else path.parent.name, path.name, sha256(path)) for path in case.data_files()
        ]
        return [sha256(case.model), weights, [folder.name for folder in case.data_sets], data]
    except OSError as error:
        raise CaseError(f"{error.filename}: cannot be read: {error.strerror}. Check the file.") from error


@functools.cache
def _our_code() -> str:
    """So that a pass from before a fix to a check is not kept."""
    return digest([sha256(path) for path in sorted(Path(__file__).parents[1].rglob("*.py"))])
