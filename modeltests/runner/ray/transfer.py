"""Carry a case's files to another machine, so that it needs no shared disk and cannot test a stale copy."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from modeltests.common.files import absolute
from modeltests.suites.case import Case
from modeltests.suites.state.finding import companions

_PARCEL_BYTES = 32 << 20

Parcel = list[tuple[Path, bytes | Path | None]]  # with a file's next bytes, a link's target, or None for a folder


def pack(cases: Iterable[Case]) -> Iterator[Parcel]:
    """Read the cases' files in parts. Links stay links, since the runtime refuses weights outside a model's folder."""
    links: dict[Path, Path] = {}
    paths = []
    for case in (part for each in cases for part in (each, each.original_case) if part):
        paths += [_followed(path, links) for path in (case.model, *case.weight_files(), *companions(case.model))]
        paths += [*case.data_sets, *case.data_files()]
    parcel, size = Parcel(links.items()), 0
    for path in dict.fromkeys(path for path in paths if path not in links):
        for piece in [None] if path.is_dir() else _pieces(path):
            parcel.append((path, piece))
            if (size := size + len(piece or b"")) >= _PARCEL_BYTES:
                yield parcel
                parcel, size = [], 0
    yield parcel


def _followed(path: Path, links: dict[Path, Path]) -> Path:
    if path.is_symlink():
        near = absolute(path.parent / path.readlink())
        links[path] = near if near.exists() and near.samefile(path) and not near.is_symlink() else path.resolve()
    return links.get(path, path)


def _pieces(path: Path) -> Iterator[bytes]:
    with path.open("rb") as file:
        yield file.read(_PARCEL_BYTES)  # an empty file has to arrive too
        while piece := file.read(_PARCEL_BYTES):
            yield piece


def unpack(parcel: Parcel, root: Path) -> None:
    """Write one part below `root`, each file under its original path."""
    for original, piece in parcel:
        path = _under(root, original)
        (path if piece is None else path.parent).mkdir(parents=True, exist_ok=True)
        if isinstance(piece, Path):
            path.symlink_to(_under(root, piece))
        elif piece is not None:
            with path.open("ab") as file:
                file.write(piece)


def moved(case: Case, root: Path) -> Case:
    """Return the case as `unpack` leaves it."""
    data_sets = tuple(_under(root, path) for path in case.data_sets)
    fp16, original = case.fp16 and moved(case.fp16, root), case.original and _under(root, case.original)
    return replace(case, model=_under(root, case.model), data_sets=data_sets, fp16=fp16, original=original)


def _under(root: Path, path: Path) -> Path:
    return root.joinpath(*path.parts[1:])
