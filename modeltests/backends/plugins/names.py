"""The four ways to name a plugin: a module, a library, a wheel and a release."""

import re
from collections.abc import Callable, Iterable
from enum import Enum
from pathlib import Path
from zipfile import BadZipFile, ZipFile

from modeltests.common.errors import UserError

_FUNCTIONS = (b"get_library_path", b"get_ep_name")  # a package of custom operators has the first alone


class Kind(Enum):
    """What the text of `--plugin` names."""

    MODULE = r"(?!.*\.(whl|dll|dylib|so)$)[A-Za-z_][\w-]*(\.[A-Za-z_]\w*)*"
    LIBRARY = r".*\.(dll|dylib|so(\.\d+)*)"
    WHEEL = r".*\.whl"
    RELEASE = r"[A-Za-z0-9][\w.-]*==\d[\w.+!]*"


def kind_of(text: str) -> Kind | None:
    """Tell what a text names by its form alone. None means that it can be no plugin."""
    return next((kind for kind in Kind if re.fullmatch(kind.value, text, re.DOTALL)), None)


def is_file(text: str) -> bool:
    """Say whether the text names a library or a wheel."""
    return kind_of(text) in (Kind.LIBRARY, Kind.WHEEL)


def is_plugin(build: str) -> bool:
    """Say whether the name of a build is a plugin's file or release. A bare word may be a program or an image."""
    return is_file(build) or kind_of(build) is Kind.RELEASE


def plugin_modules(files: Iterable[str], read: Callable[[str], bytes]) -> list[str]:
    """Pick the plugins among a site's files, whose paths start at the site. None of them is imported."""
    packages = [path for path in files if re.fullmatch(r"\w+/__init__\.py", path)]
    return sorted(path.partition("/")[0] for path in packages if all(name in read(path) for name in _FUNCTIONS))


def module_in(wheel: Path) -> str:
    """Name the plugin's module in a wheel. Raises UserError."""
    try:
        with ZipFile(wheel) as archive:
            found = plugin_modules(archive.namelist(), archive.read)
    except BadZipFile as error:
        raise UserError(f"{wheel}: this is no wheel ({error}). Download or build it again.") from None
    if len(found) != 1:
        raise UserError(
            f"{wheel}: it has {len(found) or 'no'} packages with get_library_path() and get_ep_name(). "
            "Name the plugin's library instead. A wheel of ONNX Runtime itself goes with --wheel."
        )
    return found[0]
