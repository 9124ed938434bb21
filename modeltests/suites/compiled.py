"""Compiled models, which ONNX Runtime made from an original: those in ORT format, and EPContext models."""

import re
from pathlib import Path

from modeltests.common.errors import CaseError
from modeltests.common.files import in_any_case
from modeltests.suites import model_file
from modeltests.suites.ort_format import is_ort

_ADDED = re.compile(r"((\.with_runtime_opt|\.basic|\.extended|\.all)*\.ort|(\.onnx)?_ctx\.onnx)$", re.IGNORECASE)


def form_of(model: Path) -> str:
    """Say in which way a model is compiled, to follow "it is". The text is empty for a plain ONNX model."""
    if is_ort(model):
        return "in ORT format"
    return "an EPContext model" if model_file.has_context(model) else ""


def original_name(path: str) -> str:
    """Take off what ONNX Runtime adds to the name of a model that it compiles: `net.ort` was `net.onnx`."""
    return _ADDED.sub(".onnx", path)


def original_beside(model: Path) -> Path | None:
    """Find a compiled model's original in its folder, by its name."""
    if (name := original_name(model.name)) == model.name or not form_of(model):
        return None
    original = in_any_case(model.with_name(name))
    return original if original.is_file() and not form_of(original) else None


def require_plain(model: Path, what: str, remedy: str = "Use its original") -> None:
    """Raise CaseError for a compiled model. `what` says what is done with it, as in "converted to FP16"."""
    if form := form_of(model):
        raise CaseError(f"{model} is {form}, so it cannot be {what}. {remedy}.")


def how_to_give_a_reference(model: Path) -> str:
    """Say what a compiled model needs, if the CPU cannot run it."""
    name = original_name(model.name)
    beside = f"put its original beside it as {name}, or name that" if name != model.name else "name its original"
    return f"Give it test data with outputs, or {beside} with original_path in a model list"
