"""Dataclasses to and from plain JSON values, for stored records and messages to workers."""

import dataclasses
import functools
import hashlib
import json
import types
import typing
from enum import Enum
from pathlib import Path
from typing import Any, TypeVar, cast

T = TypeVar("T")


def encode(value: Any) -> Any:
    if dataclasses.is_dataclass(value):
        return {field.name: encode(getattr(value, field.name)) for field in dataclasses.fields(value)}
    if isinstance(value, dict):
        return {key: encode(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [encode(item) for item in value]
    if isinstance(value, Enum):
        return value.value
    return str(value) if isinstance(value, Path) else value


def decode(kind: type[T], data: Any) -> T:
    """Rebuild a `kind`. Unknown keys are dropped and missing ones take their defaults."""
    return cast(T, _decode(kind, data))


def digest(value: Any) -> str:
    """A hash that is equal for equal records."""
    return hashlib.sha256(json.dumps(encode(value), sort_keys=True).encode()).hexdigest()


_hints = functools.cache(typing.get_type_hints)


def _decode(kind: Any, data: Any) -> Any:
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if data is None:
        return None
    if origin in (types.UnionType, typing.Union):
        return _decode(arguments[0], data)
    if origin in (list, tuple):
        return origin(_decode(arguments[0], item) for item in data)
    if origin is dict:
        return {key: _decode(arguments[1], item) for key, item in data.items()}
    if origin is None and isinstance(kind, type):
        if issubclass(kind, Enum | Path):
            return kind(data)
        if dataclasses.is_dataclass(kind):
            hints = _hints(kind)
            return kind(**{key: _decode(hints[key], item) for key, item in data.items() if key in hints})
    return data
