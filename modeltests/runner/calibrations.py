"""Make the calibration of a pair, or take it from the cache, where it lies under a hash of all that it depends on."""

import functools
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from modeltests.backends.failures import TaskFailed
from modeltests.backends.provider import HOST
from modeltests.backends.registry import TARGETS
from modeltests.common.cache import Cache
from modeltests.common.codec import decode, digest, from_strict_json, to_strict_json
from modeltests.common.files import write_atomically
from modeltests.results.calibration import Calibration, Role
from modeltests.results.records import Status
from modeltests.results.tolerances import KEYS
from modeltests.runner.fingerprints import content_of, our_code
from modeltests.runner.plan import Pair
from modeltests.worker.parent.pool import Pool
from modeltests.worker.parent.process import Answer, Worker
from modeltests.worker.parent.retries import Retries
from modeltests.worker.tasks import Calibrate, Check, Reference, Task

CACHE_KIND = "calibrations"


def is_needed(pair: Pair, check: Check) -> bool:
    """Say whether a pair is calibrated before it runs. Any other is calibrated only if it mismatches."""
    modes = ("on", "auto") if check.role in (Role.BOUND_ONLY, Role.EITHER) else ("on",)
    return pair.decision.tolerances.may_calibrate(*modes)


@dataclass(frozen=True)
class Calibrations:
    """The calibrations in a cache, and the workers that make those that it lacks."""

    pool: Pool
    cache: Path | None

    def cached(self, pair: Pair, reference: Reference, content: str | None = None) -> Calibration | None:
        """Return what an earlier test left. `content` is the hash of the case's files, if that is at hand."""
        key = _key(pair, reference, content)
        for name in (key, _for_this_build(key, pair)):
            with suppress(OSError, ValueError):
                return decode(Calibration, from_strict_json((_folder(self.cache) / f"{name}.json").read_bytes()))
        return None

    def get(
        self,
        pair: Pair,
        reference: Reference,
        timeout_s: float,
        log: list[str],
        content: str | None = None,
        task_in: Callable[[Path], Task[Calibration]] | None = None,
    ) -> Calibration:
        """Return the pair's calibration, making it if need be. It has a `problem` if that could not be done.

        `task_in` gives another task than the one for the reference's data sets, given a scratch folder.
        """
        if found := self.cached(pair, reference, content):
            return found

        # An independent answer rounds in its own way, as stored outputs do, and the bounds allow for that.
        expected = replace(reference, source="stored") if reference.is_independent else reference

        def attempt(worker: Worker | Answer) -> Calibration:
            with self.pool.folder() as folder:
                task = Calibrate(pair.case.plain_model, expected, pair.decision.tolerances, pair.arithmetic, folder)
                return worker.call(task_in(folder) if task_in else task, folder, timeout_s)

        try:
            made = Retries(self.pool, log).make(attempt, TARGETS["cpu"], HOST)
        except TaskFailed as failure:
            made = Calibration("", {}, [], reproduces_reference=False, problem=str(failure))
            if failure.status is not Status.ERROR or failure.starved:  # it may go better next time
                return made
        key = _key(pair, reference, content)
        name = key if made.reproduces_reference else _for_this_build(key, pair)  # whose CPU provider may be at fault
        with suppress(OSError, ValueError), Cache(self.cache) as cache, cache.exclusively(CACHE_KIND):
            (folder := cache.hold(CACHE_KIND, our_code()[:16])).mkdir(parents=True, exist_ok=True)
            write_atomically(folder / f"{name}.json", to_strict_json(made).encode(), durable=False)
        return made


@functools.cache
def _folder(root: Path | None) -> Path:
    """Return the folder of this modeltests' calibrations, and mark it as used. One that is evicted is made again."""
    with Cache(root) as cache:
        return cache.hold(CACHE_KIND, our_code()[:16])


def _key(pair: Pair, reference: Reference, content: str | None) -> str:
    """Hash what a calibration depends on. The build under test is no part of it, so a nightly job pays once."""
    overrides = pair.decision.tolerances.overrides
    rules = [({k: v for k, v in o.settings.items() if k in KEYS and k != "calibrate"}, o.outputs) for o in overrides]
    data = content or content_of(pair.case, pair.fp16_case).hash, pair.batch, reference.source
    drawn = reference.drawn and reference.drawn.data_sets, len(reference.data_sets)
    operators = pair.setup.environment.custom_ops
    return digest([data, drawn, pair.arithmetic, [rule for rule in rules if rule[0]], operators])[:32]


def _for_this_build(key: str, pair: Pair) -> str:
    return f"{key}-{pair.setup.environment.id}"
