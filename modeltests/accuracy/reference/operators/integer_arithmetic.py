"""Operators that compute on quantised tensors. Sums of integers are exact in float64."""

from typing import Any

import numpy as np

from modeltests.accuracy.comparing.elementwise import Tensor
from modeltests.accuracy.reference.definitions import MICROSOFT, Call, defines, product, require, wide
from modeltests.accuracy.reference.operators.convolutions import conv
from modeltests.accuracy.reference.operators.fused import plus
from modeltests.accuracy.reference.operators.quantisation import dynamic_quantize, saturated


def _centred(x: Tensor, zero: Tensor | None) -> Tensor:
    require(x.dtype.kind in "iu" and not x.dtype.names, f"arithmetic in {x.dtype}")
    return x.astype(np.int16) - (0 if zero is None else zero.astype(np.int16))


def _down(values: Tensor | None, axes: int) -> Any:
    """Turn a list of scales or zero points so that it runs down the axis with this many after it."""
    return values.reshape(-1, *[1] * axes) if values is not None and values.ndim == 1 and values.size > 1 else values


def _int32(sums: Tensor) -> Tensor:
    return sums.astype(np.int64).astype(np.int32)


def _requantised(sums: Tensor, first: Tensor, second: Tensor, scale: Tensor, zero: Tensor) -> Tensor:
    """Scale sums of products in FP32, which decides what is a tie, and round them."""
    factor = first.astype(np.float32) * second.astype(np.float32) / scale.astype(np.float32)
    return saturated(np.rint(sums.astype(np.float32) * factor) + wide(zero), zero.dtype)


@defines("MatMulInteger")
def matmul_integer(a: Tensor, b: Tensor, a_zero: Tensor | None = None, b_zero: Tensor | None = None) -> Tensor:
    """Multiply matrices, whose zero points may differ by row of the first and by column of the second."""
    return _int32(product(_centred(a, _down(a_zero, 1)), _centred(b, b_zero)))


@defines("QLinearMatMul")
def qlinear_matmul(
    a: Tensor, a_scale: Tensor, a_zero: Tensor, b: Tensor, b_scale: Tensor, b_zero: Tensor, scale: Tensor, zero: Tensor
) -> Tensor:
    """Multiply matrices, and quantise the result."""
    require(scale.size == 1, "several scales for the result")
    return _requantised(matmul_integer(a, b, a_zero, b_zero), _down(a_scale, 1), b_scale, scale, zero)


@defines("MatMulIntegerToFloat", domain=MICROSOFT)
def matmul_integer_to_float(
    a: Tensor,
    b: Tensor,
    a_scale: Tensor,
    b_scale: Tensor,
    a_zero: Tensor | None = None,
    b_zero: Tensor | None = None,
    bias: Tensor | None = None,
) -> Tensor:
    """Multiply matrices, and dequantise the result."""
    return plus(matmul_integer(a, b, a_zero, b_zero) * wide(a_scale) * wide(b_scale), bias)


@defines("DynamicQuantizeMatMul", domain=MICROSOFT)
def dynamic_quantize_matmul(
    a: Tensor, b: Tensor, b_scale: Tensor, b_zero: Tensor | None = None, bias: Tensor | None = None
) -> Tensor:
    """Quantise the first matrix by its own range, and do likewise."""
    a, a_scale, a_zero = dynamic_quantize(a)
    return matmul_integer_to_float(a, b, a_scale, b_scale, a_zero, b_zero, bias)


@defines("QGemm", domain=MICROSOFT)
def qgemm(
    a: Tensor,
    a_scale: Tensor,
    a_zero: Tensor,
    b: Tensor,
    b_scale: Tensor,
    b_zero: Tensor,
    bias: Tensor | None = None,
    scale: Tensor | None = None,
    zero: Tensor | None = None,
    *,
    alpha: float = 1.0,
    transA: int = 0,
    transB: int = 0,
) -> Tensor:
    """Multiply matrices and add a bias in the product's units. With no scale for it, the result is a float."""
    require((scale is None) == (zero is None), "a scale without a zero point")
    sums = plus(matmul_integer(a.T if transA else a, b.T if transB else b, a_zero, b_zero), bias)
    if scale is None or zero is None:
        return np.asarray(sums * alpha * wide(a_scale) * wide(b_scale))
    return _requantised(sums, np.float32(alpha) * a_scale, b_scale, scale, zero)


