"""States what a node leaves to defaults that depend on its inputs or on the runtime.

The executor, the compiler and the driver then read the same explicit attributes.
"""

from typing import Any

from onnx import NodeProto, helper

from finnlike.core.graph.domains import QONNX_DOMAIN
from finnlike.core.graph.edits import keep_only
from finnlike.core.graph.layouts import channel_axis, layout_with_channels_at
from finnlike.core.graph.nodes import attributes
from finnlike.core.kernels.division_type import default_precision
from finnlike.core.kernels.padding import pads_implicitly, with_explicit_pads
from finnlike.transformation.type_walk import TypeWalk


def state_readings(node: NodeProto, walk: TypeWalk) -> None:
    """Gives the node, in place, the attributes that it leaves to such defaults."""
    if node.domain not in ("", QONNX_DOMAIN):
        return
    types = [walk.type_of(name) for name in node.input if name]
    if pads_implicitly(node):
        node.CopyFrom(with_explicit_pads(node, *(tensor.shape for tensor in types)))
    elif node.op_type == "MultiThreshold" and types:
        layout, rank = attributes(node).get("data_layout", ""), len(types[0].shape)
        if rank and len(layout) != rank:
            _state(node, "data_layout", layout_with_channels_at(channel_axis(layout, rank), rank))
    elif node.op_type == "QuantizeLinear" and len(types) > 1:
        default = default_precision(types[1].element_type, walk.opset)
        if default and not attributes(node).get("precision"):
            _state(node, "precision", default)


def _state(node: NodeProto, name: str, value: Any) -> None:
    keep_only(node.attribute, lambda attribute: attribute.name != name)
    node.attribute.append(helper.make_attribute(name, value))
