"""A case's right answers: the stored ones, or the CPU's, which are made once for all its targets."""

from contextlib import ExitStack

from modeltests.common.scratch import temporary_folder
from modeltests.runner.plan import Pair
from modeltests.runner.pool import Pool
from modeltests.runner.tasks import MakeReference, Reference


class References(ExitStack):
    """Closing it deletes what it made."""

    def __init__(self, pool: Pool) -> None:
        super().__init__()
        self._pool = pool
        self._made: dict[int | None, Reference] = {}

    def get(self, pair: Pair, timeout_s: float, log: list[str]) -> Reference:
        for case in () if pair.batch else (pair.fp16_case, pair.case):
            if case and case.has_outputs():
                return Reference(case.data_sets, "stored")
        if pair.batch not in self._made:
            folder = self.enter_context(temporary_folder(self._pool.scratch, "reference-"))
            task = MakeReference(pair.case.model, pair.case.data_sets, folder, pair.batch, pair.case.hints)
            self._made[pair.batch] = self._pool.call(task, folder, timeout_s, log, reuse=True)
        return self._made[pair.batch]
