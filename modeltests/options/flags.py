"""What the declaration of an option holds, and how its value turns into text and back."""

import json
import os
from argparse import ArgumentTypeError
from collections.abc import Callable, Iterator, Mapping
from copy import copy
from dataclasses import dataclass, field, fields, replace
from enum import Enum
from typing import Any

from modeltests.backends.targets import Target
from modeltests.options import values


class Group(Enum):
    """A heading of --help. A command takes whole groups, so a new option needs no change to any command."""

    CASES = "which cases are chosen"
    TARGETS = "what they run on"
    RULES = "how their outputs are judged"
    RUNNING = "how a run proceeds"
    TIMING = "how they are timed"
    BASELINE = "how runs are compared"
    SHARDS = "how a run is split"
    MACHINES = "which build and which machines are used"
    FILES = "where files go"
    DOWNLOADS = "how models are downloaded"


@dataclass(frozen=True)
class Flag:
    """The declaration of one option. One whose default is False is a switch, which takes no value."""

    default: Any
    usage: str  # the spellings, then what --help calls the value. A command line is made with the first spelling.
    group: Group
    help: str
    read: Callable[[str], Any] | Mapping[str, Any] = str  # converts the text, or gives the value of each choice
    repeats: bool = False
    separator: str = ""  # between the parts of a value that has several
    rerun: bool = True  # whether the command that reproduces one failure has it
    container: bool = True  # whether the command inside a container has it
    shards: bool = False  # whether all the shards of a run must agree on it
    secret: bool = False  # whether it is kept off every command line
    place: tuple[str, ...] = ()  # its field of Settings, and then its field of that, if it is one of several `parts`

    @property
    def spellings(self) -> list[str]:
        return [word for word in self.usage.split() if word.startswith("-")]

    @property
    def key(self) -> str:
        """Its name in the project file: the longest spelling, without the leading dashes."""
        return max(self.spellings, key=len).lstrip("-")

    def parse(self, given: object) -> Any:
        """Convert the flag's own text, or a plain Python or TOML value. Raises ArgumentTypeError."""
        if self.default is False:
            return values.switch(given)
        if not self.repeats:
            return self._parse_one(given)
        parsed = [self._parse_one(each) for each in (given if isinstance(given, list | tuple) else [given])]
        items = [item for each in parsed for item in (each if isinstance(each, list) else [each])]
        return type(self.default)(dict.fromkeys(items) if self.separator else items)

    def _parse_one(self, given: object) -> Any:
        if given == self.default == []:
            return []
        if self.read is values.json_text and isinstance(given, list):
            return json.dumps(given, default=str)
        is_number = isinstance(given, int | float) and self.read not in (str, values.json_text, *values.PATHS)
        is_joined = isinstance(given, list | tuple) and self.separator
        if not (isinstance(given, str | os.PathLike | Enum | Target) or is_number or is_joined):
            raise ArgumentTypeError(
                f"expected {self.usage.split()[-1] if callable(self.read) else 'text'}, not {given!r}"
            )
        if callable(self.read):
            return self.read(self.text(given))
        text = {True: "on", False: "off"}[given] if isinstance(given, bool) else _text(given)
        if text not in self.read:
            raise ArgumentTypeError(f"expected one of {', '.join(self.read)}, not {given!r}")
        return self.read[text]

    def text(self, value: Any) -> str:
        """Write one value as a user would type it."""
        if isinstance(self.read, Mapping):
            return next(text for text, choice in self.read.items() if choice == value)
        return self.separator.join(map(_text, value)) if isinstance(value, list | tuple) else _text(value)

    def words(self, value: Any) -> Iterator[str]:
        """Yield the words of a command line that give the option this value."""
        flag = self.spellings[0]
        if self.default is False:
            yield flag
            return
        for text in map(self.text, value if self.repeats and not self.separator else [value]):
            yield from [f"{flag}={text}"] if text.startswith("-") else [flag, text]


def option(default: Any, *declaration: Any, **more: Any) -> Any:
    """Declare a field of Settings and its option. The arguments are those of `Flag`."""
    metadata = {(): Flag(default, *declaration, **more)}
    if isinstance(default, list):
        return field(default_factory=lambda: copy(default), metadata=metadata)
    return field(default=default, metadata=metadata)


def parts(kind: type, **options: Any) -> Any:
    """Declare a field of Settings that is a record of this kind, with an `option` for each of the record's fields."""
    return field(default_factory=kind, metadata={(name,): each.metadata[()] for name, each in options.items()})


def declared_in(kind: Any) -> dict[str, Flag]:
    """Collect the options of a dataclass, by key."""
    flags = [replace(flag, place=(each.name, *part)) for each in fields(kind) for part, flag in each.metadata.items()]
    return {flag.key: flag for flag in flags}


def _text(value: object) -> str:
    return str(value.name if isinstance(value, Target) else value.value if isinstance(value, Enum) else value)
