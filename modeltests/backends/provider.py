"""The interface behind which every provider keeps its particulars."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from modeltests.backends.option_table import Reader
from modeltests.backends.session import Mode, SessionRequest
from modeltests.backends.targets import CPU, FP16, Target
from modeltests.old_harness.names import LABELS
from modeltests.results.records import Cause, EngineBuild, Environment, GpuState

if TYPE_CHECKING:  # a worker imports this module, and lacks what that one needs
    from modeltests.common.cache import Cache

T = TypeVar("T")
HOST = "cpu"  # the device of a provider that has none of its own
Watched = Callable[[float, float], GpuState | None]  # gives the device's state between two `time.monotonic()` times
DataSets = Iterable[tuple[str, Mapping[str, Any]]]  # the name and the inputs of each


@dataclass(frozen=True)
class Gpu:
    """One GPU of this machine, or another accelerator."""

    name: str
    capability: int  # 86 for sm86, and 0 if it is not NVIDIA's
    uuid: str = ""
    memory_bytes: int = 0
    on_cpu: bool = False  # whether it is a software driver
    driver: str = ""  # its version, unless it is NVIDIA's


class Variation(NamedTuple):
    """Another way to run a model that mismatched. If the model then passes, `cause` explains the mismatch."""

    name: str
    request: SessionRequest
    cause: Cause


class BuildCache:
    """What one pair's build takes from earlier builds, and leaves for later ones. This one keeps nothing."""

    def __init__(self) -> None:
        self.build: EngineBuild | None = None  # for the result
        self.warnings: list[str] = []

    def validate(self, request: SessionRequest, validate: Callable[[SessionRequest], T], log: list[str]) -> T:
        """Call `validate` with a request that uses the caches."""
        return validate(request)

    def keep(self, request: SessionRequest) -> None:
        """Keep what was built, now that it has passed."""

    def measure_timing_cache(self, request: SessionRequest, start_s: Callable[[SessionRequest], float]) -> None:
        """Record how long a build takes without the cache, and with it."""


