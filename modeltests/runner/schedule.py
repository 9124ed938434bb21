"""Run the cases of a plan on `--jobs` threads, each of which drives one worker at a time."""

import queue
import threading
from collections.abc import Callable
from contextlib import suppress

from modeltests.common.signals import uninterrupted
from modeltests.runner.case_run import run_case
from modeltests.runner.pair_run import Finished, Resources
from modeltests.runner.supply import Supply


def execute(supply: Supply, resources: Resources, record: Callable[[Finished], None]) -> None:
    """Call `record` for each result as it finishes, one call at a time."""
    recording = threading.Lock()
    ended: queue.SimpleQueue[BaseException | None] = queue.SimpleQueue()

    def work() -> None:
        try:
            while pairs := supply.take():
                for finished in run_case(pairs, resources):
                    with recording:
                        if resources.pool.stopped:  # its worker may have been killed by us
                            return
                        record(finished)
                supply.give_back(pairs)
            ended.put(None)
        except BaseException as error:
            ended.put(error)

    threads = [
        threading.Thread(target=work, daemon=True) for _ in range(min(resources.settings.jobs, len(supply.order)))
    ]
    try:
        for thread in threads:
            thread.start()
        for _ in threads:
            if error := _wait(ended):
                raise error
    except BaseException:
        with uninterrupted(), recording:
            resources.pool.stop()
        for thread in filter(threading.Thread.is_alive, threads):
            thread.join(1)  # one may be waiting for another run's lock
        raise


def _wait(ended: "queue.SimpleQueue[BaseException | None]") -> BaseException | None:
    """Wakes now and then, because a signal that the kernel gave to another thread is handled only here."""
    while True:
        with suppress(queue.Empty):
            return ended.get(timeout=0.5)
