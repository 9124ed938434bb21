"""A worker's loop. It answers over its own socket, and leaves stdout and stderr to the runtime."""

import faulthandler
import functools
import json
import os
import time
import traceback
from contextlib import suppress
from multiprocessing.connection import Connection
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from modeltests.backends import usage
from modeltests.backends.failures import Failure, kind_of, with_remedy
from modeltests.backends.session import ProviderLost
from modeltests.common.codec import decode, to_json
from modeltests.common.errors import CaseError, is_disk_full
from modeltests.results.records import Status
from modeltests.worker.tasks import Progress, Validation

_named = functools.cache(resolve_name)


def serve(reading: int, writing: int) -> None:
    """Do the parent's tasks, one at a time, until it hangs up."""
    faulthandler.enable()
    with suppress(OSError):
        Path("/proc/self/oom_score_adj").write_text("1000")  # the kernel should take a worker, not the run
    memory, phase_file = usage.memory_gauge(), None
    with Connection(reading) as requests, Connection(writing) as parent, suppress(EOFError, ConnectionError):

        def send(**message: Any) -> None:
            parent.send_bytes(to_json({**message, "memory": memory()}).encode())

        send(done=None)
        while True:
            request = json.loads(requests.recv_bytes())
            phase_file = os.open(request["phase"], os.O_WRONLY) if phase_file is None else phase_file
            for body, folder in request["series"]:
                started = time.monotonic()
                reply = _perform(request["kind"], body, folder, Progress(phase_file))
                final = _is_final(reply)
                send(**reply, final=final, printed=os.fstat(2).st_size, seconds=time.monotonic() - started)
                if not final:
                    break


def _is_final(reply: dict[str, Any]) -> bool:
    """Say whether a series may go on. After any other reply, the parent may want this worker as it is for a retry."""
    if isinstance(done := reply.get("done"), Validation):
        return all(check.passed for check in done.outputs)
    return reply.get("kind") is Failure.REFUSED


def _perform(name: str, body: dict[str, Any], folder: str, progress: Progress) -> dict[str, Any]:
    try:
        os.chdir(folder)  # whatever a provider drops there is deleted with the folder
        task = decode(_named(name), body)
        return {"done": _named(task.handler)(task, progress)}
    except Exception as error:
        if not isinstance(error, ProviderLost | CaseError) and is_disk_full(error):
            return {"disk_full": folder}
        model = body.get("session", body).get("model")
        kind = kind_of(error, *([model, str(Path(model).parent)] if model else []))
        status, message = Status.FALLBACK if isinstance(error, ProviderLost) else Status.ERROR, str(error)
        if not isinstance(error, ProviderLost | CaseError):  # those are in our own words
            if kind is not Failure.REFUSED:
                traceback.print_exc()
            what = "out of memory" if kind is Failure.OUT_OF_MEMORY else "failed"
            message = with_remedy(f"{what} while {progress.phase}: {' '.join(message.split()) or type(error).__name__}")
        return {"status": status, "message": message, "kind": kind}
