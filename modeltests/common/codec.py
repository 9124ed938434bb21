"""Dataclasses to and from JSON, for stored records and messages to workers."""

import dataclasses
import functools
import hashlib
import json
import os
import types
import typing
from collections.abc import Callable
from enum import Enum
from pathlib import Path
from typing import Any, TypeVar, cast

T = TypeVar("T")
_Decoder = Callable[[Any], Any]


def _one_level(value: Any) -> Any:
    if (names := getattr(value, "__dataclass_fields__", None)) is None:
        return value.value if isinstance(value, Enum) else os.fspath(value)
    held = value.__dict__
    return held if len(held) == len(names) else {name: held[name] for name in names}  # without cached properties


to_json = json.JSONEncoder(default=_one_level, check_circular=False).encode
to_strict_json = json.JSONEncoder(default=_one_level, check_circular=False, allow_nan=False).encode
_to_sorted_json = json.JSONEncoder(default=_one_level, check_circular=False, sort_keys=True).encode


def encode(value: Any) -> Any:
    """As plain lists, dicts and scalars."""
    return json.loads(to_json(value))


def decode(kind: type[T], data: Any) -> T:
    """Rebuild a `kind`. Unknown keys are dropped and missing ones take their defaults."""
    return cast(T, _apply(_decoder(cast(Any, kind)), data))


def digest(value: Any) -> str:
    """A hash that is equal for equal records."""
    return hashlib.sha256(_to_sorted_json(value).encode()).hexdigest()


def _apply(decoder: _Decoder | None, data: Any) -> Any:
    return data if decoder is None or data is None else decoder(data)


@functools.cache
def _decoder(kind: Any) -> _Decoder | None:
    """None for a type that JSON has itself."""
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if origin in (types.UnionType, typing.Union):
        return _decoder(arguments[0])
    if origin in (list, tuple):
        each = _decoder(arguments[0])
        return lambda data: origin([_apply(each, item) for item in data])
    if origin is dict:
        each = _decoder(arguments[1])
        return lambda data: {key: _apply(each, item) for key, item in data.items()}
    if origin is None and isinstance(kind, type):
        if issubclass(kind, Enum | Path):
            return kind
        if dataclasses.is_dataclass(kind):
            return functools.partial(_record, kind)
    return None


@functools.cache
def _fields(kind: Any) -> dict[str, _Decoder | None]:
    hints = typing.get_type_hints(kind)
    return {field.name: _decoder(hints[field.name]) for field in dataclasses.fields(kind)}


def _record(kind: Any, data: dict[str, Any]) -> Any:
    fields = _fields(kind)
    return kind(
        **{
            key: item if (decoder := fields[key]) is None or item is None else decoder(item)
            for key, item in data.items()
            if key in fields
        }
    )
