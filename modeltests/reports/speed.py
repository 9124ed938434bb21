"""Compare the speed of one model's targets, and lay out the console's tables about speed."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from modeltests.reports.wording import figure, table
from modeltests.results import noise
from modeltests.results.ratios import Ratio
from modeltests.results.records import DECODE, PREFILL, Result, Timing, in_words, label_of

Named = Sequence[tuple[str, Result]]

_MOST_MODELS = 60  # beyond this, the figures are left to results.json
_MOST_OPERATORS = 5
_BASELINES = {"tensorrt": ("cuda", "trt-native"), "tensorrt-fp16": ("cuda-fp16", "trt-native-fp16")}
TIE = "too close to call"
PHASE_UNITS = {PREFILL: "ms to the first token", DECODE: "tokens a second"}


class SpeedUp(Ratio):
    """A baseline's latency over another target's, with an interval that allows for noise and disturbances."""

    @property
    def tie(self) -> bool:
        return self.low <= 1 <= self.high


def speed_up(timing: Timing, baseline: Timing) -> SpeedUp:
    """Compare two timings. The slower is judged against the faster, so their order does not decide what is a tie."""
    if baseline.latency_ms.median >= timing.latency_ms.median:
        ratio = noise.of_timings(timing, baseline, 1)
        return SpeedUp(ratio.value, ratio.low, ratio.high)
    ratio = noise.of_timings(baseline, timing, 1)
    return SpeedUp(1 / ratio.value, 1 / ratio.high, 1 / ratio.low)


def why_unlike(result: Result, other: Result) -> str:
    """Say what keeps a result's timing from being compared with another's. It is empty if they were timed alike."""
    if not (result.timing and other.timing):
        return "not timed"
    if result.timing.mode != other.timing.mode:
        return f"timed in {result.timing.mode} mode, and {other.target} in {other.timing.mode} mode"
    if result.timing.input_shapes != other.timing.input_shapes:
        return f"timed on other input shapes than {other.target}"
    if {result.variant.get("tf32"), other.variant.get("tf32")} == {True, False}:
        return f"TF32 was {'on' if result.variant['tf32'] else 'off'}, unlike on {other.target}"
    return ""


def sections(results: Named) -> list[str]:
    """Return the tables of timings, node placement, TensorRT's gains and build times. Any may be empty."""
    if len({name for name, result in results if result.timing}) > _MOST_MODELS:
        return ["The timings are in results.json.", _gains(results), _build_times(results)]
    tables = (_timings, _phases, _placement, _gains, _build_times, _round_trips)
    return [tabulate(results) for tabulate in tables]


def in_unit(phase: str, ms: float) -> float:
    """Give one row's latency in its phase's unit of PHASE_UNITS."""
    return 1000 / ms if phase == DECODE else ms


def headline_figure(result: Result) -> float:
    """Give the figure that a timed result is known by: tokens a second in decoding, and else its median in ms."""
    assert result.timing
    return result.timing.throughput_per_s or 0 if result.phase == DECODE else result.timing.latency_ms.median


def in_a_users_terms(result: Result) -> str:
    """Word that figure."""
    return f"{figure(headline_figure(result))} {PHASE_UNITS.get(result.phase or '', 'ms')}"


def renamed(name: str, result: Result, variant: Mapping[str, Any]) -> str:
    """Give a result's name in its run as it would be with another variant."""
    return name.replace(result.label, label_of(result.case, variant), 1)


def gain(result: Result, baseline: Result) -> float | None:
    """Give the share of the baseline's latency that is saved. None unless the two were timed alike."""
    if not (result.timing and baseline.timing) or why_unlike(result, baseline):
        return None
    return 1 - result.timing.latency_ms.median / baseline.timing.latency_ms.median


