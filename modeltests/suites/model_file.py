"""Read a model file with the onnx package. No runtime is involved."""

import io
import mmap
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from modeltests.common.errors import CaseError
from modeltests.common.files import absolute
from modeltests.suites import wire

if TYPE_CHECKING:
    import onnx

_OPSET_IMPORT = 8  # its field in ModelProto, whose own are 1 for the domain and 2 for the version
_MOST_BYTES = 2**31
_LFS_POINTER = b"version https://git-lfs"
_EXTERNAL_DATA_KEY = b"\x0a\x08location"  # how the key of an external tensor's file is serialised


def reject_lfs_pointer(path: Path | str, start: bytes) -> None:
    if start.startswith(_LFS_POINTER):
        raise CaseError(f"{path}: this is a Git LFS pointer, not the file itself. Get it with 'git lfs pull'.")


def parse(path: Path, message: Any, what: str) -> None:
    """Fill a protobuf message from a file."""
    from google.protobuf.message import DecodeError

    try:
        if path.stat().st_size >= _MOST_BYTES:
            raise CaseError(f"{path}: protobuf cannot hold 2 GB or more. Save it with its tensors as external data.")
        content = path.read_bytes()
        reject_lfs_pointer(path, content)
        message.ParseFromString(content)
    except OSError as error:
        raise CaseError(f"{path}: cannot be read: {error.strerror}. Check the path.") from error
    except DecodeError as error:
        raise CaseError(f"{path}: not {what}: it is corrupt or cut short. Get a fresh copy.") from error


def load(path: Path) -> "onnx.ModelProto":
    """The model without its external weights."""
    import onnx  # slow to import, and most planning does without it

    model = onnx.ModelProto()
    parse(path, model, "an ONNX model")
    if not model.graph.output:
        raise CaseError(f"{path}: not an ONNX model: it has no graph with outputs. Get a fresh copy.")
    return model


def opset(path: Path) -> int | None:
    """Found without reading the graph, or importing onnx."""
    with suppress(OSError, ValueError), path.open("rb") as file:
        for field in [field for field in wire.fields(file) if field.number == _OPSET_IMPORT]:
            entry = io.BytesIO(wire.read(file, field.content, field.end))
            parts = {part.number: part for part in wire.fields(entry)}
            domain = wire.read(entry, parts[1].content, parts[1].end) if 1 in parts else b""
            if domain in (b"", b"ai.onnx") and 2 in parts:
                return parts[2].value
    return None


def input_names(path: Path) -> set[str]:
    try:
        return {port.name for port in load(path).graph.input}
    except CaseError:
        return set()


def external_files(path: Path) -> list[Path]:
    """The files that hold the model's weights, whether or not they exist."""
    with path.open("rb") as file:
        if not path.stat().st_size:
            return []
        with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
            if content.find(_EXTERNAL_DATA_KEY) < 0:
                return []
    return sorted({absolute(path.parent / location) for location in _locations(load(path))})


def _locations(message: Any) -> Iterator[str]:
    for entry in getattr(message, "external_data", ()):
        if entry.key == "location":
            yield entry.value
    if message.DESCRIPTOR.name != "TensorProto":
        for field, value in message.ListFields():
            if field.message_type is not None:
                for child in [value] if hasattr(value, "ListFields") else value:
                    yield from _locations(child)
