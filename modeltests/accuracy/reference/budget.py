"""Share the evaluator's time among the kinds of operator in a model."""

import signal
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager

from modeltests.accuracy.reference.definitions import NoOpinion

_LOOK_AGAIN_S = 0.05


class _TimeIsUp(BaseException):
    """It is no Exception, so that the handlers inside onnx.reference let it through."""


class Budget:
    """Seconds to spend on nodes. An operator may go on while it has used less than is left, so each gets a turn.

    They are this thread's CPU time, so that a busy machine checks as much as a quiet one.
    """

    def __init__(self, seconds: float) -> None:
        self._left, self._spent = seconds, defaultdict[str, float](float)
        self._too_slow: set[str] = set()
        self._deadline = time.monotonic() + 3 * seconds
        self.why = f"the budget of {seconds:g} s ran out"
        self.ran_out = False  # for any operator

    @property
    def is_overdue(self) -> bool:
        """Whether it is time to give up altogether. The nodes that the CPU provider runs take time too."""
        return time.monotonic() > self._deadline

    @contextmanager
    def spending(self, operator: str, most_s: float) -> Iterator[None]:
        """Charge the block to an operator. Raises NoOpinion if it has no time left. It needs the main thread."""
        too_slow = f"it takes over {most_s:g} s"
        if operator in self._too_slow:
            raise NoOpinion(too_slow)
        if self._spent[operator] >= self._left:
            self.ran_out = True
            raise NoOpinion(self.why)
        started, limit_s = time.thread_time(), min(most_s, self._left / 2)
        try:
            with _time_limit(limit_s):
                yield
        except _TimeIsUp:
            if limit_s < most_s:
                self.ran_out = True
                raise NoOpinion(self.why) from None
            self._too_slow.add(operator)
            raise NoOpinion(too_slow) from None
        finally:
            taken = time.thread_time() - started
            self._spent[operator] += taken
            self._left -= taken


@contextmanager
def _time_limit(seconds: float) -> Iterator[None]:
    end = time.thread_time() + seconds

    def stop(*_: object) -> None:
        if time.thread_time() >= end:
            raise _TimeIsUp

    before = signal.signal(signal.SIGALRM, stop)
    try:
        signal.setitimer(signal.ITIMER_REAL, seconds, _LOOK_AGAIN_S)
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, before)
