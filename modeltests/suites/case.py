"""What a case is, and which files belong to it."""

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlparse

from modeltests.common.errors import CaseError
from modeltests.common.files import spellings
from modeltests.old_harness.names import model_path
from modeltests.suites import model_file
from modeltests.suites.data.layout import holds_outputs, may_lack_outputs, parts_of


@dataclass(frozen=True)
class Remote:
    """A model, or an archive of one, that has to be downloaded."""

    url: str
    sha256: str
    bytes: int | None = None
    member: str = ""  # the model's path inside an archive that holds several

    @property
    def local_path(self) -> Path | None:
        """The file's path, if it comes from a folder and not from the web."""
        if self.url.startswith(("http://", "https://")):
            return None
        return Path(unquote(urlparse(self.url).path) if self.url.startswith("file:") else self.url)


@dataclass(frozen=True)
class InputHint:
    """How to draw one input of a model that has no test data."""

    shape: list[int] | None = None
    range: list[float] | None = None  # the least and the greatest value
    value: Any = None  # a number for every element, or nested lists of them


@dataclass(frozen=True)
class Case:
    """A model with its data sets."""

    suite: str
    id: str
    model: Path
    data_sets: tuple[Path, ...] = ()
    problem: str = ""  # why it cannot run; this becomes its `error`
    opset: int | None = None  # where it is known without the model
    unread: tuple[Path, ...] = ()  # files that look like test data, but are not checked against
    fp16: "Case | None" = None  # a model list's own FP16 model, perhaps with data of its own
    options: tuple[tuple[str, str], ...] = ()  # each as for --option, with the place where it was written
    remote: Remote | None = None
    pinned: bool = False  # whether the remote's hash stands for all of its files
    hints: dict[str, InputHint] = field(default_factory=dict, hash=False)
    tags: tuple[str, ...] = ()
    is_placeholder: bool = False  # for a suite that holds no model, which no -k may hide
    zoo_folder: str = ""  # where ONNX Runtime's own tests keep it, such as opset12/SSD
    former_id: str = ""  # the id that earlier releases gave it, if that was another
    aliases: tuple[str, ...] = ()  # the paths by which the user's rules name it
    shares_data: bool = False  # with other variants of its model
    reduced: bool = False  # whether its name says that it is less precise than the variant that its data is from
    session_settings: tuple[tuple[str, str, str], ...] = ()  # each key and value, with the place where it was written
    original: Path | None = None  # the ONNX model that it was compiled from
    state: dict[str, str] | None = field(default=None, hash=False)  # a model list's output for each input; {} is none

    @property
    def plain_model(self) -> Path:
        """The model whose answers and whose rounding the CPU works out."""
        return self.original or self.model

    @property
    def original_case(self) -> "Case | None":
        """Its original with no data, as a case whose files go wherever this one's do."""
        return Case(self.suite, self.id, self.original) if self.original else None

    @property
    def config(self) -> Path:
        """The file of the model's own tolerances, in whichever letter case it has. It may not exist."""
        usual = self.model.with_name("config.txt")
        return next(iter(spellings(usual)), usual)

    @property
    def test_path(self) -> str:
        """The path from which its gtest names are made."""
        return model_path(f"zoo/{self.zoo_folder}" if self.zoo_folder else self.suite, self.former_id or self.id)

    def has_outputs(self) -> bool:
        """Say whether any data set holds expected outputs."""
        return any(holds_outputs(data_set, self.model) for data_set in self.data_sets)

    def may_lack_outputs(self) -> bool:
        """Say whether a data set may hold only some of the outputs."""
        return may_lack_outputs(self.data_sets, self.model)

    def weight_files(self) -> list[Path]:
        """List the files of external weights and of compiled parts that the model names and that exist."""
        return [path for path in model_file.external_files(self.model) if path.is_file()]

    def size(self) -> int | None:
        """Return the bytes of the download, or else of the model and its weights. None means unknown."""
        if self.remote:
            return self.remote.bytes
        try:
            return sum(path.stat().st_size for path in (self.model, *model_file.external_files(self.model)))
        except (OSError, CaseError):
            return None

    def data_files(self) -> list[Path]:
        """List the files of the data sets at any depth, since a tensor may keep its content in another file."""
        model = str(self.model)
        return [path for data in self.data_sets for path in _files_in(data, deep=not model.startswith(f"{data}/"))]


def _files_in(place: Path, *, deep: bool) -> list[Path]:
    try:
        with os.scandir(place) as found:
            entries = sorted(found, key=lambda entry: entry.name)
    except NotADirectoryError:
        return parts_of(place)
    except (PermissionError, FileNotFoundError):
        return []
    files = []
    for entry in entries:
        if deep and entry.is_dir(follow_symlinks=False):
            files += _files_in(place / entry.name, deep=True)
        elif not (entry.name.startswith(".") or (os.path.isdir(entry) if entry.is_symlink() else entry.is_dir())):
            files.append(place / entry.name)
    return files
