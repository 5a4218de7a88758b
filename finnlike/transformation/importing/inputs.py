"""Gives the graph's inputs fixed shapes."""

from collections.abc import Mapping, Sequence

from onnx import GraphProto, TensorProto, ValueInfoProto, helper

from finnlike.core.graph.limits import check_shape
from finnlike.errors import InputError

_NOT_NUMBERS = (TensorProto.STRING, TensorProto.COMPLEX64, TensorProto.COMPLEX128)


def fix_input_shapes(
    graph: GraphProto, given: Mapping[str, Sequence[int]]
) -> tuple[int, list[str]]:
    """Returns the size of the batch axis, and the inputs that leave it open.

    The batch axis is the first of every input that has two or more.
    """
    names = [port.name for port in graph.input]
    if unknown := [name for name in given if name not in names]:
        raise InputError(f"the model has no input {unknown[0]!r}; its inputs are {names}")
    shapes = {port.name: _shape(port, given.get(port.name)) for port in graph.input}
    batches = {name: shape[0] for name, shape in shapes.items() if len(shape) > 1 and shape[0]}
    if len(set(batches.values())) > 1:
        raise InputError(
            f"the first axes of the inputs, {batches}, are not one batch axis; "
            "export the model with a leading axis of 1 on every input"
        )
    batch = max(batches.values(), default=1)
    for port in graph.input:
        shape = [size or batch for size in shapes[port.name]]
        check_shape(shape, f"input {port.name!r}")
        port.type.CopyFrom(helper.make_tensor_type_proto(port.type.tensor_type.elem_type, shape))
    return batch, [name for name, shape in shapes.items() if shape[:1] == [0]]


def _shape(port: ValueInfoProto, given: Sequence[int] | None) -> list[int]:
    """The shape, with 0 for a symbolic batch axis."""
    tensor = port.type.tensor_type
    if tensor.elem_type not in helper.get_all_tensor_dtypes() or tensor.elem_type in _NOT_NUMBERS:
        raise InputError(f"input {port.name!r} is not a tensor of real numbers")
    declared = [max(axis.dim_value, 0) for axis in tensor.shape.dim]
    if given is None:
        if not tensor.HasField("shape") or not all(declared[1:]):
            axes = [axis.dim_value or axis.dim_param or "?" for axis in tensor.shape.dim]
            raise InputError(
                f"input {port.name!r} has {f'the open shape {axes}' if axes else 'no shape'}; "
                "give its shape with --input-shape (in Python, input_shape)"
            )
        return declared
    if any(size != int(size) or size < 1 for size in given):
        raise InputError(f"the shape of input {port.name!r} needs positive sizes, not {given}")
    shape = [int(size) for size in given]
    if len(shape) < len(declared) and not all(declared[1:]):
        raise InputError(
            f"input {port.name!r} has {len(declared)} axes, not the {len(shape)} of {shape}; "
            "give all of them, the batch axis included"
        )
    if len(declared) == len(shape) > 1 and declared[0]:
        shape[0] = declared[0]  # The graph may have it baked in, and it ends as 1 either way.
    return shape
