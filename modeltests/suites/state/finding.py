"""Find a model's state. A model that plainly has none costs only a look at its bytes."""

import re
from collections.abc import Mapping
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

from modeltests.suites import model_file
from modeltests.suites.state.configs import Config, config_of
from modeltests.suites.state.names import RECURRENT, paired_by_name

if TYPE_CHECKING:
    from modeltests.suites.state.stateful import Stateful

_OF_A_CACHE = re.compile("(past|cache).*(key|value|kv)|(key|value|kv).*(past|cache)", re.IGNORECASE)


def find_state(model: Path, named: Mapping[str, str] | None = None) -> "Stateful | None":
    """Describe a model's state, if it has one that we can drive. Raises CaseError.

    `named` has a model list's output for each input, in place of those that are derived. If empty, there is no state.
    """
    found = _state_or_reason(model, named)
    return None if isinstance(found, str) else found


def why_not_driven(model: Path, named: Mapping[str, str] | None = None) -> str:
    """Say why we cannot drive a model's cache. Return "" if we can, or it has none. Raises CaseError."""
    found = _state_or_reason(model, named)
    return found if isinstance(found, str) else ""


def _state_or_reason(model: Path, named: Mapping[str, str] | None) -> "Stateful | str | None":
    if named == {} or not model.is_file() or (named is None and model_file.surely_has_one_output(model)):
        return None
    pairs, status = tuple((named or {}).items()), model.stat()
    version = status.st_mtime_ns, status.st_size
    return _found(model, _sibling(model), pairs, config_of(model), version)


def companions(model: Path) -> list[Path]:
    """List the other files that decide how a decoder is driven."""
    configs = [path for name in ("genai_config.json", "config.json") if (path := model.with_name(name)).is_file()]
    if (first := _sibling(model)) == model:
        return configs
    return [*configs, first, *(path for path in model_file.external_files(first) if path.is_file())]


def _sibling(model: Path) -> Path:
    """Give the file that may take the first call of a split export, or else the model itself."""
    first = model.with_name(model.name.replace("_with_past", ""))
    return first if first != model and first.is_file() else model


@lru_cache(maxsize=16)  # a run asks once for each target, size and step
def _found(
    model: Path, first: Path, named: tuple[tuple[str, str], ...], config: Config, _version: object
) -> "Stateful | str | None":
    inputs, outputs = model_file.port_names(model)
    pairs = paired_by_name(inputs, outputs)
    if first != model:
        taken, made = model_file.port_names(first)
        if pairs and taken.isdisjoint(pairs) and made.issuperset(pairs.values()):
            pairs = paired_by_name(inputs, outputs | made)
        else:  # it is another export of the model, and makes no cache for this one
            first = model
    pairs |= {name: output for name, output in config.pairs if name in inputs and output in outputs}
    if not (named or pairs or any(map(_OF_A_CACHE.search, inputs)) or model_file.may_have_operator(model, RECURRENT)):
        return None
    from modeltests.suites.state.reading import read_state  # it imports onnx, and most planning does without

    return read_state(model, first, dict(named) or pairs, config, is_named=bool(named))
