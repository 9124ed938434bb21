"""A worker's loop. It answers over its own socket, and leaves stdout and stderr to the runtime."""

import faulthandler
import json
import os
import re
import traceback
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from modeltests.backends import usage
from modeltests.backends.session import ProviderLost
from modeltests.common.codec import decode, to_json
from modeltests.common.errors import CaseError, DamagedFile, is_disk_full
from modeltests.results.records import Status
from modeltests.runner import tasks
from modeltests.runner.worker import experiment, probe, reference, timing, validation
from modeltests.runner.worker.explain import search
from modeltests.runner.worker.progress import Progress

_STEPS: dict[type[Any], Callable[[Any, Progress], Any]] = {
    tasks.Survey: probe.survey,
    tasks.Try: probe.try_target,
    tasks.MakeReference: reference.make_reference,
    tasks.Record: reference.record,
    tasks.ConvertToFp16: reference.convert_to_fp16,
    tasks.Validate: validation.validate,
    tasks.Experiment: experiment.experiment,
    tasks.Explain: search.explain,
    tasks.Hold: timing.hold,
    tasks.TakeTurn: timing.take_turn,
    tasks.SummariseTurns: timing.summarise_turns,
    tasks.ReadProfile: timing.read_profile,
    tasks.Measure: timing.measure,
}
_OUT_OF_MEMORY = re.compile(r"bad_alloc|out.of.memory|failed to allocate|ALLOC_FAILED", re.IGNORECASE)
_REFUSAL = re.compile(
    r"Could not find an implementation for|Provider type for .* is not set|Load model from .* failed:"
)


def serve(reading: int, writing: int) -> None:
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
            send(**_perform(request, Progress(phase_file)))


def _perform(request: dict[str, Any], progress: Progress) -> dict[str, Any]:
    kind = getattr(tasks, request["task"])
    try:
        os.chdir(request["folder"])  # whatever a provider drops there is deleted with the folder
        return {"done": _STEPS[kind](decode(kind, request["body"]), progress)}
    except ProviderLost as error:
        return {"status": Status.FALLBACK.value, "message": str(error)}
    except CaseError as error:
        flags = {"harmless": True, "damaged": isinstance(error, DamagedFile)}
        return {"status": Status.ERROR.value, "message": str(error), "flags": flags}
    except Exception as error:
        if is_disk_full(error):
            return {"disk_full": request["folder"]}
        cause = " ".join(str(error).split()) or type(error).__name__
        said = _without_names(str(error), request["body"])
        exhausted = isinstance(error, MemoryError) or bool(_OUT_OF_MEMORY.search(said))
        harmless = not exhausted and bool(_REFUSAL.search(said))
        if not harmless:
            traceback.print_exc()
        what = tasks.OUT_OF_MEMORY if exhausted else "failed"
        return {
            "status": Status.ERROR.value,
            "message": f"{what} while {progress.phase}: {cause}",
            "flags": {"harmless": harmless, "exhausted": exhausted},
        }


def _without_names(text: str, body: dict[str, Any]) -> str:
    """Take out of the runtime's message what the user named: the model's path, and nodes and tensors in quotes."""
    if model := body.get("session", body).get("model"):
        text = text.replace(model, "").replace(str(Path(model).parent), "")
    return " ".join(re.sub(r"'[^']*'|\S*/\S*", "''", text).split())
