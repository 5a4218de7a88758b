"""Standard operators that run in NumPy.

They are those on the host's path around an accelerator, where a call into onnxruntime would cost
more than the work, and those of shape arithmetic, so that importing a model need not load it.
A kernel takes the node's attributes and then its inputs. It returns None to decline a case.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx import TensorProto, helper

Array = NDArray[Any]
Attributes = Mapping[str, Any]
NumpyKernel = Callable[..., Any]


def is_plain(dtype: np.dtype[Any]) -> bool:
    """Whether NumPy itself defines this number type, rather than ml_dtypes."""
    return dtype.kind in "biuf" and dtype.isbuiltin != 2


def padded(values: Sequence[Any], length: int) -> list[Any]:
    """The values, filled up with None for the optional ones that were left off the end."""
    return [*values, *[None] * (length - len(values))]


def _arithmetic(operation: Callable[[Array, Array], Any]) -> NumpyKernel:
    # Before opset 7, `axis` gave broadcasting another meaning.
    return lambda attributes, a, b: None if "axis" in attributes else operation(a, b)


def _divide(a: Array, b: Array) -> Any:
    if a.dtype.kind not in "iu" or b.dtype.kind not in "iu":
        return a / b
    if not b.all():
        raise ValueError("integer division by zero")
    return (a - np.fmod(a, b)) // b  # ONNX rounds towards zero.


def _power(attributes: Attributes, base: Array, exponent: Array) -> Any:
    if base.dtype != np.float32 or exponent.ndim or exponent.item() in (2, 3):
        return None  # onnxruntime multiplies out squares and cubes, which rounds differently.
    return np.power(base, exponent, dtype=np.float64).astype(np.float32)


def _clip(attributes: Attributes, x: Array, low: Any = None, high: Any = None) -> Any:
    low = attributes.get("min") if low is None else low.reshape(())
    high = attributes.get("max") if high is None else high.reshape(())
    return x if low is None and high is None else np.clip(x, low, high)


def _cast(attributes: Attributes, x: Array) -> Array | None:
    dtype = helper.tensor_dtype_to_np_dtype(attributes["to"])
    known = is_plain(dtype) or attributes["to"] == TensorProto.BFLOAT16
    known |= x.dtype.kind in "iu" and attributes["to"] in (TensorProto.INT4, TensorProto.UINT4)
    return x.astype(dtype, copy=False) if known and is_plain(x.dtype) else None


def _constant(attributes: Attributes) -> Array:
    ((kind, value),) = attributes.items()
    if kind == "value":
        return np.asarray(value)
    if kind not in ("value_float", "value_floats", "value_int", "value_ints"):
        raise ValueError(f"{kind} is not supported; store a dense tensor of numbers")
    return np.array(value, np.float32 if "float" in kind else np.int64)


def _constant_of_shape(attributes: Attributes, shape: Array) -> Array:
    value = attributes.get("value", np.zeros((), np.float32))
    return np.full(shape.tolist(), value.reshape(()), value.dtype)


def _shape(attributes: Attributes, x: Array) -> Array:
    return np.array(x.shape[attributes.get("start") : attributes.get("end")], np.int64)


def _reshape(attributes: Attributes, x: Array, shape: Array) -> Array:
    sizes = shape.tolist()
    if not attributes.get("allowzero"):
        sizes = [size or x.shape[axis] for axis, size in enumerate(sizes)]
    return x.reshape(sizes)


def _flatten(attributes: Attributes, x: Array) -> Array:
    axis = attributes.get("axis", 1)
    return x.reshape(math.prod(x.shape[:axis]), math.prod(x.shape[axis:]))


def stated_axes(attributes: Attributes, axes: Array | None) -> tuple[int, ...]:
    """The axes from the attribute of older opsets or the input of newer ones."""
    return tuple(attributes.get("axes", ()) if axes is None else axes.ravel().tolist())


def _squeeze(attributes: Attributes, x: Array, axes: Array | None = None) -> Array:
    return np.squeeze(x, stated_axes(attributes, axes) or None)


def _unsqueeze(attributes: Attributes, x: Array, axes: Array | None = None) -> Array:
    return np.expand_dims(x, stated_axes(attributes, axes))


def _gather(attributes: Attributes, data: Array, indices: Array) -> Any:
    return np.take(data, indices, attributes.get("axis", 0))


def _depth_to_space(attributes: Attributes, x: Array) -> Array:
    batch, channels, height, width = x.shape
    block = attributes["blocksize"]
    channels //= block * block
    if attributes.get("mode", "DCR") == "DCR":
        x = x.reshape(batch, block, block, channels, height, width).transpose(0, 3, 4, 1, 5, 2)
    else:
        x = x.reshape(batch, channels, block, block, height, width).transpose(0, 1, 4, 2, 5, 3)
    return x.reshape(batch, channels, height * block, width * block)


NUMPY_KERNELS: dict[str, NumpyKernel] = {
    "Add": _arithmetic(np.add),
    "Cast": _cast,
    "Clip": _clip,
    "Concat": lambda attributes, *parts: np.concatenate(parts, attributes["axis"]),
    "Constant": _constant,
    "ConstantOfShape": _constant_of_shape,
    "DepthToSpace": _depth_to_space,
    "Div": _arithmetic(_divide),
    "Flatten": _flatten,
    "Gather": _gather,
    "Identity": lambda attributes, x: x,
    "Mul": _arithmetic(np.multiply),
    "Pow": _power,
    "Relu": lambda attributes, x: np.maximum(x, x.dtype.type(0)),
    "Reshape": _reshape,
    "Shape": _shape,
    "Size": lambda attributes, x: np.int64(x.size),
    "Sqrt": lambda attributes, x: np.sqrt(x),
    "Squeeze": _squeeze,
    "Sub": _arithmetic(np.subtract),
    "Transpose": lambda attributes, x: x.transpose(attributes.get("perm")),
    "Unsqueeze": _unsqueeze,
}
