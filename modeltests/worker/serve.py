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
from modeltests.worker import tasks
from modeltests.worker.progress import Progress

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
            for body in request["bodies"]:
                started, reply = time.monotonic(), _perform(request | {"body": body}, Progress(phase_file))
                passed = isinstance(done := reply.get("done"), tasks.Validation) and all(c.passed for c in done.outputs)
                go_on = passed or reply.get("kind") is Failure.REFUSED  # or the parent may want this worker as it is
                send(
                    **reply, passed=passed, go_on=go_on, printed=os.fstat(2).st_size, seconds=time.monotonic() - started
                )
                if not go_on:
                    break


def _perform(request: dict[str, Any], progress: Progress) -> dict[str, Any]:
    task = _named(request["task"])
    try:
        os.chdir(request["folder"])  # whatever a provider drops there is deleted with the folder
        return {"done": _named(task.handler)(decode(task, request["body"]), progress)}
    except Exception as error:
        if not isinstance(error, ProviderLost | CaseError) and is_disk_full(error):
            return {"disk_full": request["folder"]}
        model = request["body"].get("session", request["body"]).get("model")
        kind = kind_of(error, *([model, str(Path(model).parent)] if model else []))
        status, message = Status.FALLBACK if isinstance(error, ProviderLost) else Status.ERROR, str(error)
        if not isinstance(error, ProviderLost | CaseError):  # those are in our own words
            if kind is not Failure.REFUSED:
                traceback.print_exc()
            what = "out of memory" if kind is Failure.OUT_OF_MEMORY else "failed"
            message = with_remedy(f"{what} while {progress.phase}: {' '.join(message.split()) or type(error).__name__}")
        return {"status": status, "message": message, "kind": kind}
