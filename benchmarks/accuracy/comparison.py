"""The time and memory of comparing a 1 GB output, beside numpy.allclose on the same two tensors."""

import time
import tracemalloc

import numpy as np

from modeltests.accuracy.comparing.outputs import check_outputs
from modeltests.results.tolerances import Override, Tolerances


def measure(call):
    seconds = []
    for _ in range(3):
        started = time.perf_counter()
        call()
        seconds.append(time.perf_counter() - started)
    tracemalloc.start()
    call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return min(seconds), peak


def main():
    random = np.random.default_rng(0)
    expected = random.standard_normal((2**18, 2**10), np.float32)
    noise = random.standard_normal(expected.shape, np.float32)
    print("method       output   time / allclose's   memory / the two tensors'")
    for method, what, scale in (
        ("elementwise", "right", 1e-5),
        ("elementwise", "wrong", 1e-1),
        ("outliers", "right", 1e-5),
        ("cosine", "right", 1e-5),
        ("top-k", "right", 1e-5),
    ):
        actual = expected + np.float32(scale) * noise
        rules = Tolerances((Override({"compare": method}),))
        theirs, _ = measure(lambda actual=actual: np.allclose(actual, expected, 1e-3, 1e-3))
        ours, peak = measure(
            lambda actual=actual, rules=rules: check_outputs("", {"y": expected}, {"y": actual}, rules)
        )
        print(f"{method:12} {what:8} {ours / theirs:<19.2f} {1 + peak / (2 * expected.nbytes):.3f}   ({ours:.2f} s)")


if __name__ == "__main__":
    main()
