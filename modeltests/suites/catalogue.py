"""Turn what a user typed into suites."""

import logging
import os
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from modeltests.common.errors import CaseError, UserError
from modeltests.common.files import absolute
from modeltests.common.text import counted, is_glob
from modeltests.suites.case import Case
from modeltests.suites.discovery import folders
from modeltests.suites.downloads import archives
from modeltests.suites.downloads.remote import Downloads
from modeltests.suites.selection import Filters, is_named, require_matches
from modeltests.suites.sources import conformance, zoo
from modeltests.suites.sources.model_list import read_model_list
from modeltests.suites.suite import Suite
from modeltests.suites.workspace import Workspace

log = logging.getLogger(__name__)


def _builtin(workspace: Workspace) -> Suite:
    from modeltests.suites.builtin.suite import open_builtin  # imports onnx

    return open_builtin(workspace)


def _hugging_face(workspace: Workspace) -> Suite:
    return Suite("huggingface", read_model_list(Path(__file__).with_name("huggingface.json"), workspace))


NAMED: dict[str, Callable[[Workspace], Suite]] = {
    "builtin": _builtin,
    zoo.NAME: zoo.open_zoo,
    zoo.WHOLE: zoo.open_whole_zoo,
    "huggingface": _hugging_face,
    conformance.NAME: conformance.open_conformance,
}
GENERATED = ("builtin", conformance.NAME)  # by the onnx and numpy at hand, so they vary between machines
USERS_OWN = {"many-models": "MODELTESTS_MANY_MODELS", "partner-models": "MODELTESTS_PARTNER_MODELS"}


def is_set(name: str) -> bool:
    """Say whether the user has said where one of their own suites is."""
    return bool(name in USERS_OWN and os.environ.get(USERS_OWN[name]))


def open_suites(
    specs: Sequence[str], patterns: Sequence[str], workspace: Workspace, filters: Filters | None = None
) -> list[Suite]:
    """Open the suites, keeping the cases that pass the filters and match a pattern, if any is given.

    Raises UserError for a pattern or a tag that matches no case.
    """
    filters = filters or Filters()
    suites = [_with_named_extras(_open(spec, workspace), patterns) for spec in specs]
    seen: dict[tuple[str, str], Case] = {}
    for suite in suites:
        for case in suite.cases:
            if (first := seen.setdefault((case.suite, case.id), case)) is not case:
                raise UserError(
                    f"{suite.spec}: two cases of the suite '{case.suite}' have the id '{case.id}': "
                    f"{first.model} and {case.model}. Rename or remove one."
                )
    require_matches(list(seen.values()), patterns, filters.tags)
    downloads = Downloads(workspace)
    narrowed = (_narrowed(suite, patterns, filters, alone=not seen) for suite in suites)
    return [replace(suite, downloads=downloads) for suite in narrowed]


def _with_named_extras(suite: Suite, patterns: Sequence[str]) -> Suite:
    exact = [pattern for pattern in patterns if not is_glob(pattern)]
    return replace(suite, cases=suite.cases + [case for case in suite.more if is_named(case, exact)])


def _narrowed(suite: Suite, patterns: Sequence[str], filters: Filters, *, alone: bool) -> Suite:
    if suite.cases or alone:
        named = (case for case in suite.cases if not patterns or is_named(case, patterns))
        kept = list(filter(filters.keep, named))
        return replace(suite, cases=kept, whole=suite.cases + suite.more, left_out=_ids(suite.cases) - _ids(kept))
    path = Path(suite.spec)  # perhaps a share that is not mounted: the other suites' passes must not hide it
    problem = f"{path}: holds no model. Check the path."
    return Suite(
        suite.spec, [Case(path.name, path.name, path, problem=problem, is_placeholder=True)], unused=suite.unused
    )


def _ids(cases: list[Case]) -> frozenset[str]:
    return frozenset(name for case in cases for name in (case.id, case.former_id) if name)


def _open(spec: str, workspace: Workspace) -> Suite:
    if spec in NAMED:
        return NAMED[spec](workspace)
    if spec in USERS_OWN and not is_set(spec):
        remedy = f"Set {USERS_OWN[spec]} to its path, or give the path."
        raise UserError(f"{spec} is your own folder or model list. {remedy}")
    path = absolute(os.environ[USERS_OWN[spec]] if spec in USERS_OWN else spec)
    if not spec or not path.exists():
        names = ", ".join([*NAMED, *USERS_OWN])
        raise UserError(f"{path if spec else repr(spec)}: no such folder or file. Give a path, or one of: {names}.")
    cases, unused = _cases(path, workspace)
    if unused:
        log.warning("%s: %s not used, such as %s", path, counted(len(unused), "file"), unused[0].name)
    return Suite(str(path), cases, unused=tuple(unused))


def _cases(path: Path, workspace: Workspace) -> tuple[list[Case], list[Path]]:
    """Find the cases at a path, and the files there that are not used."""
    name = path.name.lower()
    if path.is_dir():
        return folders.survey(path, path.name)
    if name.endswith((".onnx", ".ort")):
        return [folders.single(path)], []
    if name.endswith((".json", ".jsonc", ".json5")):
        return read_model_list(path, workspace), []
    for suffix in archives.SUFFIXES:
        if name.endswith(suffix):
            return _unpacked(path, path.name[: -len(suffix)], workspace)
    raise UserError(f"{path}: not a suite. Give a folder, an .onnx or .ort file, an archive or a model list (.json).")


def _unpacked(archive: Path, name: str, workspace: Workspace) -> tuple[list[Case], list[Path]]:
    folder = Path(tempfile.mkdtemp(prefix="archive-", dir=workspace.scratch))
    try:
        archives.unpack(archive, folder, str(archive))
    except CaseError as error:
        return [Case(name, name, archive, problem=str(error))], []
    cases, unused = folders.survey(folder, name)
    return cases, [archive / path.relative_to(folder) for path in unused]
