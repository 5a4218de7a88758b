"""Which axes of a tensor count its channels, as the layer before it made them."""

import math

from onnx import NodeProto

from finnlike.core.graph import op_groups
from finnlike.core.graph.nodes import attributes
from finnlike.core.recurrent.layer import RECURRENT
from finnlike.core.tensor_types import declared_type
from finnlike.quantization.structure.flow import Flow
from finnlike.quantization.structure.operators import ELEMENTWISE

Axes = frozenset[int]
"""Some axes of a tensor, counted from the end."""


def channel_axes(flow: Flow) -> dict[str, Axes]:
    """Each tensor's channel axes: none if no layer has shaped it, two if it is split into heads."""
    found: dict[str, Axes] = dict.fromkeys(flow.inputs, frozenset())
    for node in flow.nodes:
        for name in filter(None, node.output):
            shape = declared_type(flow.model, name).shape
            axes = _after(flow, node, shape, found)
            found[name] = frozenset(a for a in axes if -len(shape) <= a and shape[a] > 1)
    return found


def _after(flow: Flow, node: NodeProto, shape: tuple[int, ...], found: dict[str, Axes]) -> set[int]:
    kind, operands = node.op_type, flow.operands(node)
    if kind in ("Conv", "ConvTranspose"):
        return {1 - len(shape)}
    if kind in RECURRENT:
        return {-1}
    if kind == "MatMul" and len(operands) > 1:
        return set(found[operands[1]] - {-2})
    if kind in ("Gemm", "MatMul"):
        return {-1 if operands[0] == node.input[0] else -2}
    if kind == "Gather" and node.input[0] not in operands:
        table = flow.table_of(node.output[0])
        return {-1} if table is not None and table.ndim > 1 else set()
    before, axes = declared_type(flow.model, operands[0]).shape, found[operands[0]]
    if kind == "Transpose":
        order = attributes(node).get("perm", range(len(shape))[::-1])
        return {new - len(shape) for new, old in enumerate(order) if old - len(shape) in axes}
    if kind in op_groups.RESHAPING:
        return {new for new in range(-len(shape), 0) if _lies_in(shape, new, before, axes)}
    if kind in ELEMENTWISE or len(before) == len(shape):
        return {axis for name in operands for axis in found[name]}
    # Some axes are gone, and the channels are known by their number.
    sizes = {before[axis] for axis in axes}
    return set([new for new in range(-len(shape), 0) if shape[new] in sizes][-1:])


def _lies_in(shape: tuple[int, ...], axis: int, before: tuple[int, ...], axes: Axes) -> bool:
    """Whether the axis of a reshaped tensor is made of nothing but these of the original."""

    def strides(sizes: tuple[int, ...], at: int) -> tuple[int, int]:
        whole = math.prod(sizes[at:])
        return whole // sizes[at], whole

    least, most = strides(shape, axis)
    others = (strides(before, old) for old in range(-len(before), 0) if old not in axes)
    return all(max(least, low) >= min(most, high) for low, high in others)
