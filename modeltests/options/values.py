"""The kinds of value that flags take."""

import argparse
import math
import os
import re
import shutil
from contextlib import suppress
from pathlib import Path

from modeltests.common.files import absolute
from modeltests.common.ranges import opset_range


def interpreter(text: str) -> str:
    if not (found := shutil.which(text)):
        raise argparse.ArgumentTypeError(f"{text} is not a program. Give the path of a Python interpreter")
    return str(absolute(found))  # not resolved: a virtual environment's python is a link


def variable(text: str) -> tuple[str, str]:
    """NAME=VALUE, or NAME alone for the value that it has here."""
    name, equals, value = text.partition("=")
    if not name or not (equals or name in os.environ):
        raise argparse.ArgumentTypeError(f"'{name}' is not set here. Set it, or write NAME=VALUE")
    return name, value if equals else os.environ[name]


def seconds(text: str) -> float:
    try:
        if 0 < float(text) < math.inf:
            return float(text)
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"expected a number of seconds above 0, not '{text}'")


def count(text: str) -> int:
    if not re.fullmatch(r"0*[1-9][0-9]*", text):
        raise argparse.ArgumentTypeError(f"expected a whole number, 1 or more, not '{text}'")
    return int(text)


def rounds(text: str) -> int:
    if not 4 <= count(text) <= 1000:
        raise argparse.ArgumentTypeError(f"expected 4 to 1000 rounds, not '{text}'")
    return int(text)


def counts(text: str) -> list[int]:
    return list(dict.fromkeys(count(word.strip()) for word in text.split(",")))


def shard(text: str) -> tuple[int, int]:
    found = re.fullmatch(r"([0-9]+)/([0-9]+)", text)
    if not found or not 1 <= int(found[1]) <= int(found[2]):
        raise argparse.ArgumentTypeError(f"expected I/N with I from 1 to N, such as 1/4, not '{text}'")
    return int(found[1]), int(found[2])


def size(text: str) -> int:
    if not (found := re.fullmatch(r"([0-9]+(?:\.[0-9]+)?) *([kmgt]?)(i?)b?", text.strip().lower())):
        raise argparse.ArgumentTypeError(f"expected a size such as 500MB or 2GB, not '{text}'")
    return round(float(found[1]) * (1024 if found[3] else 1000) ** " kmgt".index(found[2] or " "))  # type: ignore[no-any-return]


def amount(text: str) -> float:
    with suppress(ValueError):
        if 0 <= float(text) < math.inf:
            return float(text)
    raise argparse.ArgumentTypeError(f"expected a finite number, 0 or more, not '{text}'")


def opsets(text: str) -> str:
    try:
        opset_range(text)
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from None
    return text


def wheel(text: str) -> Path:
    if not text.endswith(".whl") or not absolute(text).is_file():
        raise argparse.ArgumentTypeError(f"{text} is not a .whl file")
    return absolute(text)


def whole_number(text: str) -> int:
    if not re.fullmatch(r"[0-9]{1,9}", text):
        raise argparse.ArgumentTypeError(f"expected a whole number of up to nine digits, not '{text}'")
    return int(text)


def share(text: str) -> float:
    with suppress(ValueError):
        if 0 < (value := float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)) <= 1:
            return value
    raise argparse.ArgumentTypeError(f"expected a share above 0 and up to 1, such as 0.03 or 3%, not '{text}'")
