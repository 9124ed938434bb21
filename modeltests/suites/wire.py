"""Walk the top level of a protobuf file without reading the large fields in it."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from typing import BinaryIO

_FIXED = {1: 8, 5: 4}  # bytes, by wire type


@dataclass(frozen=True)
class Field:
    number: int
    start: int  # of its tag
    content: int
    end: int
    value: int  # of a varint


def fields(file: BinaryIO) -> Iterator[Field]:
    """Raises ValueError for a file that is damaged."""
    size, start = file.seek(0, os.SEEK_END), 0
    while start < size:
        file.seek(start)
        number, kind = divmod(_varint(file), 8)
        if kind not in (0, 2, *_FIXED):
            raise ValueError("an unknown wire type")
        length = _FIXED.get(kind) or _varint(file)
        field = Field(number, start, file.tell(), file.tell() + (length if kind else 0), length)
        if field.end > size:
            raise ValueError("it is cut short")
        yield field
        start = field.end


def read(file: BinaryIO, start: int, end: int) -> bytes:
    file.seek(start)
    return file.read(end - start)


def _varint(file: BinaryIO) -> int:
    value = 0
    for shift in range(0, 70, 7):
        if not (byte := file.read(1)):
            break
        value |= (byte[0] & 0x7F) << shift
        if byte[0] < 0x80:
            return value
    raise ValueError("it is cut short")
