"""The float type in which a QuantizeLinear divides by its scale."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx import TensorProto, helper

# From here on, the scale's type is the default. Before, onnxruntime divides in float32.
OPSET_OF_PRECISION = 23
NARROW_FLOATS = (TensorProto.FLOAT16, TensorProto.BFLOAT16)


def default_precision(scale_type: int, opset: int) -> int:
    """What the attribute `precision` means where it is left out; 0 for float32 or wider."""
    return scale_type if opset >= OPSET_OF_PRECISION and scale_type in NARROW_FLOATS else 0


def stated_precision(attributes: Mapping[str, Any]) -> np.dtype[Any] | None:
    if not (element_type := attributes.get("precision")):
        return None
    if element_type not in (*NARROW_FLOATS, TensorProto.FLOAT, TensorProto.DOUBLE):
        raise ValueError("its precision must be a float type of 16 bits or more")
    return helper.tensor_dtype_to_np_dtype(element_type)


def divide_in(dtype: np.dtype[Any], x: NDArray[Any], scale: NDArray[Any]) -> NDArray[Any]:
    """x / scale, with both operands and the quotient rounded to `dtype`, as float32 or wider."""
    quotient = np.asarray(x.astype(dtype, copy=False) / scale.astype(dtype))
    return quotient.astype(np.result_type(dtype, np.float32), copy=False)
