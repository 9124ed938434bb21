"""A file or folder of a suite, and what its name and content make it. Each folder is listed once."""

import os
import re
from contextlib import suppress
from functools import cached_property, lru_cache
from pathlib import Path

from modeltests.common.text import natural_order
from modeltests.suites import model_file
from modeltests.suites.data import polygraphy
from modeltests.suites.data.file_names import polygraphy_role
from modeltests.suites.data.layout import DATA_FILE, DATA_SUFFIXES, is_packed

_PACKED_OR_NOT = re.compile(r"test_data.*\.(np[yz]|pb|tar|gz|tgz|zip)")
_order = lru_cache(natural_order)  # most names recur in every folder
_MODELS = {".ort", ".onnxtxt", ".engine", ".plan", ".trt", ".tflite"}
_ARCHIVES = {".zip", ".tar", ".tgz", ".gz", ".bz2", ".xz", ".zst", ".7z", ".rar"}
TENSORS = {*DATA_SUFFIXES, ".bin", ".raw", ".dat", ".pt", ".pth", ".pkl"}
_DATA_IF_NAMED_SO = {".json", ".txt", ".csv", ".tsv", ".h5", ".mat", ".safetensors"}
_NAMED_FOR_A_ROLE = re.compile(r"(?<![a-z])(in|out|input|output|expected|golden)s?(?![a-z])")
_CHECKPOINT = re.compile(r"(pytorch_model|adapter_model|diffusion_pytorch_model|training_args|openvino_).*\.bin")


class Entry:
    """A file or folder. Its `Path` is made only when asked for, since those would be most of the cost of a scan."""

    def __init__(self, location: str, name: str, *, is_dir: bool, is_link: bool) -> None:
        self.location, self.name, self.is_dir, self.is_link = location, name, is_dir, is_link
        self.suffix = os.path.splitext(name)[1].lower()
        self.is_model = self.suffix == ".onnx" and not is_dir
        self.is_ort = self.suffix == ".ort" and not is_dir  # a case too, but it takes no data from an ONNX model
        self.is_data_file = bool(DATA_FILE.fullmatch(name) or (self.suffix == ".json" and polygraphy_role(self.path)))
        self.is_named_as_data = name.lower().startswith("test_data")
        self.is_lost = self.is_named_as_data and not os.access(location, os.R_OK)
        self._hides_nothing = True

    @classmethod
    def at(cls, path: Path) -> "Entry":
        """Look up the entry at a path."""
        return cls(str(path), path.name, is_dir=path.is_dir(), is_link=path.is_symlink())

    @cached_property
    def path(self) -> Path:
        return Path(self.location)

    @cached_property
    def children(self) -> "list[Entry]":
        """The entries inside that are not hidden, in natural order. Raises OSError."""
        with os.scandir(self.location) as found:
            listed = list(found)
        visible = [_entry(each) for each in listed if not each.name.startswith((".", "__MACOSX"))]
        self._hides_nothing = len(visible) == len(listed)
        return sorted(visible, key=lambda entry: _order(entry.name))

    @cached_property
    def is_readable_folder(self) -> bool:
        return self.is_dir and os.access(self.location, os.R_OK | os.X_OK)

    @property
    def readable_children(self) -> "list[Entry]":
        return self.children if self.is_readable_folder else []

    @property
    def holds_a_model(self) -> bool:
        return any(child.is_model for child in self.readable_children)

    @property
    def is_home_of_an_ort(self) -> bool:
        return not self.is_named_as_data and any(child.is_ort for child in self.readable_children)

    def has_a_model_within(self, depth: int) -> bool:
        """Say whether a model lies in this folder, or up to `depth` folders below it."""
        for child in self.readable_children:
            if child.is_model or (child.is_dir and depth and child.has_a_model_within(depth - 1)):
                return True
        return False

    @cached_property
    def external_names(self) -> set[str]:
        """The names of the files in which this folder's models and .pb files keep their tensors."""
        holders = (child for child in self.readable_children if child.is_model or child.suffix == ".pb")
        return {name for child in holders for name in model_file.external_names(child.path)}

    @property
    def is_model_or_archive(self) -> bool:
        """Whether it looks like an archive, or like a model in another form than ONNX."""
        return not self.is_dir and (self.suffix in _MODELS or self.suffix in _ARCHIVES)

    @property
    def looks_like_data(self) -> bool:
        """Whether it could be test data. The checkpoint that a model was exported from is not."""
        if self.is_dir or self.suffix not in _DATA_IF_NAMED_SO:
            return not self.is_dir and self.suffix in TENSORS and not _CHECKPOINT.fullmatch(self.name)
        is_json = self.suffix == ".json"
        return bool(_NAMED_FOR_A_ROLE.search(self.name.lower()) or (is_json and self._holds_tensors))

    @cached_property
    def _holds_tensors(self) -> bool:
        return bool(polygraphy.role_in(self.path))

    @property
    def holds_data_files(self) -> bool:
        return any(child.is_data_file for child in self.children)

    @property
    def holds_only_data_files(self) -> bool:
        return all(map(_is_always_read, self.readable_children)) and self._hides_nothing

    @property
    def is_packed(self) -> bool:
        return self.is_named_as_data and self.suffix in DATA_SUFFIXES and is_packed(self.path)

    @cached_property
    def is_data_set(self) -> bool:
        if not self.is_readable_folder:
            return self.is_packed
        if self.holds_data_files:
            return not (self.has_a_model_within(2) or self.is_home_of_an_ort)
        if not self.is_named_as_data or self.holds_a_model or any(child.is_packed for child in self.children):
            return False
        has_folders = any(child.is_dir for child in self.children)
        return not has_folders or any(child.suffix in DATA_SUFFIXES for child in self.children)

    @property
    def is_unread(self) -> bool:
        """Whether it is test data that lies outside any data set's folder, or cannot be reached."""
        return self.is_data_file or self.is_lost or bool(_PACKED_OR_NOT.fullmatch(self.name.lower()))


def _is_always_read(entry: Entry) -> bool:
    return entry.is_data_file and entry.suffix in DATA_SUFFIXES and not entry.is_dir


def _entry(found: "os.DirEntry[str]") -> Entry:
    is_dir = False
    with suppress(OSError):  # a link that leads in a circle
        is_dir = found.is_dir()
    return Entry(found.path, found.name, is_dir=is_dir, is_link=found.is_symlink())
