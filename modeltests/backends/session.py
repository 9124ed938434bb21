"""What the runner asks of a runtime."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from enum import Enum
from pathlib import Path
from typing import Any, Protocol

from modeltests.backends.targets import Target
from modeltests.backends.tensorrt.profiles import Profile
from modeltests.common.errors import CaseError

ENGINES = "engines"  # the folder in a pair's scratch that validation fills and timing reads
ONE_ENGINE = "the whole model is one TensorRT engine, and the profile cannot see inside it"
CUSTOM_OPS_VARIABLE = "MODELTESTS_WORKER_CUSTOM_OPS"  # in a worker: the values of --custom-ops, as JSON
OPTIMISATIONS = ("disable", "basic", "extended", "layout", "all")


class Mode(str, Enum):
    """What one timed call includes."""

    END_TO_END = "end-to-end"  # from host inputs to host outputs
    DEVICE = "device"  # inputs and outputs stay on the GPU
    CUDA_GRAPH = "cuda-graph"  # likewise, replayed as one CUDA graph


class ProviderLost(Exception):
    """The runtime went on without the provider that was asked for."""


class ProviderMissing(ProviderLost):
    """This build of the runtime does not have the provider."""


class CacheRefused(CaseError):
    """The runtime would not take an engine or a timing cache from an earlier build."""


class ProfilesIncomplete(Exception):
    """The provider split the graph at a dynamic tensor that no profile covers."""


@dataclass(frozen=True)
class Registration:
    """A plugin's library, and the name that it is registered under."""

    name: str
    library: Path
    needs_cuda: bool = False  # whether CUDA's libraries must be loaded before it


@dataclass(frozen=True)
class SessionRequest:
    """All that a worker needs to open a session."""

    model: Path
    target: Target
    scratch: Path
    options: dict[str, str] = field(default_factory=dict)
    optimisation: str = "all"
    mode: Mode = Mode.END_TO_END
    allow_tf32: bool = True
    timing_cache: Path | None = None  # a file, in a folder of its own
    profiles: list[Profile] = field(default_factory=list)
    value_ranges: Profile = field(default_factory=dict)  # of small integer inputs, which may turn out to be shapes
    output_names: tuple[str, ...] = ()  # in the graph's order, which an engine need not keep
    takes_turns: bool = False  # with another process, so its threads must not spin on after a call
    profiled: bool = False  # whether it keeps the time of each node
    shares_cores: bool = False  # with other workers, so its threads must not spin at all
    disabled_optimisers: tuple[str, ...] = ()
    float64_outputs: tuple[str, ...] = ()  # which an engine gives as float32
    plugin: Registration | None = None  # which offers the target's provider
    context_file: Path | None = None  # where it writes what it compiles, as an EPContext model
    session_settings: dict[str, str] = field(default_factory=dict)  # the user's, which win over ours

    @property
    def device_id(self) -> int:
        return int(self.options.get("device_id", 0))


@dataclass(frozen=True)
class Placement:
    """Which provider ran which nodes."""

    nodes: dict[str, dict[str, int]] = field(default_factory=dict)  # by provider, then by operator
    time_share: dict[str, float] = field(default_factory=dict)  # by provider, in the last run
    kernel_time_us: int | None = None  # of all providers, in that run

    @property
    def counts(self) -> dict[str, int]:
        return {provider: sum(operators.values()) for provider, operators in self.nodes.items()}


@dataclass(frozen=True)
class NodeTime:
    """One node's time in a profile."""

    name: str
    operator: str
    provider: str
    ms: float  # in one run

    @property
    def compiled(self) -> bool:
        return is_compiled(self.operator)


@dataclass(frozen=True)
class NodeTimes:
    """One session's profile."""

    nodes: list[NodeTime]
    run_ms: float
    in_the_model: dict[str, int]  # how many nodes of each operator the model's file has


def is_compiled(operator: str) -> bool:
    """Say whether a profile's operator stands for many nodes that a provider runs as one."""
    return bool(re.search(r"TRTKernel_|-EP-subgraph|ExecutionProvider", operator))


@dataclass(frozen=True)
class Bound:
    """A session that is ready to be timed on one set of inputs."""

    call: Callable[[], object]  # one inference and nothing else; it returns when the device has finished
    outputs: Callable[[], list[Any]]  # what one more such call gives, into buffers that were wiped first


@dataclass(frozen=True)
class Cache:
    """What a decoder's session keeps on its device from call to call, which is every output but the logits."""

    logits: str  # or "", to keep them whole on the device too
    shared: dict[str, tuple[str, Any]]  # for each output that may be written into its input: that input, and zeros


class Session(Protocol):
    """One model, loaded on one target."""

    def run(self, inputs: dict[str, Any]) -> list[Any]:
        """Run once, and return the outputs in the graph's order, on the host."""

    def bind(self, inputs: dict[str, Any], like: list[Any]) -> Bound:
        """Make ready to time these inputs in the request's mode. The outputs will be shaped `like` these."""

    def keeping(self, cache: Cache) -> Callable[[dict[str, Any]], list[Any]]:
        """Give a function like `run`, whose outputs are for later calls. Of the logits, it gives the last position."""

    def placement(self) -> Placement:
        """Report where the nodes ran. Asked once, after the runs, of a session that was opened with `trace`."""

    def node_times(self) -> tuple[list[NodeTime], float]:
        """Give the time of each node and of a whole run. Asked once, after the runs, of a `profiled` session."""


class Backend(Protocol):
    """A module that opens sessions, with these two functions."""

    def load_libraries(self, target: Target, plugin: Registration | None) -> None:
        """Load the target's libraries and its plugin ahead of time, so that no session's creation counts that."""

    def open_session(self, request: SessionRequest, *, trace: bool = False) -> Session:
        """Load a model. With `trace`, the session records where its nodes run."""
