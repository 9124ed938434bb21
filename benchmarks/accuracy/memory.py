"""The peak memory of a whole command on one large output, as a multiple of that output's size.

python -m benchmarks.accuracy.memory [MEGABYTES]
"""

import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil

from benchmarks.common import COMMAND, results
from tests.support.models import write_case

MODEL = "g (float[n,1] a, float[1,1000] b) => (float[n,1000] y) { y = Mul(a, b) }"


def peak(*arguments):
    """The most that the command's processes held together, with shared pages counted once."""
    process, most = psutil.Popen([*COMMAND, *map(str, arguments)], stdout=subprocess.DEVNULL), 0
    while process.poll() is None:
        with suppress(psutil.Error):
            most = max(most, sum(each.memory_full_info().pss for each in [process, *process.children(recursive=True)]))
        time.sleep(0.01)
    return most


def main(megabytes=100):
    random = np.random.RandomState(0)
    a, b = (random.standard_normal(shape).astype(np.float32) for shape in ((int(megabytes) * 250, 1), (1, 1000)))
    for what, factor, flags in (("pass", 1, []), ("mismatch", 1.01, []), ("calibration", 1, ["--calibrate", "on"])):
        with tempfile.TemporaryDirectory() as name:
            case = write_case(Path(name, "case"), MODEL, ([a, b], [a * b * np.float32(factor)]))
            most = peak(case, "-e", "cpu", "--mode", "validate", "-o", Path(name, "out"), "--cache", name, *flags)
            (result,) = results(Path(name, "out"))
        print(f"{what}: {most / 1e6:.0f} MB, {most / 1e6 / int(megabytes):.1f} times the output ({result['status']})")


if __name__ == "__main__":
    main(*sys.argv[1:])
