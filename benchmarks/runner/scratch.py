"""Scratch space over a sweep of 50 models: python -m benchmarks.runner.scratch TARGET JOBS

Each model has 16 MB of weights and no stored outputs, so a pair needs a reference and, on cuda-fp16, a converted copy.
"""

import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import onnx

from benchmarks.common import COMMAND
from modeltests.suites.builtin.graph import Graph


def write_suite(folder):
    for seed in range(50):
        graph, port = Graph(seed), (onnx.TensorProto.FLOAT, [8, 2048])
        graph.dense("x", 2048, 2048, out="y")
        (folder / str(seed)).mkdir(parents=True)
        onnx.save(graph.model("dense", {"x": port}, {"y": port}), folder / str(seed) / "model.onnx")


def size(folder):
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())


def main(target, jobs):
    with tempfile.TemporaryDirectory() as name:
        suite, scratch = Path(name, "suite"), Path(name, "scratch")
        write_suite(suite)
        flags = ["-e", target, "--jobs", jobs, "--mode", "validate", "--scratch", scratch, "-o", Path(name, "result")]
        process = subprocess.Popen([*COMMAND, suite, *flags], stderr=subprocess.DEVNULL, stdout=subprocess.PIPE)
        most_pairs = largest = peak = 0
        while process.poll() is None:
            with suppress(OSError):  # a folder went while it was being measured
                pairs, references = (list(scratch.glob(f"*/{kind}-*")) for kind in ("pair", "reference"))
                one = sum(max(map(size, folders), default=0) for folders in (pairs, references))
                most_pairs, largest = max(most_pairs, len(pairs)), max(largest, one)
                peak = max(peak, sum(map(size, pairs + references)))
            time.sleep(0.01)
        print(process.stdout.read().decode().splitlines()[-1])
        print(f"at most {most_pairs} pair folders for {jobs} workers; one pair holds {largest / 1e6:.1f} MB")
        print(f"peak {peak / 1e6:.1f} MB, {peak / largest:.2f} pairs' worth; left: {list(scratch.iterdir())}")


if __name__ == "__main__":
    main(*sys.argv[1:])
