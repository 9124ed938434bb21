"""Time and the parent's memory from 1,000 to 10,000 cases, resuming a finished run, and the time to show --help.

python -m benchmarks.history.growth
"""

import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.common import seconds, verdicts
from tests.support import models

SIZES = (1000, 3000, 10000)
# The command itself, which then prints its own peak memory. Its workers are other processes.
MEASURED = """
import sys
from modeltests.backends.usage import peak_memory_mib
from modeltests.cli.main import main
code = main(sys.argv[1:])
print(peak_memory_mib())
sys.exit(code)
"""


def measure(*arguments):
    taken, done = seconds([sys.executable, "-c", MEASURED, "run", *arguments, "-e", "cpu", "--mode", "validate"])
    return taken, float(done.stdout.split()[-1])


def start_up():
    commands = [sys.executable, "-c", "import argparse"], [Path(sys.executable).with_name("modeltests"), "--help"]
    rounds = [[seconds(command)[0] for command in commands] for _ in range(31)]
    bare, ours = map(statistics.median, zip(*rounds, strict=True))
    print(f"--help: {1000 * ours:.0f} ms, {ours / bare:.2f} times an interpreter that imports argparse")


def main():
    start_up()
    with tempfile.TemporaryDirectory() as name:
        suite, result, written = Path(name, "suite"), Path(name, "result"), 0
        print(" cases  seconds  ms a case   MiB   resumed: seconds   MiB")
        for size in SIZES:
            for number in range(written, written := size):
                models.off_by(suite / f"case-{number}", 0 if number % 100 else 1)  # one in a hundred fails
            subprocess.run(["sync"], check=True)
            taken, memory = measure(suite, "-o", result)
            first = verdicts(result)
            again, memory_again = measure(suite, "-o", result, "--resume")
            if len(first) != size or verdicts(result) != first:
                sys.exit("the resumed run has other verdicts")
            print(f"{size:6} {taken:8.2f} {1000 * taken / size:10.2f} {memory:5.0f} {again:18.2f} {memory_again:5.0f}")


if __name__ == "__main__":
    main()