@defines("ConvInteger")
def conv_integer(
    x: Tensor, w: Tensor, x_zero: Tensor | None = None, w_zero: Tensor | None = None, **attributes: Any
) -> Tensor:
    """Convolve. The weights may have a zero point for each output channel."""
    return _int32(conv(wide(_centred(x, x_zero)), wide(_centred(w, _down(w_zero, w.ndim - 1))), **attributes))


@defines("QLinearConv")
def qlinear_conv(
    x: Tensor,
    x_scale: Tensor,
    x_zero: Tensor,
    w: Tensor,
    w_scale: Tensor,
    w_zero: Tensor,
    scale: Tensor,
    zero: Tensor,
    bias: Tensor | None = None,
    **attributes: Any,
) -> Tensor:
    """Convolve, add a bias in the product's units, and quantise the result."""
    sums = plus(conv_integer(x, w, x_zero, w_zero, **attributes), _down(bias, x.ndim - 2))
    return _requantised(sums, x_scale, _down(w_scale, x.ndim - 2), scale, zero)


def _real(x: Tensor, scale: Tensor, zero: Tensor | None) -> Tensor:
    return np.asarray(_centred(x, zero) * wide(scale))


def _quantised(real: Tensor, scale: Tensor, zero: Tensor | None, like: Tensor) -> Tensor:
    return saturated(plus(np.rint(real.astype(np.float32) / scale), zero), like.dtype)


@defines("QLinearAdd", "QLinearMul", domain=MICROSOFT)
def qlinear_binary(
    a: Tensor,
    a_scale: Tensor,
    a_zero: Tensor | None,
    b: Tensor,
    b_scale: Tensor,
    b_zero: Tensor | None,
    scale: Tensor,
    zero: Tensor | None = None,
    *,
    call: Call,
) -> Tensor:
    """Add or multiply. These two round after the zero point is added."""
    combine = np.add if call.operator == "QLinearAdd" else np.multiply
    real = combine(_real(a, a_scale, a_zero), _real(b, b_scale, b_zero))
    return saturated(np.rint(plus(real / wide(scale), zero)), a.dtype)


@defines("QLinearSigmoid", domain=MICROSOFT)
def qlinear_sigmoid(
    x: Tensor, x_scale: Tensor, x_zero: Tensor | None, scale: Tensor, zero: Tensor | None = None
) -> Tensor:
    """Dequantise, apply the sigmoid, and quantise."""
    return _quantised(1 / (1 + np.exp(-_real(x, x_scale, x_zero))), scale, zero, x)


@defines("QLinearLeakyRelu", domain=MICROSOFT)
def qlinear_leaky_relu(
    x: Tensor, x_scale: Tensor, x_zero: Tensor | None, scale: Tensor, zero: Tensor | None = None, *, alpha: float = 0.01
) -> Tensor:
    """Dequantise, scale what is negative, and quantise."""
    real = _real(x, x_scale, x_zero)
    return _quantised(np.where(real < 0, alpha * real, real), scale, zero, x)


@defines("QLinearGlobalAveragePool", domain=MICROSOFT)
def qlinear_global_average_pool(
    x: Tensor, x_scale: Tensor, x_zero: Tensor, scale: Tensor, zero: Tensor, *, channels_last: int = 0
) -> Tensor:
    """Dequantise, average each channel, and quantise."""
    axes = range(1, x.ndim - 1) if channels_last else range(2, x.ndim)
    return _quantised(_real(x, x_scale, x_zero).mean(tuple(axes), keepdims=True), scale, zero, x)


@defines("QLinearConcat", domain=MICROSOFT)
def qlinear_concat(scale: Tensor, zero: Tensor, *parts: Tensor, axis: int) -> Tensor:
    """Join tensors that each come with a scale and a zero point."""
    reals = [_real(*parts[start : start + 3]) for start in range(0, len(parts), 3)]
    return _quantised(np.concatenate(reals, axis), scale, zero, zero)
