"""Read the JSON files that people edit, and say exactly where one is wrong."""

import functools
import json
import math
import re
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from modeltests.common.errors import UserError, suggestion

MOST_JSON5_CHARACTERS = 10**6  # json5 takes over ten seconds for this many, so a longer text must be plain JSON
STRING_OR_COMMENT = re.compile(r"""//[^\n]*|/\*.*?\*/|'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*\"""", re.DOTALL)
_NOT_JSON = "It is not JSON: check the commas, quotes and brackets."
_BACKSLASH_REMEDY = "Write / or \\\\ in place of a single backslash."


@dataclass(frozen=True)
class Node:
    """A JSON value with its place in a file. A method that cannot read it raises a UserError that names the place."""

    value: Any
    file: Path | str
    place: str = ""

    def error(self, message: str) -> UserError:
        """Make an error that names the file and this place in it."""
        return UserError(f"{self.file}: {self.place + ': ' if self.place else ''}{message}")

    def _expected(self, what: str) -> UserError:
        found = "an object" if isinstance(self.value, _Object) else json.dumps(self.value, default=str)
        return self.error(f"expected {what}, found {found[:80]}.")

    def is_list(self) -> bool:
        """Say whether the value is a list."""
        return isinstance(self.value, list)

    def entries(self) -> dict[str, "Node"]:
        """Read an object's members, whatever their keys."""
        if not isinstance(self.value, _Object):
            raise self._expected("an object in { }")
        entries: dict[str, Node] = {}
        for key, value in self.value.pairs:
            if key in entries:
                raise self.error(f"the key '{key}' appears twice. Remove one.")
            entries[key] = Node(value, self.file, f"{self.place}.{key}".lstrip("."))
        return entries

    def fields(self, known: Collection[str], required: Collection[str] = ()) -> dict[str, "Node"]:
        """Read an object's members by their lower-case keys, all of which must be known."""
        fields: dict[str, Node] = {}
        for written, node in self.entries().items():
            key = written.strip().lower()
            if key not in known:
                raise self.error(f"unknown key '{written}'. {suggestion(key, known)}")
            if key in fields:
                raise self.error(f"the key '{key}' appears twice. Remove one.")
            fields[key] = node
        for key in required:
            if key not in fields:
                raise self.error(f"the key '{key}' is required. Add it.")
        return fields

    def items(self) -> list["Node"]:
        """Read a list's items."""
        if not self.is_list():
            raise self._expected("a list in [ ]")
        return [Node(value, self.file, f"{self.place}[{index}]") for index, value in enumerate(self.value)]

    def one_or_more(self) -> list["Node"]:
        """Read a list that is not empty, or a single value as a list of one."""
        if self.value == []:
            raise self.error("an empty list matches nothing. Give a value, or remove the key.")
        return self.items() if self.is_list() else [self]

    def text(self) -> str:
        """Read text that is not blank."""
        if not isinstance(self.value, str) or not self.value.strip():
            raise self._expected("some text in quotes")
        return self.value.strip()

    def name(self) -> str:
        """Read a name, a glob or a path. A control character in one is a Windows path gone wrong, and is refused."""
        if re.search(r"[\x00-\x1f]", self.text() + self.value):
            raise self.error(f"{json.dumps(self.value)} holds a control character. {_BACKSLASH_REMEDY}")
        return self.text()

    def path(self) -> str:
        """Read a path, with its backslashes turned into slashes."""
        return self.name().replace("\\", "/")

    def choice(self, known: Collection[str]) -> str:
        """Read one of the known words, in any letter case."""
        word = self.text().lower()
        if word not in known:
            raise self.error(f"unknown value '{self.value}'. {suggestion(word, known)}")
        return word

    def flag(self) -> bool:
        """Read true or false, with or without quotes."""
        word = str(self.value).strip().lower()
        if word not in ("true", "false"):
            raise self._expected("true or false")
        return word == "true"

    def number(self, most: float = math.inf, least: float = 0) -> float:
        """Read a finite number within the bounds, with or without quotes."""
        if isinstance(self.value, int | float | str) and not isinstance(self.value, bool):
            with suppress(ValueError, OverflowError):
                if math.isfinite(number := float(self.value)) and least <= number <= most:
                    return number
        if most < math.inf:
            raise self._expected(f"a number from {least:g} to {most:g}")
        raise self._expected(f"a finite number, {least:g} or more" if least > -math.inf else "a finite number")

    def whole_number(self, least: int = 0) -> int:
        """Read a whole number that is `least` or more."""
        if not self.number(least=least).is_integer():
            raise self._expected("a whole number")
        return int(self.number())

    def sha256(self) -> str:
        """Read a SHA-256 in hexadecimal."""
        if not re.fullmatch(r"[0-9a-f]{64}", checksum := self.text().lower()):
            raise self.error("expected the 64 hexadecimal digits of a SHA-256.")
        return checksum

    def require_format(self, newest: int) -> None:
        """Refuse a format number that this modeltests cannot read."""
        if self.number() not in range(1, newest + 1):
            raise self.error(f"this modeltests reads format {newest}, not {self.value}. Upgrade modeltests.")


