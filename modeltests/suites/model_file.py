"""Read a model file. No runtime is involved, and only `load` reads the weights."""

import io
import os
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO

from modeltests.common.errors import CaseError, DamagedFile
from modeltests.common.files import absolute
from modeltests.suites import ort_format, wire
from modeltests.suites.ort_format import is_ort

if TYPE_CHECKING:
    import onnx

_Instead = Callable[[BinaryIO, wire.Field], bytes]  # gives what takes the place of a large tensor's elements
_OPSET_IMPORT = 8  # its field in ModelProto, whose own are 1 for the domain and 2 for the version
_GRAPH, _INITIALIZER, _INPUT, _OUTPUT = 7, 5, 11, 12  # the first in ModelProto, and the others in the graph
_NAME_FIELDS = {_INITIALIZER: 8, _INPUT: 1, _OUTPUT: 1}
_OPERATOR = 4  # its field in NodeProto
_MOST_BYTES = 2**31
_SMALL_FILE_BYTES, _SMALL_FIELD_BYTES = 1 << 20, 1 << 10  # read whole, which is quicker than looking inside
_LFS_POINTER = b"version https://git-lfs"
_EXTERNAL_DATA_KEY = b"\x0a\x08location"  # how the key of an external tensor's file is serialised
_CONTEXT_NODE = b"\x22\x09EPContext"  # and how the operator of a node that a provider has compiled is
_STARTS_AN_OUTPUT = re.compile(rb"\x62(?=[\x80-\xff]*[\x00-\x7f]\x0a)")  # its tag, its length, and the tag of its name
_VALUES = (4, 5, 6, 7, 9, 10, 11)  # the fields of a TensorProto that hold its elements
_LEADS_TO_TENSORS = {  # for each kind of message in onnx.proto, by field number
    "model": {7: "graph", 20: "training", 25: "function"},
    "training": {1: "graph", 2: "graph"},
    "function": {7: "node"},
    "graph": {1: "node", 5: "tensor", 15: "sparse"},
    "node": {5: "attribute"},
    "attribute": {5: "tensor", 6: "graph", 10: "tensor", 11: "graph", 22: "sparse", 23: "sparse"},
    "sparse": {1: "tensor", 2: "tensor"},
    "tensor": {},
}


def reject_lfs_pointer(path: Path | str, start: bytes) -> None:
    """Raise DamagedFile if a file that starts with these bytes is a Git LFS pointer."""
    if start.startswith(_LFS_POINTER):
        raise DamagedFile(f"{path}: this is a Git LFS pointer, not the file itself. Get it with 'git lfs pull'.")


def read_if_small(path: Path) -> bytes | None:
    """Read a small file, at a third of the cost of `open`. Return None if it is large or cannot be read."""
    try:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            size = os.fstat(descriptor).st_size
            content = os.read(descriptor, size + 1) if size <= _SMALL_FILE_BYTES else None
        finally:
            os.close(descriptor)
    except OSError:
        return None
    return content if content is not None and len(content) == size else None


def parse(path: Path, message: Any, what: str, content: bytes | None = None, *, weights: bool = True) -> None:
    """Fill a protobuf message from a file, whose `content` may have been read already."""
    from google.protobuf.message import DecodeError  # slow to import

    try:
        if content is None:
            if path.stat().st_size >= _MOST_BYTES:
                remedy = "Save it with its tensors as external data."
                raise DamagedFile(f"{path}: protobuf cannot hold 2 GB or more. {remedy}")
            content = path.read_bytes() if weights else _without_weights(path)
        reject_lfs_pointer(path, content)
        message.ParseFromString(content)
    except OSError as error:
        raise DamagedFile(f"{path}: cannot be read: {error.strerror}. Check the path.") from error
    except (DecodeError, ValueError) as error:
        raise DamagedFile(f"{path}: not {what}: it is corrupt or cut short. Get a fresh copy.") from error


def load(path: Path, *, weights: bool = True) -> "onnx.ModelProto":
    """Parse a model, never with its external weights. Without `weights`, its large tensors lack their elements too.

    Those of a model in ORT format always do.
    """
    import onnx  # slow to import, and most planning does without it

    if is_ort(path):
        return _described(path)
    model = onnx.ModelProto()
    parse(path, model, "an ONNX model", read_if_small(path), weights=weights)
    if not model.graph.output:
        raise DamagedFile(f"{path}: not an ONNX model: it has no graph with outputs. Get a fresh copy.")
    return model


