"""What is found out about one case on one target. These records are the lines of the journal."""

import json
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime, timezone
from enum import Enum
from functools import cached_property
from typing import Any

from modeltests.common.codec import digest, encode
from modeltests.common.text import counted


@dataclass(frozen=True)
class Drawn:
    """The drawn inputs of a case."""

    data_sets: dict[str, dict[str, str]]  # for each data set and input: its type, its shape and its kind of values
    notes: list[str] = field(default_factory=list)  # on draws that were replaced or left out
    dims: dict[str, int] = field(default_factory=dict)  # those of --dim that the model has
    timed_shapes: str | None = None  # a hash of the first data set's shapes, unless they are the plain defaults


def in_words(described: Mapping[str, str]) -> str:
    """Describe the inputs of one data set in a line. Inputs that are alike are named once."""
    alike = defaultdict(list)
    for name, text in described.items():
        alike[text].append(name)
    names = (
        (" and ".join(each) if len(each) < 3 else f"{each[0]} and {len(each) - 1} more") for each in alike.values()
    )
    return "; ".join(f"{name}: {text}" for name, text in zip(names, alike, strict=True)) or "no inputs"


class Status(str, Enum):
    """How one case ended on one target."""

    PASS = "pass"
    MISMATCH = "mismatch"
    FALLBACK = "fallback"
    ERROR = "error"
    CRASH = "crash"
    TIMEOUT = "timeout"
    UNCHECKED = "unchecked"  # it ran, and no check could have failed a wrong answer
    SKIPPED = "skipped"
    XFAIL = "xfail"
    XPASS = "xpass"


FAILURES = (Status.MISMATCH, Status.FALLBACK, Status.ERROR, Status.CRASH, Status.TIMEOUT)

# What may make the expected outputs, the most independent first.
REFERENCES = {
    "stored": "stored outputs",
    "independent": "an independent answer",
    "original": "its original model",
    "cpu": "the CPU provider",
}
PREFILL, DECODE = PHASES = ("prefill", "decode")  # of a decoder: its prompt, and then each later token
LABELLED = ("batch", "dims", "data_set", "phase", "concurrency")  # the keys of a variant that a label shows


def label_of(case: str, variant: Mapping[str, Any]) -> str:
    """Name a case with whatever tells its results on one target apart: sizes, a phase or a number of threads."""
    notes = [f"batch {variant['batch']}"] if "batch" in variant else []
    notes += [f"{name}={size}" for name, size in sorted(variant.get("dims", {}).items())]
    notes += [variant[key] for key in ("data_set", "phase") if key in variant]
    if "concurrency" in variant:
        notes.append(counted(variant["concurrency"], "thread"))
    return f"{case} [{', '.join(notes)}]" if notes else case


def now() -> str:
    """Return the time in UTC, in the form that the records store."""
    return datetime.now(timezone.utc).strftime("%Y-%m-%dT%H:%M:%SZ")


@dataclass(frozen=True)
class PluginBuild:
    """The plugin whose provider was tested."""

    name: str  # of its module, or else of its library's file
    version: str | None
    build: str  # a hash of its libraries
    registered_as: str

    def __str__(self) -> str:
        return " ".join(filter(None, [self.name, self.version, f"({self.build[:8]})"]))


@dataclass(frozen=True)
class CustomOps:
    """A module or a library of custom operators that was registered."""

    name: str  # of the module, or else of the library's file
    build: str  # a hash of its code

    def __str__(self) -> str:
        return f"{self.name} ({self.build[:8]})"