class Provider:
    """An execution provider. The defaults suit any provider of ONNX Runtime that is known only by its name.

    The parent imports every provider, so a provider loads libraries only inside its methods.
    """

    fallbacks: tuple[str, ...] = (CPU,)  # the providers that run the nodes which it does not take
    backend = "modeltests.backends.ort.session"  # the module that opens its sessions: see `session.Backend`
    uses_onnxruntime = True
    uses_gpu = False  # whether it needs one of NVIDIA's, through CUDA
    thread_safe = True  # whether several threads may call one of its sessions
    has_tf32 = False
    rounding_measured = False  # whether its errors in TF32 and FP16 have been seen to match the emulated ones
    reopens_device = False  # whether it closes its device with its last session, and is slow to open it again
    lowered_sums = False  # whether it adds up a product of FP16 matrices in FP16 too
    widens_fp16 = False  # whether it computes an FP16 model in FP32, so that nothing in it overflows
    compiles = False  # whether it times kernels as it loads a model, so that loading needs the device alone
    caches_engines = False  # whether it keeps what it compiles in engine files, and has a timing cache
    library_names: tuple[str, ...] = ()  # those of its plugin's file that do not spell its own name
    device_memory: str | None = None  # ONNX Runtime's name for where its tensors can stay between runs
    opaque_memory: str | None = None  # likewise, if only its own outputs can: Python cannot fill or address it
    option_readers: Mapping[str, Reader] | None = None  # its table of options; None takes any option unchecked
    probe_options: tuple[str, ...] = ()  # those of the known options that hold for the probe's model too
    device_options: tuple[str, ...] = ("device_id",)  # those that choose its device
    shape_options: tuple[str, ...] = ()  # those that describe one model's inputs
    graph_options: tuple[str, ...] = ()  # those that ask for Mode.CUDA_GRAPH
    profile_notes: tuple[str, ...] = ()  # what a reader must know about its profiles
    no_device_remedy = "Check that this machine has its hardware and its driver"  # if its plugin finds none

    def __init__(self, name: str, *targets: str) -> None:
        """Take its full name and the names of its targets. A second target is the first in FP16."""
        self.name, self.targets = name, list[Target]()
        for fp16, target in enumerate(targets):
            aliases = [LABELS.get(target), name if self.uses_onnxruntime and not fp16 else None]
            self.targets.append(Target(target, (name, *self.fallbacks), tuple(filter(None, aliases)), bool(fp16)))

    def name_targets_in_full(self, alias: str) -> None:
        """Give it two targets under its full name, as a provider with no module has, and a short alias for each."""
        providers = (self.name, *self.fallbacks)
        self.targets = [Target(self.name + end, providers, (alias + end,), fp16=bool(end)) for end in ("", FP16)]

    def is_installed(self) -> bool:
        """Say whether the libraries that it needs beside the runtime are there. A worker asks this."""
        return True

    def library_problems(self) -> list[tuple[str, str]]:
        """List what is wrong with those libraries, each cause with its remedy. A worker asks this."""
        return []

    def is_default(self, has_gpu: bool, installed: bool) -> bool:
        """Say whether a run with no `-e` tests it."""
        return False

    def gpu(self, gpus: list[Gpu], options: Mapping[str, str]) -> Gpu | None:
        """Pick, before any probe, the one of CUDA's GPUs that it will run on."""
        return None

    def device(self, gpu: Gpu | None) -> str:
        """Name the device that a timing must have to itself."""
        return f"gpu-{gpu.uuid}" if gpu and not gpu.on_cpu else HOST

    def describe(self, request: SessionRequest) -> tuple[dict[str, str], Gpu | None]:
        """Give the versions of its libraries and its GPU, in a worker that has just run the probe."""
        return {}, self.own_device(request.options)

    def own_device(self, options: Mapping[str, str]) -> Gpu | None:
        """Give, in a worker, the device that it picks by itself, if it ignores the one that a session names."""
        return None

    def obstacles(self, gpu_problem: str, installed: bool, libraries: list[str]) -> list[tuple[str, str]]:
        """List why its probe failed, each cause with its remedy. `libraries` are those that were not found."""
        return [(f"these libraries are missing: {', '.join(libraries)}", "install them")] if libraries else []

    def remedy(self, said: str) -> str:
        """Say what may mend a probe that printed this, and failed for none of the `obstacles`."""
        return "check that the driver and the libraries suit this build of ONNX Runtime"

    def expects_tf32(self, gpu: Gpu | None, allowed: bool | None) -> bool:
        """Say, without a probe, whether it would compute in TF32."""
        return False

    def lowers_precision(self, where: Environment) -> bool:
        """Say whether, with these libraries, it runs an FP32 model in FP16 itself and needs no converted copy."""
        return False

    def prove_fp16(self, request: SessionRequest, open_session: Callable[..., Any]) -> None:
        """Raise ProviderLost, in the probe's worker, if an FP16 target could not compute in FP16."""

    def lowered_to(self, target: Target, options: Mapping[str, str]) -> str:
        """Name the 16-bit format in which it computes an FP32 model under these options, if it uses one."""
        return "fp16" if target.fp16 else ""

    def check_option(self, target: Target, key: str, value: str) -> None:
        """Raise ValueError for a well-formed option that does not suit the target."""

    def session_options(self, request: SessionRequest, onnxruntime: str) -> dict[str, str]:
        """Give its options for a session, where it is tested or is a fallback. The user's go on top."""
        return {}

    def variables(self, request: SessionRequest) -> dict[str, str]:
        """Give the environment variables that a worker needs for this session."""
        return {}

    def load_libraries(self) -> None:
        """Load, in a worker, the libraries that ONNX Runtime would not find by itself."""

    def fit(self, request: SessionRequest, signature: Any, data_sets: DataSets) -> tuple[SessionRequest, list[str]]:
        """Fit a request to the model's signature and its inputs, with any warnings. Raises CaseError."""
        return request, []

    def open_fitted(
        self,
        request: SessionRequest,
        signature: Any,
        data_sets: Callable[[], DataSets],
        open_session: Callable[[SessionRequest], T],
    ) -> tuple[T, SessionRequest, list[str]]:
        """Fit a request and open it. Return the session, the request that opened it, and any warnings."""
        request, warnings = self.fit(request, signature, data_sets())
        return open_session(request), request, warnings

    def build_cache(
        self, key: str, options: Mapping[str, str], where: Environment, cache: "Cache", keep: bool, tf32: bool
    ) -> BuildCache:
        """Open the caches for one build, if it `compiles`. `key` changes whenever the build could."""
        return BuildCache()

    def built(self, request: SessionRequest) -> Mapping[Path, int] | None:
        """List the files that it has built, with their times. None means that every session builds them anew."""
        return {}

    def can_time(self, mode: Mode) -> bool:
        """Say whether a run that asks for this timing mode may have its targets."""
        return mode is Mode.END_TO_END or self.device_memory is not None

    def timing_mode(self, asked: Mode, options: Mapping[str, str]) -> Mode:
        """Choose how it is timed. Only tensors that can stay on a device allow a choice."""
        if any(options.get(key) in ("1", "True") for key in self.graph_options):
            return Mode.CUDA_GRAPH
        return asked if self.device_memory else Mode.END_TO_END

    @contextmanager
    def watch(self, gpu: Gpu | None) -> Iterator[Watched]:
        """Watch its device from the parent, while a worker times a model. Only NVIDIA's give readings."""
        from modeltests.backends.cuda.monitor import watching  # a worker lacks NVML's package

        with watching(gpu.uuid if gpu and gpu.capability else None) as watch:
            yield watch.state

    def variations(self, request: SessionRequest, model: Path, tf32: bool) -> Iterator[Variation]:
        """Yield the experiments that may explain a mismatch, the likeliest first. `model` is the stored one."""
        exact = self.without_tf32(request)
        if request.target.fp16:
            plain = replace(request.target, name=request.target.name.removesuffix(FP16), fp16=False)
            in_fp32 = replace(exact, model=model, target=next(iter(self.targets), plain))
            yield Variation("FP32", in_fp32, Cause("fp16", "it passes in FP32"))
        elif tf32:
            yield Variation("TF32 off", exact, Cause("tf32", "it passes with TF32 off"))
        if self.uses_onnxruntime and request.optimisation != "disable":
            cause = Cause("optimisation", "it passes with graph optimisation off")
            yield Variation("graph optimisation off", replace(request, optimisation="disable"), cause)

    def without_tf32(self, request: SessionRequest) -> SessionRequest:
        """Return the request with TF32 turned off."""
        return replace(request, allow_tf32=False)
