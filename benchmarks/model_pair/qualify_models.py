"""Time `qualify` on two models against a plain loop over both, and compare its memory for two numbers of samples.

    python -m benchmarks.model_pair.qualify_models BASE.onnx NEW.onnx [--repeats N] [--length N]

All are timed as whole processes, in turns, on one .npz file of random samples. There are two loops, because two
sessions that take turns in one process slow each other with their spinning threads. Memory is the peak sum of the
proportional set sizes of all the command's processes, which is read in runs of its own since reading it takes time.
"""

import argparse
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil

from benchmarks.common import seconds
from modeltests.suites.data.data_sets import read_signature
from modeltests.suites.data.values import dims_of, dtype_of

MANY, FEW = 10_000, 1_000
PLAIN_LOOP = """
import sys, numpy as np, onnxruntime
base, new = (onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"]) for path in sys.argv[1:3])
samples, same = dict(np.load(sys.argv[3])), 0
for index in range(len(next(iter(samples.values())))):
    feeds = {name: array[index : index + 1] for name, array in samples.items()}
    same += base.run(None, feeds)[0].argmax() == new.run(None, feeds)[0].argmax()
print(same)
"""
ONE_AFTER_THE_OTHER = """
import sys, numpy as np, onnxruntime
samples, picked = dict(np.load(sys.argv[3])), []
for path in sys.argv[1:3]:
    session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
    rows = (slice(index, index + 1) for index in range(len(next(iter(samples.values())))))
    picked.append([session.run(None, {name: a[row] for name, a in samples.items()})[0].argmax() for row in rows])
print(np.equal(*picked).sum())
"""
LOOPS = {"both models on each sample": PLAIN_LOOP, "one model after the other": ONE_AFTER_THE_OTHER}


def write_samples(path, model, count, length):
    random, arrays = np.random.default_rng(0), {}
    for port in read_signature(model).inputs:
        shape, dtype = [count, *(size or length for size in dims_of(port.type)[1:])], dtype_of(port.type)
        if dtype.kind == "f":
            arrays[port.name] = random.random(shape, np.float32).astype(dtype)
        else:
            tokens = random.integers(1000, 20000, shape)
            arrays[port.name] = (tokens if port.name == "input_ids" else np.full(shape, "mask" in port.name)).astype(
                dtype
            )
    np.savez(path, **arrays)


def peak_mib(command):
    process, peak = subprocess.Popen(command, stdout=subprocess.DEVNULL), 0
    while process.poll() is None:
        with suppress(psutil.Error):
            family = [parent := psutil.Process(process.pid), *parent.children(recursive=True)]
            peak = max(peak, sum(each.memory_full_info().pss for each in family))
        time.sleep(0.02)
    assert process.returncode in (0, 1, 4)
    return peak / 2**20


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs=2, type=Path)
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--length", type=int, default=16, help="the size of each free dimension")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:

        def qualify(count):
            models = ["--base", given.models[0], "--new", given.models[1], "--samples", f"{folder}/{count}.npz"]
            return [sys.executable, "-m", "modeltests", "qualify", *models, "-o", f"{folder}/qualify"]

        for count in (MANY, FEW):
            write_samples(f"{folder}/{count}.npz", given.models[0], count, given.length)
        inputs = [*given.models, f"{folder}/{MANY}.npz"]
        commands = {name: [sys.executable, "-c", loop, *inputs] for name, loop in LOOPS.items()}
        commands["qualify"] = qualify(MANY)
        times = [{name: seconds(each, (0, 4))[0] for name, each in commands.items()} for _ in range(given.repeats)]
        print(f"qualify: {statistics.median(each['qualify'] for each in times):.1f} s")
        for name in LOOPS:
            ratios = [each["qualify"] / each[name] for each in times]
            spread = (
                f"qualify takes {statistics.median(ratios):.2f} times that ({min(ratios):.2f} to {max(ratios):.2f})"
            )
            print(f"{name}: {statistics.median(each[name] for each in times):.1f} s; {spread}", flush=True)
        few, many = (peak_mib(qualify(count)) for count in (FEW, MANY))
        print(f"peak memory: {few:.0f} MiB for {FEW} samples, {many:.0f} MiB for {MANY}, {many / few:.2f} times")


if __name__ == "__main__":
    main()
