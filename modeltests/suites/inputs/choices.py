"""All that decides the draws of a case, apart from its model."""

import json
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from modeltests.suites.case import InputHint

_KEYS = ("image_size", "max_source_positions", "vocab_size")


@dataclass(frozen=True)
class Choices:
    """What the user, and the files near a model, say about its inputs."""

    hints: dict[str, InputHint] = field(default_factory=dict)
    dims: dict[str, int] = field(default_factory=dict)
    config: dict[str, int] = field(default_factory=dict)
    deep: bool = False
    resize: bool = True  # not for a provider that builds an engine for the shapes that it is shown
    state: dict[str, str] | None = None  # as in a `Case`


def read_config(model: Path, keys: tuple[str, ...] = _KEYS) -> dict[str, int]:
    """Read the sizes in Hugging Face's config.json, beside a model or above its folder `onnx`. Any other gives none."""
    levels = 2 if model.parent.name == "onnx" else 1
    for folder in model.parents[:levels]:
        with suppress(OSError, ValueError, TypeError, AttributeError):
            config = json.loads((folder / "config.json").read_bytes())
            config |= config.get("vision_config") or {}
            return {key: config[key] for key in keys if type(config.get(key)) is int and config[key] > 0}
    return {}
