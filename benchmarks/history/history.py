"""`post`, `history` and `dashboard` on a million stored results, beside the same on an empty history.

    python -m benchmarks.history.history [--db URL] [--site DIR]

It stores 500 runs of 2,000 results. The database must be empty.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from modeltests.history import posting
from modeltests.history.database import open_history
from tests.support.runs import result, run, stored

TARGETS = ("cpu", "cuda", "cuda-fp16", "tensorrt", "tensorrt-fp16")


def nightly(day, models):
    noise = iter(np.random.default_rng(day).normal(1, 0.01, models * len(TARGETS)).tolist())
    levels = [(1 + model % 37) * (1.05 if day >= 300 and model % 10 == 0 else 1) for model in range(models)]
    return run(
        *(result(f"model-{n}", level * next(noise), target) for n, level in enumerate(levels) for target in TARGETS),
        day=day,
    )


def measure(*arguments):
    started = time.perf_counter()
    process = subprocess.Popen([sys.executable, "-m", "modeltests", *map(str, arguments)], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    seconds, code = time.perf_counter() - started, os.waitstatus_to_exitcode(status)
    return f"{seconds:.2f} s, {usage.ru_maxrss / 1024:.0f} MB, exit {code}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--db")
    parser.add_argument("--site")
    parser.add_argument("--runs", type=int, default=500)
    parser.add_argument("--models", type=int, default=400)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        db = given.db or f"{name}/history.db"
        print("the first post:", measure("post", stored(Path(name, "zoo"), nightly(0, given.models)), "--db", db))
        with open_history(db) as engine:
            for day in range(1, given.runs):
                posting.post(
                    engine, [("zoo", nightly(day, given.models))], posting.Origin(url=f"https://ci.example.com/{day}")
                )
        print(f"with {given.runs * given.models * len(TARGETS):,} results stored")
        print("post:", measure("post", stored(Path(name, "zoo"), nightly(given.runs, given.models)), "--db", db))
        print("history:", measure("history", "--db", db))
        print("dashboard:", measure("dashboard", "-o", given.site or f"{name}/site", "--db", db))


if __name__ == "__main__":
    main()
