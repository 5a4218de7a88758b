"""Mismatches between operands that ONNX's shape inference lets through."""

import math
from collections.abc import Callable, Mapping
from typing import Any

from onnx import NodeProto

from finnlike.core.graph.nodes import attributes, describe
from finnlike.core.kernels.windows import Windows
from finnlike.core.tensor_types import TensorType
from finnlike.errors import InputError

_Shape = tuple[int, ...]
_Attributes = Mapping[str, Any]


def _broadcasts_to(shape: _Shape, target: _Shape) -> bool:
    pairs = zip(shape[::-1], target[::-1], strict=False)
    return len(shape) <= len(target) and all(size in (1, wanted) for size, wanted in pairs)


def _conv(stated: _Attributes, y: _Shape, x: _Shape, w: _Shape, bias: _Shape | None = None) -> bool:
    groups = stated.get("group", 1)
    channels_fit = _filters_fit(stated, y, x, w, bias) and x[1] == w[1] * groups
    return channels_fit and w[0] % groups == 0 and _window_fits(stated, x, w[2:])


def _average_pool(stated: _Attributes, y: _Shape, x: _Shape) -> bool:
    """Whether its window fits the input, where that matters.

    Runtimes pool what there is of a window that is too large, but count its taps differently.
    """
    counted = stated.get("count_include_pad") and not stated.get("ceil_mode")
    return not counted or _window_fits(stated, x, stated["kernel_shape"])


def _window_fits(stated: _Attributes, x: _Shape, kernel: _Shape) -> bool:
    """Whether any window fits. Inference rounds towards zero, and finds one where none does."""
    try:
        return bool(Windows.of_conv(stated, x[2:], kernel).counts(x[2:]))
    except ValueError:
        return False


def _conv_transpose(
    stated: _Attributes, y: _Shape, x: _Shape, w: _Shape, bias: _Shape | None = None
) -> bool:
    groups = stated.get("group", 1)
    return _filters_fit(stated, y, x, w, bias) and x[1] == w[0] and w[0] % groups == 0


def _filters_fit(stated: _Attributes, y: _Shape, x: _Shape, w: _Shape, bias: _Shape | None) -> bool:
    return (
        len(x) == len(w) > 2
        and stated.get("group", 1) > 0
        and tuple(stated.get("kernel_shape", w[2:])) == w[2:]
        and bias in (None, y[1:2])
    )


def _gemm(stated: _Attributes, y: _Shape, a: _Shape, b: _Shape, bias: _Shape = ()) -> bool:
    inner = a[0 if stated.get("transA") else 1], b[1 if stated.get("transB") else 0]
    return inner[0] == inner[1] and _broadcasts_to(bias, y)


def _batch_norm(stated: _Attributes, y: _Shape, x: _Shape, *parameters: _Shape) -> bool:
    return all(parameter == (x[1:2] or (1,)) for parameter in parameters)


def _linear_quantizer(stated: _Attributes, y: _Shape, x: _Shape, *parameters: _Shape) -> bool:
    axis = stated.get("axis", 1)
    per_axis = (x[axis],) if -len(x) <= axis < len(x) else None
    return bool(stated.get("block_size")) or all(p in ((), (1,), per_axis) for p in parameters)


_OPERANDS_FIT: dict[str, Callable[..., bool]] = {
    "AveragePool": _average_pool,
    "BatchNormalization": _batch_norm,
    "Clip": lambda stated, y, x, *bounds: all(bound in ((), (1,)) for bound in bounds),
    "Conv": _conv,
    "ConvTranspose": _conv_transpose,
    "DequantizeLinear": _linear_quantizer,
    "Gemm": _gemm,
    "PRelu": lambda stated, y, x, slope: _broadcasts_to(slope, x),
    "QuantizeLinear": _linear_quantizer,
    "Reshape": lambda stated, y, x, target: math.prod(x) == math.prod(y),
}


def check_operands(
    node: NodeProto, inputs: Mapping[str, TensorType], outputs: Mapping[str, TensorType]
) -> None:
    fits = _OPERANDS_FIT.get(node.op_type)
    if fits is None or node.output[0] not in outputs:
        return
    shapes = [inputs[name].shape for name in node.input if name]
    result = outputs[node.output[0]].shape
    if not fits(attributes(node), result, *shapes):
        raise InputError(
            f"{describe(node)} cannot make an output of shape {list(result)} from inputs of shapes "
            f"{', '.join(str(list(shape)) for shape in shapes)}; check the model's input shapes"
        )
