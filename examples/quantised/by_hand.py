"""Compute the metrics with plain NumPy, and check that qualify.json has the same: by_hand.py BASE NEW SAMPLES."""

import json
import sys
from pathlib import Path

import numpy as np
import onnxruntime

samples = dict(np.load(sys.argv[3]))
labels = samples["labels"]
sessions = (onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"]) for path in sys.argv[1:3])
base, new = (
    np.array([session.run(None, {"Input3": image[None]})[0][0] for image in samples["Input3"]], np.float64)
    for session in sessions
)

metrics = {
    "top1_agreement": np.mean(new.argmax(1) == base.argmax(1)),
    "top5_agreement": np.mean((np.argsort(-new, kind="stable")[:, :5] == base.argmax(1)[:, None]).any(1)),
    "accuracy": np.mean(new.argmax(1) == labels),
    "relative_accuracy": np.mean(new.argmax(1) == labels) / np.mean(base.argmax(1) == labels),
    "cosine": np.mean((base * new).sum(1) / np.linalg.norm(base, axis=1) / np.linalg.norm(new, axis=1)),
    "psnr": 10 * np.log10(np.abs(base).max() ** 2 / np.mean((new - base) ** 2)),
}
reported = json.loads(Path("qualify/qualify.json").read_text())["metrics"]
for name, value in metrics.items():
    np.testing.assert_allclose(reported[name]["value"], value, rtol=1e-9, err_msg=name)
print(f"All {len(metrics)} metrics are equal to nine digits.")
