"""Read the tables of a flatbuffer. Whatever lies outside the buffer raises ValueError."""

import struct
from collections.abc import Iterator
from mmap import mmap
from typing import Any, NamedTuple


class Table(NamedTuple):
    """One table, whose fields go by their number in the schema. A field that is absent reads as 0, or as empty."""

    buffer: mmap
    start: int

    @classmethod
    def root(cls, buffer: mmap) -> "Table":
        """Find the table that a buffer starts from."""
        return cls(buffer, cls(buffer, 0)._follow(0))

    def number(self, field: int, code: str) -> Any:
        """Read a scalar, of the type that `struct` calls `code`."""
        return self._at(place, code) if (place := self._place(field)) else 0

    def table(self, field: int) -> "Table | None":
        """Find a field's table."""
        return Table(self.buffer, self._follow(place)) if (place := self._place(field)) else None

    def required(self, field: int) -> "Table":
        """Find a table that the format always has."""
        if not (found := self.table(field)):
            raise ValueError("a table is missing")
        return found

    def tables(self, field: int) -> Iterator["Table"]:
        """Yield the tables of a vector."""
        return (Table(self.buffer, self._follow(place)) for place in self._items(self._place(field), 4))

    def numbers(self, field: int, code: str) -> list[Any]:
        """Read a vector of scalars."""
        return [self._at(place, code) for place in self._items(self._place(field), struct.calcsize(code))]

    def size(self, field: int) -> int:
        """Count the bytes of a string or of a vector of bytes."""
        return len(self._items(self._place(field), 1))

    def data(self, field: int) -> bytes:
        """Read a string or a vector of bytes."""
        return self._bytes(self._place(field))

    def text(self, field: int) -> str:
        """Read a string as UTF-8."""
        return self.data(field).decode()

    def strings(self, field: int) -> list[bytes]:
        """Read a vector of strings."""
        return [self._bytes(place) for place in self._items(self._place(field), 4)]

    def _bytes(self, place: int) -> bytes:
        items = self._items(place, 1)
        return self.buffer[items.start : items.stop]

    def _items(self, place: int, width: int) -> range:
        """Give the places of the items of the vector that `place` points to."""
        if not place:
            return range(0)
        start = self._follow(place) + 4
        if (end := start + width * self._at(start - 4, "I")) > len(self.buffer):
            raise ValueError("it is cut short")
        return range(start, end, width)

    def _place(self, field: int) -> int:
        layout, slot = self.start - self._at(self.start, "i"), 4 + 2 * field
        offset: int = self._at(layout + slot, "H") if slot < self._at(layout, "H") else 0
        return offset and self.start + offset

    def _follow(self, place: int) -> int:
        return place + int(self._at(place, "I"))

    def _at(self, place: int, code: str) -> Any:
        if not 0 <= place <= len(self.buffer) - struct.calcsize(code):
            raise ValueError("it is cut short")
        return struct.unpack_from(f"<{code}", self.buffer, place)[0]