@dataclass(frozen=True)
class Environment:
    """The software and hardware that a result depends on, besides its model, data, options and rules."""

    onnxruntime: str | None = None
    onnxruntime_build: str | None = None
    onnxruntime_branch: str | None = None
    onnxruntime_commit: str | None = None
    onnxruntime_commit_date: str | None = None
    image: str | None = None
    gpu: str | None = None
    compute_capability: str | None = None
    driver: str | None = None
    cuda: str | None = None
    cublas: str | None = None
    cudnn: str | None = None
    tensorrt: str | None = None
    cpu: str | None = None
    cpu_count: int | None = None
    system: str | None = None
    python: str | None = None
    numpy: str | None = None
    onnx: str | None = None
    modeltests: str | None = None
    variables: dict[str, str] = field(default_factory=dict)
    plugin: PluginBuild | None = None
    custom_ops: list[CustomOps] = field(default_factory=list)

    @cached_property
    def id(self) -> str:
        """A hash of its facts. The newer ones count only if they are set, so that stored ids still hold."""
        newer = ("plugin", "custom_ops")
        return digest({key: value for key, value in encode(self).items() if key not in newer or value})[:12]


HISTOGRAM_EDGES = (0.001, 0.01, 0.1, 1, 10, 100, 1000)  # error over tolerance; there is a bin below and one above


@dataclass(frozen=True)
class Element:
    """One wrong element of a tensor, by its flat index."""

    index: int
    expected: str  # as text, since it may not be finite
    actual: str
    tolerance_used: float | None


@dataclass(frozen=True)
class ErrorSummary:
    """A summary of the errors in a float tensor that failed. The histogram's bins are HISTOGRAM_EDGES."""

    shape: list[int]
    histogram: list[int]
    worst: list[Element]
    changes_class: bool


@dataclass(frozen=True)
class Cause:
    """What an experiment showed about a failure."""

    kind: str
    text: str
    optimisers: list[str] = field(default_factory=list)  # it passes with these disabled, and with no fewer of them


@dataclass(frozen=True)
class Rounding:
    """An output's error, beside what the target's rounding explains."""

    MOST_RATIO = 1e9  # beyond it, rounding explains no error at all, and a ratio is only a division by nearly zero

    precision: str
    explained: bool  # whether the output is within its calibrated bound
    decided: bool  # whether that bound gave the verdict, rather than a fixed tolerance
    ratio: float | None = None  # the error over what rounding explains; None where that is no number
    rms_error: float | None = None
    predicted_rms: float | None = None
    weak: bool = False  # whether a wrong answer could pass that bound
    slack: float = 0.0  # how far that bound lets one element move, as a share of the largest
    tightened: bool = False  # whether it decided because the fixed tolerance is too wide for so small an output

    @property
    def is_of_cpu(self) -> bool:
        """Whether the CPU provider rounds as coarsely."""
        return self.precision in ("FP32", "INT8")

    def __str__(self) -> str:
        if self.ratio is None or not 0.01 <= self.ratio < self.MOST_RATIO:
            return f"{self.precision} rounding {'explains' if self.explained else 'does not explain'} the error"
        figure = f"{self.ratio:.2g}"
        figure = f"{float(figure):,.0f}" if self.ratio >= 10 else figure
        return f"the error is {figure} times what {self.precision} rounding explains"


@dataclass(frozen=True)
class OutputCheck:
    """The comparison of one output of one data set. An error figure with no finite value is None."""

    data_set: str
    name: str
    atol: float
    rtol: float
    differing: int
    total: int
    max_abs_error: float | None
    tolerance_used: float | None
    weak: bool
    non_finite: int = 0
    message: str = ""
    compare: str = "elementwise"
    mean_abs_error: float | None = None
    cosine: float | None = None
    expected_non_finite: int = 0
    largest: float | None = None  # of the expected magnitudes
    headroom: float | None = None  # how many times wider the tolerance could be before a decoy passes
    note: str = ""
    portrait: ErrorSummary | None = None
    rounding: Rounding | None = None  # None if it was not calibrated
    trivial: bool = False  # whether the expected output is empty, all zero or all NaN, or the same for another draw
    least_failing_error: float | None = None  # scaled by a larger share, the expected output fails; 0 if it is exact

    @property
    def passed(self) -> bool:
        """Whether the output was right. The stored format has no flag for that: only a failed check has a message."""
        return not self.message


