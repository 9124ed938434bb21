"""Write files as Polygraphy's --save-inputs and --save-outputs do."""

import base64
import io
import json

import numpy as np


def tensor(array, **options):
    np.save(file := io.BytesIO(), array, **options)
    return {"array": base64.b64encode(file.getvalue()).decode(), "polygraphy_class": "ndarray"}


def write_inputs(path, *iterations):
    path.write_text(json.dumps([{name: tensor(x) for name, x in each.items()} for each in iterations], indent=4))


def write_outputs(path, *iterations, **runners):
    def result(runner, outputs):
        lazy = {name: {"values": tensor(y), "polygraphy_class": "LazyArray"} for name, y in outputs.items()}
        return {"outputs": lazy, "runtime": 0.01, "runner_name": runner, "polygraphy_class": "IterationResult"}

    named = {f"{name}-runner-N0": each for name, each in (runners or {"onnxrt": iterations}).items()}
    results = [[runner, [result(runner, outputs) for outputs in each]] for runner, each in named.items()]
    path.write_text(json.dumps({"lst": results, "polygraphy_class": "RunResults"}, indent=4))
