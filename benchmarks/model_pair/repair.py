"""Repair the models that `repair_models` ruined, and check each on fresh samples in plain ONNX Runtime.

    python -m benchmarks.model_pair.repair FOLDER [NAME ...] [--nncf PYTHON]

Commands are timed as whole processes, and on MiniLM so is a plain `qualify`.
The check shares no code with `qualify`. It counts a product as int8 if ONNX
Runtime's optimised graph has an integer kernel with constant weights for it. With --nncf, an interpreter that has NNCF
quantises MiniLM from the same samples. The exit code is 1 if a repair fails its check.
"""

import argparse
import statistics
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import onnx
import onnxruntime

from benchmarks.common import seconds
from benchmarks.model_pair.repair_models import each_sample

WEIGHTS_AT = {"QLinearConv": 3, "QLinearMatMul": 3, "QGemm": 3, "MatMulIntegerToFloat": 1, "DynamicQuantizeMatMul": 1}


def cosine(base, new):
    one, other = base[0].ravel(), new[0].ravel()
    return one @ other / np.linalg.norm(one) / np.linalg.norm(other)


def top1_agreement(base, new):
    return base[0].argmax() == new[0].argmax()


def overlap(one, other):
    shared = np.prod((np.minimum(one[2:], other[2:]) - np.maximum(one[:2], other[:2])).clip(0))
    return shared / (np.prod(one[2:] - one[:2]) + np.prod(other[2:] - other[:2]) - shared)


def detection_agreement(base, new):
    ours, theirs = (list(zip(*side, strict=True)) for side in (base, new))
    paired = sum(any(overlap(box, b) >= 0.5 and abs(score - s) <= 0.1 for b, s in theirs) for box, score in ours)
    return paired / max(len(ours), len(theirs)) if ours or theirs else 1.0


REQUIRED = {
    "minilm": (cosine, 0.99),
    "resnet50": (top1_agreement, 0.9),
    "detr": (detection_agreement, 0.9),
    "distilbert-sst2": (top1_agreement, 0.9),
}


def examine(model, samples):
    """A model's answers, its median latency on one thread, and how many of its products with weights run in int8."""
    options, answers, latencies = onnxruntime.SessionOptions(), [], []
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    with tempfile.TemporaryDirectory() as folder:
        options.optimized_model_filepath = f"{folder}/optimised.onnx"
        session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
        graph = onnx.load(options.optimized_model_filepath, load_external_data=False).graph
    for feeds in samples:
        start = time.process_time()
        answers.append(session.run(None, feeds))
        latencies.append(time.process_time() - start)
    weights = {tensor.name for tensor in graph.initializer}
    kernels = sum(node.input[WEIGHTS_AT[node.op_type]] in weights for node in graph.node if node.op_type in WEIGHTS_AT)
    return answers, statistics.median(latencies), kernels


def measure(folder, nncf):
    """Print the figures of one model, and say whether its repair meets the requirement."""
    metric, least = REQUIRED[folder.name]
    models = {"candidate": folder / "new.onnx", "repaired": folder / "repaired.onnx"}
    models["repaired"].unlink(missing_ok=True)
    command = [sys.executable, "-m", "modeltests", "qualify", "--base", folder / "base.onnx"]
    command += ["--new", folder / "new.onnx", "--samples", folder / "samples.npz"]
    command += ["--require", f"{metric.__name__}>={least}"]
    print(f"{folder.name}: {metric.__name__}>={least}", flush=True)
    repair = ["--repair", models["repaired"]]
    runs = {"qualify": [], "repair": repair} if folder.name == "minilm" else {"repair": [*repair, "--mode", "validate"]}
    for label, more in runs.items():
        took, done = seconds([*command, *more, "-o", folder / label])
        (folder / f"{label}.txt").write_text(done.stdout)
        print(f"  {label}: {took:.0f} s, exit code {done.returncode}", flush=True)
    if nncf and folder.name == "minilm":
        models["nncf"] = folder / "nncf.onnx"
        took, _ = seconds([nncf, "-m", "benchmarks.model_pair.repair_nncf", folder, models["nncf"]], codes=(0,))
        print(f"  nncf: {took:.0f} s", flush=True)
    samples, values = each_sample(folder / "fresh.npz")[:100], {}
    expected, latency, _ = examine(folder / "base.onnx", samples)
    for label, model in models.items():
        if model.exists():
            answers, own, kernels = examine(model, samples)
            values[label] = np.mean(list(map(metric, expected, answers)))
            size = model.stat().st_size / (folder / "base.onnx").stat().st_size
            figures = f"{kernels} products in int8, {size:.2f} of the size, {latency / own:.2f} times as fast"
            print(f"  {label}: {values[label]:.4f} on {len(samples)} fresh samples, {figures}", flush=True)
    return values.get("repaired", 0) >= least


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", default=list(REQUIRED))
    parser.add_argument("--nncf")
    arguments = parser.parse_args()
    held = [measure(arguments.folder / name, arguments.nncf) for name in arguments.names]
    sys.exit(not all(held))
