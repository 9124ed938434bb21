"""`modeltests record` on many samples, beside a plain loop that reads, runs and writes the same: whole processes.

python -m benchmarks.runner.record MODEL.onnx [--samples 200] [--rounds 5]
"""

import argparse
import shutil
import statistics
import sys
import tempfile
from pathlib import Path

from benchmarks.common import COMMAND, seconds
from modeltests.suites.data.values import write_data_set
from modeltests.suites.inputs.choices import Choices
from modeltests.suites.inputs.drawing import Drawer
from modeltests.suites.inputs.recipes import usual

LOOP = """
import pathlib, sys, onnx, onnxruntime
from onnx.numpy_helper import from_array, to_array
home = pathlib.Path(sys.argv[1])
session = onnxruntime.InferenceSession(home / "model.onnx", providers=["CPUExecutionProvider"])
for folder in home.glob("test_data_set_*"):
    inputs = {tensor.name: to_array(tensor) for tensor in map(onnx.load_tensor, folder.glob("input_*.pb"))}
    for number, output in enumerate(session.run(None, inputs)):
        onnx.save_tensor(from_array(output), folder / f"output_{number}.pb")
"""


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("--samples", type=int, default=200)
    parser.add_argument("--rounds", type=int, default=5)
    arguments = parser.parse_args()
    drawer = Drawer.of(arguments.model, Choices())

    def timed(*command):
        with tempfile.TemporaryDirectory() as folder:
            shutil.copy(arguments.model, Path(folder, "model.onnx"))
            for seed in range(arguments.samples):
                inputs = list(drawer.draw(usual(3 * seed)[0]).inputs.values())
                write_data_set(Path(folder, f"test_data_set_{seed}"), "input", drawer.ports, inputs)
            return seconds([*command, folder], codes=(0,))[0]

    rounds = [(timed(sys.executable, "-c", LOOP), timed(*COMMAND[:-1], "record")) for _ in range(arguments.rounds)]
    ratios, loop = sorted(ours / loop for loop, ours in rounds), statistics.median(loop for loop, _ in rounds)
    spread = f"{ratios[0]:.2f} to {ratios[-1]:.2f}"
    print(f"The loop takes {loop:.2f} s, and record {statistics.median(ratios):.2f} times that ({spread})")


if __name__ == "__main__":
    main()
