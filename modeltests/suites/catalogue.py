"""Turn what a user typed into suites."""

import logging
import os
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from modeltests.common.errors import CaseError, UserError
from modeltests.common.files import absolute
from modeltests.common.text import matches
from modeltests.suites import archives, folders
from modeltests.suites.case import Case, Stores, Suite
from modeltests.suites.model_list import read_model_list

log = logging.getLogger(__name__)


def _builtin(stores: Stores) -> Suite:
    from modeltests.suites.builtin.suite import open_builtin  # imports onnx

    return open_builtin(stores)


def _zoo(stores: Stores) -> Suite:
    from modeltests.suites.zoo import open_zoo  # imports requests

    return open_zoo(stores)


NAMED: dict[str, Callable[[Stores], Suite]] = {"builtin": _builtin, "onnx-zoo-models": _zoo}
USERS_OWN = {"many-models": "MODELTESTS_MANY_MODELS", "partner-models": "MODELTESTS_PARTNER_MODELS"}


def open_suites(specs: Sequence[str], patterns: Sequence[str], stores: Stores) -> list[Suite]:
    """The suites, each cut down to the cases that match one of the patterns, if there are any."""
    suites = [_open(spec, stores) for spec in specs]
    seen: dict[tuple[str, str], Case] = {}
    for suite in suites:
        for case in suite.cases:
            if (first := seen.setdefault((case.suite, case.id), case)) is not case:
                raise UserError(
                    f"{suite.spec}: two cases of the suite '{case.suite}' have the id '{case.id}': "
                    f"{first.model} and {case.model}. Rename or remove one."
                )
    for pattern in patterns:
        if not any(matches(case.id, [pattern]) for case in seen.values()):
            log.warning("-k %s matches no case", pattern)
    return [_narrowed(suite, patterns, alone=not seen) for suite in suites]


def _narrowed(suite: Suite, patterns: Sequence[str], *, alone: bool) -> Suite:
    if suite.cases or alone:
        return replace(suite, cases=[case for case in suite.cases if matches(case.id, patterns or ["*"])])
    path = Path(suite.spec)  # perhaps a share that is not mounted: the other suites' passes must not hide it
    return Suite(suite.spec, [Case(path.name, path.name, path, problem=f"{path}: holds no model. Check the path.")])


def _open(spec: str, stores: Stores) -> Suite:
    if spec in NAMED:
        return NAMED[spec](stores)
    if spec in USERS_OWN and not os.environ.get(USERS_OWN[spec]):
        raise UserError(f"{spec} is your own folder or model list. Set {USERS_OWN[spec]} to its path.")
    path = absolute(os.environ[USERS_OWN[spec]] if spec in USERS_OWN else spec)
    if not spec or not path.exists():
        names = ", ".join([*NAMED, *USERS_OWN])
        raise UserError(f"{path if spec else repr(spec)}: no such folder or file. Give a path, or one of: {names}.")
    return Suite(str(path), _cases(path, stores))


def _cases(path: Path, stores: Stores) -> list[Case]:
    name = path.name.lower()
    if path.is_dir():
        return folders.scan(path, path.name)
    if name.endswith(".onnx"):
        return [folders.single(path)]
    if name.endswith((".json", ".jsonc", ".json5")):
        return read_model_list(path)
    for suffix in archives.SUFFIXES:
        if name.endswith(suffix):
            return _unpacked(path, path.name[: -len(suffix)], stores)
    raise UserError(f"{path}: not a suite. Give a folder, an .onnx file, an archive or a model list (.json).")


def _unpacked(archive: Path, name: str, stores: Stores) -> list[Case]:
    folder = Path(tempfile.mkdtemp(prefix="archive-", dir=stores.scratch))
    try:
        archives.unpack(archive, folder, str(archive))
    except CaseError as error:
        return [Case(name, name, archive, problem=str(error))]
    return folders.scan(folder, name)
