"""The eight CSV files of the old harness, with its headers."""

import csv
import io
import json
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from modeltests.backends.targets import CUDA, TENSORRT
from modeltests.common.text import printable
from modeltests.old_harness.names import LABELS, label
from modeltests.results.records import Result, Status, Timing
from modeltests.results.run import Run, needs_attention
from modeltests.results.verdict import Outcome

Rows = Iterator[Sequence[Any]]

_NATIVE = [target for target in LABELS if target.startswith("trt-native")]
_IN_ORT = [target for target in LABELS if target not in _NATIVE]
_MISSING = "  "
_SUCCESS_HEADER = """engine version device fp16 io_binding graph_optimizations enable_cache model_name inputs batch_size
    sequence_length datetime test_times QPS average_latency_ms latency_variance latency_90_percentile
    latency_95_percentile latency_99_percentile"""


def _unlabelled(run: Run) -> list[str]:
    """List the run's targets that the old files had no column for. Theirs come after all the old ones."""
    return sorted(run.targets - LABELS.keys())


def _timing(results: dict[str, Result], target: str) -> Timing | None:
    return results[target].timing if target in results else None


def _status(run: Run) -> Rows:
    targets = [*LABELS, *_unlabelled(run)]
    yield ["Model", *map(label, targets)]
    for name, results in run.by_model().items():
        cells = {target: _status_cell(result) for target, result in results.items()}
        yield [name, *(cells.get(target) for target in targets)]


def _status_cell(result: Result) -> str:
    if result.status is Status.UNCHECKED:
        return "Unchecked"
    if result.failed:
        return "Fail"
    return "Pass" if result.passed else ""


def _latency(run: Run) -> Rows:
    figures: dict[str, Callable[[Timing], object]] = {
        "mean (ms)": lambda timing: f"{timing.latency_ms.mean:.2f}",
        "90th percentile (ms)": lambda timing: f"{timing.latency_ms.p90:.2f}",
        "peak memory usage (MiB)": lambda timing: (
            timing.gpu and timing.gpu.peak_memory_mib and round(timing.gpu.peak_memory_mib)
        ),
    }
    targets = [*LABELS, *_unlabelled(run)]
    columns = [(target, title) for target in targets for title in figures if target != "cpu" or "memory" not in title]
    yield ["Model", *(f"{label(target)} \n{title}" for target, title in columns)]
    for name, results in run.by_model().items():
        if any(result.timing for result in results.values()):
            cells = ((timing := _timing(results, target)) and figures[title](timing) for target, title in columns)
            yield [name, *cells]


def _session(run: Run) -> Rows:
    columns = [
        (target, which) for group in (_IN_ORT, _unlabelled(run)) for which in ("", "second ") for target in group
    ]
    yield ["Model", *(f"{label(target)} \n {which}session creation time (s)" for target, which in columns)]
    for name, results in run.by_model().items():
        if any(timings := [_timing(results, target) for target, _ in columns]):
            spent = (
                timing and (timing.warm_session_creation_ms if which else timing.session_creation_ms)
                for timing, (_, which) in zip(timings, columns, strict=True)
            )
            yield [name, *(ms and round(ms / 1000, 6) for ms in spent)]


def _fail(run: Run) -> Rows:
    kinds = {Status.MISMATCH: "result accuracy issue", Status.XPASS: "script error", Status.UNCHECKED: "unchecked"}
    yield ["model", "ep", "error type", "error message"]
    for name, result in run.named():
        if needs_attention(result):
            again = f" Reproduce: {result.reproduce}" if result.reproduce else ""
            yield [name, label(result.target), kinds.get(result.status, "runtime error"), result.message + again]
    verdict = run.verdict
    if verdict.outcome is Outcome.INCOMPLETE or (verdict.exit_code and not any(map(needs_attention, run.results))):
        yield ["", "", "script error", run.run.problem or verdict.line]


