"""Kill runs at random moments, with SIGKILL, SIGTERM or SIGINT, and resume each.

python -m benchmarks.runner.kills [ROUNDS]

Each must end with the verdicts, the exit code and the files of an unbroken run, and leave no process or scratch file.
"""

import sys
import tempfile
from pathlib import Path

import benchmarks.common  # noqa: F401
from tests.support.command import Command
from tests.support.kills import kill_and_resume, write_suite

CASES = 160

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        arguments = ["run", write_suite(Path(name, "suite"), CASES), "-e", "cpu", "--mode", "validate"]
        rounds = list(kill_and_resume(Command(Path(name, "home")), arguments, int([*sys.argv, 100][1]), seed=1))
    for problem in (problem for _, wrong in rounds for problem in wrong):
        print(problem)
    kept = [count for count, _ in rounds]
    early, late = kept.count(0), kept.count(CASES)
    print(f"killed before the first result: {early}; midway: {len(kept) - early - late}; after the last: {late}")
    print(f"{sum(not wrong for _, wrong in rounds)} of {len(rounds)} ended as an unbroken run does")
    sys.exit(any(wrong for _, wrong in rounds))
