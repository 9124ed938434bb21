"""The ONNX Model Zoo: its index, and its archives as cases."""

import os
from dataclasses import dataclass
from pathlib import Path

from modeltests.common.config import read_json
from modeltests.suites.case import Case, Remote
from modeltests.suites.downloads.remote import not_downloaded
from modeltests.suites.suite import Suite
from modeltests.suites.workspace import Workspace

NAME, WHOLE = "onnx-zoo-models", "onnx-zoo-all"
HOST = "https://huggingface.co/onnxmodelzoo/legacy_models/resolve/main"
INDEX_VARIABLE = "MODELTESTS_ZOO_INDEX"
SHIPPED_INDEX = Path(__file__).parents[1] / "zoo_index.json"
FORMAT = 1
_REQUIRED = ["name", "path", "bytes", "sha256", "opset"]


@dataclass(frozen=True)
class Entry:
    """One archive in the zoo's index."""

    name: str
    path: str
    bytes: int
    sha256: str
    opset: int
    title: str = ""  # the zoo's name for it, which several entries may share
    tags: tuple[str, ...] = ()
    nightly: bool = True


def index_path() -> Path:
    """Return the path of the index: the user's own, or else the shipped one."""
    return Path(os.environ.get(INDEX_VARIABLE) or SHIPPED_INDEX)


def read_index(path: Path | None = None) -> list[Entry]:
    """Read an index of the zoo, by default the one at `index_path`."""
    top = read_json(path or index_path()).fields(["format", "models"], required=["format", "models"])
    top["format"].require_format(FORMAT)
    rows = (node.fields(Entry.__annotations__, required=_REQUIRED) for node in top["models"].items())
    return [
        Entry(
            name=row["name"].name(),
            path=row["path"].path(),
            bytes=int(row["bytes"].number()),
            sha256=row["sha256"].sha256(),
            opset=int(row["opset"].number()),
            title=row["title"].name() if "title" in row else "",
            tags=tuple(tag.name() for tag in row["tags"].items()) if "tags" in row else (),
            nightly=row["nightly"].flag() if "nightly" in row else True,
        )
        for row in rows
    ]


def case_of(entry: Entry, workspace: Workspace) -> Case:
    """Make the case of one archive, which is not downloaded yet."""
    return Case(
        NAME,
        entry.name,
        not_downloaded(workspace),
        opset=entry.opset,
        remote=Remote(f"{(workspace.mirror or HOST).rstrip('/')}/{entry.path}", entry.sha256, entry.bytes),
        pinned=True,
        tags=entry.tags,
        zoo_folder=f"opset{entry.opset}/{entry.title or entry.name}",
    )


def open_zoo(workspace: Workspace) -> Suite:
    """List the nightly models. The others run only when -k names them."""
    index = read_index()
    nightly = [case_of(entry, workspace) for entry in index if entry.nightly]
    return Suite(NAME, nightly, more=[case_of(entry, workspace) for entry in index if not entry.nightly])


def open_whole_zoo(workspace: Workspace) -> Suite:
    """List every model in the index."""
    return Suite(WHOLE, [case_of(entry, workspace) for entry in read_index()])
