"""Seeded simulations of the gates, with the noise that was recorded on an H100 and on a shared CPU.

    python -m benchmarks.gate.gates [--pairs 1,42,294,2000] [--trials N] [--machine NAME]

A simulated run has a drift of its own, which is normal and as large as that of the recorded runs. Each timing adds
a recorded deviation of its model, with that timing's interval and load; the two sides never take the same one. A round
is a recorded one. The real `compare` judges the two runs, and so does the real gate of `run --baseline`, with the
baseline's build at hand.
"""

import argparse
import json
import math
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np

from modeltests.gate.baseline import BaselineGate
from modeltests.gate.comparison import compare_runs
from modeltests.gate.interleaved import decide
from modeltests.gate.rounds import Round
from modeltests.options.settings import Settings
from modeltests.results.records import GpuState, Latency, Result, Status, Timing
from modeltests.runner.steps.timing import disturbances
from tests.support.runs import run

TRIALS = {1: 2000, 42: 1000, 294: 200, 2000: 100}
MACHINES = [("h100", True), ("h100", False), ("shared-cpu", True)]  # and whether whole runs drift
SCENARIOS = {"unchanged": (1, 1), "one tenfold": (10, 1), "one doubled": (2, 1), "all 7% slower": (1, 1.07)}
MARKS = [  # what the tenfold slowdown is marked with, on either side or both
    {"others_cpu_share": 0.95},
    {"gpu": GpuState(None, [345, 1980], None, ["heat"], 7)},
    {"unstable": ["a reason that no figure shows"]},
    {"samples": 2, "margin": 0.9},
    {},
]


class Machine:
    def __init__(self, name, drifts, random):
        noise = json.loads(Path(__file__).with_name("noise").joinpath(f"{name}.json").read_text())
        self.on_gpu, self.random = name == "h100", random
        self.medians, self.margins, self.loads = np.moveaxis(np.array(list(noise["timings"].values())), 2, 0)
        logs = np.log(self.medians) - np.log(self.medians).mean(axis=1, keepdims=True)
        models = len(logs)
        self.deviations = (logs - logs.mean(axis=0)) * math.sqrt(models / (models - 1))
        own = self.deviations.var(axis=1, ddof=1).mean()
        self.spread = math.sqrt(own)
        self.drift = drifts * math.sqrt(max(0, logs.mean(axis=0).var(ddof=1) - own / models))
        self.rounds = [np.log(ratios) for ratios in noise["rounds"].values()]

    def run(self, models, picks, slowdowns, marks):
        drift, results = self.random.normal(0, self.drift), []
        for number, (model, pick) in enumerate(zip(models, picks, strict=True)):
            ms = slowdowns[number] * math.exp(drift + self.deviations[model, pick])
            facts = {"margin": self.margins[model, pick] / self.medians[model, pick]}
            facts |= {"others_cpu_share": self.loads[model, pick]} | (marks if number == 0 else {})
            results.append(Result("zoo", str(number), "t", {}, "", "", Status.PASS, timing=self.timing(ms, **facts)))
        return run(*results)

    def timing(self, ms, margin, samples=1000, unstable=(), **facts):
        latency = Latency(ms, ms, ms, ms, samples, ms, 0, ms * (1 - margin), ms * (1 + margin))
        facts = {"gpu": GpuState(None, None, None, [], 0) if self.on_gpu else None} | facts
        timing = Timing(1, 1, latency, virtual_cpu=not self.on_gpu, **facts)
        return replace(timing, unstable=[*disturbances(timing, on_gpu=self.on_gpu), *unstable])

    def play(self, model, slowdown):
        """A build against itself has no slower side, so a recorded round counts either way round."""
        recorded = self.rounds[model % len(self.rounds)]
        logs = self.random.choice(recorded, 32) * self.random.choice([-1, 1], 32)
        return (Round(slowdown * math.exp(log), []) for log in logs.tolist())


class SimulatedGate(BaselineGate):
    """Only the measuring is simulated."""

    def __init__(self, base, play):
        super().__init__(base, Settings(), {}, lambda _: None)
        self.play = play

    def _again(self, old, now, *_):
        rounds = self.play(int(now.result.case))
        return decide(rounds, self._settings.max_rounds, self._min_effect, self._comparisons)[0]


def trial(machine, pairs, one, every):
    """Say whether each gate failed. Where one pair is slowed, that pair itself must be found worse."""
    models, slowdowns = machine.random.integers(len(machine.medians), size=pairs), [one * every] + [every] * (pairs - 1)
    marks = [MARKS[machine.random.integers(len(MARKS))] if one == 10 else {} for _ in range(2)]
    picks = np.argsort(machine.random.random((machine.medians.shape[1], pairs)), axis=0)
    base, new = machine.run(models, picks[0], [1] * pairs, marks[0]), machine.run(models, picks[1], slowdowns, marks[1])
    gate = SimulatedGate(base, lambda number: machine.play(models[number], slowdowns[number]))
    files = dict.fromkeys(
        (each.key for each in new.results), SimpleNamespace(case=SimpleNamespace(model=Path(__file__)))
    )
    return [
        any(change.effect == "worse" and (one == 1 or change.case == "0") for change in found.changes)
        for found in (compare_runs(base, new, str), gate.finish(new, files, []))
    ]


def cell(job):
    name, drifts, pairs, trials, title = job
    machine = Machine(name, drifts, np.random.default_rng([pairs, list(SCENARIOS).index(title)]))
    shares = np.mean([trial(machine, pairs, *SCENARIOS[title]) for _ in range(trials)], axis=0)
    return f"{title} {shares[0]:.1%} / {shares[1]:.1%}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pairs", default="1,42,294,2000")
    parser.add_argument("--trials", type=int)
    parser.add_argument("--machine", choices=["h100", "shared-cpu"])
    given = parser.parse_args()
    machines = [kind for kind in MACHINES if given.machine in (None, kind[0])]
    sizes = [(pairs, given.trials or TRIALS.get(pairs, 100)) for pairs in map(int, given.pairs.split(","))]
    print("Share of suites that fail: compare / run --baseline")
    with ProcessPoolExecutor() as pool:
        cells = {
            (*kind, *size): pool.map(cell, [(*kind, *size, title) for title in SCENARIOS])
            for kind in machines
            for size in sizes
        }
        for kind in machines:
            machine = Machine(*kind, None)
            print(f"{kind[0]}: timings deviate by {machine.spread:.1%}, and whole runs by {machine.drift:.1%}")
            for pairs, trials in sizes:
                print(f"  {pairs} pairs, {trials} trials: {'; '.join(cells[(*kind, pairs, trials)])}", flush=True)


if __name__ == "__main__":
    main()
