"""Find and read the project file, and merge it with the options that a user gives."""

import logging
import os
from argparse import SUPPRESS, ArgumentParser, ArgumentTypeError
from collections.abc import Collection, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from modeltests.backends.plugins.names import is_file
from modeltests.common.config import Node, read_text
from modeltests.common.errors import UserError, suggestion
from modeltests.common.files import absolute
from modeltests.common.text import without_credentials
from modeltests.options import values
from modeltests.options.flags import Flag
from modeltests.options.keywords import settings_from
from modeltests.options.settings import CASES, FILES, FLAGS, Settings
from modeltests.suites.catalogue import NAMED, USERS_OWN

log = logging.getLogger(__name__)

NO_CONFIG_VARIABLE = "MODELTESTS_NO_CONFIG"  # while it is set, no file is looked for
KEYS = {
    **FLAGS,
    "suites": Flag(CASES, [], "--suites SUITE", "run these if none is named", values.address, repeats=True),
    "output": Flag(FILES, None, "--output DIR", "write the results of a run here", absolute),
}
_SWITCHES = {key for key, flag in KEYS.items() if flag.is_switch}
_FOUND_LATER = (values.interpreter, values.wheel)
_OWN, _PYPROJECT = "modeltests.toml", "pyproject.toml"


class Choices(NamedTuple):
    """All that a user chose, whether in the project file or not."""

    settings: Settings
    suites: list[str]  # empty if none was named
    output: Path | None
    file: Path | None  # the project file that was read


def add_project_flags(parser: ArgumentParser, taken: Collection[str]) -> None:
    """Add the flags that choose the project file, and a --no-KEY for each switch that the command takes."""
    about = (
        f"Options are also read from the nearest {_OWN}, or [tool.modeltests] in {_PYPROJECT}, in this folder or "
        "above. Its keys are the long flags of `modeltests run`. Flags win, and --no-KEY turns a switch off: "
        "--no-offline."
    )
    add = parser.add_argument_group("the project file", about).add_argument
    add("--config", metavar="FILE", help="read this project file")
    add("--no-config", dest="config", action="store_const", const=False, help="read no project file")
    for key in _SWITCHES.intersection(taken):
        add(f"--no-{key}", dest=key.replace("-", "_"), action="store_const", const=False, help=SUPPRESS)


def with_project_file(keywords: Mapping[str, object], taken: Collection[str] = KEYS) -> Choices:
    """Merge the project file with these options, which win, and check the whole. Raises UserError.

    The keywords are those of `settings_from`, with `suites` and `output`. `config` names the file, `no_config=True`
    or `config=False` reads none, and `no_KEY=True` ignores a switch. Keys that are not `taken` are passed over.
    """
    known = [key.replace("-", "_") for key in (*KEYS, "config", "no-config", *(f"no-{key}" for key in _SWITCHES))]
    for name in keywords:
        if name.replace("-", "_") not in known:
            raise UserError(f"unknown option '{name}'. {suggestion(name, known[: len(KEYS) + 2])}")
    given = {name.replace("_", "-"): value for name, value in keywords.items() if value is not None}
    ignored = {key for key in (*_SWITCHES, "config") if given.pop(f"no-{key}", False)}
    path, table = _find(given.pop("config", "config" not in ignored))
    kept = {key: value for key, value in table.items() if key in taken and key not in ignored}
    kept = _not_overruled(kept, given, taken)
    if path:
        log.info("Read the project file %s: %s", path, f"using {', '.join(kept)}" if kept else "none of it applies")
    merged = kept | given
    try:
        suites, output = (_parsed(key, merged.pop(key, KEYS[key].default)) for key in ("suites", "output"))
        settings = settings_from(merged, downloads="mirror" in taken)
    except UserError as error:
        if not kept:
            raise
        raise type(error)(f"{error} These options came from {path}: {', '.join(kept)}.") from None
    if "dim" in kept and (settings.filtered or ("suites" in table and "suites" in given)):
        settings = replace(settings, spare_dims=True)
    return Choices(settings, suites, output, path)


def _parsed(key: str, value: object, place: str = "") -> Any:
    try:
        return None if value is None else KEYS[key].parse(value)
    except ArgumentTypeError as error:
        raise UserError(without_credentials(f"{place}{key}: {error}.")) from None
    except UserError as error:
        raise UserError(f"{place}{key}: {error}") from None


