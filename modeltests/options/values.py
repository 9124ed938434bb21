"""The kinds of value that flags take. Each function converts a flag's text, or raises ArgumentTypeError."""

import math
import os
import re
import shutil
from argparse import ArgumentTypeError
from contextlib import suppress
from pathlib import Path

from modeltests.backends.plugins import names
from modeltests.backends.registry import parse_targets
from modeltests.backends.session_settings import Setting, read_setting
from modeltests.backends.targets import Target
from modeltests.common.files import absolute
from modeltests.common.ranges import opset_range


def matching(text: str, pattern: str, expected: str) -> re.Match[str]:
    """Match the whole text in any letter case, or say what was expected."""
    if not (found := re.fullmatch(pattern, text, re.IGNORECASE | re.ASCII)):
        raise ArgumentTypeError(f"expected {expected}, not '{text}'")
    return found


def json_text(text: str) -> str:
    """Keep JSON as text, for the code that knows what it should hold."""
    return text


def targets(text: str) -> list[Target]:
    """Find the targets that are named, with commas or spaces between them."""
    return parse_targets([text])


def address(text: str) -> str:
    """Keep text that may be a path, or else a URL or a name."""
    return text


def interpreter(text: str) -> str:
    """Find a Python interpreter by its path, or on PATH."""
    if not (found := shutil.which(text)):
        raise ArgumentTypeError(f"{text} is not a program. Give the path of a Python interpreter")
    return str(absolute(found))  # not resolved: a virtual environment's python is a link


def wheel(text: str) -> Path:
    """Find a wheel file."""
    if not text.endswith(".whl") or not absolute(text).is_file():
        raise ArgumentTypeError(f"{text} is not a .whl file")
    return absolute(text)


def plugin(text: str) -> str:
    """Read a plugin's module or release, or find its library or wheel."""
    if not names.kind_of(text):
        raise ArgumentTypeError(f"expected a module, a library, a wheel or NAME==VERSION, not '{text}'")
    return _code(text)


def custom_ops(text: str) -> str:
    """Read the name of a module of custom operators, or find their library."""
    if names.kind_of(text) not in (names.Kind.MODULE, names.Kind.LIBRARY):
        raise ArgumentTypeError(f"expected a module, such as onnxruntime_extensions, or a library, not '{text}'")
    return _code(text)


def _code(text: str) -> str:
    if names.is_file(text) and not absolute(text).is_file():
        raise ArgumentTypeError(f"{text} is not a file. Check the path")
    return str(absolute(text)) if names.is_file(text) else text


def session_setting(text: str) -> Setting:
    """Read KEY=VALUE, for an attribute of SessionOptions or a config entry."""
    found = matching(text, r"\s*([^=\s]+)\s*=\s*(.*\S)\s*", "KEY=VALUE, such as intra_op_num_threads=4")
    try:
        return read_setting(found[1], found[2])
    except ValueError as error:
        raise ArgumentTypeError(str(error)) from None


def variable(text: str) -> tuple[str, str]:
    """Read NAME=VALUE, or NAME alone for the value that it has here."""
    name, equals, value = text.partition("=")
    if not name or not (equals or name in os.environ):
        raise ArgumentTypeError(f"'{name}' is not set here. Set it, or write NAME=VALUE")
    return name, value if equals else os.environ[name]


def seconds(text: str) -> float:
    """Read a finite number above 0."""
    with suppress(ValueError):
        if 0 < float(text) < math.inf:
            return float(text)
    raise ArgumentTypeError(f"expected a number of seconds above 0, not '{text}'")


def amount(text: str) -> float:
    """Read a finite number, 0 or more."""
    with suppress(ValueError):
        if 0 <= float(text) < math.inf:
            return float(text)
    raise ArgumentTypeError(f"expected a finite number, 0 or more, not '{text}'")


def share(text: str) -> float:
    """Read a fraction such as 0.03, or a percentage such as 3%."""
    with suppress(ValueError):
        if 0 < (value := float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)) <= 1:
            return value
    raise ArgumentTypeError(f"expected a share above 0 and up to 1, such as 0.03 or 3%, not '{text}'")


def whole_number(text: str) -> int:
    """Read a whole number, 0 or more."""
    return int(matching(text, r"\d{1,9}", "a whole number of up to nine digits")[0])


def dimension(text: str) -> list[tuple[str, int]]:
    """Read NAME=SIZE,... as the name with each size."""
    expected = "NAME=SIZE or NAME=SIZE,SIZE, such as sequence_length=16,128"
    found = matching(text, r"\s*(.*\S)\s*=(\s*\d{1,9}\s*(?:,\s*\d{1,9}\s*)*)", expected)
    if "=" in found[1]:
        raise ArgumentTypeError(f"expected one name, not '{text}'. Repeat --dim for another")
    return [(found[1], int(size)) for size in found[2].split(",")]


def count(text: str) -> int:
    """Read a whole number, 1 or more."""
    return int(matching(text, r"0*[1-9]\d*", "a whole number, 1 or more")[0])


def counts(text: str) -> list[int]:
    """Read counts with commas between them, and keep each once."""
    return list(dict.fromkeys(count(word.strip()) for word in text.split(",")))


def thread_counts(text: str) -> list[int]:
    """Read numbers of threads."""
    if max(found := counts(text)) > 1024:
        raise ArgumentTypeError(f"expected up to 1024 threads, not '{text}'")
    return found


def rounds(text: str) -> int:
    """Read a number of rounds of timing."""
    if not 4 <= count(text) <= 1000:
        raise ArgumentTypeError(f"expected 4 to 1000 rounds, not '{text}'")
    return int(text)


def shard(text: str) -> tuple[int, int]:
    """Read I/N, the I-th of N parts."""
    found = re.fullmatch(r"([0-9]+)/([0-9]+)", text)
    if not found or not 1 <= int(found[1]) <= int(found[2]):
        raise ArgumentTypeError(f"expected I/N with I from 1 to N, such as 1/4, not '{text}'")
    return int(found[1]), int(found[2])


def size(text: str) -> int:
    """Read a size such as 500MB or 2GiB, as bytes."""
    found = matching(text, r"\s*(\d+(?:\.\d+)?) *([kmgt]?)(i?)b?\s*", "a size such as 500MB or 2GB")
    return round(float(found[1]) * math.pow(1024 if found[3] else 1000, " kmgt".index(found[2].lower() or " ")))


def opsets(text: str) -> str:
    """Check a range of opsets, such as 7-12."""
    try:
        opset_range(text)
    except ValueError as error:
        raise ArgumentTypeError(str(error)) from None
    return text


CODE = (plugin, custom_ops)  # the kinds whose text is a file or else a module
PATHS = (absolute, address, interpreter, wheel, *CODE)  # the kinds whose text may be a path