@dataclass(frozen=True)
class Answer:
    """A few numbers that stand for one expected output, so that a later run can tell if that has changed."""

    data_set: str
    name: str
    inputs: str  # a hash of the data set's inputs
    shape: list[int]
    rms: float
    sums: list[float]  # of its elements with random signs, scaled so that a change shows as about its RMS
    jumps: bool = False  # whether rounding can flip a choice or a quantised value on the way to it


@dataclass(frozen=True)
class Covered:
    """How much of a model was computed independently of the runtime, on at least one data set."""

    nodes: int
    total: int  # that ran, with those in subgraphs and functions, and without Constant nodes
    left: dict[str, str] = field(default_factory=dict)  # why the CPU provider ran nodes of each operator
    problem: str = ""  # why a data set has the CPU provider's answer
    unexplained: bool = False  # whether that answer contradicts the independent one, and the nodes did not show why

    @property
    def is_whole(self) -> bool:
        """Whether it holds for every node on every data set."""
        return not (self.left or self.problem)

    def __str__(self) -> str:
        reasons = [f"{operator}: {why}" for operator, why in self.left.items()]
        why = "; ".join(filter(None, [*reasons, self.problem]))
        text = f"{self.nodes} of {counted(self.total, 'node')} computed independently"
        return f"{text} ({why})" if why else text


@dataclass(frozen=True)
class WrongNode:
    """A node whose output is wrong for the inputs that it was given."""

    data_set: str
    node: str
    operator: str
    message: str


@dataclass(frozen=True)
class KeptNode:
    """A node that the conversion to FP16 left in FP32."""

    node: str
    operator: str
    reason: str


@dataclass(frozen=True)
class NodeCheck:
    """What the check of each node found."""

    checked: int = 0
    wrong: list[WrongNode] = field(default_factory=list)  # the first few, in the graph's order
    most_used: dict[str, float] = field(default_factory=dict)  # by operator: the highest share of a node's bound
    problem: str = ""  # why some or all of the nodes were not checked
    second_opinions: int = 0  # how many of the nodes were computed independently too
    unjudged: int = 0  # how many nodes allowed no verdict


@dataclass(frozen=True)
class Stepped:
    """How a model was driven through its state."""

    prompt: int  # tokens in the first call; 0 for a streaming model
    steps: int  # calls after the first
    ways: list[str]  # that were tried, such as "in a padded batch"
    reference: str  # "independent" or "cpu"
    in_one_call: bool  # whether the reference took all the tokens at once
    tolerance_used: float | None = None  # the highest share
    wrong_step: int | None = None  # the first, in the last of the ways; 0 is the first call

    def __str__(self) -> str:
        first = f"a prompt of {counted(self.prompt, 'token')}" if self.prompt else "a first chunk"
        source = "the independent answer" if self.reference == "independent" else "the CPU provider"
        at_once = " for all tokens at once" if self.in_one_call else ""
        return f"{first} and {counted(self.steps, 'step')} ({', '.join(self.ways)}), against {source}{at_once}"


@dataclass(frozen=True)
class Sampling:
    """How long a timing lasts."""

    budget_s: float = 5.0
    runs: int | None = None  # a fixed count, in place of the budget


@dataclass(frozen=True)
class Latency:
    """Statistics of the timed runs, in ms. `median_low` to `median_high` is the median's 95% interval."""

    median: float
    p90: float
    p99: float
    mean: float
    samples: int
    p95: float = 0.0
    stdev: float = 0.0
    median_low: float | None = None
    median_high: float | None = None


@dataclass(frozen=True)
class GpuState:
    """What the GPU was doing while a model was timed."""

    peak_memory_mib: float | None
    sm_clock_mhz: list[int] | None  # the lowest and the highest
    memory_clock_mhz: int | None
    throttled: list[str]
    other_processes: int | None


