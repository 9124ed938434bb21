"""The caller's half of `modeltests.qualify`. Its samples and its metrics stay in its process, and are asked for."""

import math
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from copy import deepcopy
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import Any, cast

import numpy as np

from modeltests.api.child import ask, in_child
from modeltests.api.jobs import qualify_job, runtime_folder
from modeltests.common.errors import UserError
from modeltests.common.files import absolute
from modeltests.model_pair.options import OwnMetrics, QualifyRequest
from modeltests.model_pair.records import ModelQualification
from modeltests.model_pair.samples.batches import common_length
from modeltests.options.settings import Settings

OwnMetric = Callable[[dict[str, Any], dict[str, Any], dict[str, Any]], Any]


def qualify_in_child(
    request: QualifyRequest, samples: object, metrics: Mapping[str, OwnMetric], settings: Settings
) -> ModelQualification:
    """Compare two sides in a child process. Whatever the samples or a metric raise is raised here."""
    if not isinstance(metrics, Mapping) or not all(map(callable, metrics.values())):
        raise UserError("metrics: expected a dict of functions by name, each of which takes (base, new, sample).")
    path = absolute(os.fspath(samples)) if isinstance(samples, str | os.PathLike) else None
    stream = _one_by_one(samples)
    source = path if path or samples is None else partial(ask, "samples")
    request = replace(request, samples=source, own=OwnMetrics(list(metrics), partial(ask, "metrics")))
    work = partial(qualify_job, request, settings, runtime_folder())
    return in_child(work, {"samples": lambda most: list(islice(stream, most)), "metrics": partial(_scores, metrics)})


def _one_by_one(samples: object) -> Iterator[dict[str, Any]]:
    """Yield a copy of each sample, since a loader may use one buffer for all. A dict holds arrays, as an .npz does."""
    if isinstance(samples, Mapping):
        arrays = {key: np.asarray(value) for key, value in samples.items()}
        count = common_length({key: value.shape for key, value in arrays.items()}, "samples")
        samples = ({key: value[index, ...] for key, value in arrays.items()} for index in range(count))
    try:
        stream = iter(cast(Iterable[object], samples))
    except TypeError:
        raise UserError(f"samples: expected a path or an iterable of dicts, not {type(samples).__name__}.") from None
    for each in stream:
        if not isinstance(each, Mapping):
            raise UserError(f"samples: expected a dict of values by name for each, not {type(each).__name__}.")
        yield {str(key): _plain(value) for key, value in each.items()}


def _plain(value: object) -> object:
    """Copy a value into types that any process knows. Anything else becomes None, which no input takes."""
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    if hasattr(value, "__array__"):
        return array.copy() if (array := np.asarray(value)).dtype.kind != "O" else _plain(array.tolist())
    return value if type(value) in (bool, int, float, str, bytes) else None


def _scores(metrics: Mapping[str, OwnMetric], compared: list[tuple[Any, ...]]) -> list[list[float]]:
    return [[_score(name, metric, *each) for each in deepcopy(compared)] for name, metric in metrics.items()]


def _score(name: str, metric: OwnMetric, sample: str, *arguments: dict[str, Any]) -> float:
    value = metric(*arguments)
    array = np.asarray(value)
    if array.size != 1 or array.dtype.kind not in "biuf" or not math.isfinite(array.item()):
        raise UserError(f"the metric '{name}' gave {value!r:.60} for {sample}. Return one finite number, or a bool.")
    return float(array.item())
