"""Faults in one weight, planted in the sessions under test and not in the file, as a runtime's would be."""

import json
import os
import random
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from onnx import numpy_helper

_SITE = """import sys
if any(word.endswith("boot.py") for word in sys.orig_argv):
    from benchmarks.accuracy import weight_faults

    weight_faults.plant_from_variable()
"""


def channels(array):
    return np.moveaxis(array, next(axis for axis, size in enumerate(array.shape) if size > 1), 0)


def five_percent_off(array, rng):
    array[...] = (array * 1.05).clip(-127, 127).round() if array.dtype.kind == "i" else array * 1.05


def zeroed_channel(array, rng):
    channels(array)[rng.randrange(len(channels(array)))] = 0


def swapped_channels(array, rng):
    first, second = rng.sample(range(len(channels(array))), 2)
    channels(array)[[first, second]] = channels(array)[[second, first]]


def dropped_bias(array, rng):
    array.fill(0)


KINDS = [five_percent_off, zeroed_channel, swapped_channels, dropped_bias]


class FaultySession(onnxruntime.InferenceSession):
    """Changes one weight of any model that it loads with optimisation on, which references and emulations never do."""

    fault = None

    def __init__(self, path, settings, **options):
        if self.fault and settings.graph_optimization_level != onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL:
            (name, kind, seed), model = self.fault, onnx.load(path, load_external_data=False)
            for tensor in (each for each in model.graph.initializer if each.name == name):
                kind(array := numpy_helper.to_array(tensor, str(Path(path).parent)).copy(), random.Random(seed))
                tensor.CopyFrom(numpy_helper.from_array(array, name))
            Path(path := f"{path}.faulty").write_bytes(model.SerializeToString())
        super().__init__(path, settings, **options)


def variables_for(fault, folder):
    """The variables that plant a fault in the workers of a real command."""
    (folder / "sitecustomize.py").write_text(_SITE)
    paths = [str(folder), str(Path(__file__).parents[2]), *filter(None, [os.environ.get("PYTHONPATH")])]
    name, kind, seed = fault
    return {"PYTHONPATH": os.pathsep.join(paths), "WEIGHT_FAULT": json.dumps([name, KINDS.index(kind), seed])}


def plant_from_variable():
    name, kind, seed = json.loads(os.environ["WEIGHT_FAULT"])
    onnxruntime.InferenceSession, FaultySession.fault = FaultySession, (name, KINDS[kind], seed)
