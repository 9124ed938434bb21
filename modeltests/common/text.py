"""Matching, ordering and showing names that users chose."""

import functools
import re
from collections.abc import Callable, Iterable
from fnmatch import fnmatchcase

_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")
_URL = re.compile(r"""\b\w{1,20}://(?:[^/\s]*@)?[^\s'"<>]*(?<![.,:;)])""")
_HOST = re.compile(r"(?:[^:]*|\[.*\])(?::[0-9]*)?")
_HARMLESS_PARAMETER = re.compile(r"(?:buildId|definitionId)=[0-9]+|view=(?:results|logs|artifacts)|\w+=\{commit\}")


def is_glob(text: str) -> bool:
    """Say whether a text may match more than one name."""
    return bool(re.search(r"[*?[]", text))


def matches(name: str, globs: Iterable[str]) -> bool:
    """Say whether a glob matches the whole name, in any letter case. `*` crosses `/`."""
    return any(matcher(glob)(name) for glob in globs)


@functools.lru_cache(maxsize=1 << 14)
def matcher(glob: str) -> Callable[[str], bool]:
    """Make a function that tests a name against one glob, as `matches` does."""
    folded = glob.casefold()
    if not is_glob(folded):
        return lambda name: name.casefold() == folded
    return lambda name: (own := name.casefold()) == folded or fnmatchcase(own, folded)


def natural_order(name: str) -> list[tuple[str, int]]:
    """Return a sort key that puts `set_2` before `set_10`."""
    return [(text, int(digits or -1)) for text, digits in re.findall(r"([^0-9]*)([0-9]*)", name)]


def printable(text: str) -> str:
    """Remove colour codes from text, and spell out its other control characters."""
    return _CONTROL.sub(lambda found: ascii(found[0])[1:-1], _COLOUR.sub("", text))


def without_credentials(text: str) -> str:
    """Reduce each URL in a text to what `shown_url` leaves of it."""
    return _URL.sub(lambda found: shown_url(found[0]), text)


def gist(message: str) -> list[str]:
    """Keep the plain words of a failure's message. Its paths, numbers, codes and C++ signatures vary between builds."""
    words = re.sub(r"\([^()]*\)| : \d+ : \w+ : ", " ", message.partition(" [expected: ")[0]).split()
    return [word for word in (word.strip(".,:;") for word in words) if word.isalpha()]


def counted(number: int, noun: str) -> str:
    """Write a number with its noun, such as "1 model" or "2 models"."""
    return f"{number} {noun}{'' if number == 1 else 's'}"


def gigabytes(size: float) -> str:
    """Write a size in GB, or in MB if it is below one."""
    return f"{size / 1e9:.1f} GB" if size >= 1e9 else f"{size / 1e6:.1f} MB"


def shown_url(url: str) -> str:
    """Reduce a URL to the parts that are known to be harmless, to be stored or shown.

    Those are its scheme, host, port and path, ssh's user, and the parameters that name a CI build or hold `{commit}`.
    """
    scheme = found[0] if (found := re.match(r"[\w+.-]+://", url)) else ""
    rest = url.removeprefix(scheme)
    authority = re.split("[/?#]", rest)[0]
    user, _, host = authority.rpartition("@")
    is_plain_host = not user and _HOST.fullmatch(host) and (not scheme or re.search(r"^$|\.|^localhost\b", host))
    if "@" in rest.removeprefix(authority) and not is_plain_host:  # a password may hold / ? or # unescaped
        user, _, rest = rest.rpartition("@")
    elif user:
        rest = rest.removeprefix(f"{user}@")
    is_ssh = scheme.endswith("ssh://") or (not scheme and user == "git")
    login = f"{user}@" if is_ssh and re.fullmatch(r"[\w.-]+", user) else ""
    address, _, query = rest.partition("#")[0].partition("?")
    kept = "&".join(filter(_HARMLESS_PARAMETER.fullmatch, query.split("&")))
    return f"{scheme}{login}{address.partition(';')[0]}{'?' if kept else ''}{kept}"
