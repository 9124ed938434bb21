"""How `run_perf_docker.sh --baseline` ends for the baseline's own image, an image that is no slower, and a slowed one.

    sudo python3 .ci/with_docker.py .venv/bin/python -m benchmarks.docker.docker_baseline WHEEL SUITE [FLAG...]

WHEEL is a release of ONNX Runtime for the base image's Python. The flags go to `run_perf_docker.sh`.
"""

import os
import sys
import tempfile
from pathlib import Path

from benchmarks.common import seconds
from tests.support.builds import slower_wheel
from tests.support.command import ROOT


def main(wheel, suite, *flags):
    with tempfile.TemporaryDirectory() as name:
        home, base = Path(name), ["--base-image", os.environ["MODELTESTS_TEST_BASE_IMAGE"]]
        for image, factor in {"base": 1, "no-slower": 1.0, "slowed": 1.5}.items():
            planted = slower_wheel(Path(wheel), home / image, factor)
            seconds(
                [ROOT / "scripts/build_image.sh", "-p", "Dockerfile.cpu", "--wheel", planted, "-i", image, *base], [0]
            )
        line = [ROOT / "run_perf_docker.sh", "-m", suite, "-p", home, "--artifacts", home / "artifacts", *flags]
        seconds([*line, "-d", "base", "-o", "baseline"], [0])
        for image in ("base", "no-slower", "slowed"):
            took, done = seconds([*line, "-d", image, "-o", "new", "--baseline", home / "result/baseline"])
            print(done.stdout, file=sys.stderr)
            print(f"{image}: exit {done.returncode} after {took:.0f} s: {done.stdout.splitlines()[-1]}", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
