"""How a plugin's targets fare on sound models, and how well calibration predicts their error.

    python -m benchmarks.backends.plugins SUITE... --plugin PLUGIN -e webgpu,webgpu-fp16

All arguments go to `modeltests run`. The verdicts come from a run with the default settings, and the predictions from
one with `--calibrate on`, which calibrates FP32 too.
"""

import math
import statistics
import sys

from benchmarks.common import run


def real_over_predicted(result):
    rounding = [each["rounding"] for each in result["outputs"] if (each["rounding"] or {}).get("predicted_rms")]
    ratios = [each["rms_error"] / each["predicted_rms"] for each in rounding if each["rms_error"] is not None]
    return math.sqrt(statistics.fmean(ratio**2 for ratio in ratios)) if ratios else None


def main():
    arguments = [*sys.argv[1:], "--mode", "validate", "--diagnose-budget", 0]
    usual, calibrated, ratios = run(*arguments), run(*arguments, "--calibrate", "on"), {}
    print("| Model | Target | Status | Nodes on the plugin | Real over predicted RMS | Within the bound |")
    for result, measured in zip(usual, calibrated, strict=True):
        own = sum(count for provider, count in result["placement"].items() if provider != "CPUExecutionProvider")
        if (ratio := real_over_predicted(measured)) is not None:
            ratios.setdefault(result["target"], []).append(ratio)
        cells = [result["case"], result["target"], result["status"], f"{own} of {sum(result['placement'].values())}"]
        print("|", " | ".join([*cells, "-" if ratio is None else f"{ratio:.2g}", measured["status"]]), "|")
    for target, found in ratios.items():
        near = sum(1 / 2.5 <= ratio <= 2.5 for ratio in found)
        spread = f"from {min(found):.2g} to {max(found):.2g}, median {statistics.median(found):.2g}"
        print(f"{target}: real over predicted RMS error {spread}; within 2.5 times for {near} of {len(found)}")


if __name__ == "__main__":
    main()
