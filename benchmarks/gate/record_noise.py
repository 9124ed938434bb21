"""Record a machine's timing noise, for `benchmarks.gate.gates` to draw from.

    python -m benchmarks.gate.record_noise FILE TARGET --results DIR... --rounds SUITE...

Each result folder is one run of the same suite on the same build. `--rounds` times that build against itself in
interleaved rounds. What is not given stays as it is in the file.
"""

import argparse
import json
from pathlib import Path

from modeltests.backends.registry import find_target
from modeltests.gate.interleaved import Contender, timed_round
from modeltests.options.settings import Settings
from modeltests.results.folder import ResultFolder
from modeltests.runner.chosen_pairs import open_chosen_pairs


def timings(folders, target):
    """For each model, a row for each run: the median, half of its interval, and the share of other work."""
    rows = {}
    for folder in folders:
        for result in (each for each in ResultFolder(folder).read().results if each.target == target):
            latency, load = result.timing.latency_ms, result.timing.others_cpu_share or 0
            row = latency.median, (latency.median_high - latency.median_low) / 2, load
            rows.setdefault(result.case, []).append([float(f"{figure:.4g}") for figure in row])
    return rows


def rounds(suites, target, count):
    settings, ratios = Settings(targets=[find_target(target)]), {}
    with open_chosen_pairs(suites, settings) as runner:
        for pair in runner.pairs():
            with runner.open(pair) as session, session.reference() as reference:
                sides = [Contender(runner.pool, pair)] * 2
                ratios[pair.case.id] = [
                    round(timed_round(sides, reference, settings, n).ratio, 4) for n in range(count)
                ]
    return ratios


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path)
    parser.add_argument("target")
    parser.add_argument("--results", nargs="+", type=Path)
    parser.add_argument("--rounds", nargs="+")
    parser.add_argument("--count", type=int, default=10)
    given = parser.parse_args()
    noise = json.loads(given.file.read_text()) if given.file.exists() else {}
    noise |= {"timings": timings(given.results, given.target)} if given.results else {}
    noise |= {"rounds": rounds(given.rounds, given.target, given.count)} if given.rounds else {}
    given.file.write_text(json.dumps(noise, separators=(",", ":")).replace('],"', '],\n"') + "\n")


if __name__ == "__main__":
    main()
