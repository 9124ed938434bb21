"""`onnx-zoo-models`: archives of the ONNX Model Zoo, downloaded, verified and kept in the cache."""

import json
import logging
import os
import shutil
from dataclasses import dataclass, replace
from pathlib import Path

from modeltests.common.config import read_json
from modeltests.common.errors import CaseError, MachineError
from modeltests.common.files import sha256, write_atomically
from modeltests.suites import archives, folders
from modeltests.suites.case import Case, Stores, Suite
from modeltests.suites.download import Unreachable, download

log = logging.getLogger(__name__)

NAME = "onnx-zoo-models"
HOST = "https://huggingface.co/onnxmodelzoo/legacy_models/resolve/main"
INDEX_VARIABLE = "MODELTESTS_ZOO_INDEX"
FORMAT = 1
CACHE_KIND = "zoo"
_GIVE_UP_AFTER = 3  # downloads that found no host: then the fault is the machine's, not a model's
_CONTENTS = "contents.json"  # the hash of each unpacked file; written last, so it marks a whole entry
_PROBLEM = "problem.txt"  # why the last download failed, for a run that is offline


@dataclass(frozen=True)
class Entry:
    name: str
    path: str
    bytes: int
    sha256: str
    opset: int


def index_path() -> Path:
    return Path(os.environ.get(INDEX_VARIABLE) or Path(__file__).with_name("zoo_index.json"))


def read_index() -> list[Entry]:
    top = read_json(index_path()).fields(["format", "models"], required=["format", "models"])
    top["format"].require_format(FORMAT)
    entries = []
    for node in top["models"].items():
        row = node.fields(Entry.__annotations__, required=Entry.__annotations__)
        checksum = row["sha256"].text().lower()
        if len(checksum) != 64 or checksum.strip("0123456789abcdef"):
            raise row["sha256"].error("expected 64 hexadecimal digits.")
        size, opset = int(row["bytes"].number()), int(row["opset"].number())
        entries.append(Entry(row["name"].name(), row["path"].path(), size, checksum, opset))
    return entries


def open_zoo(stores: Stores) -> Suite:
    index = read_index()
    entries = {entry.name: entry for entry in index}

    def obtain(cases: list[Case]) -> list[Case]:
        places = [stores.cache.hold(CACHE_KIND, entries[case.id].sha256) for case in cases]
        obtained, unreachable = [], 0
        for case, place in zip(cases, places, strict=True):
            try:
                _fill(place, entries[case.id], stores)
                obtained.append(_case(case, place / "files"))
            except CaseError as error:
                unreachable += isinstance(error, Unreachable)
                if unreachable == min(len(cases), _GIVE_UP_AFTER):
                    raise MachineError(str(error)) from error
                log.warning("%s", error)
                obtained.append(replace(case, problem=str(error)))
        return obtained

    absent = stores.cache.root / CACHE_KIND / "not-downloaded.onnx"
    return Suite(NAME, [Case(NAME, entry.name, absent, opset=entry.opset) for entry in index], obtain)


def _case(listed: Case, folder: Path) -> Case:
    found = folders.scan(folder, NAME)
    if len(found) != 1:
        names = ", ".join(str(case.model.relative_to(folder)) for case in found) or "none"
        raise CaseError(f"{folder}: expected one model in the archive, found {names}. Use a model list.")
    return replace(found[0], id=listed.id, opset=listed.opset)


def _fill(place: Path, entry: Entry, stores: Stores) -> None:
    with stores.cache.exclusively(f"{CACHE_KIND}.{entry.sha256}"):
        if _is_whole(place):
            return
        if stores.offline:
            absent = f"{entry.name} is not in the cache. Run 'modeltests fetch {NAME}' with a network."
            raise CaseError((place / _PROBLEM).read_text() if (place / _PROBLEM).exists() else absent)
        if (place / _CONTENTS).exists():
            log.warning("%s: the cached copy is damaged, so it is fetched again", entry.name)
        shutil.rmtree(place, ignore_errors=True)
        place.mkdir(parents=True)
        try:
            _fetch(place, entry, f"{(stores.mirror or HOST).rstrip('/')}/{entry.path}")
        except BaseException as error:
            shutil.rmtree(place)
            if isinstance(error, CaseError):
                place.mkdir()
                (place / _PROBLEM).write_text(str(error))
            raise
    stores.cache.trim()


def _fetch(place: Path, entry: Entry, source: str) -> None:
    log.info("Downloading %s (%.1f MB)", entry.name, entry.bytes / 1e6)
    archive = place / f"archive{Path(entry.path).suffix}"
    download(source, archive, entry.bytes, entry.sha256)
    archives.unpack(archive, place / "files", entry.path)
    archive.unlink()
    write_atomically(place / _CONTENTS, json.dumps({"format": FORMAT, "files": _hashes(place)}).encode())


def _hashes(place: Path) -> dict[str, str]:
    files = (path for path in (place / "files").rglob("*") if path.is_file())
    return {path.relative_to(place).as_posix(): sha256(path) for path in files}


def _is_whole(place: Path) -> bool:
    try:
        return bool(json.loads((place / _CONTENTS).read_bytes())["files"] == _hashes(place))
    except (OSError, ValueError, KeyError, TypeError):
        return False
