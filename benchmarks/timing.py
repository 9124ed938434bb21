"""Our median beside a bare loop's and Polygraphy's: python benchmarks/timing.py TARGET MODEL_FOLDER...

TARGET is cpu or cuda. The three take turns for five rounds, each in a fresh process, on the first data set.
Polygraphy is left out if it is not installed.
"""

import argparse
import importlib.util
import os
import statistics
import subprocess
import sys
import time
from pathlib import Path

from common import run

from modeltests.suites.data_sets import open_data_sets, read_signature

PROVIDERS = {"cpu": ["CPUExecutionProvider"], "cuda": ["CUDAExecutionProvider", "CPUExecutionProvider"]}
WARM_UP_S, LOOP_S = 0.5, 3


def loop(tool, target, folder):
    """Print the median in milliseconds."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    signature = read_signature(folder / "model.onnx")
    inputs = open_data_sets([folder / "test_data_set_0"], signature)[0].inputs()
    if target == "cuda":
        onnxruntime.preload_dlls()
    session = onnxruntime.InferenceSession(str(folder / "model.onnx"), providers=PROVIDERS[target])
    assert session.get_providers() == PROVIDERS[target]

    def once():
        start = time.perf_counter()
        session.run(None, inputs)
        return time.perf_counter() - start

    if tool == "polygraphy":
        from polygraphy.backend.onnxrt import OnnxrtRunner

        runner = OnnxrtRunner(session).__enter__()

        def once():
            runner.infer(inputs)
            return runner.last_inference_time()

    once()
    for seconds in (WARM_UP_S, LOOP_S):
        times, end = [], time.perf_counter() + seconds
        while time.perf_counter() < end:
            times.append(once())
    print(1000 * statistics.median(times))
    if tool == "polygraphy":
        runner.deactivate()


def median_of(tool, target, folder):
    if tool == "modeltests":
        return run(folder, "-e", target)[-1]["timing"]["latency_ms"]["median"]
    command = [sys.executable, __file__, target, folder, "--loop", tool]
    return float(subprocess.run(command, check=True, capture_output=True, text=True).stdout.split()[-1])


def compare(target, folder):
    tools = ["modeltests", "bare", *(["polygraphy"] if importlib.util.find_spec("polygraphy") else [])]
    rounds = [[median_of(tool, target, folder) for tool in tools] for _ in range(5)]
    columns = dict(zip(tools, zip(*rounds, strict=True), strict=True))
    for tool, medians in columns.items():
        middle = statistics.median(medians)
        print(
            f"{folder.name} {tool:11}{middle:8.3f} ms, "
            f"{middle / statistics.median(columns['bare']):.3f} of the bare loop, "
            f"repeats span {(max(medians) - min(medians)) / middle:.1%}:",
            *(f"{median:.3f}" for median in medians),
            flush=True,
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("target", choices=PROVIDERS)
    parser.add_argument("folders", nargs="+", type=Path)
    parser.add_argument("--loop", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    for each in arguments.folders:
        if arguments.loop:
            loop(arguments.loop, arguments.target, each)
        else:
            compare(arguments.target, each)
