"""Tell a misspelt name from another name. Models' names are often alike, so only a slip of one key counts."""

import re
from collections.abc import Collection, Iterator
from itertools import count

from modeltests.common.text import is_glob, matcher

_WORD = re.compile(r"[^\W\d_]+")
_PUNCTUATION = re.compile(r"[-_. ]")
_SHORTEST_WORD = 3  # yolov8n is no slip for yolov8s
_SHORTEST_WITH_A_WRONG_LETTER = 5  # nor is bart for bert


class Names:
    """The names that a glob may have been meant for."""

    def __init__(self, names: Collection[str]) -> None:
        self._names = {name.casefold(): name for name in names}
        self._unpunctuated = {_PUNCTUATION.sub("", folded): name for folded, name in self._names.items()}
        self._words = sorted({word for folded in self._names for word in _WORD.findall(folded)})

    def matching(self, glob: str) -> list[str]:
        """List the names that a glob matches."""
        return _matching(glob.casefold(), self._names)

    def meant_by(self, glob: str) -> str | None:
        """Find a name that the glob would match but for its punctuation, or one slip in a word. Numbers must agree."""
        folded = glob.casefold()
        found = _matching(_PUNCTUATION.sub("", folded), self._unpunctuated)
        for mended in self._mended(folded):
            found += _matching(mended, self._names)
        return found[0] if found else None

    def _mended(self, glob: str) -> Iterator[str]:
        for typed in _WORD.finditer(glob):
            for word in self._words:
                if _is_slip(typed[0], word):
                    yield glob[: typed.start()] + word + glob[typed.end() :]


def _matching(glob: str, names: dict[str, str]) -> list[str]:
    if not is_glob(glob):
        return [names[glob]] if glob in names else []
    fits = matcher(glob)
    return [name for key, name in names.items() if fits(key)]


def _is_slip(typed: str, word: str) -> bool:
    """Say whether two words differ by one letter that is added, dropped or wrong, or by two that are swapped."""
    if abs(len(typed) - len(word)) > 1 or max(len(typed), len(word)) < _SHORTEST_WORD:
        return False
    start = next(place for place in count() if not typed[place:] or typed[place] != word[place : place + 1])
    ours, theirs = typed[start:], word[start:]
    if len(ours) != len(theirs):
        return ours[1:] == theirs or ours == theirs[1:]
    if ours[1:] == theirs[1:]:
        return bool(ours) and len(word) >= _SHORTEST_WITH_A_WRONG_LETTER
    return ours[:2] == theirs[:2][::-1] and ours[2:] == theirs[2:]
