"""The one way in which a worker opens a case's model on its target."""

import time
from collections.abc import Callable
from typing import NamedTuple, TypeVar

from modeltests.backends.provider import DataSets
from modeltests.backends.registry import load_backend, provider_of
from modeltests.backends.session import Session, SessionRequest
from modeltests.suites.compiled import require_plain
from modeltests.suites.data.data_sets import DataSet, Signature

T = TypeVar("T")


class Opened(NamedTuple):
    """A session, and what it took to open it."""

    session: Session
    request: SessionRequest  # as the provider fitted it, so that it opens the same session again
    warnings: list[str]
    creation_ms: float  # of the attempt that worked


def open_for(
    request: SessionRequest, signature: Signature, data_sets: Callable[[], DataSets], *, trace: bool = False
) -> Opened:
    """Open a session that suits the inputs which `data_sets` yields. Most providers never ask for them."""
    if not provider_of(request.target).uses_onnxruntime:
        require_plain(request.model, "run without ONNX Runtime", "Skip it on this target with a rule")
    backend = load_backend(request.target, request.plugin)
    (session, creation_ms), request, warnings = provider_of(request.target).open_fitted(
        request, signature, data_sets, lambda fitted: timed(lambda: backend.open_session(fitted, trace=trace))
    )
    return Opened(session, request, warnings, creation_ms)


def timed(call: Callable[[], T]) -> tuple[T, float]:
    """Return what the call gives, and the milliseconds that it took."""
    started = time.perf_counter()
    return call(), 1000 * (time.perf_counter() - started)


def inputs_of(data_sets: list[DataSet]) -> Callable[[], DataSets]:
    """Give stored data sets as `open_for` takes them."""
    return lambda: ((data.name, data.inputs()) for data in data_sets)
