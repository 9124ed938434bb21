"""Read what the files beside a decoder say about it."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from modeltests.common.errors import CaseError
from modeltests.suites.inputs.choices import read_config

_CONTEXTS = ("max_target_positions", "max_position_embeddings", "n_positions")
_CACHES = {
    "past_key_names": "present_key_names",
    "past_value_names": "present_value_names",
    "past_names": "present_names",
}
_MOST_LAYERS = 10_000
_KINDS: dict[type, str] = {int: "a whole number", bool: "true or false", dict: "an object in { }"}


@dataclass(frozen=True)
class Config:
    """The facts in genai_config.json, or else in Hugging Face's config.json."""

    context: int | None = None
    vocabulary: int | None = None
    head_size: int | None = None
    may_share: bool = True
    pairs: tuple[tuple[str, str], ...] = ()  # each cache's input and output
    usual_names: tuple[tuple[str, str], ...] = ()  # a port's own name, and the usual one


def config_of(model: Path) -> Config:
    """Read the configuration beside a model. Raises CaseError for a broken genai_config.json."""
    path = model.with_name("genai_config.json")
    if not path.is_file():
        sizes = read_config(model, (*_CONTEXTS, "vocab_size"))
        return Config(next((sizes[key] for key in _CONTEXTS if key in sizes), None), sizes.get("vocab_size"))
    try:
        return _genai(json.loads(path.read_bytes()))
    except (OSError, ValueError, RecursionError) as error:
        raise CaseError(f"{path}: cannot be read: {error}. Mend it, or build the model again.") from error


def _genai(top: Any) -> Config:
    inputs, outputs = (_at(top, f"model.decoder.{side}", dict) or {} for side in ("inputs", "outputs"))
    layers = min(_at(top, "model.decoder.num_hidden_layers", int) or 0, _MOST_LAYERS)
    names = {key: name for key, name in (inputs | outputs).items() if isinstance(name, str)}
    pairs = [
        (names[past].replace("%d", str(layer)), names[present].replace("%d", str(layer)))
        for past, present in _CACHES.items()
        if past in names and present in names
        for layer in range(layers)
    ]
    return Config(
        _at(top, "model.context_length", int),
        _at(top, "model.vocab_size", int),
        _at(top, "model.decoder.head_size", int),
        _at(top, "search.past_present_share_buffer", bool) is not False,
        tuple(pairs),
        tuple((name, key) for key, name in names.items()),
    )


def _at(value: Any, place: str, kind: type) -> Any:
    """Give the value at a dotted place, or None if there is none. Raises ValueError for one of another kind."""
    for key in place.split("."):
        if not isinstance(value, dict):
            raise ValueError(f"'{key}' must be inside an object in {{ }}")
        if (value := value.get(key)) is None:
            return None
    if type(value) is not kind or (isinstance(value, int) and value < 0):
        wanted = _KINDS[kind]
        raise ValueError(f"{place} must be {wanted}, and is {json.dumps(value)[:80]}")
    return value
