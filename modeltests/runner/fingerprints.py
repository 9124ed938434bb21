"""Hashes that change whenever a result could."""

import functools
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext, suppress
from pathlib import Path
from typing import NamedTuple, NoReturn

from modeltests.common.codec import digest
from modeltests.common.errors import CaseError
from modeltests.common.files import sha256, version_of
from modeltests.options.settings import Settings
from modeltests.runner.plan import Pair
from modeltests.suites.case import Case
from modeltests.suites.state.finding import companions

_UNNOTICED_BYTES = 1 << 20  # hashing less than this cannot disturb a timing

Guard = Callable[[], AbstractContextManager[object]]


class Content(NamedTuple):
    """The hash and the size of a case's files."""

    hash: str
    size: int  # in bytes


def content_of(case: Case, fp16: Case | None, while_busy: Guard = nullcontext) -> Content:
    """Hash the model, its weights, its data and its original, wherever they lie. Raises CaseError."""
    downloaded = case.pinned and case.original and case.original.parent == case.model.parent
    parts = [_content(each, while_busy) for each in (case, fp16, None if downloaded else case.original_case) if each]
    named = [] if case.state is None else [case.state]
    return Content(digest([[hashes for hashes, _ in parts], case.hints, *named])[:32], max(size for _, size in parts))


def content_if_small(case: Case) -> Content | None:
    """Hash a case that is too small to disturb a timing. Any other gives None."""
    with suppress(CaseError):
        return content_of(case, None, _refuse)
    return None


def _refuse() -> NoReturn:
    raise CaseError("it is too large to hash now")


def fingerprint(pair: Pair, content: str, settings: Settings) -> str:
    """Hash all that decides how a pair is judged, apart from the runtime, which is in its environment."""
    covered = str(pair.case.config) if pair.case.pinned else None  # so that resuming needs no download
    rules = [(rule.settings, rule.outputs, rule.reason) for rule in pair.decision.rules if rule.source != covered]
    timing = (settings.sampling, settings.timed) if settings.timed or pair.concurrency else None
    extra_builds = settings.measure_timing_cache and pair.setup.provider.compiles, pair.setup.writes_context
    strictness = settings.fail_weak, settings.deep, pair.draws.dims, {} if pair.case.pinned else pair.draws.config
    return digest([content, _beside(pair.case), pair.variant, rules, timing, strictness, extra_builds, our_code()])[:32]


def _beside(case: Case) -> list[str]:
    """Hash the other files that drive a decoder. They are no part of its content, by which runs are compared."""
    with suppress(OSError, CaseError):
        return [] if case.pinned or case.problem else [sha256(path) for path in companions(case.model)]
    return []


def workload(pair: Pair, inputs_hash: str) -> str:
    """Hash what a latency depends on among a case's files: the model, its weights and the inputs that were timed."""
    case = pair.fp16_case or pair.case
    return digest([[sha256(path) for path in (case.model, *case.weight_files())], inputs_hash])[:32]


@functools.cache
def our_code() -> str:
    """Hash modeltests itself, so that a pass from before a fix to a check is not kept."""
    return digest([sha256(path) for path in sorted(Path(__file__).parents[1].rglob("*.py"))])


def _content(case: Case, while_busy: Guard) -> tuple[object, int]:
    if case.problem:
        raise CaseError(case.problem)
    if case.remote and case.pinned:
        return [case.remote.sha256, case.remote.member], case.remote.bytes or 0
    try:
        weights, data = case.weight_files(), case.data_files()
        versions = {path: version_of(path) for path in (case.model, *weights, *data)}
        size = sum(version.size for version in versions.values())
        with while_busy() if size > _UNNOTICED_BYTES else nullcontext():
            hashes = {path: sha256(path, version) for path, version in versions.items()}
    except OSError as error:
        raise CaseError(f"{error.filename}: cannot be read: {error.strerror}. Check the file.") from error
    named = [("" if path in case.data_sets else path.parent.name, path.name, hashes[path]) for path in data]
    return [hashes[case.model], [hashes[path] for path in weights], [each.name for each in case.data_sets], named], size
