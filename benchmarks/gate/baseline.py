"""How real runs of `run --baseline` end: for an unchanged build, a slower one, and one with a slow operator.

    python -m benchmarks.gate.baseline SUITE -k CASE -e cpu [--builds unchanged,slower,operator] [--busy] [--in-place]

Each repeat records a new baseline. With --busy, another process keeps a core busy during all but the baseline.
With --in-place, the baseline's build cannot be run again, as after an upgrade. Other flags go to `run`.
"""

import argparse
import json
import shutil
import subprocess
import sys
import tempfile
from collections import Counter, defaultdict
from contextlib import ExitStack
from pathlib import Path

from benchmarks.common import COMMAND, seconds
from tests.support.builds import SLOW_OPERATOR, SLOWER, build_with


def main():
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--builds", default="unchanged,slower")
    parser.add_argument("--slowdown", type=float, default=0.5)
    parser.add_argument("--operator", default="Softmax")
    parser.add_argument("--copies", type=int, default=100, help="of its input that the slow operator works on")
    parser.add_argument("--repeats", type=int, default=20)
    parser.add_argument("--busy", action="store_true")
    parser.add_argument("--in-place", action="store_true")
    given, flags = parser.parse_known_args()
    planted = {
        "unchanged": SLOWER.format(factor=1),
        "slower": SLOWER.format(factor=1 + given.slowdown),
        "operator": SLOW_OPERATOR.format(operator=given.operator, copies=given.copies),
    }
    ends = defaultdict(Counter)
    with tempfile.TemporaryDirectory() as name:
        home = Path(name)
        for _ in range(given.repeats):
            base = build_with(home / "base", planted["unchanged"])
            seconds([*COMMAND, *flags, "--python", base, "-o", home / "baseline"], codes=[0])
            if given.in_place:
                shutil.rmtree(base.parent)
            with ExitStack() as stack:
                if given.busy:
                    stack.callback(stack.enter_context(subprocess.Popen([sys.executable, "-c", "while 1: pass"])).kill)
                for build in given.builds.split(","):
                    python = build_with(home / build, planted[build])
                    line = [*COMMAND, *flags, "--python", python, "--baseline", home / "baseline", "-o", home / "new"]
                    took, done = seconds(line)
                    found = json.loads((home / "new/results.json").read_text())["baseline"]
                    ends[build][ending(found, done.returncode)] += 1
                    texts = (
                        each["text"] for each in found["changes"] + found["unchanged"] if each["kind"] == "latency"
                    )
                    print(f"{build}, {took:.0f} s: {'; '.join(texts)}", file=sys.stderr, flush=True)
    for build, counts in ends.items():
        print(f"{build}: {dict(counts)}")


def ending(found, code):
    if not code:
        return "undecided" if found["verdicts"]["undecided"] else "not worse"
    named = [each["profile"]["operators"][:1] for each in found["changes"] if each["profile"]]
    return "worse" + "".join(f", {each['operator']} named first" for first in named for each in first)


if __name__ == "__main__":
    main()
