"""Matching, ordering and showing names that users chose."""

import functools
import re
from collections.abc import Callable, Iterable
from fnmatch import fnmatchcase

_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")
_CREDENTIALS = re.compile(r"(?<=://)(?:(?<!ssh://)|(?=[^/\s]*:[^/\s]*@))[^/\s]*@")  # ssh's user is no secret


def matches(name: str, globs: Iterable[str]) -> bool:
    """Whether a glob matches the whole name, in any letter case. `*` crosses `/`."""
    return any(matcher(glob)(name) for glob in globs)


@functools.lru_cache(maxsize=1 << 14)
def matcher(glob: str) -> Callable[[str], bool]:
    folded = glob.casefold()
    if not re.search(r"[*?[]", folded):
        return lambda name: name.casefold() == folded
    return lambda name: (own := name.casefold()) == folded or fnmatchcase(own, folded)


def natural_order(name: str) -> list[tuple[str, int]]:
    """A sort key that puts `set_2` before `set_10`."""
    return [(text, int(digits or -1)) for text, digits in re.findall(r"([^0-9]*)([0-9]*)", name)]


def printable(text: str) -> str:
    """Text with no colour codes, and with other control characters spelled out."""
    return _CONTROL.sub(lambda found: ascii(found[0])[1:-1], _COLOUR.sub("", text))


def without_credentials(text: str) -> str:
    """Text whose URLs have lost their user names and passwords."""
    return _CREDENTIALS.sub("", text)


def is_secret(name: str, value: str) -> bool:
    """Whether a variable's value must stay out of reports."""
    named_as_secret = re.search("PASS|PWD|TOKEN|SECRET|KEY|AUTH|CREDENTIAL", name.upper())
    return bool(named_as_secret or re.search(r"://[^/]*@|:[^/]*@", value))


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def gigabytes(size: float) -> str:
    return f"{size / 1e9:.1f} GB" if size >= 1e9 else f"{size / 1e6:.1f} MB"


def shown_url(url: str) -> str:
    """Without its password, or a query that may be a signature."""
    return without_credentials(url).partition("?")[0]
