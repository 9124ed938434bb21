"""Call one session from several threads, and check that each gets the answer that it would get alone.

Checking would slow the threads, so they are timed in a stretch of their own. Before and after it they run in bursts,
whose answers are kept, and compared once the burst is over.
"""

import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import cycle, islice
from typing import Any, TypeVar

import numpy as np
import onnx.parser

from modeltests.accuracy.comparing.outputs import Values
from modeltests.accuracy.validation import judge, named_outputs
from modeltests.backends.registry import TARGETS, load_backend
from modeltests.backends.session import Session, SessionRequest
from modeltests.common.errors import CaseError
from modeltests.results.records import Cause, OutputCheck
from modeltests.suites.data.data_sets import DataSet
from modeltests.timing.sampling import Calls, time_calls
from modeltests.worker.tasks import Check

T = TypeVar("T")

_BURST_S, _BURST_BYTES = 0.05, 256 << 20
_FEW = 8  # a tensor of no more integers is taken for sizes or axes, which must stay as they are
_EMPTY_S = 0.1
_EMPTY = '<ir_version: 8, opset_import: ["": 17]> g (float[1] x) => (float[1] y) { y = Relu(x) }'


class Threads(ThreadPoolExecutor):
    """Threads that stay, as a server's do, since a runtime may set something up for each."""

    def __init__(self, count: int) -> None:
        super().__init__(count)
        self._start = threading.Barrier(count)

    def together(self, jobs: Sequence[Callable[[], T]]) -> list[T]:
        """Start one job on each thread at the same moment, and return what each gave."""

        def start(job: Callable[[], T]) -> T:
            self._start.wait()
            return job()

        try:
            return list(self.map(start, jobs))
        except RuntimeError:  # perhaps no further thread could start, so free those that wait for it
            self._start.abort()
            raise

    def time(self, calls: Sequence[Callable[[], object]], seconds: float = 0.0, runs: int = 1) -> Calls:
        """Have each thread repeat its call, for at least so many seconds and so many runs."""
        threads = self.together([partial(time_calls, call, seconds, runs) for call in calls])
        in_order = sorted(call for each in threads for call in zip(each.ends, each.seconds, strict=True))
        return Calls([taken for _, taken in in_order], [end for end, _ in in_order])


@dataclass(frozen=True)
class Probe:
    """Inputs, with the answer that the session gave to them alone."""

    data: DataSet  # that they are, or were made from
    inputs: dict[str, Any]
    answer: list[Any]


