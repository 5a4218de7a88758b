"""ONNX's own quantized operators in NumPy, in the calling convention of `in_numpy.py`.

onnxruntime's 8-bit products saturate at 16 bits on some processors. Here they are summed in
float64, which is exact for any sum that fits the 32-bit accumulator that ONNX prescribes.
"""

from typing import Any

import numpy as np
from onnx import TensorProto, helper

from finnlike.core.datatype import DataType
from finnlike.core.kernels.division_type import divide_in, stated_precision
from finnlike.core.kernels.in_numpy import Array, Attributes, NumpyKernel, padded
from finnlike.core.kernels.small_floats import small_float
from finnlike.core.kernels.windows import Windows


def _spread(parameter: Array, x: Array, attributes: Attributes) -> Array:
    """A per-tensor, per-axis or blocked parameter, shaped to broadcast against `x`."""
    if parameter.size == 1:
        return parameter.reshape(())
    axis = range(x.ndim)[attributes.get("axis", 1)]
    if block := attributes.get("block_size"):
        return np.asarray(np.take(parameter, np.arange(x.shape[axis]) // block, axis))
    return parameter.reshape(x.shape[axis], *[1] * (x.ndim - 1 - axis))


def _is_integer(dtype: np.dtype[Any]) -> bool:
    return dtype.name.startswith(("int", "uint"))


def _saturate(levels: Array, zero_point: Array) -> Array:
    """Round, offset and clamp `levels`, in place, and give them the zero point's type."""
    limits: DataType = DataType[zero_point.dtype.name.upper()]
    levels = np.asarray(levels)
    np.rint(levels, out=levels)
    if (offset := zero_point.astype(levels.dtype)).any():
        levels += offset
    return np.clip(levels, limits.min(), limits.max(), out=levels).astype(zero_point.dtype)


def _quantize(attributes: Attributes, x: Array, scale: Array, zero_point: Any = None) -> Any:
    if zero_point is None:
        element_type = attributes.get("output_dtype") or TensorProto.UINT8
        zero_point = np.zeros((), helper.tensor_dtype_to_np_dtype(element_type))
    form = small_float(zero_point.dtype)
    if not (form or _is_integer(zero_point.dtype)):
        return None
    if (precision := stated_precision(attributes)) is None:
        precision = np.result_type(x, np.float32)
    levels = divide_in(precision, x, _spread(scale, x, attributes))
    if not form:
        return _saturate(levels, _spread(zero_point, x, attributes))
    levels = levels + _spread(zero_point.astype(levels.dtype), x, attributes)
    if attributes.get("saturate", 1) or form.always_saturates:
        levels = np.clip(levels, -form.largest, form.largest)
    return levels.astype(zero_point.dtype)


def _dequantize(attributes: Attributes, x: Array, scale: Array, zero_point: Any = None) -> Any:
    dtype = scale.dtype
    if attributes.get("output_dtype"):
        dtype = helper.tensor_dtype_to_np_dtype(attributes["output_dtype"])
    values = x.astype(np.result_type(dtype, np.float32))
    if zero_point is not None and (offset := zero_point.astype(values.dtype)).any():
        values -= _spread(offset, x, attributes)
    values *= _spread(scale.astype(values.dtype), x, attributes)
    return values.astype(dtype, copy=False)


def convolve(attributes: Attributes, x: Array, weights: Array, bias: Any = None) -> Array:
    """ONNX's Conv in the operands' own float type."""
    filters, channels, *kernel = weights.shape
    groups = attributes.get("group", 1)
    windows = Windows.of_conv(attributes, x.shape[2:], kernel).view(x, first_axis=2)
    summed = [1, *range(x.ndim, windows.ndim)], list(range(1, weights.ndim))
    if x.shape[1] != groups * channels or filters % groups:
        raise ValueError(f"{groups} groups of {channels} channels do not fit {list(x.shape)}")
    pairs = zip(np.split(windows, groups, axis=1), np.split(weights, groups), strict=True)
    sums = np.concatenate([np.tensordot(part, taps, summed) for part, taps in pairs], axis=-1)
    return np.moveaxis(sums if bias is None else sums + bias, -1, 1)


def _per_slice(parameter: Array, trailing_axes: int) -> Array:
    """The parameter, shaped to broadcast along the axis that has `trailing_axes` after it."""
    if parameter.size == 1:
        return parameter.reshape(())
    return parameter.reshape(-1, *[1] * trailing_axes) if parameter.ndim == 1 else parameter


def _centred(x: Array, zero_point: Array | None, trailing_axes: int = 0) -> Array:
    centred = x.astype(np.float64)
    return centred if zero_point is None else centred - _per_slice(zero_point, trailing_axes)


def _accumulator(sums: Array) -> Array:
    return sums.astype(np.int64).astype(np.int32)


def _conv_integer(
    attributes: Attributes, x: Array, w: Array, x_zero: Any = None, w_zero: Any = None
) -> Array:
    return _accumulator(convolve(attributes, _centred(x, x_zero), _centred(w, w_zero, w.ndim - 1)))


def _matmul_integer(
    attributes: Attributes, a: Array, b: Array, a_zero: Any = None, b_zero: Any = None
) -> Array:
    return _accumulator(_centred(a, a_zero, 1) @ _centred(b, b_zero))


def _qlinear_conv(attributes: Attributes, *inputs: Any) -> Array:
    x, x_scale, x_zero, w, w_scale, w_zero, y_scale, y_zero, bias = padded(inputs, 9)
    sums = _conv_integer(attributes, x, w, x_zero, w_zero)
    if bias is not None:
        sums = sums + _per_slice(bias, x.ndim - 2)
    scale = _per_slice(x_scale * w_scale / y_scale, x.ndim - 2)
    return _saturate(sums.astype(np.float32) * scale, y_zero)


def _qlinear_matmul(attributes: Attributes, *inputs: Array) -> Array:
    a, a_scale, a_zero, b, b_scale, b_zero, y_scale, y_zero = inputs
    a_scale, b_scale, y_scale = (each.astype(np.float32) for each in (a_scale, b_scale, y_scale))
    sums = _matmul_integer(attributes, a, b, a_zero, b_zero)
    scale = _per_slice(a_scale, 1) * _per_slice(b_scale, 0) / _per_slice(y_scale, 1)
    return _saturate(sums.astype(np.float32) * scale, _per_slice(y_zero, 1))


def _qgemm(attributes: Attributes, *inputs: Any) -> Any:
    a, a_scale, a_zero, b, b_scale, b_zero, bias, y_scale, y_zero = padded(inputs, 9)
    a = a.T if attributes.get("transA") else a
    b = b.T if attributes.get("transB") else b
    sums = _matmul_integer(attributes, a, b, a_zero, b_zero) + (0 if bias is None else bias)
    scale = attributes.get("alpha", 1.0) * a_scale * b_scale
    if y_scale is None:
        return sums.astype(np.float32) * scale
    return _saturate(sums.astype(np.float32) * (scale / y_scale), y_zero)


INTEGER_KERNELS: dict[tuple[str, str], NumpyKernel] = {
    ("", "ConvInteger"): _conv_integer,
    ("", "DequantizeLinear"): _dequantize,
    ("", "MatMulInteger"): _matmul_integer,
    ("", "QLinearConv"): _qlinear_conv,
    ("", "QLinearMatMul"): _qlinear_matmul,
    ("", "QuantizeLinear"): _quantize,
    ("com.microsoft", "DequantizeLinear"): _dequantize,
    ("com.microsoft", "QGemm"): _qgemm,
    ("com.microsoft", "QuantizeLinear"): _quantize,
}
