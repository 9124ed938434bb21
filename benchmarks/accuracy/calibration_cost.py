"""What calibration adds to a validation sweep, with a cold and a warm cache, and what --deep adds.

python -m benchmarks.accuracy.calibration_cost SUITE... [-e cpu] [--rounds 7]

A SUITE may be the onnx 1.17 wheel, as for benchmarks/runner/sweep.py. Whole processes are timed, in alternating rounds.
"""

import argparse
import statistics
import tempfile
from pathlib import Path

from benchmarks.common import COMMAND, seconds, verdicts
from benchmarks.runner.sweep import suites_in


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suites", nargs="+")
    parser.add_argument("-e", dest="target", default="cpu")
    parser.add_argument("--rounds", type=int, default=7)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        suites = [
            each
            for suite in arguments.suites
            for each in (suites_in(Path(suite), scratch) if suite.endswith(".whl") else [suite])
        ]
        flags = ["-e", arguments.target, "--mode", "validate", "--cache", scratch / "cache"]

        def sweep(mode, *more):
            return seconds([*COMMAND, *suites, *flags, "-o", scratch / mode, "--calibrate", mode, *more])[0]

        sweep("off")  # which fills the file system's cache
        cold, rounds = sweep("on"), [(sweep("off"), sweep("on")) for _ in range(arguments.rounds)]
        fixed, ratios = statistics.median(off for off, _ in rounds), sorted(on / off for off, on in rounds)
        off, on = verdicts(scratch / "off"), verdicts(scratch / "on")
        print(f"{len(off)} cases take {fixed:.2f} s with fixed tolerances")
        print(f"warm: {statistics.median(ratios):.2f} times that ({ratios[0]:.2f} to {ratios[-1]:.2f})")
        print(f"cold: {cold / fixed:.1f} times; warm with --deep: {sweep('on', '--deep') / fixed:.1f} times")
        deep = verdicts(scratch / "on")
        for key in (key for key in off if len({off[key], on[key], deep[key]}) > 1):
            print(f"{key[1]}: {off[key]} with fixed tolerances, {on[key]} calibrated, {deep[key]} with --deep")


if __name__ == "__main__":
    main()
