"""A large output is bounded from a sample of its errors, and from each draw's worst."""

import numpy as np
import pytest

from modeltests.accuracy.calibration import bounds, errors


def fitted(exact, draws):
    kept = errors.Errors(exact)
    for row in draws:
        kept.add(row)
    elements, own, _ = kept.side_by_side(None)
    return elements.size, bounds.fit(elements, own, 2.0**-19, 1e-30)


def test_a_sample_gives_the_bound_of_the_whole_and_misses_no_lone_large_error(monkeypatch):
    random = np.random.RandomState(0)
    exact = np.exp(random.normal(0, 3, 200_000)).astype(np.float32)
    draws = [exact * (1 + random.normal(0, 1e-4, exact.size).astype(np.float32)) for _ in range(4)]
    draws[2][123_456] *= 1.01
    _, whole = fitted(exact, draws)
    monkeypatch.setattr(errors, "SAMPLE", 5000)
    kept, sampled = fitted(exact, draws)
    assert kept < 5100 and sampled.largest == whole.largest and len(sampled.bands) == len(whole.bands) == 2
    assert sampled.bands[0].atol == pytest.approx(whole.bands[0].atol)
    assert all(bounds.excess(exact, row, sampled.bands).share < 0.5 for row in draws)
    assert bounds.excess(exact, exact * np.float32(1.05), sampled.bands).share > 1
