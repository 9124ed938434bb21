"""Inputs of a chosen batch size, for a sweep. The batch is the first axis of each input that leaves it free."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from modeltests.suites.data.data_sets import Signature
from modeltests.suites.data.values import dims_of


def batched_inputs(signature: Signature) -> list[str]:
    """Name the inputs whose first axis is free."""
    return [port.name for port in signature.inputs if (dims_of(port.type) or [0])[0] is None]


def with_batch(data_sets: Sequence[dict[str, Any]], names: Sequence[str], batch: int) -> dict[str, Any]:
    """Resize the first data set to a batch, taking rows in turn from all that are shaped like it, so they vary."""
    first = data_sets[0]
    alike = [each for each in data_sets if all(each[name].shape[1:] == first[name].shape[1:] for name in names)]
    rows = {name: np.concatenate([each[name] for each in alike]) for name in names}
    return first | {name: pool[np.arange(batch) % len(pool)] for name, pool in rows.items()}
