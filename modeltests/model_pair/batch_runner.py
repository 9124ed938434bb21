"""Stream samples through one session a side. Both run a batch while the parent scores the last and reads the next."""

import time
from collections.abc import Generator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from itertools import takewhile

from modeltests.backends.failures import TaskFailed
from modeltests.common.errors import UserError
from modeltests.common.text import counted
from modeltests.common.threads import in_background, outcome
from modeltests.model_pair.models import BASE, NEW, Side
from modeltests.model_pair.options import Values
from modeltests.model_pair.records import ModelSide
from modeltests.model_pair.samples import batches
from modeltests.model_pair.samples.batches import Batch
from modeltests.model_pair.samples.sources import Source
from modeltests.model_pair.tasks import FindOverflow, OpenedStream, OpenStream, RunBatch
from modeltests.reports.wording import describe
from modeltests.runner.pair_session import Call
from modeltests.runner.steps.verdict import require_placement
from modeltests.worker.parent.pool import Need

_FIRST_SAMPLES, _MOST_SAMPLES = 2, 256  # in a batch
_MOST_BYTES, _MOST_SECONDS = 2 << 20, 1.0
_GROWTH = 8  # of one batch over the last
_CONVERTED_ON = 16  # samples, which show what a conversion to FP16 must leave in FP32
_MOST_NAMED = 3  # nodes


@dataclass(frozen=True)
class BatchOutputs:
    """A batch of samples, with each side's outputs under the base's names."""

    names: list[str]
    samples: Batch
    base: Batch
    new: Batch
    windows: bool = False  # whether the samples are a decoder's tokens, and the one output its logits


