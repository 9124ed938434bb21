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
from collections.abc import Callable, Mapping
from contextlib import suppress
from multiprocessing.connection import Connection, Pipe
from pathlib import Path
from typing import Any, NamedTuple, TypeVar, cast

from modeltests.common.errors import Interrupted, MachineError, UserError, machine_error
from modeltests.common.signals import raise_on_signals
from modeltests.common.text import printable, without_credentials

T = TypeVar("T")

# It finds this copy of modeltests wherever that is, and everything else as a worker does.
_START = f"""
import sys
sys.path.insert(0, {str(Path(__file__).parents[2])!a})
import modeltests
del sys.path[0]
from {__name__} import serve
serve(*map(int, sys.argv[1:]))
"""
_LAST_WORDS_BYTES = 4000
_caller: list[tuple["_Sender", Connection]] = []  # in the child: where its questions go, and where the answers come


class _Question(NamedTuple):
    topic: str
    argument: object


class _Gone(Exception):
    """The child has ended. An EOFError would not tell that from an error in one of the caller's own functions."""


def in_child(work: Callable[[], T], answers: Mapping[str, Callable[[Any], object]] | None = None) -> T:
    """Return what `work`, which must be picklable, returns in a new process. Its log records are logged here.

    Raises the UserError that it raises. If this thread is interrupted, the process ends its workers and then itself.
    `answers` has, by topic, the functions that the work may `ask`. They run in this thread.
    """
    (ours, theirs), (answering, asking) = Pipe(), Pipe()
    with ours, theirs, answering, asking, tempfile.TemporaryFile() as printed:
        child = subprocess.Popen(
            [sys.executable, "-P", "-c", _START, str(theirs.fileno()), str(asking.fileno())],
            stdin=subprocess.DEVNULL,
            stdout=printed,
            stderr=printed,
            pass_fds=[theirs.fileno(), asking.fileno()],
            start_new_session=True,
        )
        try:
            theirs.close()
            asking.close()
            _talk(ours.send, work)
            while isinstance(reply := _talk(ours.recv), logging.LogRecord | _Question):
                if isinstance(reply, _Question):
                    _talk(answering.send, (answers or {})[reply.topic](reply.argument))
                elif (logger := logging.getLogger(reply.name)).isEnabledFor(reply.levelno):
                    logger.handle(reply)
        except _Gone:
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


def _talk(call: Callable[..., Any], *message: object) -> Any:
    try:
        return call(*message)
    except (EOFError, ConnectionError):
        raise _Gone from None


def ask(topic: str, argument: object) -> Any:
    """Call, from the child, one of the `answers` that the caller gave to `in_child`."""
    ((sender, answers),) = _caller
    sender.send(_Question(topic, argument))
    return answers.recv()


def serve(descriptor: int, answers: int) -> None:
    """Do the work that arrives on the first socket, and send back its log records and then its outcome."""
    os.set_inheritable(descriptor, False)
    os.set_inheritable(answers, False)
    caller = Connection(descriptor)
    work, sender, log = caller.recv(), _Sender(caller), logging.getLogger("modeltests")
    _caller.append((sender, Connection(answers)))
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
        self.finished = True
        self.send(outcome)

    def send(self, message: object) -> None:
        """Send anything but a log record."""
        self.acquire()
        try:
            self._caller.send(message)
        finally:
            self.release()


def _end_with(caller: Connection, sender: _Sender) -> None:
    """Stop as on SIGTERM if the caller dies first. It sends nothing more, so only its end wakes this thread."""
    caller.poll(None)
    if not sender.finished:
        os.kill(os.getpid(), signal.SIGTERM)
