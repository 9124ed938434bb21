"""Throughput under --concurrency against a bare threaded loop's, and how often a planted race is caught.

    python -m benchmarks.timing.concurrency CASE [-e cuda] [--rounds 5] [--races 20]

CASE is a folder with model.onnx and test_data_set_0. The two sides take turns, each in a fresh process. The race makes
the session read every caller's inputs from one buffer.
"""

import argparse
import multiprocessing
import os
import statistics
import tempfile
import threading
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path

from benchmarks.common import run
from tests.support.faults import RACE, plant

THREADS, BUDGET_S = (1, 4, 16), 2
PROVIDERS = {"cpu": "CPUExecutionProvider", "cuda": "CUDAExecutionProvider"}


def bare(case, target, threads):
    """Calls a second, from threads that do nothing but call."""
    import onnx
    import onnxruntime

    onnxruntime.set_default_logger_severity(3)
    if target == "cuda":
        onnxruntime.preload_dlls()
    session = onnxruntime.InferenceSession(case / "model.onnx", providers=[PROVIDERS[target]])
    files = sorted(case.glob("test_data_set_0/input_*.pb"))
    arrays = [onnx.numpy_helper.to_array(onnx.load_tensor(path)) for path in files]
    start = threading.Barrier(threads)

    def loop(seconds):
        feeds = {port.name: array.copy() for port, array in zip(session.get_inputs(), arrays, strict=True)}
        start.wait()
        calls, end = 0, time.perf_counter() + seconds
        while time.perf_counter() < end:
            session.run(None, feeds)
            calls += 1
        return calls

    session.run(None, {port.name: array for port, array in zip(session.get_inputs(), arrays, strict=True)})
    with ThreadPoolExecutor(threads) as pool:
        list(pool.map(loop, [BUDGET_S / 5] * threads))
        started = time.perf_counter()
        return sum(pool.map(loop, [BUDGET_S / 2] * threads)) / (time.perf_counter() - started)


def throughput(case, target, rounds):
    ours, theirs = ({threads: [] for threads in THREADS} for _ in range(2))
    for _ in range(rounds):
        results = run(case, "-e", target, "--concurrency", ",".join(map(str, THREADS)), "--time-budget", BUDGET_S)
        for threads, result in zip(THREADS, results[1:], strict=True):
            ours[threads].append(result["timing"]["throughput_per_s"])
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
                theirs[threads].append(process.submit(bare, case, target, threads).result())
    print("| Threads | modeltests, calls a second | Bare loop | Ratio | The bare loop's own range |")
    for threads in THREADS:
        one, other = statistics.median(ours[threads]), statistics.median(theirs[threads])
        spread = f"{min(theirs[threads]) / other:.2f} to {max(theirs[threads]) / other:.2f}"
        print(f"| {threads} | {one:,.0f} | {other:,.0f} | {one / other:.3f} | {spread} |", flush=True)


def races(case, target, count, jobs):
    def caught(_):
        alone, loaded = run(case, "-e", target, "--mode", "validate", "--concurrency", 4)
        return alone["status"] == "pass" and [cause["kind"] for cause in loaded["causes"]] == ["concurrency"]

    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(jobs) as pool:
        os.environ.update(plant(Path(folder), RACE))
        print(f"The race was caught, with its cause, in {sum(pool.map(caught, range(count)))} of {count} runs")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("case", type=Path)
    parser.add_argument("-e", dest="target", choices=PROVIDERS, default="cuda")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--races", type=int, default=20)
    parser.add_argument("--jobs", type=int, default=1, help="runs with the race at a time")
    arguments = parser.parse_args()
    if arguments.rounds:
        throughput(arguments.case, arguments.target, arguments.rounds)
    if arguments.races:
        races(arguments.case, arguments.target, arguments.races, arguments.jobs)


if __name__ == "__main__":
    main()
