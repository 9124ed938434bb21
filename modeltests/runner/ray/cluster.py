"""Connect to a Ray cluster, and open an executor on each node, or on each GPU of each node."""

import logging
import signal
import socket
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import ray
from ray.exceptions import RayError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from modeltests.backends.registry import any_on_gpu
from modeltests.common.errors import MachineError, UserError, suggestion
from modeltests.common.signals import ENDING, uninterrupted
from modeltests.options.settings import Settings
from modeltests.runner.fingerprints import our_code
from modeltests.runner.ray.node import Node
from modeltests.runner.ray.remote import RemoteExecutor, why

log = logging.getLogger(__name__)

_TYPE = "accelerator_type:"  # how Ray names a node's kind of GPU among its resources
_PATIENCE_S = 60  # for a place that other work holds, once another of its kind is ready


@dataclass(frozen=True)
class _Place:
    name: str
    node: str
    kind: str | None  # of its GPU, in Ray's words; None if no GPU is used
    cpus: int
    shares: int  # how many places its node has


def ray_executors(stack: ExitStack, settings: Settings, scratch: Path) -> list[RemoteExecutor]:
    """Open an executor on each node, or on each GPU, for as long as `stack` is open."""
    stack.enter_context(_connected(settings.ray or ""))
    actors = {place: _actor(place, settings) for place in _places(ray.nodes(), settings)}  # type: ignore[no-untyped-call]
    stack.callback(_close, list(actors.values()))
    executors = _opened(actors, settings, scratch)
    _require_alike(executors)
    return executors


@contextmanager
def _connected(address: str) -> Iterator[None]:
    remedy = "Start one with 'ray start --head', and run modeltests on one of its nodes."
    handlers = {number: signal.getsignal(number) for number in ENDING}
    try:
        if address != "auto":  # Ray itself would try for many minutes
            where = urlsplit(address if "://" in address else f"//{address}")
            socket.create_connection((where.hostname, where.port or 0), 10).close()
        ray.init(address, log_to_driver=False, logging_level=logging.ERROR)
    except (OSError, ValueError, RuntimeError, RayError) as error:
        raise MachineError(f"--ray {address}: no cluster can be used there: {error}. {remedy}") from None
    finally:
        for number, handler in handlers.items():
            if signal.getsignal(number) != handler:  # Ray sets its own, on the main thread
                signal.signal(number, handler)
    try:
        yield
    finally:
        with uninterrupted():
            ray.shutdown()


def _places(nodes: Sequence[dict[str, Any]], settings: Settings) -> list[_Place]:
    alive = [node for node in nodes if node["Alive"]]
    on_gpus = [place for node in alive for place in _places_on(node, int(node["Resources"].get("GPU", 0)))]
    kinds = {str(place.kind).casefold(): str(place.kind) for place in on_gpus}
    for wanted in settings.ray_gpus:
        if wanted.casefold() not in kinds:
            hint = suggestion(wanted, kinds.values()) if kinds else "It has no GPU at all."
            raise MachineError(f"--ray-gpu {wanted}: the cluster has no GPU of that type. {hint}")
    if any_on_gpu(settings.targets) or (on_gpus and not settings.targets):
        if not on_gpus:
            raise MachineError("no node of the Ray cluster has a GPU. Add one, or leave the GPU targets out with -e.")
        chosen = {kind.casefold() for kind in settings.ray_gpus} or kinds
        return [place for place in on_gpus if str(place.kind).casefold() in chosen]
    if settings.ray_gpus:
        raise UserError("--ray-gpu needs a GPU target. Add one to -e.")
    if not (places := [place for node in alive if node["Resources"].get("CPU") for place in _places_on(node, None)]):
        raise MachineError("no node of the Ray cluster offers a CPU. Start one with 'ray start --address'.")
    return places


def _places_on(node: dict[str, Any], gpus: int | None) -> list[_Place]:
    name, cpus = f"node {node['NodeName']} ({node['NodeID'][:8]})", int(node["Resources"].get("CPU", 0))
    if gpus is None:
        return [_Place(name, node["NodeID"], None, max(1, cpus), 1)]
    kind = next((key.removeprefix(_TYPE) for key in node["Resources"] if key.startswith(_TYPE)), "unknown")
    return [
        _Place(f"GPU {number} of {name}", node["NodeID"], kind, max(1, cpus // gpus), gpus) for number in range(gpus)
    ]


def _actor(place: _Place, settings: Settings) -> Any:
    return (
        ray.remote(Node)
        .options(
            num_cpus=0 if place.kind else 1,
            num_gpus=1 if place.kind else 0,
            max_concurrency=(settings.jobs or place.cpus) + 1,  # one more for `close`
            scheduling_strategy=NodeAffinitySchedulingStrategy(place.node, soft=False),
        )
        .remote()
    )


def _opened(actors: dict[_Place, Any], settings: Settings, scratch: Path) -> list[RemoteExecutor]:
    """Open an executor at each place. One that does not work is left out, unless it is the last of its kind."""
    waiting = {actor.open.remote(our_code(), settings, place.shares): place for place, actor in actors.items()}
    executors, problems, started = dict[_Place, RemoteExecutor](), dict[_Place, str](), time.monotonic()
    while waiting:
        for answer in ray.wait(list(waiting), timeout=0.5)[0]:
            place = waiting.pop(answer)
            try:
                setups, jobs = ray.get(answer)
                jobs = settings.jobs or min(jobs, place.cpus)
                executors[place] = RemoteExecutor(place.name, actors[place], setups, jobs, scratch)
            except RayError as error:
                problems[place] = why(error)
        served = {place.kind for place in waiting.values()} <= {place.kind for place in executors}
        if time.monotonic() - started > (_PATIENCE_S if served else max(_PATIENCE_S, settings.timeout_s)):
            problems |= dict.fromkeys(waiting.values(), "other work on the cluster holds it. Try again later.")
            break
    for place, problem in problems.items():
        if not any(other.kind == place.kind for other in executors):
            raise MachineError(f"{place.name}: {problem}")
        log.warning("%s is not used: %s", place.name, problem)
        ray.kill(actors[place])
    return [executors[place] for place in actors if place in executors]


def _require_alike(executors: Sequence[RemoteExecutor]) -> None:
    """Refuse nodes that differ, since a verdict would depend on which of them took a case."""
    first, tf32 = executors[0], dict[tuple[str | None, str], bool]()
    for executor in executors:
        ours, theirs = first.setups[0].environment, executor.setups[0].environment
        if (ours.onnxruntime_build, ours.variables) != (theirs.onnxruntime_build, theirs.variables):
            problem = "differ in their build of ONNX Runtime, or in the variables that sway it. Make them alike"
        elif [setup.target for setup in first.setups] != [setup.target for setup in executor.setups]:
            problem = "have different default targets. Name the targets with -e"
        elif [s.environment.plugin for s in first.setups] != [s.environment.plugin for s in executor.setups]:
            problem = "have different builds of a plugin. Make them alike"
        elif ours.custom_ops != theirs.custom_ops:
            problem = "have different builds of the custom operators. Make them alike"
        elif any(tf32.setdefault((s.environment.gpu, s.target.name), s.tf32) != s.tf32 for s in executor.setups):
            problem = "differ in TF32. Choose with --tf32"
        else:
            continue
        raise MachineError(f"{first.name} and {executor.name} {problem}.")


def _close(actors: Sequence[Any]) -> None:
    with uninterrupted(), suppress(RayError):
        ray.wait([actor.close.remote() for actor in actors], num_returns=len(actors), timeout=15)
