"""The CPU time of judging 20 series that drift, for 200 runs and for 2,000. The command's start is left out.

    python -m benchmarks.history.drift

Each timing keeps 0.95 of the last one's distance from the level, and adds 1% of noise.
"""

import sys
import tempfile
import time

import numpy as np

from modeltests.history import posting
from modeltests.history.database import open_history
from modeltests.history.text import render_review
from modeltests.history.workflow import review
from tests.support.runs import result, run

SERIES, MOST_RATIO = 20, 15


def drifting(days):
    random, logs = np.random.default_rng(0), np.zeros(SERIES)
    for day in range(days):
        logs = 0.95 * logs + random.normal(0, 0.01, SERIES)
        yield "zoo", run(*(result(f"m{n}", ms) for n, ms in enumerate((10 * np.exp(logs)).tolist())), day=day)


def judging_time(db):
    started = time.process_time()
    found = review(db, 0.02, None)
    render_review(found, found.verdict())
    return time.process_time() - started


def main():
    runs, seconds = list(drifting(2000)), []
    with tempfile.TemporaryDirectory() as folder, open_history(db := f"{folder}/history.db", create=True) as engine:
        for start, end in ((0, 200), (200, 2000)):
            posting.post(engine, runs[start:end], posting.Origin())
            seconds.append(min(judging_time(db) for _ in range(2)))
            print(f"{end} runs: {seconds[-1]:.2f} s")
    ratio = seconds[1] / seconds[0]
    print(f"ten times the runs take {ratio:.1f} times as long")
    if ratio > MOST_RATIO:
        sys.exit(f"that is more than {MOST_RATIO} times")


if __name__ == "__main__":
    main()
