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

from modeltests.common.errors import UserError

T = TypeVar("T")
_Decoder = dict[type, Callable[[Any], Any] | None]  # for each JSON type that will do: how to convert it, if at all
_WORDS = {
    str: "text",
    float: "a number",
    int: "a whole number",
    bool: "true or false",
    list: "a list",
    dict: "an object",
    types.NoneType: "null",
}


class Malformed(UserError, ValueError):
    """Stored data does not fit its record."""

    def __init__(self, problem: str) -> None:
        super().__init__(problem)
        self.problem, self.place = problem, ""

    def __str__(self) -> str:
        return f"{self.place.lstrip('.') or 'the record'} {self.problem}"


def _one_level(value: Any) -> Any:
    if (names := getattr(value, "__dataclass_fields__", None)) is None:
        return value.value if isinstance(value, Enum) else os.fspath(value)
    held = value.__dict__
    return held if len(held) == len(names) else {name: held[name] for name in names}  # without cached properties


to_json = json.JSONEncoder(default=_one_level, check_circular=False).encode
to_strict_json = json.JSONEncoder(default=_one_level, check_circular=False, allow_nan=False).encode
_to_sorted_json = json.JSONEncoder(default=_one_level, check_circular=False, sort_keys=True).encode


def encode(value: Any) -> Any:
    """Turn a record into plain lists, dicts and scalars."""
    return json.loads(to_json(value))


def decode(kind: type[T], data: Any) -> T:
    """Rebuild a `kind`, or raise Malformed. Unknown keys are dropped and missing ones take their defaults."""
    return cast(T, _apply(_decoder(cast(Any, kind)), data))


def from_strict_json(text: bytes) -> Any:
    """Parse JSON that holds no NaN or infinity. Raises ValueError."""
    try:
        return json.loads(text, parse_constant=_refuse_constant)
    except RecursionError:
        raise ValueError("it is nested too deeply") from None


def _refuse_constant(word: str) -> None:
    raise ValueError(f"it holds {word}, which is no JSON number")


def digest(value: Any) -> str:
    """Return a hash that is equal for equal records."""
    return hashlib.sha256(_to_sorted_json(value).encode()).hexdigest()


def _apply(decoder: _Decoder, data: Any) -> Any:
    if type(data) not in decoder:
        raise _misfit(data, _WORDS.get(next(iter(decoder)), "something else"))
    return data if (convert := decoder[type(data)]) is None else convert(data)


def _misfit(data: Any, wanted: str) -> Malformed:
    return Malformed(f"should be {wanted}, and is {json.dumps(data, default=str)[:60]}")


@functools.cache
def _decoder(kind: Any) -> _Decoder:
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if origin in (types.UnionType, typing.Union):
        joined: _Decoder = {}
        for choice in arguments:
            joined |= {given: convert for given, convert in _decoder(choice).items() if given not in joined}
        return joined
    if origin in (list, tuple):
        decoders = [_decoder(each) for each in arguments if each is not ...]
        fixed = origin is tuple and ... not in arguments
        return dict.fromkeys((list, tuple), functools.partial(_items, origin, decoders, fixed))
    if origin is dict:
        return {dict: functools.partial(_members, {}, _decoder(arguments[1]))}
    if origin is typing.Literal:
        return dict.fromkeys(map(type, arguments), functools.partial(_choice, {each: each for each in arguments}))
    if kind is float:
        return {float: None, int: None}
    if kind is int:
        return {int: None, float: _whole}
    if kind in _WORDS:
        return {kind: None}
    if origin is None and isinstance(kind, type):
        if issubclass(kind, Enum):
            members = {each.value: each for each in kind}
            return dict.fromkeys(map(type, members), functools.partial(_choice, members))
        if issubclass(kind, Path):
            return {str: kind}
        if dataclasses.is_dataclass(kind):
            return {dict: functools.partial(_record, kind)}
    return dict.fromkeys((*_WORDS, tuple))


def _whole(number: float) -> int:
    if not number.is_integer():
        raise _misfit(number, _WORDS[int])
    return int(number)


def _choice(choices: dict[Any, Any], data: Any) -> Any:
    if data not in choices:
        raise _misfit(data, f"one of {', '.join(map(str, choices))}")
    return choices[data]


def _items(container: type, decoders: list[_Decoder], fixed: bool, data: list[Any]) -> Any:
    if fixed and len(data) != len(decoders):
        raise _misfit(data, f"a list of {len(decoders)}")
    items: list[Any] = []
    try:
        for item in data:
            items.append(_apply(decoders[len(items) if fixed else 0], item))
    except Malformed as error:
        error.place = f"[{len(items)}]{error.place}"
        raise
    return items if container is list else container(items)


def _members(decoders: dict[str, _Decoder], other: _Decoder | None, data: dict[str, Any]) -> dict[str, Any]:
    """Decode each member with the decoder for its key, or else with `other`; with neither, drop it."""
    members = {}
    try:
        for key, item in data.items():
            if decoder := decoders.get(key, other):
                members[key] = item if decoder.get(type(item), _apply) is None else _apply(decoder, item)
    except Malformed as error:
        error.place = f".{key}{error.place}"
        raise
    return members


@functools.cache
def _fields(kind: Any) -> dict[str, _Decoder]:
    hints = typing.get_type_hints(kind)
    return {field.name: _decoder(hints[field.name]) for field in dataclasses.fields(kind)}


def _record(kind: Any, data: dict[str, Any]) -> Any:
    members = _members(_fields(kind), None, data)
    try:
        return kind(**members)
    except TypeError:
        unset = (dataclasses.MISSING, dataclasses.MISSING)
        needed = (each.name for each in dataclasses.fields(kind) if (each.default, each.default_factory) == unset)
        if missing := [name for name in needed if name not in members]:
            raise Malformed(f"lacks {', '.join(missing)}") from None
        raise
