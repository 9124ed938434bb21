"""The fixed tolerance that each model needs on CUDA: python -m benchmarks.accuracy.precision SUITE...

Each figure is the least t for which atol = rtol = t passes every output, beside the status under the shipped rules.
"""

import sys

from benchmarks.common import run

SETTINGS = {
    "FP32": ["-e", "cuda", "--tf32", "off"],
    "TF32": ["-e", "cuda", "--tf32", "on"],
    "FP16": ["-e", "cuda-fp16"],
}


def needed(result):
    if not result["outputs"] or any(check["tolerance_used"] is None for check in result["outputs"]):
        return f"{result['status']}: {result['message'][:300]}"
    assert all(check["atol"] == check["rtol"] for check in result["outputs"])
    weak = ", weak" if any(check["weak"] for check in result["outputs"]) else ""
    return f"{max(check['tolerance_used'] * check['atol'] for check in result['outputs']):.1e} {result['status']}{weak}"


if __name__ == "__main__":
    columns = [
        run(*sys.argv[1:], *flags, "--mode", "validate", "--calibrate", "off", "--jobs", 6)
        for flags in SETTINGS.values()
    ]
    print("| Model |", " | ".join(SETTINGS), "|")
    for row in zip(*columns, strict=True):
        print(f"| {row[0]['case']} |", " | ".join(map(needed, row)), "|")
