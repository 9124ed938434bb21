"""Call a function in a process of its own.

A run installs signal handlers, starts threads, takes locks and may start Ray. Here none of that touches the caller.
"""

import logging
import os
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection, Pipe
from pathlib import Path
from typing import TypeVar, cast

from modeltests.common.errors import Interrupted, MachineError, UserError, machine_error
from modeltests.common.signals import raise_on_signals
from modeltests.common.text import printable, without_credentials

T = TypeVar("T")

# It finds this copy of modeltests wherever that is, and everything else as a worker does.
_START = f"""
import sys
sys.path.insert(0, {str(Path(__file__).parents[3])!a})
import modeltests
del sys.path[0]
from {__name__} import serve
serve(int(sys.argv[1]))
"""
_LAST_WORDS_BYTES = 4000


def in_child(work: Callable[[], T]) -> T:
    """Return what `work`, which must be picklable, returns in a new process. Its log records are logged here.

    Raises the UserError that it raises. If this thread is interrupted, the process ends its workers and then itself.
    """
    ours, theirs = Pipe()
    with ours, theirs, tempfile.TemporaryFile() as printed:
        child = subprocess.Popen(
            [sys.executable, "-P", "-c", _START, str(theirs.fileno())],
            stdin=subprocess.DEVNULL,
            stdout=printed,
            stderr=printed,
            pass_fds=[theirs.fileno()],
            start_new_session=True,
        )
        try:
            theirs.close()
            ours.send(work)
            while isinstance(reply := ours.recv(), logging.LogRecord):
                if (logger := logging.getLogger(reply.name)).isEnabledFor(reply.levelno):
                    logger.handle(reply)
        except (EOFError, ConnectionError):
            code = child.wait()
            printed.seek(max(0, printed.seek(0, os.SEEK_END) - _LAST_WORDS_BYTES))
            said = printable(without_credentials(printed.read().decode(errors="replace")))
            reply = MachineError(f"the process that ran the tests ended with code {code}.\n{said}".strip())
        except BaseException:
            child.terminate()
            raise
        finally:
            ours.close()
            child.wait()
    if isinstance(reply, UserError):
        raise reply
    return cast(T, reply)


def serve(descriptor: int) -> None:
    """Do the work that arrives on this socket, and send back its log records and then its outcome."""
    os.set_inheritable(descriptor, False)
    caller = Connection(descriptor)
    work, sender, log = caller.recv(), _Sender(caller), logging.getLogger("modeltests")
    log.handlers, log.propagate = [sender], False
    log.setLevel(logging.INFO)
    raise_on_signals()
    threading.Thread(target=_end_with, args=[caller, sender], daemon=True).start()
    try:
        outcome = work()
    except Interrupted as interruption:
        sys.exit(interruption.exit_code)
    except (UserError, OSError) as caught:
        error = machine_error(caught) if isinstance(caught, OSError) else caught
        outcome = (MachineError if isinstance(error, MachineError) else UserError)(without_credentials(str(error)))
    sender.finish(outcome)


class _Sender(logging.Handler):
    """Sends to the caller, from one thread at a time."""

    def __init__(self, caller: Connection) -> None:
        super().__init__()
        self._caller, self.finished = caller, False

    def emit(self, record: logging.LogRecord) -> None:
        """Send a log record, unless the caller has gone."""
        text = printable(without_credentials(record.getMessage()))
        with suppress(OSError):
            self._caller.send(logging.makeLogRecord({**vars(record), "msg": text, "args": (), "exc_info": None}))

    def finish(self, outcome: object) -> None:
        """Send the last message."""
        self.acquire()
        try:
            self.finished = True
            self._caller.send(outcome)
        finally:
            self.release()


def _end_with(caller: Connection, sender: _Sender) -> None:
    """Stop as on SIGTERM if the caller dies first. It sends nothing more, so only its end wakes this thread."""
    caller.poll(None)
    if not sender.finished:
        os.kill(os.getpid(), signal.SIGTERM)
