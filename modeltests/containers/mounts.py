"""Which host folders a container needs. Each keeps its path, so messages and model lists hold inside and out."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from docker.types import Mount

from modeltests.common.errors import CaseError, UserError
from modeltests.common.files import absolute
from modeltests.suites.case import Case
from modeltests.suites.model_file import external_files
from modeltests.suites.state.finding import companions


def folders_of(case: Case) -> set[Path]:
    """Find the folders that hold a case's files, and those that links among them lead to."""
    paths = [case.model, *case.data_sets]
    with suppress(OSError, CaseError):  # the run inside reports it
        paths += [case.config, *case.data_files(), *external_files(case.model), *companions(case.model)]
    folders = {place.parent for path in paths if path.exists() for place in _through_links(path)}
    return folders.union(*(folders_of(other) for other in (case.fp16, case.original_case) if other))


def _through_links(path: Path) -> Iterator[Path]:
    """Yield a path, and what it becomes as each link in it is followed."""
    yield path
    if link := next((part for part in (*reversed(path.parents), path) if part.is_symlink()), None):
        yield from _through_links(absolute(link.parent / link.readlink() / path.relative_to(link)))


def bind_mounts(read_only: Iterable[Path], writable: Iterable[Path]) -> list[Mount]:
    """Mount each path in its own place, leaving out read-only ones that are missing or lie inside another."""
    readable = {path for path in read_only if path.exists()}
    if Path("/") in readable:
        raise UserError("a model lies in /, which a container cannot mount. Move it into a folder.")
    outermost = {path for path in readable if readable.isdisjoint(path.parents)}
    modes = dict.fromkeys(outermost, True) | dict.fromkeys(writable, False)
    return [bind(path, path, read_only=mode) for path, mode in sorted(modes.items())]


def bind(source: Path, target: Path | str, *, read_only: bool) -> Mount:
    """Describe one bind mount."""
    return Mount(str(target), str(source), type="bind", read_only=read_only)
