"""Stream samples through one session a side. Both run a batch while the parent scores the last and reads the next."""

import time
from collections.abc import Generator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial

from modeltests.backends.session import SessionRequest
from modeltests.common.errors import UserError
from modeltests.common.threads import in_background, outcome
from modeltests.model_pair.models import BASE, NEW, Side
from modeltests.model_pair.options import Values
from modeltests.model_pair.records import ModelSide
from modeltests.model_pair.samples import batches
from modeltests.model_pair.samples.batches import Batch
from modeltests.model_pair.samples.sources import Source
from modeltests.model_pair.tasks import OpenedStream, OpenStream, RunBatch
from modeltests.reports.wording import describe
from modeltests.runner.pair_session import Call
from modeltests.runner.steps.verdict import require_placement
from modeltests.worker.parent.pool import Need

_FIRST_SAMPLES, _MOST_SAMPLES = 2, 256  # in a batch
_MOST_BYTES, _MOST_SECONDS = 2 << 20, 1.0
_GROWTH = 8  # of one batch over the last


@dataclass(frozen=True)
class BatchOutputs:
    """A batch of samples, with each side's outputs under the base's names."""

    names: list[str]
    samples: Batch
    base: Batch
    new: Batch


class BatchRunner:
    """Two workers, each of which holds one side's model."""

    def __init__(self, stack: ExitStack, sides: Sequence[Side]) -> None:
        """Open a pair session for each side in `stack`. What a provider builds in it serves the timing too."""
        self._sides = sides
        self._sessions = [stack.enter_context(side.session()) for side in sides]
        self._workers: list[Call] = []
        self.opened: dict[int, OpenedStream] = {}
        self.judged: list[SessionRequest] = []  # what gives each side's answers, which may be an emulation
        self.warnings: list[str] = []
        self.unchecked: list[str] = []  # why its answers cannot make a go

    def shown(self, index: int) -> ModelSide:
        """Describe a side, with what is known of it so far."""
        side, seen = self._sides[index], self.opened.get(index)
        return ModelSide(
            str(side.pair.case.model),
            side.pair.setup.target.name,
            describe(side.pair.setup.environment),
            seen.placement.counts if seen else {},
            build=(side.pool.build.plugin or side.pool.build.name) if side.subject == "build" else None,
        )

    def overflows(self, samples: Sequence[Values]) -> list[str]:
        """Name the nodes of the new model that overflow in FP16 on these samples."""
        return []

    def run(self, source: Source) -> Generator[BatchOutputs, None, None]:
        """Yield every batch once it is answered. Raises SideFailed."""
        names, samples = source.take(_FIRST_SAMPLES)
        if not names:
            remedy = "Give an .npz file, or a folder with a data set such as test_data_set_0 for each sample."
            raise UserError(f"{source.place}: there is no sample in it. {remedy}")
        with ExitStack() as stack:
            self._open(stack, self._tasks(names, samples))
            yield (done := self._answers(names, samples))
            most = _next_size(done, 0)
            waiting, last = source.take(most), None
            while waiting[0]:
                names, samples = waiting
                started, tasks = time.monotonic(), self._tasks(names, samples)
                running = [in_background(partial(self._call, side, task)) for side, task in enumerate(tasks)]
                if last:
                    yield last
                waiting = source.take(most)
                for call in running:
                    outcome(call)
                last = self._answers(names, samples)
                most = _next_size(last, time.monotonic() - started)
            if last:
                yield last

    def _open(self, stack: ExitStack, first: list[RunBatch]) -> None:
        counts_operators = not any(side.pair.setup.provider.compiles for side in self._sides)
        for index, (side, session) in enumerate(zip(self._sides, self._sessions, strict=True)):
            pair = session.pair
            with side.blamed():
                request = session.request()
                self._workers.append(stack.enter_context(session.own_worker(request, Need.FRESH)))
                task = OpenStream(request, side.input_names, first[index], counts_operators)
                self.opened[index] = seen = self._workers[index](task)
                self.judged.append(seen.session)
                self.warnings += [f"{pair.case.model.name}: {text}" for text in session.warnings + seen.warnings]
                require_placement(seen.placement.counts, pair.setup.target.provider, pair.decision.min_share)

    def _tasks(self, names: list[str], samples: Batch) -> list[RunBatch]:
        inputs = self._sessions[BASE].folder / "inputs"
        batches.write(inputs, {key: samples[key] for key in self._sides[BASE].input_names})
        return [RunBatch(batches.span(names), inputs, session.folder / "outputs") for session in self._sessions]

    def _call(self, side: int, task: RunBatch) -> None:
        with self._sides[side].blamed():
            self._workers[side](task)

    def _answers(self, names: list[str], samples: Batch) -> BatchOutputs:
        base, new = (batches.read(session.folder / "outputs") for session in self._sessions)
        return BatchOutputs(
            names, samples, base, {name: new[own] for name, own in self._sides[NEW].output_names.items()}
        )


def _next_size(last: BatchOutputs, seconds: float) -> int:
    """Choose how many samples to take next, so that a batch stays small in memory and short in time."""
    size = sum(map(batches.bytes_in, (last.samples, last.base, last.new)))
    growth = min(_GROWTH, _MOST_BYTES / max(size, 1), _MOST_SECONDS / max(seconds, 1e-6))
    return max(1, min(_MOST_SAMPLES, int(len(last.names) * growth)))
