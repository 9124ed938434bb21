"""Matching, ordering and showing names that users chose."""

import functools
import re
from collections.abc import Callable, Iterable
from fnmatch import fnmatchcase

_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")
_CREDENTIALS = re.compile(r"(?<=://)(?:(?<!ssh://)|(?=[^/\s]*:[^/\s]*@))[^/\s]*@")  # ssh's user is no secret


def matches(name: str, globs: Iterable[str]) -> bool:
    """Say whether a glob matches the whole name, in any letter case. `*` crosses `/`."""
    return any(matcher(glob)(name) for glob in globs)


@functools.lru_cache(maxsize=1 << 14)
def matcher(glob: str) -> Callable[[str], bool]:
    """Make a function that tests a name against one glob, as `matches` does."""
    folded = glob.casefold()
    if not re.search(r"[*?[]", folded):
        return lambda name: name.casefold() == folded
    return lambda name: (own := name.casefold()) == folded or fnmatchcase(own, folded)


def natural_order(name: str) -> list[tuple[str, int]]:
    """Return a sort key that puts `set_2` before `set_10`."""
    return [(text, int(digits or -1)) for text, digits in re.findall(r"([^0-9]*)([0-9]*)", name)]


def printable(text: str) -> str:
    """Remove colour codes from text, and spell out its other control characters."""
    return _CONTROL.sub(lambda found: ascii(found[0])[1:-1], _COLOUR.sub("", text))


def without_credentials(text: str) -> str:
    """Remove the user names and passwords from the URLs in a text."""
    return _CREDENTIALS.sub("", text)


def is_secret(name: str, value: str) -> bool:
    """Say whether a variable's value must stay out of reports."""
    named_as_secret = re.search("PASS|PWD|TOKEN|SECRET|KEY|AUTH|CREDENTIAL", name.upper())
    return bool(named_as_secret or re.search(r"://[^/]*@|:[^/]*@", value))


def counted(number: int, noun: str) -> str:
    """Write a number with its noun, such as "1 model" or "2 models"."""
    return f"{number} {noun}{'' if number == 1 else 's'}"


def gigabytes(size: float) -> str:
    """Write a size in GB, or in MB if it is below one."""
    return f"{size / 1e9:.1f} GB" if size >= 1e9 else f"{size / 1e6:.1f} MB"


def shown_url(url: str) -> str:
    """Make a URL safe to print: drop its password, and its query, which may be a signature."""
    return without_credentials(url).partition("?")[0]
