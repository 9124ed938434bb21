"""How often `qualify` raises an alarm on a build against itself, and on one with a planted slowdown.

    python -m benchmarks.gate.qualify SUITE -k CASE -e cpu --slowdown 0.10 [--repeats 20] [--at-once 1]

Other flags go to `qualify`.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tests.support.builds import SLOWER, build_with


def main():
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--slowdown", type=float, required=True)
    parser.add_argument("--repeats", type=int, default=20)
    parser.add_argument("--at-once", type=int, default=1)
    given, flags = parser.parse_known_args()
    with tempfile.TemporaryDirectory() as name, ThreadPoolExecutor(given.at_once) as threads:
        home = Path(name)
        builds = {
            share: build_with(home / str(share), SLOWER.format(factor=1 + share)) for share in (0, given.slowdown)
        }

        def once(job):
            share, number = job
            sides = ["--base", builds[0], "--new", builds[share], "-o", home / f"{share}-{number}", "--json"]
            done = subprocess.run(
                [sys.executable, "-m", "modeltests", "qualify", *flags, *sides], capture_output=True, text=True
            )
            print(f"{share:.0%}", done.stderr.splitlines()[-1], file=sys.stderr, flush=True)
            return share, next((change["effect"] for change in json.loads(done.stdout)["changes"]), "unchanged")

        outcomes = list(threads.map(once, [(share, number) for number in range(given.repeats) for share in builds]))
    for share in builds:
        print(f"a slowdown of {share:.0%}: {dict(Counter(effect for planted, effect in outcomes if planted == share))}")


if __name__ == "__main__":
    main()