def _success(run: Run) -> Rows:
    yield _SUCCESS_HEADER.split()
    for name, result in run.named():
        if (timing := result.timing) and result.target not in _NATIVE:
            latency, batch, variant = timing.latency_ms, result.variant.get("batch", 1), result.variant
            cached = variant.get("options", {}).get("trt_engine_cache_enable") != "False"
            per_second, variance = 1000 * batch * variant.get("concurrency", 1) / latency.mean, latency.stdev**2
            figures = (per_second, latency.mean, variance, latency.p90, latency.p95, latency.p99)
            yield [
                *("onnxruntime", run.environments[result.environment].onnxruntime, label(result.target)),
                *(result.target.endswith("-fp16"), timing.mode != "end-to-end", variant.get("optimisation", "all")),
                *(cached and result.target.startswith("tensorrt"), name, len(timing.input_shapes), batch, 1),
                *((result.finished or "").replace("T", " ").removesuffix("Z"), latency.samples),
                *(f"{figure:.2f}" for figure in figures),
            ]


def _placed(results: dict[str, Result], precision: str) -> tuple[float | None, int | None, int | None]:
    """Return CUDA's share of the nodes, how many nodes TensorRT took, and how many the CUDA run had in all."""
    cuda, tensorrt = (results.get(target + precision) for target in ("cuda", "tensorrt"))
    if not cuda or not (total := sum(cuda.placement.values())):
        return None, None, None
    share = cuda.placement.get(CUDA, 0) / total
    if not tensorrt or not tensorrt.placement:
        return share, None, None
    return share, max(0, total - sum(n for provider, n in tensorrt.placement.items() if provider != TENSORRT)), total


def _metrics(run: Run) -> Rows:
    yield [
        *("Model", "% CUDA operators (not fall back to CPU)", "Total TRT operators", "Total operators"),
        *("% TRT operator", "Total TRT execution time", "Total execution time", "% TRT execution time"),
    ]
    for name, results in run.by_model().items():
        for precision, ending in (("", ""), ("-fp16", " (FP16)")):
            cuda_share, taken, total = _placed(results, precision)
            cells = [cuda_share, taken, total, (taken or 0) / total if total else None, None, None, None]
            if (tensorrt := results.get(f"tensorrt{precision}")) and (spent := tensorrt.kernel_time_us):
                share = tensorrt.time_share.get(TENSORRT, 0.0)
                cells[4:] = [round(share * spent), spent, share]
            if any(cell is not None for cell in cells):
                yield [name + ending, *(_MISSING if cell is None else cell for cell in cells)]


def _op_metrics(run: Run) -> Rows:
    yield ["Model", "Ep", "op percentage in each ep"]
    for name, results in run.by_model().items():
        for precision in ("", "-fp16"):
            cuda_share, taken, total = _placed(results, precision)
            if cuda_share is not None:
                yield [name, LABELS[f"cuda{precision}"], cuda_share]
            if total:
                yield [name, LABELS[f"tensorrt{precision}"], (taken or 0) / total]


def _specs(run: Run) -> Rows:
    yield [".", "Spec", "Version"]
    facts = {"CPU": "cpu", "GPU": "gpu", "TensorRT": "tensorrt", "CUDA": "cuda", "CuDNN": "cudnn"}
    for number, (title, key) in enumerate(facts.items(), 1):
        known = filter(None, (getattr(environment, key) for environment in run.environments.values()))
        yield [number, title, "; ".join(dict.fromkeys(known))]
    options: dict[str, dict[str, str]] = {}
    for result in run.results:
        provider = {"cuda": CUDA, "tensorrt": TENSORRT}.get(result.target.removesuffix("-fp16"), result.target)
        if given := result.variant.get("options"):
            options.setdefault(provider, {}).update(given)
    yield [6, "EPOptionOverrides", json.dumps(options)]


_TABLES = {
    "status.csv": _status,
    "latency.csv": _latency,
    "session.csv": _session,
    "fail.csv": _fail,
    "success.csv": _success,
    "metrics.csv": _metrics,
    "op_metrics.csv": _op_metrics,
    "specs.csv": _specs,
}
NAMES = tuple(_TABLES)


def render(name: str, run: Run, _folder: object = None) -> bytes | None:
    """Return the content of the file with this name, or None if this run does not have that file."""
    header, *rows = _TABLES[name](run)
    if name == "fail.csv" and not rows:
        return None
    csv.writer(text := io.StringIO()).writerows([header, *(map(_as_text, row) for row in rows)])
    return text.getvalue().encode()


def _as_text(cell: Any) -> Any:
    """Quote a cell that starts like a formula, which a spreadsheet would run."""
    if not isinstance(cell, str):
        return cell
    return ("'" if cell.lstrip().startswith(("=", "+", "-", "@")) else "") + printable(cell)
