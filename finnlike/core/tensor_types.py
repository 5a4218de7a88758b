"""Static shapes and element types: as declared, and as a standard operator implies them."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from onnx import NodeProto, TensorProto, TypeProto, checker, defs, helper, numpy_helper
from onnx import shape_inference as onnx_inference

from finnlike.core.graph.nodes import describe
from finnlike.core.modelwrapper import ModelWrapper
from finnlike.errors import InputError

# Constants that decide a shape are short vectors. Handing ONNX the others would only cost time.
LONGEST_SHAPE_INPUT = 4096
# How exceptions of ONNX's C++ arrive in Python.
_NATIVE_ERRORS = (RuntimeError, ValueError, IndexError, OverflowError, MemoryError)


class TensorType(NamedTuple):
    shape: tuple[int, ...]
    element_type: int

    @property
    def dtype(self) -> np.dtype[Any]:
        return helper.tensor_dtype_to_np_dtype(self.element_type)

    @property
    def size(self) -> int:
        return math.prod(self.shape)


def type_of(value: NDArray[Any]) -> TensorType:
    return TensorType(value.shape, helper.np_dtype_to_tensor_dtype(value.dtype))


def static_type(proto: TypeProto) -> TensorType | None:
    """The declared shape and element type, or None if the rank or the size of an axis is open."""
    tensor = proto.tensor_type
    axes = tensor.shape.dim[:]
    if not tensor.HasField("shape") or not all(axis.HasField("dim_value") for axis in axes):
        return None
    shape = tuple(axis.dim_value for axis in axes)
    return TensorType(shape, tensor.elem_type or TensorProto.FLOAT)


def declared_type(model: ModelWrapper, name: str) -> TensorType:
    info = model.get_tensor_valueinfo(name)
    if info is not None and (declared := static_type(info.type)):
        return declared
    if (value := model.get_initializer(name)) is not None:
        return type_of(value)
    raise InputError(f"tensor {name!r} has no fixed shape; run InferShapes or ImportModel first")


def standard_opset(model: ModelWrapper) -> int:
    """The version of standard ONNX that the model imports; the newest if it imports none."""
    imports = model.get_opset_imports()
    return imports.get("", imports.get("ai.onnx", defs.onnx_opset_version()))


def schema_of(node: NodeProto, opset: int) -> defs.OpSchema:
    try:
        return defs.get_schema(node.op_type, opset, "")
    except defs.SchemaError:
        raise InputError(
            f"{describe(node)} is not an operator of ONNX opset {opset}; "
            "check its domain, or export the model with standard operators"
        ) from None


def infer_standard(
    node: NodeProto,
    types: Mapping[str, TensorType],
    constants: Mapping[str, NDArray[Any] | None],
    opset: int,
) -> dict[str, TensorType]:
    """The outputs of a standard node whose types follow from its inputs' types and constants."""
    names = [name for name in node.input if name]
    protos = {
        name: helper.make_tensor_type_proto(types[name].element_type, types[name].shape)
        for name in names
    }
    data = {
        name: numpy_helper.from_array(value, name)
        for name in names
        if (value := constants.get(name)) is not None
        and value.ndim <= 1
        and value.size <= LONGEST_SHAPE_INPUT
    }
    schema = schema_of(node, opset)
    try:
        inferred = onnx_inference.infer_node_outputs(
            schema, node, protos, data, opset_imports=[helper.make_opsetid("", opset)]
        )
    except (onnx_inference.InferenceError, checker.ValidationError, *_NATIVE_ERRORS) as error:
        given = ", ".join(f"{types[name].dtype}{list(types[name].shape)}" for name in names)
        raise InputError(
            f"{describe(node)} is not valid for its inputs ({given}): {error}; "
            "check the input shapes, or export the model again"
        ) from error
    return {name: static for name, proto in inferred.items() if (static := static_type(proto))}
