"""Our median beside a bare loop's and Polygraphy's: python -m benchmarks.timing.timing TARGET MODE MODEL_FOLDER...

TARGET is cpu or cuda, and MODE a --timing-mode. The tools take turns for five rounds, each in a fresh process, on the
first data set. Polygraphy, if it is installed, joins end to end. The last line takes the machine's drift out: our
sampler and the bare loop alternate on one session.
"""

import argparse
import importlib.util
import os
import statistics
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

from benchmarks.common import run
from modeltests.results.records import Sampling
from modeltests.suites.data.data_sets import open_data_sets, read_signature
from modeltests.timing.sampling import sample


def open_call(target, mode, folder):
    """A session and its call, made with nothing of ours but the reader of test data."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    inputs = open_data_sets([folder / "test_data_set_0"], read_signature(folder / "model.onnx"))[0].inputs()
    provider = ("CPUExecutionProvider", {})
    if target == "cuda":
        onnxruntime.preload_dlls()
        provider = ("CUDAExecutionProvider", {"enable_cuda_graph": str(int(mode == "cuda-graph"))})
    session = onnxruntime.InferenceSession(str(folder / "model.onnx"), providers=[provider])
    assert session.get_providers()[0] == provider[0]
    if mode == "end-to-end":
        return session, inputs, partial(session.run, None, inputs)
    binding = session.io_binding()
    for name, value in inputs.items():
        binding.bind_ortvalue_input(name, onnxruntime.OrtValue.ortvalue_from_numpy(value, "cuda"))
    for port in session.get_outputs():
        binding.bind_output(port.name, "cuda")
    return session, inputs, lambda: (session.run_with_iobinding(binding), binding.synchronize_outputs())


def stopwatch(call):
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def median_ms(measure, seconds):
    times, end = [], time.perf_counter() + seconds
    while time.perf_counter() < end:
        times.append(measure())
    return 1000 * statistics.median(times)


def in_this_process(tool, target, mode, folder):
    session, inputs, call = open_call(target, mode, folder)
    bare = partial(stopwatch, call)
    call()
    median_ms(bare, 0.5)
    if tool == "bare":
        return median_ms(bare, 3)
    if tool == "alternating":
        return statistics.median(sample(call, Sampling(0.2)).median / median_ms(bare, 0.2) for _ in range(25))
    from polygraphy.backend.onnxrt import OnnxrtRunner

    with OnnxrtRunner(session) as runner:
        return median_ms(lambda: (runner.infer(inputs), runner.last_inference_time())[1], 3)


def in_a_fresh_process(tool, target, mode, folder):
    if tool == "modeltests":
        return run(folder, "-e", target, "--timing-mode", mode)[0]["timing"]["latency_ms"]["median"]
    command = [sys.executable, "-m", __spec__.name, target, mode, folder, "--tool", tool]
    return float(subprocess.run(command, check=True, capture_output=True, text=True).stdout.split()[-1])


def compare(target, mode, folder):
    tools = ["modeltests", "bare"]
    tools += ["polygraphy"] if mode == "end-to-end" and importlib.util.find_spec("polygraphy") else []
    rounds = [[in_a_fresh_process(tool, target, mode, folder) for tool in tools] for _ in range(5)]
    columns = dict(zip(tools, zip(*rounds, strict=True), strict=True))
    for tool, medians in columns.items():
        middle = statistics.median(medians)
        ratio, span = middle / statistics.median(columns["bare"]), (max(medians) - min(medians)) / middle
        print(f"{folder.name} {mode} {tool:11}{middle:8.3f} ms, {ratio:.3f} of the bare loop, repeats span {span:.1%}")
    print(f"on one session: {in_a_fresh_process('alternating', target, mode, folder):.3f} of the bare loop", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("target", choices=["cpu", "cuda"])
    parser.add_argument("mode", choices=["end-to-end", "device", "cuda-graph"])
    parser.add_argument("folders", nargs="+", type=Path)
    parser.add_argument("--tool", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    for each in arguments.folders:
        if arguments.tool:
            print(in_this_process(arguments.tool, arguments.target, arguments.mode, each))
        else:
            compare(arguments.target, arguments.mode, each)
