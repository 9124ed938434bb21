"""Between floats and integers, and weights that are stored in a few bits."""

from typing import Any

import numpy as np
from onnx import TensorProto, helper

from modeltests.accuracy.comparing.elementwise import Tensor
from modeltests.accuracy.reference.definitions import MICROSOFT, Exactly, Readings, defines, require, wide
from modeltests.accuracy.reference.operators.fused import plus

_RANGES = {f"int{bits}": (-(2 ** (bits - 1)), 2 ** (bits - 1) - 1) for bits in (2, 4, 8, 16)}
_RANGES |= {f"uint{bits}": (0, 2**bits - 1) for bits in (2, 4, 8, 16)}
_PLAIN = (TensorProto.UINT8, TensorProto.INT8, TensorProto.UINT16, TensorProto.INT16)
_BLOCK = 1 << 20  # weights that are unpacked at a time


def saturated(whole: Tensor, dtype: np.dtype[Any]) -> Tensor:
    """Put whole numbers into an integer type, or its nearest limit."""
    require(dtype.name in _RANGES and not dtype.names, f"quantising to {dtype}")  # an old onnx has fields for 4 bits
    require(not np.isnan(whole).any(), "quantising NaN")
    return np.asarray(np.clip(whole, *_RANGES[dtype.name])).astype(np.int32).astype(dtype)


def _spread(values: Tensor | None, x: Tensor, axis: int, block_size: int = 0) -> Tensor:
    """Shape the scales or zero points of a tensor, of its slices or of its blocks so that they broadcast with it."""
    if values is None or values.size == 1:
        return wide(0 if values is None else values).reshape(())
    if block_size:
        return wide(values).take(np.arange(x.shape[axis]) // block_size, axis)
    return wide(values).reshape(-1, *[1] * (x.ndim - 1 - axis % x.ndim))


@defines("QuantizeLinear")
@defines("QuantizeLinear", domain=MICROSOFT)
def quantize(
    x: Tensor,
    scale: Tensor,
    zero: Tensor | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
    saturate: int = 1,
) -> Tensor | Readings:
    """Divide and round to even. The quotient has the type of the scale, since that decides what is a tie."""
    require(zero is not None or output_dtype in (0, *_PLAIN), "this output type without a zero point")
    dtype = np.dtype(helper.tensor_dtype_to_np_dtype(output_dtype or TensorProto.UINT8)) if zero is None else zero.dtype
    quotient = x.astype(np.float32) / _spread(scale, x, axis, block_size).astype(np.float32)

    def rounded(values: Tensor) -> Tensor:
        return saturated(np.rint(values) + _spread(zero, x, axis, block_size), dtype)

    if scale.itemsize == 2:  # ONNX Runtime divides in FP32 even so
        return Readings(rounded(quotient), rounded(wide(quotient.astype(scale.dtype))))
    return rounded(quotient)


@defines("DequantizeLinear")
@defines("DequantizeLinear", domain=MICROSOFT)
def dequantize(
    x: Tensor, scale: Tensor, zero: Tensor | None = None, *, axis: int = 1, block_size: int = 0, output_dtype: int = 0
) -> Exactly:
    """Take the zero point away, and scale."""
    require(x.dtype.names in (None, ("int4",), ("uint4",)), "floats that an old onnx holds as bits")
    values = x.astype(np.float64)
    values -= _spread(zero, x, axis, block_size)
    values *= _spread(scale, x, axis, block_size)
    return Exactly(values.astype(helper.tensor_dtype_to_np_dtype(output_dtype) if output_dtype else scale.dtype))


@defines("DynamicQuantizeLinear")
def dynamic_quantize(x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Spread the range of the values, with zero, over uint8. ONNX Runtime gives all zeros a scale of 1."""
    x = x.astype(np.float32, copy=False)
    low, high, uint8 = x.min(initial=0), x.max(initial=0), np.dtype(np.uint8)
    scale = np.asarray((high - low) / np.float32(255) if high != low else 1, np.float32)
    zero = saturated(np.rint(-low / scale), uint8)
    return saturated(np.rint(x / scale) + zero, uint8), scale, zero


def _unpacked(packed: Tensor, bits: int) -> Tensor:
    """Split each byte of the last axis into numbers of so many bits, the lowest first."""
    require(packed.dtype == np.uint8 and bits in (2, 4, 8), "this packing")
    parts = [(packed >> shift) & (2**bits - 1) for shift in range(0, 8, bits)]
    return np.stack(parts, axis=-1).reshape(*packed.shape[:-1], packed.shape[-1] * len(parts))


@defines("MatMulNBits", domain=MICROSOFT)
def matmul_n_bits(
    a: Tensor,
    b: Tensor,
    scales: Tensor,
    zeros: Tensor | None = None,
    groups: Tensor | None = None,
    bias: Tensor | None = None,
    *,
    K: int,
    N: int,
    block_size: int,
    bits: int = 4,
    accuracy_level: int = 0,
    weight_prepacked: int = 0,
) -> Tensor:
    """Multiply by packed weights. `accuracy_level` only allows a kernel to round, which is for calibration to know."""
    require(groups is None and not weight_prepacked and b.size > 0, "reordered, prepacked or omitted weights")
    blocks = -(-K // block_size)
    if zeros is None:
        zeros = np.broadcast_to(2 ** (bits - 1), (N, blocks))
    elif zeros.dtype == np.uint8:
        zeros = _unpacked(zeros.reshape(N, -1), bits)[:, :blocks]
    b, scales, zeros = (each.reshape(N, blocks, -1) for each in (b, scales, zeros))
    rows, result, step = wide(a).reshape(-1, K), np.empty((a.size // K, N)), max(16, _BLOCK // K)
    for start in range(0, N, step):
        some = slice(start, start + step)
        weights = wide(_unpacked(b[some], bits))
        weights -= wide(zeros[some])
        weights *= wide(scales[some])
        result[:, some] = rows @ weights.reshape(len(weights), -1)[:, :K].T
    return plus(result.reshape(*a.shape[:-1], N), bias)


@defines("GatherBlockQuantized", domain=MICROSOFT)
def gather_block_quantized(
    data: Tensor,
    indices: Tensor,
    scales: Tensor,
    zeros: Tensor | None = None,
    *,
    bits: int = 4,
    block_size: int = 128,
    gather_axis: int = 0,
    quantize_axis: int = 1,
) -> Exactly:
    """Gather from a table that is quantised in blocks, and dequantise only what was gathered."""
    along, axis = gather_axis % data.ndim, quantize_axis % data.ndim
    require(along != axis and block_size > 0, "gathering across blocks")
    values, scales = data.take(indices.ravel(), along), scales.take(indices.ravel(), along)
    zeros = None if zeros is None else zeros.take(indices.ravel(), along)
    if data.dtype == np.uint8 and not data.dtype.names:
        require(axis == data.ndim - 1, "blocks that cross the packed axis")
        values = _unpacked(values, bits)
        zeros = np.array(2 ** (bits - 1)) if zeros is None else _unpacked(zeros, bits)[..., : scales.shape[-1]]
    found = dequantize(values, scales, zeros, axis=axis, block_size=block_size).value
    return Exactly(found.reshape(*found.shape[:along], *indices.shape, *found.shape[along + 1 :]))
