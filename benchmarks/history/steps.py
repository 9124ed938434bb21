"""Step detection on seeded series with 1% noise, beside asv's on the same data. Only that needs asv."""

import argparse

import numpy as np

from modeltests.history.steps import find_steps


def noise(random, kind, length):
    values = random.normal(0, 0.01, length)
    if "correlated" in kind:  # each point keeps half of the one before, and the deviation stays 1%
        for index in range(1, length):
            values[index] = 0.5 * values[index - 1] + 0.75**0.5 * values[index]
    if "spiky" in kind:
        values += (random.random(length) < 0.05) * random.uniform(0.05, 0.4, length)
    return 10 * (1 + values)


def ours(values):
    return [step.index for step in find_steps(values)]


def theirs(values):
    from asv.step_detect import detect_regressions, detect_steps

    steps = detect_steps(values.tolist())
    regressions = detect_regressions(steps, threshold=0.02)[2] or []
    return [regression[1] for regression in regressions]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--series", type=int, default=1000)
    parser.add_argument("--length", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--without-asv", action="store_true")
    given = parser.parse_args()
    print(f"{given.series} series of {given.length}: false alarms, and 3% steps found within two commits")
    for kind in ("plain", "correlated", "spiky", "spiky and correlated"):
        random = np.random.default_rng(given.seed)
        flat = [noise(random, kind, given.length) for _ in range(given.series)]
        places = random.integers(given.length // 5, given.length * 4 // 5, given.series)
        stepped = [noise(random, kind, given.length) * (1 + 0.03 * (np.arange(given.length) >= at)) for at in places]
        for name, detect in [("modeltests", ours), ("asv", theirs)][: 2 - given.without_asv]:
            alarms = np.mean([bool(detect(values)) for values in flat])
            found = np.mean(
                [any(abs(n - at) <= 2 for n in detect(values)) for values, at in zip(stepped, places, strict=True)]
            )
            print(f"{kind:21} {name:11} {alarms:6.1%} {found:7.1%}")


if __name__ == "__main__":
    main()
