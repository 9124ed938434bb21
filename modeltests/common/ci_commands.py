"""Keep a CI system from taking a name, an output or a reason for one of its logging commands."""

import re
import shlex
from collections.abc import Iterable

# Azure obeys its two anywhere in a line. GitHub obeys `##[` anywhere, and `::` after a line's leading blanks.
# A match ends with the character that makes it a command.
_COMMAND = re.compile(
    rb"##(?:vso)?\[|(?:\A|[\r\n])[\t\v\f\x1c-\x20\x80-\xff]*::|(?<![\w>)])::[a-z-]{1,30}::", re.IGNORECASE
)


def as_plain_text(output: bytes, before: bytes = b"") -> bytes:
    """Spell the last character of each command's opening as a JSON escape, so that JSON keeps its values.

    `before` is the end of what was printed already, where an opening may have begun.
    """

    def escape(found: re.Match[bytes]) -> bytes:
        return found[0][:-1] + b"\\u%04x" % found[0][-1] if found.end() > len(before) else found[0]

    return _COMMAND.sub(escape, before + output)[len(before) :]


def shell_line(words: Iterable[str]) -> str:
    """Join words for a shell, splitting each opening with empty quotes, so that the line still works once printed."""
    line = shlex.join(words).encode(errors="surrogatepass")
    while _COMMAND.search(line):
        line = _COMMAND.sub(lambda found: found[0][:-1] + b"''" + found[0][-1:], line)
    return line.decode(errors="surrogatepass")
