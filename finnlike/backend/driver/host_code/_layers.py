"""Layers with weights as NumPy source text. They sum in float64, and round once."""

import math
from collections.abc import Callable

import numpy as np

from finnlike.backend.driver.host_code.values import (
    HostNode,
    Shape,
    Untranslatable,
    Value,
    cast,
    reshaped,
)
from finnlike.core.graph.nodes import attributes
from finnlike.core.kernels.padding import with_explicit_pads
from finnlike.core.kernels.windows import Windows

_DOUBLE = np.dtype(np.float64)


def _rounded(op: HostNode, code: str) -> str:
    if op.dtype.kind != "f":
        raise Untranslatable("it multiplies integers")
    return cast(f"({code})", _DOUBLE, op.dtype)


def _matrices(op: HostNode, value: Value, shape: Shape, transposed: bool = False) -> str:
    """The code of an operand in this shape, with its last two axes swapped if `transposed`."""
    if value.constant is not None:
        values = value.constant.reshape(shape)
        return _stored(op, values.swapaxes(-1, -2) if transposed else values)
    code = str(value) if shape == value.shape else reshaped(str(value), shape)
    return f"{code}.transpose(0, 2, 1)" if transposed else code


def _stored(op: HostNode, values: np.typing.NDArray[np.generic]) -> str:
    """The code of a constant that keeps its axes, even if it is a single number."""
    code = op.literal(values)
    return f"np.full({values.shape}, {code})" if values.size == 1 else code


def _matmul(op: HostNode) -> str:
    a, b = (value for value in op.inputs if value)
    shapes = (a.shape if a.shape[1:] else (1, *a.shape), b.shape if b.shape[1:] else (*b.shape, 1))
    rank = max(map(len, shapes))
    left, right = (
        _matrices(op, value, (*[1] * (rank - len(shape)), *shape))
        for value, shape in zip((a, b), shapes, strict=True)
    )
    return _rounded(op, reshaped(f"ops.product({left}, {right})", op.shape))


def _gemm(op: HostNode) -> str:
    (a, b, *bias), settings = (value for value in op.inputs if value), op.settings

    def times(code: str, factor: str) -> str:
        return code if settings.get(factor, 1) == 1 else f"{code} * {settings[factor]!r}"

    left = _matrices(op, a, a.shape, settings.get("transA", False))
    right = _matrices(op, b, b.shape, settings.get("transB", False))
    terms = [times(f"ops.product({left}, {right})", "alpha")]
    terms += (times(op.broadcast(value), "beta") for value in bias)
    return _rounded(op, " + ".join(terms))


def _convolution(op: HostNode) -> str:
    """The code of a convolution: in each group, the filters times a matrix of windows."""
    shape, weights = op.x.shape, op.parameter(1)
    settings = attributes(with_explicit_pads(op.node, shape, weights.shape))
    groups, (batch, filters, *image) = settings.get("group", 1), op.shape
    windows, rank = Windows.of_conv(settings, shape[2:], weights.shape[2:]), len(image)
    is_transposed = op.node.op_type == "ConvTranspose"
    layout = (batch, groups, *image, shape[1] // groups, *windows.kernel)
    frame, group, *grids = np.indices(layout, np.int32, sparse=True)
    positions = (frame * groups + group) * (shape[1] // groups) + grids[rank]
    inside = np.ones(1, bool)
    for axis, size in enumerate(shape[2:]):
        tap = grids[rank + 1 + axis] * windows.dilations[axis] - windows.pads[axis]
        along = grids[axis] * windows.strides[axis] + tap
        if is_transposed:
            along, between = np.divmod(grids[axis] - tap, windows.strides[axis])
            inside = inside & (between == 0)
        positions, inside = positions * size + along, inside & (along >= 0) & (along < size)
    columns = np.where(inside, positions, -1).reshape(batch, groups, math.prod(image), -1)
    if is_transposed:
        weights = weights.reshape(groups, -1, *weights.shape[1:]).swapaxes(1, 2)
    matrices = _stored(op, weights.reshape(groups, filters // groups, -1))
    picked = f"ops.pick({op.x}, {_stored(op, columns.swapaxes(2, 3))}, 0)"
    terms = [reshaped(f"ops.product({matrices}, {picked})", op.shape)]
    if any(op.node.input[2:]):
        terms.append(op.literal(op.parameter(2).reshape(-1, *[1] * rank)))
    return _rounded(op, " + ".join(terms))


def _batch_norm(op: HostNode) -> str:
    gain, offset, mean, variance = (
        op.parameter(n).astype(_DOUBLE).reshape(-1, *[1] * (len(op.shape) - 2)) for n in range(1, 5)
    )
    slope = gain / np.sqrt(variance + op.settings.get("epsilon", 1e-5))
    centred = f"{cast(str(op.x), op.x.dtype, _DOUBLE)} - {op.literal(mean)}"
    return _rounded(op, f"({centred}) * {op.literal(slope)} + {op.literal(offset)}")


LAYERS: dict[str, Callable[[HostNode], str]] = {
    "BatchNormalization": _batch_norm,
    "Conv": _convolution,
    "ConvTranspose": _convolution,
    "Gemm": _gemm,
    "MatMul": _matmul,
}
