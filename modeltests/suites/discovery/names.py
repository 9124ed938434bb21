"""What a model's path says about it: the name that people know it by, and whose variant it is."""

import re
from collections.abc import Iterable
from pathlib import Path

from modeltests.suites.compiled import original_name

_HALF = r"b?fp?16|b?float16|half|q4f16"
_SAME_PRECISION = r"fp?32|float32|opt|optimi[sz]ed|o[1-3]|sim|simplified|slim|folded"
_VARIANT = re.compile(
    rf"{_HALF}|{_SAME_PRECISION}|o4|q?u?int[48]|q[48]|bnb4|quant|quanti[sz]ed|qdq|avx2|avx512|vnni|arm64"
)


def are_variants(paths: Iterable[str]) -> bool:
    """Say whether models' paths differ only in words such as `fp16` or `quantized`, or by being compiled."""
    return len({tuple(word for word in _words(path) if not _VARIANT.fullmatch(word)) for path in paths}) == 1


def precision_words(path: str, paths: Iterable[str]) -> set[str]:
    """Find the words by which one variant says that it has less precision than some of the others."""
    common = set.intersection(*(set(_words(each)) for each in paths))
    return {word for word in _words(path) if word not in common and not re.fullmatch(_SAME_PRECISION, word)}


def mean_16_bits(words: Iterable[str]) -> bool:
    """Say whether one of these words stands for 16-bit floats."""
    return any(re.fullmatch(_HALF, word) for word in words)


def model_name(folder: Path) -> str:
    """Name the model in a folder, passing over the `onnx` and the snapshot's hash of Hugging Face's layouts."""
    if folder.name.lower() == "onnx" and folder.parent.name:
        folder = folder.parent
    if folder.parent.name == "snapshots" and folder.parents[1].name.startswith("models--"):
        return folder.parents[1].name.removeprefix("models--").replace("--", "/")
    return folder.name


def _words(path: str) -> list[str]:
    return re.findall(r"[^\W_]+", original_name(path).lower())
