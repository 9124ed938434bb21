"""Pair the inputs and outputs whose names say that they are one state."""

import re
from collections.abc import Collection

RECURRENT = ("GRU", "LSTM", "RNN")  # the operators whose state is found whatever its names
_BEFORE = {"past", "in", "input", "prev", "previous", "old", "init", "initial"}
_AFTER = {"present", "out", "output", "new", "next", "updated", "final", "n", "r"}
_STATE = {"past", "state", "states", "cache", "caches", "cached", "hidden", "cell", "hx", "cx", "memory", "mems"}
_SHORT = re.compile(r"^([hc])_?[0n]$")  # as PyTorch's manual names them


def paired_by_name(inputs: Collection[str], outputs: Collection[str]) -> dict[str, str]:
    """Give the output for each input that is state. The two differ only in words such as `past` and `present`."""
    by_stem = {_stem(name, _AFTER): name for name in sorted(outputs) if name not in inputs}
    pairs = {name: by_stem[stem] for name in sorted(inputs) if (stem := _stem(name, _BEFORE)) in by_stem}
    has_both = {"h", "c"} <= {word for name in pairs for word in _words(name)}
    telling = _STATE | {"h", "c"} if has_both else _STATE
    return {name: output for name, output in pairs.items() if telling & set(_words(name)) and not _is_a_layers(name)}


def _is_a_layers(name: str) -> bool:
    """Say whether a name is the one that transformers give to what passes from layer to layer."""
    return "hidden_states" in name.lower()


def _words(name: str) -> list[str]:
    name = _SHORT.sub(r"\1", name).replace("key_values", "")
    return [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+", name)]


def _stem(name: str, dropped: set[str]) -> tuple[str, ...]:
    return tuple(word for word in _words(name) if word not in dropped)