@dataclass(frozen=True)
class Timing:
    """The speed and memory use of one case on one target."""

    session_creation_ms: float
    first_inference_ms: float
    latency_ms: Latency
    warm_up_runs: int = 0
    input_shapes: dict[str, list[int]] = field(default_factory=dict)
    mode: str = "end-to-end"
    warm_session_creation_ms: float | None = None
    throughput_per_s: float | None = None
    peak_host_memory_mib: float | None = None
    others_cpu_share: float | None = None
    gpu: GpuState | None = None
    unstable: list[str] = field(default_factory=list)  # why, if it is
    virtual_cpu: bool = False  # whether the model ran on the CPU of a virtual machine
    workload: str | None = None  # a hash of the model, its weights and the inputs that were timed


@dataclass(frozen=True)
class BuildTimes:
    """The seconds that a TensorRT engine took to build, without and with the timing cache."""

    without_cache: float
    with_cache: float


@dataclass(frozen=True)
class EngineBuild:
    """Where a TensorRT engine came from. Cold start times compare only between equal builds."""

    engine: str  # "built" or "kept"
    timing_cache: str  # "off", "cold", "partial" (it knew other models only) or "warm"
    seconds: BuildTimes | None = None


@dataclass(frozen=True)
class UnderLoad:
    """What was seen as several threads called one session."""

    answers_checked: int
    python_share: float | None = None  # its calls a second, over those that Python allows for an empty model


@dataclass(frozen=True)
class EpContext:
    """A round trip through an EPContext model. Each time runs from opening a session to its first answer."""

    compile_ms: float  # from the model, writing the EPContext model too
    load_ms: float  # from the EPContext model, in another process
    size_bytes: int


@dataclass(frozen=True)
class AppliedRule:
    """A rule that applied to a result, with where it came from and why it exists."""

    source: str
    reason: str
    as_written: dict[str, Any] = field(default_factory=dict)  # what it sets, and for which outputs