@dataclass(frozen=True)
class _Object:
    """A JSON object as it was written, with any repeated keys."""

    pairs: list[tuple[str, Any]]


def read_text(path: Path, encoding: str | None = None) -> str:
    """Read a text file. With no `encoding`, it may have any that JSON allows, such as UTF-16 from Windows tools."""
    try:
        raw = path.read_bytes()
        return raw.decode(encoding or json.detect_encoding(raw)).replace("\r\n", "\n").replace("\r", "\n")
    except OSError as error:
        raise UserError(f"{path}: cannot be read: {error.strerror}. Check the path.") from error
    except UnicodeDecodeError as error:
        line = raw.count(b"\n", 0, error.start) + 1
        raise UserError(f"{path}: line {line}: this is not UTF-8 text. Save the file as UTF-8.") from error


def read_json(path: Path) -> Node:
    """Read JSON that may have comments and trailing commas."""
    return parse_json(read_text(path), path)


@functools.lru_cache(maxsize=16)  # a run reads each rule file several times
def parse_json(text: str, path: Path | str) -> Node:
    """Parse JSON that may have comments and trailing commas. Errors call the text `path`."""
    if not text.strip():
        raise UserError(f"{path}: the file is empty, so it is not JSON. Fill it in, or leave it out.")
    try:
        return Node(json.loads(text, object_pairs_hook=_Object), path)  # hundreds of times as fast as json5
    except (ValueError, RecursionError) as error:
        if len(text) > MOST_JSON5_CHARACTERS:
            limit = "A file of over 1 MB must be plain JSON, with no comments or trailing commas."
            raise UserError(f"{path}: {error}. {limit}") from None
    import json5  # slow to import

    try:
        value = json5.loads(text, object_pairs_hook=lambda pairs: _Object(list(pairs)))
    except (ValueError, RecursionError) as error:
        cause = re.sub(r"^<string>:(\d+) ", r"line \1: ", str(error))
        raise UserError(f"{path}: {cause}. {_NOT_JSON}") from None
    _refuse_stray_backslashes(text, path)
    return Node(value, path)


def _refuse_stray_backslashes(text: str, path: Path | str) -> None:
    """Raise UserError for a Windows path with single backslashes, which json5 drops without a word."""
    for token in STRING_OR_COMMENT.finditer(text):
        escapes = re.findall(r"\\(.)", token[0], re.DOTALL)
        if not token[0].startswith("/") and set(escapes) - set("\"'\\/bfnrtu"):
            line = text.count("\n", 0, token.start()) + 1
            raise UserError(f"{path}: line {line}: {token[0]} has a stray backslash. {_BACKSLASH_REMEDY}")
