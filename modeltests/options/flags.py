"""What the declaration of an option holds, and how its value turns into text and back."""

import json
import os
from argparse import ArgumentTypeError
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields, replace
from enum import Enum
from typing import Any

from modeltests.backends.targets import Target
from modeltests.options.values import PATHS, json_text

_ON_OFF = {True: "on", False: "off"}


@dataclass(frozen=True)
class Group:
    """A heading of --help. Commands take whole groups, so a new option needs no change to any command."""

    title: str

    def option(self, default: Any, *declaration: Any, **more: Any) -> Any:
        """Declare a field of Settings and its option. The arguments are those of `Flag`. A list's flag repeats."""
        more.setdefault("repeats", default in ([], ()))
        metadata = {(): Flag(self, default, *declaration, **more)}  # by its place inside the field: see `parts`
        if default == []:
            return field(default_factory=list, metadata=metadata)
        return field(default=default, metadata=metadata)


@dataclass(frozen=True)
class Flag:
    """The declaration of one option."""

    group: Group
    default: Any
    usage: str  # the spellings, then what --help calls the value. A command line is made with the first spelling.
    help: str
    read: Callable[[str], Any] | Mapping[str, Any] = str  # converts the text, or gives the value of each choice
    repeats: bool = False
    separator: str = ""  # between the parts of a value that has several
    rerun: bool = True  # whether the command that reproduces one failure has it
    container: bool = True  # whether the command inside a container has it
    shards: bool = False  # whether all the shards of a run must agree on it
    secret: bool = False  # whether it is kept off every command line
    yields_to: tuple[str, ...] = ()  # the keys and the environment variables that set the project file's value aside
    needs: str = ""  # the key without which the project file's value is passed over
    place: tuple[str, ...] = ()  # its field of Settings, and then its field of that, if it is one of several `parts`

    @property
    def spellings(self) -> list[str]:
        return [word for word in self.usage.split() if word.startswith("-")]

    @property
    def key(self) -> str:
        """Its name in the project file: the longest spelling, without the leading dashes."""
        return max(self.spellings, key=len).lstrip("-")

    @property
    def is_switch(self) -> bool:
        """Whether it takes no value, and is off unless it is given."""
        return self.default is False

    def parse(self, given: object) -> Any:
        """Convert the flag's own text, or a plain Python or TOML value. Raises ArgumentTypeError."""
        if not self.repeats:
            return self._parse_one(given)
        if self.separator == "=" and isinstance(given, Mapping):
            given = list(given.items())
        items = [item for each in _as_list(given) for item in _as_list(self._parse_one(each), list)]
        if self.separator == ",":
            items = list(dict.fromkeys(items))
        return type(self.default)(items)

    def _parse_one(self, given: object) -> Any:
        if self.is_switch and not isinstance(given, bool):
            raise ArgumentTypeError(f"expected true or false, not {given!r}")
        if self.is_switch or given == self.default == []:
            return given
        if isinstance(self.read, Mapping):
            text = _ON_OFF[given] if isinstance(given, bool) else _text(given)
            if text not in self.read:
                raise ArgumentTypeError(f"expected one of {', '.join(self.read)}, not {given!r}")
            return self.read[text]
        if self.read is json_text and isinstance(given, list):
            return json.dumps(given, default=str)
        if self.read in (str, json_text, *PATHS) and not isinstance(given, str | os.PathLike):
            raise ArgumentTypeError(f"expected text, not {given!r}")
        return self.read(self.text(given))

    def text(self, value: Any) -> str:
        """Write one value as a user would type it."""
        if isinstance(self.read, Mapping):
            return next(text for text, choice in self.read.items() if choice == value)
        if self.separator:
            return self.separator.join(",".join(map(_text, _as_list(part))) for part in _as_list(value))
        return _text(value)

    def words(self, value: Any) -> list[str]:
        """Return the words of a command line that give the option this value, which is not its default."""
        flag = self.spellings[0]
        if self.is_switch:
            return [flag]
        values = value if self.repeats and self.separator != "," else [value]
        words = []
        for text in map(self.text, values):
            if text.startswith("-"):
                words.append(f"{flag}={text}")
            else:
                words += [flag, text]
        return words


def parts(kind: type, **options: Any) -> Any:
    """Declare a field of Settings that is a record of this kind, with an option for each of the record's fields."""
    return field(default_factory=kind, metadata={(name,): each.metadata[()] for name, each in options.items()})


def declared_in(kind: Any) -> dict[str, Flag]:
    """Collect the options of a dataclass, by key."""
    flags = [replace(flag, place=(each.name, *part)) for each in fields(kind) for part, flag in each.metadata.items()]
    return {flag.key: flag for flag in flags}


def _as_list(value: Any, kinds: type | tuple[type, ...] = (list, tuple)) -> list[Any]:
    items: Any = value if isinstance(value, kinds) else [value]
    return list(items)


def _text(value: object) -> str:
    if isinstance(value, Target):
        return value.name
    return str(value.value if isinstance(value, Enum) else value)
