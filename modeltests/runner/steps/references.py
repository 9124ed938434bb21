"""A case's right answers: the stored ones, or else independent ones, which are made once for all its targets."""

import shutil
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from modeltests.accuracy.steps.tasks import StepAnswer
from modeltests.backends.failures import TaskFailed
from modeltests.backends.host import free_memory
from modeltests.backends.registry import TARGETS
from modeltests.common.scratch import temporary_folder
from modeltests.results.records import Status
from modeltests.results.run import SELF_CHECKED
from modeltests.runner.plan import Pair
from modeltests.runner.steps.independent import IndependentAnswer
from modeltests.suites.case import Case
from modeltests.worker.parent import locks
from modeltests.worker.parent.pool import Pool
from modeltests.worker.parent.process import Answer, Worker
from modeltests.worker.parent.retries import Retries
from modeltests.worker.tasks import KeepStored, MakeReference, Reference

OWN_REFERENCE = "the base build could not make its reference, so this build made its own"
_COMPARED_WITH_ITSELF = (
    "its only reference is the CPU provider with optimisation off, which is the setting under test. "
    "Give it test data with outputs, or choose another --optimisation."
)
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
        """Make references in `pool`. In a qualification that is the base build's, and `own` stands in if it fails.

        `make_room` waits until there is memory to judge a data set of some size. `files_bytes` is the size of the case.
        """
        super().__init__()
        self._pool, self._own = pool, None if own is pool else own
        self._cache, self._in_qualification = cache, own is not None
        self._make_room, self._is_small = make_room, 0 < files_bytes < _SMALL_BYTES
        self._made: dict[object, Reference] = {}
        self._steps: dict[object, StepAnswer] = {}
        self._failed: dict[tuple[object, float], TaskFailed] = {}

    def get(self, pair: Pair, timeout_s: float, log: list[str]) -> Reference:
        """Return the pair's reference, making it if need be. Raises TaskFailed."""
        reference = self._get(pair, timeout_s, log)
        if not (self._is_small and reference.source == "stored"):
            self._make_room(reference.largest_bytes())
        return reference

    def why_unchecked(self, pair: Pair, reference: Reference) -> str:
        """Say so if a pair's reference came from the same build, provider and settings as its own outputs."""
        differs = self._in_qualification or pair.options or pair.session_settings or pair.concurrency
        if reference.source != "cpu" or pair.setup.target != TARGETS["cpu"] or differs:
            return ""
        if SELF_CHECKED in reference.warnings:  # it was optimised as it was converted
            return f"{SELF_CHECKED}."
        return _COMPARED_WITH_ITSELF if pair.optimisation == "disable" else ""

    def steps_of(self, pair: Pair, make: Callable[[Path], StepAnswer]) -> StepAnswer:
        """Return the answer for the steps of a pair's model, which `make` writes into a folder if need be."""
        if (key := (pair.spec, pair.case.id, str(pair.draws))) not in self._steps:
            self._steps[key] = make(self.enter_context(temporary_folder(self._pool.scratch, "reference-")))
        return self._steps[key]

    def _get(self, pair: Pair, timeout_s: float, log: list[str]) -> Reference:
        stored = next((case for case in (pair.fp16_case, pair.case) if case and case.has_outputs()), None)
        if pair.batch:
            stored = None
        if stored and not (pair.draws.deep or stored.may_lack_outputs()):
            return Reference(stored.data_sets, "stored")
        key = pair.spec, pair.case.id, pair.batch, str(pair.draws.dims), pair.draws.resize, stored and stored.model
        if failure := self._failed.get((key, timeout_s)):
            raise failure
        if key not in self._made:
            try:
                self._made[key] = self._whole(pair, stored, timeout_s, log)
            except TaskFailed as failure:
                self._failed[key, timeout_s] = failure
                raise
        return self._made[key]

    def _whole(self, pair: Pair, stored: Case | None, timeout_s: float, log: list[str]) -> Reference:
        """Make all that a pair is checked against. `stored` is the case whose outputs count, if there is one."""
        if stored:
            made = self._completed(replace(pair, case=stored), timeout_s, log)
        else:
            made = self._make(pair, timeout_s, log)
            made = replace(made, source="original") if pair.case.original else made
        if not (pair.draws.deep and pair.case.data_sets) or pair.batch:
            return made
        try:
            drawn = self._make(pair, timeout_s, log, further=True)
        except TaskFailed as failure:
            if failure.status is Status.CRASH:  # on a draw that is known to be valid
                raise
            return replace(made, warnings=[*made.warnings, f"--deep drew no further inputs: {failure}"])
        if not drawn.data_sets:
            return made
        return replace(made, data_sets=made.data_sets + drawn.data_sets, drawn=drawn.drawn)

    def _completed(self, pair: Pair, timeout_s: float, log: list[str]) -> Reference:
        """Give the stored outputs, with the usual reference for any that are not stored."""
        case, stored = pair.case, Reference(pair.case.data_sets, "stored")

        def keep_stored(made: tuple[Path, ...] = ()) -> list[str]:
            task = KeepStored(case.model, case.data_sets, made)
            with self._pool.folder() as folder:
                retries = Retries(self._pool, log)
                return retries.make(lambda worker: worker.call(task, folder, timeout_s), TARGETS["cpu"], locks.CPU)

        if not (case.may_lack_outputs() and (lacking := keep_stored())):
            return stored
        made = self._make(pair, timeout_s, log)
        keep_stored(made.data_sets)
        more = f" and {len(set(lacking)) - 1} more" if len(set(lacking)) > 1 else ""
        against = "the independent answer" if made.is_independent else "the CPU provider"
        warning = f"nothing is stored for the output '{lacking[0]}'{more}, so {against} stands in"
        return replace(stored, data_sets=made.data_sets, warnings=[warning, *made.warnings], unstored=len(lacking))

    def _make(self, pair: Pair, timeout_s: float, log: list[str], *, further: bool = False) -> Reference:
        folder = self.enter_context(temporary_folder(self._pool.scratch, "reference-"))
        case = pair.case
        task = MakeReference(case.plain_model, case.data_sets, folder, pair.batch, pair.draws, further, free_memory())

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