class Load:
    """One session, and inputs for its threads that differ from each other."""

    def __init__(self, session: Session, data_sets: Sequence[DataSet], check: Check, threads: int) -> None:
        """Run each probe alone. Raises CaseError if it does not give one answer twice."""
        self._session, self._check, self.count, self._bursts = session, replace(check, keep=None), threads, 0
        first = data_sets[0]
        own = list(self._steady(first, first.inputs()))
        if not own:
            raise CaseError("its outputs change from run to run, so its answers under load cannot be checked")
        for number in range(1, threads):
            with suppress(Exception):  # the model may refuse these
                own += self._steady(first, varied(first.inputs(), number))
        self._timed = list(islice(cycle(own), threads))
        self._all = own + [probe for data in data_sets[1:] for probe in self._steady(data, data.inputs())]
        self.threads, self.checked = Threads(threads), 0
        self.wrong: list[OutputCheck] = []  # of the first wrong answer
        self.cause: Cause | None = None

    @property
    def calls(self) -> list[Callable[[], object]]:
        """The call that each thread is timed on. All have the shapes of the first data set."""
        return [self._session.bind(probe.inputs, []).call for probe in self._timed]

    @property
    def tells_apart(self) -> bool:
        """Whether a thread that got another's answer could be caught."""
        return self.count == 1 or any(self._differences(self._all[0], other.answer) for other in self._all[1:])

    def check_for(self, seconds: float) -> None:
        """Check bursts of answers for this long, or until one is wrong."""
        end = time.monotonic() + seconds
        size = max(sum(getattr(value, "nbytes", 64) for value in probe.answer) for probe in self._all)
        most = max(1, _BURST_BYTES // max(1, size) // self.count)
        while not self.wrong:
            starts = range(self._bursts, self._bursts + self.count)
            bursts = self.threads.together([partial(self._burst, start, most) for start in starts])
            self._bursts += 1
            for probe, answer in (each for burst in bursts for each in burst):
                self.checked += 1
                if wrong := self._differences(probe, answer):
                    self.wrong, self.cause = wrong, self._cause(probe, answer)
                    return
            if time.monotonic() >= end:
                return

    def _burst(self, start: int, most: int) -> list[tuple[Probe, list[Any]]]:
        answers, end = [], time.monotonic() + _BURST_S
        for number in range(start, start + most):
            probe = self._all[number % len(self._all)]
            answers.append((probe, self._session.run(probe.inputs)))
            if time.monotonic() >= end:
                break
        return answers

    def _steady(self, data: DataSet, inputs: dict[str, Any]) -> Iterator[Probe]:
        probe = Probe(data, inputs, self._session.run(inputs))
        if not self._differences(probe, self._session.run(inputs)):
            yield probe

    def _differences(self, probe: Probe, answer: list[Any]) -> list[OutputCheck]:
        if len(answer) == len(probe.answer) and all(map(_identical, probe.answer, answer)):
            return []
        expected, actual = (named_outputs(probe.data, each, {}) for each in (probe.answer, answer))
        return [each for each in judge(probe.data, expected, actual, self._check) if not each.passed]

    def _cause(self, probe: Probe, answer: list[Any]) -> Cause:
        if self.count == 1:
            return Cause("non-deterministic", "it gave the right answer at first, and a wrong one to a later call")
        text = f"it goes wrong only under load, when {self.count} threads call the session at once"
        if any(not self._differences(other, answer) for other in self._all):
            text += "; a thread got the answer to another input"
        if self._differences(probe, self._session.run(probe.inputs)):
            text += "; the session then stayed wrong for a single caller"
        return Cause("concurrency", text)


def varied(inputs: Values, number: int) -> dict[str, Any]:
    """Give other inputs of the same shapes and range. Floats are shifted round and shrunk, or else integers shifted."""
    arrays = {name: value for name, value in inputs.items() if isinstance(value, np.ndarray)}
    floats = {name: value for name, value in arrays.items() if "float" in value.dtype.name}
    large = {name: value for name, value in floats.items() if value.size > _FEW}
    others = {name: value for name, value in arrays.items() if value.size > _FEW or value.dtype.kind == "O"}
    changed = {name: np.roll(value, number) for name, value in (large or others or floats).items()}
    for name in changed.keys() & floats.keys():
        changed[name] = np.asarray(changed[name] * (1 / (1 + number / 16))).astype(floats[name].dtype)
    return {**inputs, **changed}


def empty_calls_per_second(like: SessionRequest, threads: Threads, count: int) -> float:
    """Measure how many calls a second Python allows these threads, on a model that does next to nothing."""
    (path := like.scratch / "empty.onnx").write_bytes(onnx.parser.parse_model(_EMPTY).SerializeToString())
    request = SessionRequest(path, TARGETS["cpu"], like.scratch, shares_cores=True)
    call = load_backend(request.target).open_session(request).bind({"x": np.zeros(1, np.float32)}, []).call
    return threads.time([call] * count, _EMPTY_S).per_second


def _identical(one: Any, other: Any) -> bool:
    plain = all(isinstance(each, np.ndarray) and each.dtype.kind != "O" for each in (one, other))
    return plain and (one.shape, one.dtype) == (other.shape, other.dtype) and one.tobytes() == other.tobytes()