def load_in_place(path: Path) -> "onnx.ModelProto":
    """Parse a model that is known to load. Its large tensors become external ones, which point into its own file."""
    import onnx

    def pointer(file: BinaryIO, values: wire.Field) -> bytes:
        if values.number != onnx.TensorProto.RAW_DATA_FIELD_NUMBER:
            return wire.read(file, values.start, values.end)
        tensor = onnx.TensorProto(data_location=onnx.TensorProto.EXTERNAL)
        for key, value in (
            ("location", path.name),
            ("offset", values.content),
            ("length", values.end - values.content),
        ):
            tensor.external_data.add(key=key, value=str(value))
        return bytes(tensor.SerializeToString())

    model = onnx.ModelProto()
    model.ParseFromString(_without_weights(path, pointer))
    return model


def _described(path: Path) -> "onnx.ModelProto":
    try:
        return ort_format.describe(path)
    except OSError as error:
        raise DamagedFile(f"{path}: cannot be read: {error.strerror}. Check the path.") from error
    except (ValueError, RecursionError) as error:
        reject_lfs_pointer(path, read_if_small(path) or b"")
        raise DamagedFile(f"{path}: not a model in ORT format, or corrupt or cut short. Get a fresh copy.") from error


def opset(path: Path) -> int | None:
    """Find a model's default opset without reading its graph or importing onnx."""
    if is_ort(path):
        with suppress(OSError, ValueError):
            return ort_format.opset(path)
        return None
    content = read_if_small(path)
    with suppress(OSError, ValueError), path.open("rb") if content is None else io.BytesIO(content) as file:
        for field in [field for field in wire.fields(file) if field.number == _OPSET_IMPORT]:
            parts = {part.number: part for part in wire.fields(file, field.content, field.end)}
            domain = wire.read(file, parts[1].content, parts[1].end) if 1 in parts else b""
            if domain in (b"", b"ai.onnx") and 2 in parts:
                return parts[2].value
    return None


def input_names(path: Path) -> set[str]:
    """Return the names of a model's inputs, or none if it cannot be read."""
    try:
        return {port.name for port in load(path, weights=False).graph.input}
    except CaseError:
        return set()


def port_names(path: Path) -> tuple[set[str], set[str]]:
    """Find the names of a model's outputs, after those of its inputs that are no weights, without importing onnx."""
    names: dict[int, set[str]] = {number: set() for number in _NAME_FIELDS}
    with suppress(OSError, ValueError):
        if is_ort(path):
            return ort_format.port_names(path)
        file = io.BytesIO(_without_weights(path))
        for graph in [field for field in wire.fields(file) if field.number == _GRAPH]:
            for part in [part for part in wire.fields(file, graph.content, graph.end) if part.number in names]:
                for field in wire.fields(file, part.content, part.end):
                    if field.number == _NAME_FIELDS[part.number]:
                        names[part.number].add(wire.read(file, field.content, field.end).decode())
    return names[_INPUT] - names[_INITIALIZER], names[_OUTPUT]


def surely_has_one_output(path: Path) -> bool:
    """Say whether a small model's bytes show that it has one output at most. It is far quicker than `port_names`."""
    content = None if is_ort(path) else read_if_small(path)
    return content is not None and len(_STARTS_AN_OUTPUT.findall(content)) < 2


def external_names(path: Path) -> set[str]:
    """Find the names of the files that a model or a small .pb file keeps its tensors or its compiled parts in."""
    with suppress(OSError, ValueError, CaseError):
        content = _without_weights(path)
        if _CONTEXT_NODE in content:  # only then is onnx imported
            return {each.name for each in external_files(path)}
        found = re.finditer(_EXTERNAL_DATA_KEY + rb"\x12([\x00-\x7f])", content)  # the value's tag and length
        return {Path(os.fsdecode(content[at.end() : at.end() + at[1][0]])).name for at in found}
    return set()


def has_context(path: Path) -> bool:
    """Say whether a model has an EPContext node, which holds what a provider has compiled."""
    with suppress(OSError, ValueError, CaseError):
        if not is_ort(path) and _CONTEXT_NODE in _without_weights(path):
            return any(node.op_type == "EPContext" for node in load(path, weights=False).graph.node)
    return False


