"""Refuses a model whose streams would be too long, before any work is done on it."""

import math

from onnx import NodeProto

from finnlike.core.graph.limits import MAX_INNER_ELEMENTS, MAX_PRODUCTS
from finnlike.core.graph.nodes import describe
from finnlike.errors import InputError
from finnlike.transformation.streamline.source import Source, setting

_REMEDY = "use a smaller input, or tile it"


def check_sizes(source: Source) -> None:
    for node in source.model.graph.node:
        if not source.executor.is_constant(node.output[0]):
            _check_inside(source, node)


def _check_inside(source: Source, node: NodeProto) -> None:
    """Refuses a node whose inner stream, of products or of windows, would be too long."""
    size, kind = source.type(node.output[0]).size, node.op_type
    if kind == "MatMul" and not any(map(source.executor.is_constant, node.input)):
        what, count, limit = "products", size * source.shape(node.input[0])[-1], MAX_PRODUCTS
    elif kind == "Conv":
        filters, *taps = source.shape(node.input[1])
        count = size // max(filters, 1) * math.prod(taps) * setting(node, "group", 1)
        what, limit = "elements of windows", MAX_INNER_ELEMENTS
    elif kind in ("AveragePool", "MaxPool", "MaxPoolNHWC"):
        count = size * math.prod(setting(node, "kernel_shape"))
        what, limit = "elements of windows", MAX_INNER_ELEMENTS
    else:
        return
    if count > limit:
        raise InputError(
            f"{describe(node)} has {count:,} {what} a frame, above the limit of {limit:,}; "
            + _REMEDY
        )