@dataclass(frozen=True)
class Result:
    """All that was found out about one case on one target."""

    suite: str
    case: str
    target: str
    variant: dict[str, Any]
    environment: str
    fingerprint: str
    status: Status
    message: str = ""
    reference: str | None = None
    placement: dict[str, int] = field(default_factory=dict)
    time_share: dict[str, float] = field(default_factory=dict)
    fell_back: dict[str, dict[str, int]] = field(default_factory=dict)
    build: EngineBuild | None = None
    outputs: list[OutputCheck] = field(default_factory=list)
    timing: Timing | None = None
    rules: list[AppliedRule] = field(default_factory=list)
    strict: bool = True
    warnings: list[str] = field(default_factory=list)
    timeout_s: float | None = None
    finished: str | None = None
    duration_s: float = 0.0
    log: str | None = None
    reproduce: str | None = None
    evidence: str | None = None
    source: str | None = None  # its suite, as one would name it to run it
    content: str | None = None  # a hash of the model and its data
    test_name: str | None = None
    kernel_time_us: int | None = None
    opset: int | None = None
    causes: list[Cause] = field(default_factory=list)
    unskipped: Status | None = None  # what it gave when --run-skipped ran it
    machine: str | None = None  # the host's name
    failure: str | None = None  # the kind, such as "out of memory"
    not_calibrated: str | None = None  # why a fixed tolerance stood in for a calibrated bound
    nodes: NodeCheck | None = None  # with --deep, or where its outputs prove too little
    drawn: Drawn | None = None  # if the case came with no inputs
    former_case: str | None = None  # its id in earlier releases, if that was another
    ep_context: EpContext | None = None
    load: UnderLoad | None = None  # with --concurrency
    answers: list[Answer] = field(default_factory=list)  # if the case came with no outputs
    covered: Covered | None = None  # likewise
    unstored: int = 0  # how many outputs its stored data sets lack, in all
    kept_in_fp32: list[KeptNode] = field(default_factory=list)  # on an FP16 target, since FP16 would spoil their values
    stepped: Stepped | None = None  # if the model has state
    reference_from_base: bool = False  # whether the base build of a qualification made its reference

    @cached_property
    def key(self) -> str:
        """A hash that tells this result from the others of its run."""
        return self.key_in(self.environment)

    def updated(self, **fields: Any) -> "Result":
        """Return a copy with other findings. It is much quicker than `replace`, but the key must stay as it is."""
        other = object.__new__(Result)
        vars(other).update(vars(self), **fields)
        return other

    def key_in(self, environment: str) -> str:
        """Return the key that this result would have in another environment."""
        return digest([self.suite, self.case, self.target, self.variant, environment])

    @property
    def timed_content(self) -> str | None:
        """A hash that differs between two results if their files do, or the drawn shapes that they timed."""
        shapes = not self.only_times and self.drawn and self.drawn.timed_shapes  # a phase's label has its sizes
        return digest([self.content, shapes])[:32] if shapes else self.content

    @property
    def label(self) -> str:
        return label_of(self.case, self.variant)

    @property
    def phase(self) -> str | None:
        """PREFILL or DECODE, if it is the timing of that part of a decoder's work."""
        return self.variant.get("phase")

    @property
    def only_times(self) -> bool:
        """Whether it only adds a timing to another result, which holds the check. It is skipped unless that passed."""
        return "phase" in self.variant or "data_set" in self.variant

    @property
    def former_label(self) -> str:
        """The label that earlier releases gave it."""
        return (self.former_case or self.case) + self.label.removeprefix(self.case)

    @property
    def cause(self) -> str:
        """What the experiments showed about a mismatch, as one text."""
        return "; ".join(each.text for each in self.causes)

    @property
    def rounding_ratio(self) -> float | None:
        """The highest of its errors over what rounding explains, or None if no output has that figure."""
        ratios = (check.rounding.ratio for check in self.outputs if check.rounding)
        return max((ratio for ratio in ratios if ratio is not None), default=None)

    @property
    def reference_in_doubt(self) -> bool:
        """Whether its expected outputs were made for it, and may have the fault too."""
        only_nodes = bool(self.nodes and self.nodes.wrong) and all(check.passed for check in self.outputs)
        blamed = any(cause.kind == "reference" for cause in self.causes)
        return self.reference in ("independent", "cpu", "original") and (only_nodes or blamed)

    @property
    def optimisers(self) -> list[str]:
        """The graph optimisers whose absence cures its failure, if they were found."""
        return [name for cause in self.causes for name in cause.optimisers]

    @property
    def symptom(self) -> str:
        """The message, without the cause that was added to it."""
        return self.message.replace(f". Cause: {self.cause}", "") if self.causes else self.message

    @property
    def effective_rules(self) -> list[AppliedRule]:
        """The rules that applied, without the fixed tolerances that calibrated bounds replaced."""
        calibrated = self.outputs and all(check.rounding and check.rounding.decided for check in self.outputs)
        return [rule for rule in self.rules if not (calibrated and rule.as_written.get("unless_calibrated"))]

    @property
    def frozen_rules(self) -> str:
        """The rules that applied, as JSON for --rules, so that a rerun is judged alike even if their files change."""
        return json.dumps([rule.as_written for rule in self.rules], separators=(",", ":"), ensure_ascii=False)

    @property
    def failed(self) -> bool:
        return self.status in FAILURES or (self.status is Status.XPASS and self.strict)

    @property
    def passed(self) -> bool:
        return self.status in (Status.PASS, Status.XPASS) and not self.failed

    @property
    def stored_checks(self) -> int:
        """How many of its checks were against a stored output."""
        drawn = self.drawn.data_sets if self.drawn else {}
        own = sum(check.data_set not in drawn for check in self.outputs)
        return own - self.unstored if self.reference == "stored" else 0

    @property
    def proven(self) -> bool:
        """Whether one of its checks would have failed a wrong answer. A stored answer may rightly be trivial."""
        stored = self.reference == "stored"
        return self.only_times or any(not check.weak or (stored and check.trivial) for check in self.outputs)
