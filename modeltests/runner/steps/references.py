"""A case's right answers: the stored ones, or else independent ones, which are made once for all its targets."""

import shutil
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from modeltests.backends.failures import TaskFailed
from modeltests.backends.registry import TARGETS
from modeltests.common.scratch import temporary_folder
from modeltests.runner.plan import Pair
from modeltests.runner.steps.independent import IndependentAnswer
from modeltests.worker.parent import locks
from modeltests.worker.parent.pool import Pool
from modeltests.worker.parent.process import Answer, Worker
from modeltests.worker.parent.retries import Retries
from modeltests.worker.tasks import MakeReference, Reference

OWN_REFERENCE = "the base build could not make its reference, so this build made its own"
_SMALL_BYTES = 1 << 20  # stored data of a smaller case fits in what every worker is allowed


class References(ExitStack):
    """The references that have been made so far. Closing it deletes those that it made."""

    def __init__(
        self,
        pool: Pool,
        cache: Path | None,
        own: Pool | None = None,
        make_room: Callable[[int], None] = lambda _: None,
        files_bytes: int = 0,
    ) -> None:
        """Make references in `pool`. If that is another build's and fails, make them in `own`.

        `make_room` waits until there is memory to judge a data set of some size. `files_bytes` is the size of the case.
        """
        super().__init__()
        self._pool, self._own = pool, None if own is pool else own
        self._cache = cache
        self._make_room, self._is_small = make_room, 0 < files_bytes < _SMALL_BYTES
        self._made: dict[object, Reference] = {}
        self._failed: dict[tuple[object, float], TaskFailed] = {}

    def get(self, pair: Pair, timeout_s: float, log: list[str]) -> Reference:
        """Return the pair's reference, making it if need be. Raises TaskFailed."""
        reference = self._get(pair, timeout_s, log)
        if not (self._is_small and reference.source == "stored"):
            self._make_room(reference.largest_bytes())
        return reference

    def _get(self, pair: Pair, timeout_s: float, log: list[str]) -> Reference:
        for case in (pair.fp16_case, pair.case):
            if case and not pair.batch and case.has_outputs():
                return Reference(case.data_sets, "stored")
        key = pair.spec, pair.case.id, pair.batch
        if failure := self._failed.get((key, timeout_s)):
            raise failure
        if key not in self._made:
            try:
                made = self._make(pair, timeout_s, log)
                self._made[key] = replace(made, source="original") if pair.case.original else made
            except TaskFailed as failure:
                self._failed[key, timeout_s] = failure
                raise
        return self._made[key]

    def _make(self, pair: Pair, timeout_s: float, log: list[str]) -> Reference:
        folder = self.enter_context(temporary_folder(self._pool.scratch, "reference-"))
        task = MakeReference(pair.case.plain_model, pair.case.data_sets, folder, pair.batch, pair.draws)

        def attempt(worker: Worker | Answer) -> Reference:
            for left in filter(lambda path: path.is_dir(), folder.iterdir()):
                shutil.rmtree(left)
            return worker.call(task, folder, timeout_s)

        def made_in(pool: Pool) -> Reference:
            cpu = Retries(pool, log).make(attempt, TARGETS["cpu"], locks.CPU)
            return IndependentAnswer(pool, self._cache, pair, folder, timeout_s, log).in_place_of(cpu)

        try:
            made = _with_unused_hints(made_in(self._pool), pair)
            return replace(made, wrong_on_cpu=None) if self._own else made
        except TaskFailed:
            if not self._own:
                raise
        made = made_in(self._own)
        return replace(made, warnings=[*made.warnings, OWN_REFERENCE])


def _with_unused_hints(reference: Reference, pair: Pair) -> Reference:
    if reference.drawn or not pair.case.hints:
        return reference
    return replace(
        reference, warnings=[*reference.warnings, "its list entry's `inputs` is not used, since it has test data"]
    )