def may_have_operator(path: Path, operators: tuple[str, ...]) -> bool:
    """Say whether a model's bytes hold a node of one of these operators, without importing onnx."""
    with suppress(OSError, ValueError):
        content = b"" if is_ort(path) else _without_weights(path)
        return any(wire.delimited(_OPERATOR, name.encode()) in content for name in operators)
    return False


def external_files(path: Path) -> tuple[Path, ...]:
    """List the files that hold a model's weights or its compiled parts, whether or not they exist."""
    return tuple(sorted(_least_sizes(path)))


def require_weights(path: Path) -> None:
    """Raise DamagedFile unless every file of the model's weights is there, and whole."""
    for weights, least in _least_sizes(path).items():
        if not weights.is_file():
            what = "side file" if has_context(path) else "file of weights"
            raise DamagedFile(f"{weights}: this {what} is missing. Put it back beside {path.name}.")
        reject_lfs_pointer(weights, read_if_small(weights) or b"")
        if (size := weights.stat().st_size) < least:
            raise DamagedFile(f"{weights}: it is cut short, at {size} of {least} bytes. Get a fresh copy.")


def _least_sizes(path: Path) -> dict[Path, int]:
    try:
        content = b"" if is_ort(path) else _without_weights(path)
    except ValueError:  # whoever loads a damaged one says so
        return {}
    if _EXTERNAL_DATA_KEY not in content and _CONTEXT_NODE not in content:
        return {}
    model = load(path, weights=False)
    ends = sorted([*_locations(model), *((name, 0) for name in _side_files(model, path.parent))])
    return {absolute(path.parent / location): end for location, end in ends}


def _side_files(model: "onnx.ModelProto", folder: Path) -> Iterator[str]:
    """Yield the files that a model's EPContext nodes need, as paths from its folder."""
    for node in (node for node in model.graph.node if node.op_type == "EPContext"):
        given = {attribute.name: attribute for attribute in node.attribute}
        embedded = "embed_mode" not in given or given["embed_mode"].i
        is_main = "main_context" not in given or given["main_context"].i  # the others use the main one's file
        if is_main and not embedded and "ep_cache_context" in given and given["ep_cache_context"].s:
            yield (name := os.fsdecode(given["ep_cache_context"].s))
            weights = f"{name.removesuffix('.xml')}.bin"  # of a graph in OpenVINO's own format
            if name.endswith(".xml") and (folder / weights).is_file():
                yield weights
        if "onnx_model_filename" in given:  # from which TensorRT refits an engine that has no weights
            source = os.fsdecode(given["onnx_model_filename"].s)
            if (folder / source).is_file():
                yield source


def _locations(message: Any) -> Iterator[tuple[str, int]]:
    """Yield each external tensor's file, and where in it the tensor ends."""
    if "location" in (entries := {entry.key: entry.value for entry in getattr(message, "external_data", ())}):
        extent = (entries.get(key, "") for key in ("offset", "length"))
        yield entries["location"], sum(int(text) for text in extent if text.isdecimal())
    if message.DESCRIPTOR.name != "TensorProto":
        for field, value in message.ListFields():
            if field.message_type is not None:
                children = [value] if hasattr(value, "ListFields") else value
                for child in children:
                    yield from _locations(child)


def _without_weights(path: Path, instead: _Instead = lambda *_: b"") -> bytes:
    """Read a model's bytes, less the elements of large tensors. Raises ValueError for a large, damaged file."""
    if (content := read_if_small(path)) is not None:
        return content
    with path.open("rb") as file:
        return _emptied(file, "model", 0, file.seek(0, io.SEEK_END), instead)


def _emptied(file: BinaryIO, kind: str, start: int, end: int, instead: _Instead) -> bytes:
    parts = []
    for field in wire.fields(file, start, end):
        if (inner := _LEADS_TO_TENSORS[kind].get(field.number)) and field.end - field.content > _SMALL_FIELD_BYTES:
            parts.append(wire.delimited(field.number, _emptied(file, inner, field.content, field.end, instead)))
        elif kind == "tensor" and field.number in _VALUES:
            parts.append(instead(file, field))
        else:
            parts.append(wire.read(file, field.start, field.end))
    return b"".join(parts)
