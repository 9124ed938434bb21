"""Our own AveragePool for `ceil_mode` with `count_include_pad`, which PyTorch exports and onnx.reference gets wrong."""

from typing import Any

import numpy as np
import onnx
from numpy.lib.stride_tricks import sliding_window_view


def average_with_ceil(node: onnx.NodeProto, image: Any) -> Any:
    """Pool an image as the specification says, or return None if the node is any other."""
    attributes = node.attribute if node.op_type == "AveragePool" else ()
    given = {each.name: onnx.helper.get_attribute_value(each) for each in attributes}
    explicit = given.get("auto_pad", b"NOTSET") == b"NOTSET" and set(given.get("dilations", ())) <= {1}
    if not (given.get("ceil_mode") and given.get("count_include_pad") and explicit):
        return None
    rank = image.ndim - 2
    pads, strides = given.get("pads", [0] * 2 * rank), given.get("strides", [1] * rank)
    for axis, (kernel, stride) in enumerate(zip(given["kernel_shape"], strides, strict=True)):
        rows, before = np.moveaxis(image, axis + 2, -1), pads[axis]
        size, padded = rows.shape[-1], before + rows.shape[-1] + pads[rank + axis]
        starts = np.arange(0, min(padded - kernel + stride, before + size), stride)  # none lies in the end's padding
        rows = np.pad(rows, [*[(0, 0)] * (rank + 1), (before, padded - before - size + stride)])
        sums = sliding_window_view(rows, kernel, -1)[..., starts, :].sum(-1)
        counted = np.minimum(kernel, padded - starts).astype(
            image.dtype
        )  # padding counts, and what lies beyond does not
        image = np.moveaxis(sums / counted, -1, axis + 2)
    return image
