"""The types that a standard node's outputs have when it runs.

ONNX's shape inference gives most of them. Where it gives none, or is known to differ from
execution, the node runs on zeros.
"""

from collections.abc import Mapping

import numpy as np
from onnx import NodeProto, TensorProto

from finnlike.core.execution.prepared_node import evaluate_node
from finnlike.core.graph import op_groups
from finnlike.core.graph.limits import MAX_CONSTANT_ELEMENTS, MAX_TENSOR_ELEMENTS, check_shape
from finnlike.core.graph.nodes import attributes, describe
from finnlike.core.kernels.in_numpy import Array
from finnlike.core.kernels.padding import pads_implicitly, with_explicit_pads
from finnlike.core.kernels.standard import KERNEL_ERRORS
from finnlike.core.tensor_types import TensorType, infer_standard, schema_of, type_of
from finnlike.errors import InputError
from finnlike.transformation._operand_checks import check_operands

_Types = Mapping[str, TensorType]

# Operators whose outputs' shapes do not depend on the values of their first input.
_SHAPED_BY_PARAMETERS = frozenset().union(
    *(op_groups.POINTWISE, op_groups.PER_SAMPLE, op_groups.REDUCING, op_groups.SELECTING),
    op_groups.DEFAULT_AXIS,
    {"MeanVarianceNormalization", "Pad", "Resize", "Upsample"},
)
# The first opset that infers the shapes of GreaterOrEqual and LessOrEqual.
_OPSET_OF_INFERRED_COMPARISONS = 16
_LARGEST_MEASURED = 1 << 22


def executed_types(
    node: NodeProto, types: _Types, constants: Mapping[str, Array], opset: int
) -> dict[str, TensorType]:
    """The type of each of the node's outputs whose shape does not depend on the data."""
    if node.op_type in ("GreaterOrEqual", "LessOrEqual"):
        schema_of(node, opset)
        opset = max(opset, _OPSET_OF_INFERRED_COMPARISONS)
    if pads_implicitly(node):
        node = _explicit(node, types)
    inferred = infer_standard(node, types, constants, opset)
    check_operands(node, types, inferred)
    outputs = [name for name in node.output if name]
    complete = all(name in inferred for name in outputs)
    if (complete and not _may_differ(node, types)) or not _is_measurable(node, constants):
        return inferred
    if complete and _is_plain_large_resize(node, types, constants, inferred[outputs[0]]):
        return inferred

    check_outputs(node, inferred, constants)
    if complete and node.op_type.endswith("Pool"):  # One channel tells it all.
        x = types[node.input[0]]
        plane = TensorType((1, 1, *x.shape[2:]), TensorProto.FLOAT)
        image = _measured(node, {node.input[0]: plane}, {}, opset)[outputs[0]].shape[2:]
        return {name: each._replace(shape=x.shape[:2] + image) for name, each in inferred.items()}
    return _measured(node, types, constants, opset)


def check_outputs(node: NodeProto, inferred: _Types, constants: Mapping[str, Array]) -> None:
    """Refuses outputs that are too large. A constant is held in memory, so its limit is lower."""
    is_constant = all(name in constants for name in node.input if name)
    limit = MAX_CONSTANT_ELEMENTS if is_constant else MAX_TENSOR_ELEMENTS
    for name, tensor in inferred.items():
        check_shape(tensor.shape, f"the output {name!r} of {describe(node)}", limit)


def _is_plain_large_resize(
    node: NodeProto, types: _Types, constants: Mapping[str, Array], result: TensorType
) -> bool:
    """Whether it is too large to run for its shape, and rounding has no say in that."""
    if node.op_type not in ("Resize", "Upsample") or result.size <= _LARGEST_MEASURED:
        return False
    stated, shape = attributes(node), types[node.input[0]].shape
    last = constants.get([name for name in node.input if name][-1])
    if last is None or stated.get("keep_aspect_ratio_policy", "stretch") != "stretch":
        return False
    if last.dtype.kind == "i":
        return True
    axes = stated.get("axes", range(len(shape)))
    sizes = np.array([shape[axis] for axis in axes], np.float32) * last.astype(np.float32)
    return np.array_equal(np.floor(sizes), [result.shape[axis] for axis in axes])


def _explicit(node: NodeProto, types: _Types) -> NodeProto:
    try:
        return with_explicit_pads(node, *(types[name].shape for name in node.input if name))
    except KERNEL_ERRORS as error:
        raise InputError(
            f"{describe(node)} has the wrong inputs or attributes ({error}); export the model again"
        ) from error


def _may_differ(node: NodeProto, types: _Types) -> bool:
    if node.op_type == "Squeeze":  # Inference keeps all axes if the list of them is empty.
        stated = attributes(node).get("axes") == []
        return stated or any(not types[name].size for name in node.input[1:] if name)
    if node.op_type.endswith("Pool"):  # It counts a last window that starts in the padding.
        return bool(attributes(node).get("ceil_mode"))
    return node.op_type in ("Resize", "Upsample")  # It scales sizes in float64, not in float32.


def _is_measurable(node: NodeProto, constants: Mapping[str, Array]) -> bool:
    computed = [position for position, x in enumerate(node.input) if x and x not in constants]
    if not computed:
        return node.op_type not in op_groups.RANDOM and "Sequence" not in node.op_type
    return computed == [0] and node.op_type in _SHAPED_BY_PARAMETERS


def _measured(
    node: NodeProto, types: _Types, constants: Mapping[str, Array], opset: int
) -> dict[str, TensorType]:
    def stand_in(name: str) -> Array:
        return (
            constants[name] if name in constants else np.zeros(types[name].shape, types[name].dtype)
        )

    results = evaluate_node(node, [stand_in(name) if name else None for name in node.input], opset)
    return {name: type_of(y) for name, y in zip(node.output, results, strict=False) if name}
