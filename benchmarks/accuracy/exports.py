"""Real exports with no test data: do they pass as they are, and fail once a weight is corrupted after `record`?

    python -m benchmarks.accuracy.exports SUITE... [--corrupt] [--beside PYTHON] [--no-deep]

It also gives the coverage, the CPU time and the memory of a run: with a cold cache, a warm one, and --deep. --beside
names an interpreter with another release of modeltests, to measure alike. To make the exports, install optimum-onnx:

    optimum-cli export onnx -m distilbert/distilgpt2 --task text-generation-with-past exports/distilgpt2
    optimum-cli export onnx -m google-t5/t5-small --task text2text-generation-with-past exports/t5-small
    optimum-cli export onnx -m openai/whisper-tiny --task automatic-speech-recognition-with-past exports/whisper-tiny
    optimum-cli export onnx -m distilbert/distilbert-base-uncased --task fill-mask exports/distilbert

Add onnx/model.onnx of Xenova/all-MiniLM-L6-v2 as exports/minilm/model.onnx. The corruption zeroes the later half of
the rows of each model's largest weight, which is mostly its table of words.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import onnx
from onnx import numpy_helper

from benchmarks.common import COMMAND, results, run, seconds

FLAGS = ["-e", "cpu", "--mode", "validate"]


def corrupt(path):
    model = onnx.load(path)
    largest = max(model.graph.initializer, key=lambda tensor: len(tensor.raw_data))
    values = numpy_helper.to_array(largest).copy()
    values[len(values) // 2 :] = 0
    largest.CopyFrom(numpy_helper.from_array(values, largest.name))
    onnx.save(model, path)


def after_corruption(suites):
    """Each case's status once recorded, and once corrupted."""
    with tempfile.TemporaryDirectory() as folder:
        seconds([*COMMAND[:-1], "record", *suites, "-o", folder], codes=(0,))
        sound = run(folder, *FLAGS)
        for path in Path(folder).rglob("*.onnx"):
            corrupt(path)
        for before, after in zip(sound, run(folder, *FLAGS, "--diagnose-budget", 0), strict=True):
            print(f"{before['case']}: {before['status']} as recorded, {after['status']} when corrupted")


def measured(python, suite, cache, *flags):
    """One run's results, its seconds of CPU time, and the peak megabytes of its largest process."""
    with tempfile.TemporaryDirectory() as folder:
        command = [python, *COMMAND[1:], Path(suite).resolve(), *FLAGS, *flags, "--cache", cache, "-o", "out"]
        process = subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        usage = os.wait4(process.pid, 0)[2]
        return results(Path(folder, "out")), usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1000


def costs(python, suite, *, deep):
    with tempfile.TemporaryDirectory() as cache:
        for what, flags in (("cold", []), ("warm", []), ("deep", ["--deep"]))[: 3 if deep else 2]:
            found, cpu_s, megabytes = measured(python, suite, cache, *flags)
            covered = [sum((each.get("covered") or {}).get(key, 0) for each in found) for key in ("nodes", "total")]
            statuses = " ".join(each["status"] for each in found)
            print(
                f"  {what}: {cpu_s:.1f} s, {megabytes:.0f} MB, {covered[0]} of {covered[1]} nodes: {statuses}",
                flush=True,
            )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("suites", nargs="+")
    parser.add_argument("--corrupt", action="store_true", help="record and corrupt, in place of measuring")
    parser.add_argument("--beside", metavar="PYTHON")
    parser.add_argument("--no-deep", action="store_true")
    arguments = parser.parse_args()
    if arguments.corrupt:
        after_corruption(arguments.suites)
        return
    for suite in arguments.suites:
        for python in filter(None, [sys.executable, arguments.beside]):
            print(f"{suite}, with {python}:")
            costs(python, suite, deep=not arguments.no_deep)


if __name__ == "__main__":
    main()
