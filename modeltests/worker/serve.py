"""A worker's loop. It answers over its own socket, and leaves stdout and stderr to the runtime."""

import faulthandler
import json
import os
import time
import traceback
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from modeltests.accuracy import experiment, validation
from modeltests.accuracy.reference import task as reference
from modeltests.backends import usage
from modeltests.backends.failures import Failure, kind_of, with_remedy
from modeltests.backends.session import ProviderLost
from modeltests.common.codec import decode, to_json
from modeltests.common.errors import CaseError, is_disk_full
from modeltests.results.records import Status
from modeltests.runner.record.task import record
from modeltests.timing import measure as timing
from modeltests.worker import probe, tasks
from modeltests.worker.progress import Progress


def _on_demand(name: str) -> Callable[[Any, Progress], Any]:
    """Import a step when it is first asked for. It loads ONNX Runtime, which a worker for another runtime must not."""
    return lambda task, progress: resolve_name(f"modeltests.{name}")(task, progress)


_STEPS: dict[type[Any], Callable[[Any, Progress], Any]] = {
    tasks.Survey: probe.survey,
    tasks.FindPlugins: probe.find_plugins,
    tasks.LoadPlugin: probe.load_plugin,
    tasks.LoadCustomOps: probe.load_custom_ops,
    tasks.Try: probe.try_target,
    tasks.MakeReference: reference.make_reference,
    tasks.Record: record,
    tasks.ConvertToFp16: reference.convert_to_fp16,
    tasks.Calibrate: _on_demand("accuracy.calibration.task:calibrate"),
    tasks.Validate: validation.validate,
    tasks.FollowChoices: _on_demand("accuracy.choices.task:follow_choices"),
    tasks.CheckNodes: _on_demand("accuracy.nodes.task:check_nodes"),
    tasks.Experiment: experiment.experiment,
    tasks.Expose: _on_demand("debug.explain.base:expose"),
    tasks.Explain: _on_demand("debug.explain.search:explain"),
    tasks.OpenStream: _on_demand("model_pair.streaming:open_stream"),
    tasks.RunBatch: _on_demand("model_pair.streaming:run_batch"),
    tasks.FindErrorGrowth: _on_demand("model_pair.growth:find_error_growth"),
    tasks.Hold: timing.hold,
    tasks.TakeTurn: timing.take_turn,
    tasks.SummariseTurns: timing.summarise_turns,
    tasks.ReadProfile: timing.read_profile,
    tasks.Measure: timing.measure,
}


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
    task = getattr(tasks, request["task"])
    try:
        os.chdir(request["folder"])  # whatever a provider drops there is deleted with the folder
        return {"done": _STEPS[task](decode(task, request["body"]), progress)}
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