def _not_overruled(table: dict[str, Any], given: Mapping[str, object], taken: Collection[str]) -> dict[str, Any]:
    """Leave out the keys that the user overrules, and then those that mean nothing without another."""
    stronger = {*given, *(name for name, value in os.environ.items() if value and name.isupper())}
    table = {key: value for key, value in table.items() if stronger.isdisjoint([key, *KEYS[key].yields_to])}
    absent = set(taken) - {*table, *given}
    return {key: value for key, value in table.items() if KEYS[key].needs not in absent}


def _find(config: object) -> tuple[Path | None, dict[str, Any]]:
    """Return the project file and its options. `config` is its path, or says whether to look for one."""
    if not isinstance(config, bool):
        if not config or not isinstance(config, str | os.PathLike):
            raise UserError(f"--config: expected the path of a TOML file, not {config!r}.")
        if (table := _read(path := absolute(os.fspath(config)))) is None:
            raise UserError(f"{path}: it has no [tool.modeltests] table. Add one, or name another file with --config.")
        return path, table
    if config and not os.environ.get(NO_CONFIG_VARIABLE):
        for path in (folder / name for folder in (Path.cwd(), *Path.cwd().parents) for name in (_OWN, _PYPROJECT)):
            if os.path.lexists(path) and _may_hold_options(path) and (table := _read(path)) is not None:
                return path, table
    return None, {}


def _may_hold_options(path: Path) -> bool:
    """Say whether to parse a file. Another project's pyproject.toml must not stop a run, however broken it is."""
    # With its zeros dropped, a file in UTF-16 is refused, and its options are not lost in silence.
    return path.name == _OWN or (path.is_file() and b"modeltests" in path.read_bytes().replace(b"\0", b""))


def _read(path: Path) -> dict[str, Any] | None:
    """Return a file's options, checked and with absolute paths, or None for a pyproject.toml that has none."""
    import tomllib  # most commands find no file

    try:
        document = tomllib.loads(read_text(path, "utf-8-sig"))
    except (ValueError, RecursionError) as error:
        remedy = "Put text in quotes, and write / in paths."
        raise UserError(f"{path}: this is not valid TOML: {error}. {remedy} --no-config ignores the file.") from None
    table = tools.get("modeltests") if isinstance(tools := document.get("tool"), dict) else None
    if path.name != _PYPROJECT and (table is None or (path.name == _OWN and len(document) > 1)):
        table = document  # its keys are at the top
    if not isinstance(table, dict | None):
        raise UserError(f"{path}: tool.modeltests is not a table. Write [tool.modeltests], with the keys below it.")
    return table and _checked(table, path)


def _checked(table: dict[str, Any], path: Path) -> dict[str, Any]:
    checked = {}
    for written, value in table.items():
        if (key := written.replace("_", "-")) not in KEYS:
            raise UserError(f"{path}: unknown key '{written}'. {suggestion(written, KEYS)}")
        if key in checked:
            raise UserError(f"{path}: the key '{key}' appears twice. Remove one.")
        if value == [] and key in ("suites", "targets"):
            raise UserError(f"{path}: {key}: the list is empty. Name one or more, or remove the key.")
        checked[key] = _with_absolute_paths(key, value, path) if KEYS[key].read in values.PATHS else value
        # A program, a wheel or a library need exist only where it is used.
        if KEYS[key].read not in values.CODE and not (KEYS[key].read in _FOUND_LATER and isinstance(value, str)):
            _parsed(key, checked[key], f"{path}: ")
    return checked


def _with_absolute_paths(key: str, value: object, file: Path) -> object:
    """Make the paths in a value start from the file's folder. A URL, a name and a program on PATH stay."""
    if isinstance(value, list):
        return [_with_absolute_paths(key, each, file) for each in value]
    if not isinstance(value, str):
        return value
    scheme = "sqlite:///" if value.startswith("sqlite:///") else ""
    if "://" in (value := value.removeprefix(scheme)) or (key == "suites" and value in (*NAMED, *USERS_OWN)):
        return value
    text = Node(value, file, key).path()
    if KEYS[key].read is values.interpreter and "/" not in text:
        return text
    if KEYS[key].read in values.CODE and not is_file(text):
        return text
    return f"{scheme}{absolute(file.parent / os.path.expanduser(text))}"  # noqa: PTH111 (pathlib's raises for ~nobody)
