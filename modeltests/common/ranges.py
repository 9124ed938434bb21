"""Ranges of versions and opsets, as users write them."""

import re
from contextlib import suppress

from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.version import InvalidVersion, Version


def version_range(text: str) -> SpecifierSet:
    """Parse a range such as ">=1.20,<1.23", or "1.20" for all of its patches. Raises ValueError."""
    return _range(f"=={text}.*" if re.fullmatch(r"[0-9.]+", text) else text, text, ">=1.20,<1.23")


def opset_range(text: str) -> SpecifierSet:
    """Parse a range such as ">=13,<18", "13-17" or "13". Raises ValueError."""
    spelled = re.sub(r"^([0-9]+) *- *([0-9]+)$", r">=\1,<=\2", text.strip())
    return _range(f"=={spelled}" if spelled.isdigit() else spelled, text, ">=13,<18")


def within(version: str | int | None, allowed: SpecifierSet) -> bool:
    """Say whether a version is in the range. One that is unknown or malformed is in none."""
    try:
        return version is not None and allowed.contains(Version(str(version)).base_version)
    except InvalidVersion:
        return False


def _range(spelled: str, written: str, example: str) -> SpecifierSet:
    with suppress(InvalidSpecifier):
        if specifiers := SpecifierSet(spelled):
            return specifiers
    raise ValueError(f"'{written}' is not a range. Write it like \"{example}\"")