class BatchRunner:
    """A worker for each side, which holds its model. A side that runs alone is both the base and the new one."""

    def __init__(self, stack: ExitStack, sides: Sequence[Side], *, carries_state: bool = False) -> None:
        """Open a pair session for each side in `stack`. What a provider builds in it serves the timing too."""
        self._sides, self._carries_state = sides, carries_state
        self._sessions = [stack.enter_context(side.session()) for side in sides]
        self._workers: list[Call] = []
        self.opened: dict[int, OpenedStream] = {}
        self.warnings: list[str] = []
        self.unchecked: list[str] = []  # why its answers cannot make a go

    def shown(self, index: int) -> ModelSide:
        """Describe a side, with what is known of it so far."""
        side, seen = self._sides[index], self.opened.get(index)
        conversion = self._sessions[index].pair.conversion
        return ModelSide(
            str(side.pair.case.model),
            side.pair.setup.target.name,
            describe(side.pair.setup.environment),
            seen.placement.counts if seen else {},
            build=(side.pool.build.plugin or side.pool.build.name) if side.subject == "build" else None,
            emulated=bool(seen and seen.emulation),
            kept_in_fp32=[each.node for each in conversion.at_risk] if conversion else [],
        )

    def overflows(self, samples: Sequence[Values]) -> list[str]:
        """Describe the new model's first node that overflows in FP16. That only explains a no-go, so it never fails."""
        side, session, seen = self._sides[NEW], self._sessions[NEW], self.opened[NEW]
        if not samples or side.subject == "build" or seen.not_emulated:
            return []
        inputs = session.folder / "differing"
        batches.write(inputs, {name: [each[name] for each in samples] for name in self._sides[BASE].input_names})
        task = FindOverflow(seen.session.model, inputs, side.input_names, session.folder, side.decoder_file)
        try:
            found = session.call_on_cpu(task)
        except TaskFailed as failure:
            self.warnings.append(f"the new model could not be searched for an overflow in FP16: {failure}")
            return []
        return [found] if found else []

    def run(self, source: Source) -> Generator[BatchOutputs, None, None]:
        """Yield every batch once it is answered. Raises SideFailed."""
        names, samples = source.take(_FIRST_SAMPLES)
        if not names:
            remedy = "Give an .npz file, or a folder with a data set such as test_data_set_0 for each sample."
            raise UserError(f"{source.place}: there is no sample in it. {remedy}")
        ahead = self._read_ahead(source)
        with ExitStack() as stack:
            self._convert([samples, *(batch for _, batch in ahead)])
            self._note_sameness()
            self._open(stack, self._tasks(names, samples))
            yield (done := self._answers(names, samples))
            most = _next_size(done, 0)
            waiting, last = ahead.pop(0) if ahead else source.take(most), None
            while waiting[0]:
                names, samples = waiting
                started, tasks = time.monotonic(), self._tasks(names, samples)
                running = [in_background(partial(self._call, side, task)) for side, task in enumerate(tasks)]
                if last:
                    yield last
                waiting = ahead.pop(0) if ahead else source.take(most)
                for call in running:
                    outcome(call)
                last = self._answers(names, samples)
                most = _next_size(last, time.monotonic() - started)
            if last:
                yield last

    def in_steps(self, first: BatchOutputs) -> BatchOutputs:
        """Run two decoders token by token on the first batch, before `run` is asked for the next. Raises SideFailed."""
        for side, task in enumerate(self._tasks(first.names, first.samples)):
            self._call(side, replace(task, in_steps=True))
        return self._answers(first.names, first.samples)

    def _read_ahead(self, source: Source) -> list[tuple[list[str], Batch]]:
        """Take more small batches before the first is run, if a model must be converted to FP16."""
        if not any(side.pair.needs_fp16_model for side in self._sides):
            return []
        taken = (source.take(_FIRST_SAMPLES) for _ in range(_CONVERTED_ON // _FIRST_SAMPLES - 1))
        return list(takewhile(lambda batch: batch[0], taken))

    def _convert(self, first: list[Batch]) -> None:
        """Convert each model whose target needs one in FP16, so that nothing overflows on these batches."""
        samples = [batches.sample(batch, index) for batch in first for index in range(batches.size(batch))]
        for side, session in zip(self._sides, self._sessions, strict=True):
            if not side.pair.needs_fp16_model:
                continue
            data_sets = [side.write_sample(session.folder / f"sample-{n}", each) for n, each in enumerate(samples)]
            with side.blamed():
                conversion = session.convert(data_sets)
            if conversion and conversion.at_risk:
                named = ", ".join(each.node for each in conversion.at_risk[:_MOST_NAMED])
                kept = f"its conversion to FP16 leaves {counted(len(conversion.at_risk), 'node')} in FP32"
                session.warnings.append(f"{kept}, starting with {named}")

    def _open(self, stack: ExitStack, first: list[RunBatch]) -> None:
        for index, (side, session) in enumerate(zip(self._sides, self._sessions, strict=True)):
            pair, request = session.pair, session.request()
            task = OpenStream(
                request,
                side.input_names,
                first[index],
                side.decoder_file,
                counts_operators=len(self._sides) > 1 and not pair.setup.provider.compiles,
                emulates_fp16=side.subject == "model",  # an emulation would hide the kernels that two builds differ in
                carried=side.carried if self._carries_state else {},
            )
            with side.blamed():
                self._workers.append(stack.enter_context(session.own_worker(request, Need.FRESH)))
                self.opened[index] = seen = self._workers[index](task)
                self.warnings += [f"{pair.case.model.name}: {text}" for text in session.warnings + seen.warnings]
                require_placement(seen.placement.counts, pair.setup.target.provider, pair.decision.min_share)
            if seen.not_emulated:
                found = f"{side.name} is in FP16, which {pair.setup.target.name} computes in FP32, so no overflow shows"
                remedy = "Qualify it on a GPU, with -e"
                self.unchecked.append(f"{found}. {remedy}. It could not be emulated: {seen.not_emulated}")

    def _note_sameness(self) -> None:
        """Rule out a go if the only difference between the sides is a conversion that was not needed."""
        base, new = (self._sessions[index] for index in (0, -1))
        if base.pair.needs_fp16_model == new.pair.needs_fp16_model:
            return
        one, other = base.request(), new.request()
        if one.target.provider == other.target.provider and one.model.samefile(other.model):
            found = f"{one.model.name} is in FP16 already, so {one.target.name} and {other.target.name} run it alike"
            self.unchecked.append(f"{found}. Give --base the FP32 model")

    def _tasks(self, names: list[str], samples: Batch) -> list[RunBatch]:
        inputs = self._sessions[BASE].folder / "inputs"
        batches.write(inputs, {key: samples[key] for key in self._sides[BASE].input_names.values()})
        return [RunBatch(batches.span(names), inputs, session.folder / "outputs") for session in self._sessions]

    def _call(self, side: int, task: RunBatch) -> None:
        with self._sides[side].blamed():
            self._workers[side](task)

    def _answers(self, names: list[str], samples: Batch) -> BatchOutputs:
        outputs = [batches.read(session.folder / "outputs") for session in self._sessions]
        new = {name: outputs[-1][own] for name, own in self._sides[-1].output_names.items()}
        return BatchOutputs(names, samples, outputs[0], new, windows=bool(self._sides[BASE].decoder))


def _next_size(last: BatchOutputs, seconds: float) -> int:
    """Choose how many samples to take next, so that a batch stays small in memory and short in time."""
    size = sum(map(batches.bytes_in, (last.samples, last.base, last.new)))
    growth = min(_GROWTH, _MOST_BYTES / max(size, 1), _MOST_SECONDS / max(seconds, 1e-6))
    return max(1, min(_MOST_SAMPLES, int(len(last.names) * growth)))
