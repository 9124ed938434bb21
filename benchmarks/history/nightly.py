"""The verdicts of `history` on seeded suites: unchanged for 40 nights, and then all slower.

    python -m benchmarks.history.nightly [--suites N]

A third of the noise's deviation is shared by the models of one night.
"""

import argparse
import tempfile
from collections import Counter

import numpy as np

from modeltests.history import posting
from modeltests.history.database import open_history
from modeltests.history.workflow import review
from tests.support.runs import result, run

STAGES = {"unchanged": range(40), "one night": range(40, 41), "three nights": range(41, 43)}


def outcomes(random, models, noise, slowdown):
    """Yield what happened at each stage: the exit code with --strict, and whether a mean had an open step."""
    with tempfile.TemporaryDirectory() as folder, open_history(db := f"{folder}/history.db", create=True) as engine:
        for stage, days in STAGES.items():
            runs = []
            for day in days:
                logs = random.normal(0, noise / 3) + random.normal(0, noise * (8 / 9) ** 0.5, models)
                values = np.exp(logs) * (1 if stage == "unchanged" else 1 + slowdown)
                runs.append(("zoo", run(*(result(f"m{n}", ms) for n, ms in enumerate(values.tolist())), day=day)))
            posting.post(engine, runs, posting.Origin())
            found = review(db, 0.02, None)
            yield stage, f"exit {found.verdict(strict=True).exit_code:d}"
            if any(shift.models and shift.state == "open" for each in found.shift_groups for shift in each.shifts):
                yield stage, "a step in the mean"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--suites", type=int, default=100)
    parser.add_argument("--models", type=int, default=42)
    parser.add_argument("--slowdown", type=float, default=0.07)
    given = parser.parse_args()
    for noise in (0.01, 0.04):
        random = np.random.default_rng(0)
        counts = Counter(
            each for _ in range(given.suites) for each in outcomes(random, given.models, noise, given.slowdown)
        )
        for stage in STAGES:
            print(f"{noise:.0%} noise, {stage}:", {what: n for (at, what), n in sorted(counts.items()) if at == stage})


if __name__ == "__main__":
    main()
