"""The options that each provider of a session is given. This does not load the runtime."""

from modeltests.backends.registry import provider_named
from modeltests.backends.session import SessionRequest
from modeltests.backends.session_settings import NO_FALLBACK
from modeltests.backends.targets import CPU


def providers_of(request: SessionRequest, onnxruntime: str) -> list[tuple[str, dict[str, str]]]:
    """List a session's providers, each with its options. A session that forbids the CPU as a fallback omits it."""
    first, *fallbacks = request.target.providers
    allowed = [name for name in fallbacks if name != CPU or request.session_settings.get(NO_FALLBACK) != "1"]
    return [(name, provider_options(name, request, onnxruntime)) for name in (first, *allowed)]


def provider_options(provider: str, request: SessionRequest, onnxruntime: str) -> dict[str, str]:
    """Give the options of one of a session's providers, under this version of ONNX Runtime."""
    options = provider_named(provider).session_options(request, onnxruntime)
    return options | request.options if provider == request.target.provider else options


def level_name(optimisation: str) -> str:
    """Name an optimisation level as GraphOptimizationLevel does."""
    return "ORT_DISABLE_ALL" if optimisation == "disable" else f"ORT_ENABLE_{optimisation.upper()}"
