"""Let an array of probabilities stand for the sequence of maps that a ZipMap gives."""

from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from modeltests.common.errors import CaseError
from modeltests.suites.data.values import read_value


def classes_of(graph: onnx.GraphProto) -> dict[str, list[Any]]:
    """Give the keys of each tensor that a ZipMap makes, in the order of its columns."""
    classes: dict[str, list[Any]] = {}
    for node in graph.node:
        if node.op_type == "ZipMap":
            lists = ([*each.ints, *(text.decode(errors="replace") for text in each.strings)] for each in node.attribute)
            classes |= dict.fromkeys(node.output, next(filter(None, lists), []))
        elif classes and node.op_type == "Identity" and node.input[0] in classes:
            classes[node.output[0]] = classes[node.input[0]]
    return classes


def read(path: Path, kind: onnx.TypeProto) -> tuple[str, Any]:
    """Read a .pb file that holds the maps, or else a tensor."""
    with suppress(CaseError):
        return read_value(path, kind)
    return read_value(path, onnx.TypeProto())


def as_maps(array: Any, classes: list[Any], source: Path | str) -> list[dict[Any, Any]]:
    """Turn each row into a map. Raises CaseError, which names `source`, if the columns are not the classes."""
    if array.dtype.kind != "f" or array.ndim not in (1, 2) or array.shape[-1] != len(classes):
        found = f"{array.dtype.name} {list(array.shape)}"
        raise CaseError(f"{source}: it holds {found}. Give floats, with a column for each of {len(classes)} classes.")
    return [dict(zip(classes, row, strict=True)) for row in np.atleast_2d(array).astype(np.float32)]
