"""Readers for the values in a provider's table of options, which is its `option_readers`.

ONNX Runtime checks an option only on a GPU, and then only by falling back. So we check them before any model loads.
"""

import re
from collections.abc import Callable

from modeltests.common.files import absolute

# Returns a value as the provider spells it, or raises ValueError with what is expected.
Reader = Callable[[str], str]


def boolean(yes: str = "1", no: str = "0") -> Reader:
    """Make a reader of true or false, which the provider spells in these words."""

    def read(text: str) -> str:
        if text.lower() not in ("true", "false", "1", "0"):
            raise ValueError("expected true or false")
        return yes if text.lower() in ("true", "1") else no

    return read


def integer(least: int = 0, most: int = 2**31 - 1) -> Reader:
    """Make a reader of a whole number within these bounds."""

    def read(text: str) -> str:
        if not re.fullmatch(r"-?[0-9]{1,20}", text) or not least <= int(text) <= most:
            raise ValueError(f"expected a whole number from {least} to {most}")
        return str(int(text))

    return read


def one_of(*words: str) -> Reader:
    """Make a reader of one of these words, in any letter case."""

    def read(text: str) -> str:
        for word in words:
            if word.lower() == text.lower():
                return word
        raise ValueError(f"expected one of {', '.join(words)}")

    return read


def paths(text: str) -> str:
    """Read paths with semicolons between them. They are made absolute, because a worker runs in its scratch folder."""
    return ";".join(str(absolute(path)) for path in text.split(";"))


def refused(why: str) -> Reader:
    """Make a reader for an option that cannot be used here."""

    def read(_: str) -> str:
        raise ValueError(f"{why}. Leave it out")

    return read


def keys(names: str, reader: Reader, prefix: str = "") -> dict[str, Reader]:
    """Give several options one reader. Their names have spaces between them."""
    return {prefix + name: reader for name in names.split()}


BYTES = integer(most=2**64 - 1)
ADDRESS = refused("it concerns an address in another process, which means nothing to a worker")
