"""Walk one level of a protobuf file without reading the large fields in it."""

import os
from collections.abc import Iterator
from typing import BinaryIO, NamedTuple

_FIXED = {1: 8, 5: 4}  # bytes, by wire type


class Field(NamedTuple):
    """Where one field of a message lies in the file."""

    number: int
    start: int  # of its tag
    content: int
    end: int
    value: int  # of a varint


def fields(file: BinaryIO, start: int = 0, end: int | None = None) -> Iterator[Field]:
    """Yield the fields of the whole file, or of a message inside it. Raises ValueError for one that is damaged."""
    size = file.seek(0, os.SEEK_END) if end is None else end
    while start < size:
        file.seek(start)
        number, kind = divmod(_varint(file), 8)
        if not number or kind not in (0, 2, *_FIXED):  # a file of zeros would be read two bytes at a time
            raise ValueError("an unknown field or wire type")
        length = _FIXED.get(kind) or _varint(file)
        field = Field(number, start, file.tell(), file.tell() + (length if kind else 0), length)
        if field.end > size:
            raise ValueError("it is cut short")
        yield field
        start = field.end


def read(file: BinaryIO, start: int, end: int) -> bytes:
    """Read the bytes between two offsets."""
    file.seek(start)
    return file.read(end - start)


def delimited(number: int, content: bytes) -> bytes:
    """Serialise a field that holds a message."""
    return head_of(number, len(content)) + content


def head_of(number: int, size: int) -> bytes:
    """Serialise what comes before the content of a field that holds this many bytes."""
    head = bytearray()
    for value in (8 * number + 2, size):
        while value > 0x7F:
            head.append(value & 0x7F | 0x80)
            value >>= 7
        head.append(value)
    return bytes(head)


def _varint(file: BinaryIO) -> int:
    value = 0
    for shift in range(0, 70, 7):
        if not (byte := file.read(1)):
            break
        value |= (byte[0] & 0x7F) << shift
        if byte[0] < 0x80:
            return value
    raise ValueError("it is cut short")