def _timings(results: Named) -> str:
    rows, notes = [], []
    of_many_shapes = {result.case for _, result in results if "data_set" in result.variant}
    for name, result in results:
        if timing := result.timing:
            latency, memory = timing.latency_ms, timing.gpu.peak_memory_mib if timing.gpu else None
            starts = (timing.session_creation_ms, timing.warm_session_creation_ms, timing.first_inference_ms)
            median = figure(latency.median) + ("~" if timing.unstable else "")
            rest = (latency.p90, latency.p99, timing.throughput_per_s, timing.peak_host_memory_mib, memory)
            rows.append([name, result.target, *map(figure, starts), median, *map(figure, rest)])
            if timing.unstable:
                notes.append(f"~ {name} on {result.target}: {'; '.join(timing.unstable)}")
            if result.case in of_many_shapes:
                notes.append(f"{name} was timed on {_shapes(timing)}")
    modes = sorted({result.timing.mode for _, result in results if result.timing})
    header = [f"ms, {' and '.join(modes)}", "target", "session", "warm", "first run", "median", "p90", "p99"]
    header += ["per second", "host MiB", "GPU MiB"]
    return "\n".join([table([header, *rows]), *dict.fromkeys(notes)]) if rows else ""


def _shapes(timing: Timing) -> str:
    return in_words({name: str(shape) for name, shape in timing.input_shapes.items()})


def _phases(results: Named) -> str:
    """Tabulate each decoder's two phases side by side."""
    found: dict[tuple[str, str, str], dict[str, float]] = {}
    for name, result in results:
        if result.phase and result.timing:
            whole = renamed(name, result, {key: value for key, value in result.variant.items() if key != "phase"})
            found.setdefault((whole, result.target, _shapes(result.timing)), {})[result.phase] = headline_figure(result)
    rows = [[*names, *(figure(figures.get(phase)) for phase in PHASE_UNITS)] for names, figures in found.items()]
    return table([["decoder", "target", "prompt", *PHASE_UNITS.values()], *rows]) if rows else ""


def _placement(results: Named) -> str:
    """Tabulate where nodes ran, for the pairs in which some fell back to another provider."""
    rows = []
    for name, result in results:
        if not result.fell_back:
            continue
        for provider, count in result.placement.items():
            operators = Counter(result.fell_back.get(provider, {}))
            common = [f"{operator} x{times}" for operator, times in operators.most_common(_MOST_OPERATORS)]
            nodes = f"{count} ({count / sum(result.placement.values()):.0%})"
            time = f"{result.time_share.get(provider, 0):.0%}" if result.time_share else "not measured"
            listed = ", ".join(common)
            if len(operators) > _MOST_OPERATORS:
                listed += ", ..."
            rows.append([name, result.target, provider.removesuffix("ExecutionProvider"), nodes, time, listed])
    return table([["placement", "target", "provider", "nodes", "time", "fell back"], *rows]) if rows else ""


def _gains(results: Named) -> str:
    by_pair = {(name, result.target): result for name, result in results}
    rows = []
    for name, result in results:
        cells = [_gain_cell(result, by_pair.get((name, target))) for target in _BASELINES.get(result.target, ())]
        if set(cells) - {"-"}:
            rows.append([name, result.target, *cells])
    return table([["latency saved", "target", "against CUDA", "against native"], *rows]) if rows else ""


def _gain_cell(result: Result, baseline: Result | None) -> str:
    if not (baseline and baseline.timing and result.timing):
        return "-"
    if (saved := gain(result, baseline)) is None:
        return f"not compared: {why_unlike(result, baseline)}"
    found = speed_up(result.timing, baseline.timing)
    mark = "~" if result.timing.unstable or baseline.timing.unstable else ""
    return f"{TIE if found.tie else f'{saved:+.1%}'}{mark} ({1 - 1 / found.low:+.1%} to {1 - 1 / found.high:+.1%})"


def _build_times(results: Named) -> str:
    rows = [
        [name, result.target, f"{seconds.without_cache:.2f}", f"{seconds.with_cache:.2f}"]
        for name, result in results
        if result.build and (seconds := result.build.seconds)
    ]
    return table([["build seconds", "target", "without timing cache", "with it"], *rows]) if rows else ""


def _round_trips(results: Named) -> str:
    rows = [
        [name, result.target, figure(trip.compile_ms), figure(trip.load_ms), figure(trip.size_bytes / 2**20)]
        for name, result in results
        if (trip := result.ep_context)
    ]
    header = ["ms to a first answer", "target", "compiling", "from EPContext", "its MiB"]
    return table([header, *rows[:_MOST_MODELS]]) if rows else ""
