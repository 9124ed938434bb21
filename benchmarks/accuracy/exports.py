"""Real exports with no test data: do they pass as they are, and fail once a weight is corrupted after `record`?

    python -m benchmarks.accuracy.exports SUITE... [--corrupt]

It also gives what --deep costs, and how many nodes onnx.reference covered. To make the exports, install optimum-onnx:

    optimum-cli export onnx -m distilbert/distilgpt2 --task text-generation-with-past exports/distilgpt2
    optimum-cli export onnx -m google-t5/t5-small --task text2text-generation-with-past exports/t5-small
    optimum-cli export onnx -m openai/whisper-tiny --task automatic-speech-recognition-with-past exports/whisper-tiny
    optimum-cli export onnx -m distilbert/distilbert-base-uncased --task fill-mask exports/distilbert

Add onnx/model.onnx of Xenova/all-MiniLM-L6-v2 as exports/minilm/model.onnx. The corruption zeroes the later half of
the rows of each model's largest weight, which is mostly its table of words.
"""

import argparse
import tempfile
from pathlib import Path

import onnx
from onnx import numpy_helper

from benchmarks.common import COMMAND, run, seconds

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


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("suites", nargs="+")
    parser.add_argument("--corrupt", action="store_true", help="record and corrupt, in place of running with --deep")
    arguments = parser.parse_args()
    if arguments.corrupt:
        return after_corruption(arguments.suites)
    plain, deep = (run(*arguments.suites, *FLAGS, *more) for more in ([], ["--deep"]))
    for one, other in zip(plain, deep, strict=True):
        nodes = other["nodes"] or {"second_opinions": 0, "checked": 0, "problem": ""}
        print(
            f"{one['case']}: {one['status']} in {one['duration_s']:.1f} s, {other['status']} with --deep in "
            f"{other['duration_s']:.0f} s, covering {nodes['second_opinions']} of {nodes['checked']} nodes",
            other["message"],
            nodes["problem"],
        )
    totals = [sum(each["duration_s"] for each in results) for results in (plain, deep)]
    return print(f"--deep takes {totals[1] / totals[0]:.0f} times as long: {totals[1]:.0f} s against {totals[0]:.0f} s")


if __name__ == "__main__":
    main()
