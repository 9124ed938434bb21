"""Open a session of ONNX Runtime's provider, and mend what it refuses in a graph that it splits into pieces."""

import shutil
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from modeltests.backends.failures import lacks_a_shape
from modeltests.backends.provider import DataSets, T
from modeltests.backends.session import ENGINES, ProfilesIncomplete, SessionRequest
from modeltests.backends.tensorrt import profiles

_NO_PROFILES = "no-derived-profiles"  # a file beside the engines, so that a later session does not discard them
_INFERRED = "with-shapes"
OWN_PROFILES = "the graph is split, or has an input that holds a shape, so the provider makes its own shape profiles"
INFERRED_SHAPES = "the graph is split at a tensor that has no shape, so a copy with inferred shapes was run"
ALWAYS_REBUILT = "a piece of the graph lacks an input that the profiles name, so each session builds it again"


def open_mended(
    request: SessionRequest, data_sets: Callable[[], DataSets], open_session: Callable[[SessionRequest], T]
) -> tuple[T, SessionRequest, list[str]]:
    """Open a fitted request. Return the session, the request that opened it, and any warnings.

    A profile that the user gave is never dropped, so its refusal is raised.
    """
    engines, cache = request.scratch / ENGINES, request.timing_cache
    timings = cache.read_bytes() if cache and cache.exists() else None
    warnings: list[str] = []
    while True:
        derived = bool(request.profiles) and request.options.keys().isdisjoint(profiles.keys_of(request.target))
        if derived and (engines / _NO_PROFILES).exists():
            request, derived, warnings = replace(request, profiles=[]), False, [*warnings, OWN_PROFILES]
        try:
            session = open_session(request)
        except Exception as error:
            if lacks_a_shape(error) and INFERRED_SHAPES not in warnings:  # it is raised before anything is built
                request, warnings = _with_shapes(request, data_sets()), [*warnings, INFERRED_SHAPES]
                continue
            if not (derived and isinstance(error, ProfilesIncomplete)):
                raise
        else:
            if _would_be_reused(request):
                return session, request, warnings
            if not derived:
                return session, request, [*warnings, ALWAYS_REBUILT]
            del session  # it holds the GPU's memory
        # Start from nothing: the provider would load the pieces that it has built, whatever their profile.
        shutil.rmtree(engines, ignore_errors=True)
        engines.mkdir()
        (engines / _NO_PROFILES).touch()
        # Put the timing cache back too, or the start that is reported would be a warm one.
        if cache and timings is not None:
            cache.write_bytes(timings)
        elif cache:
            cache.unlink(missing_ok=True)


def engine_files(request: SessionRequest) -> dict[Path, int]:
    """List the engines in a request's folder, each with the time at which it was written."""
    return {path: path.stat().st_mtime_ns for path in (request.scratch / ENGINES).glob("*.engine")}


def _would_be_reused(request: SessionRequest) -> bool:
    """Say whether the next session would load these engines. Each piece's profile must name every input of ours."""
    if not request.profiles:
        return True
    stored = (request.scratch / ENGINES).glob("*.profile")
    return all(_names_in(path) == set(request.profiles[0]) for path in stored)


def _names_in(profile: Path) -> set[str]:
    from flatbuffers import flexbuffers  # type: ignore[import-untyped]  # ONNX Runtime brings it

    return set(flexbuffers.GetRoot(profile.read_bytes()).AsMap.Keys.Value)


def _with_shapes(request: SessionRequest, data_sets: DataSets) -> SessionRequest:
    from modeltests.backends.ort.inferred_shapes import write_with_shapes

    copy = request.scratch / _INFERRED / request.model.name
    write_with_shapes(request.model, copy, (inputs for _, inputs in data_sets))
    return replace(request, model=copy)
