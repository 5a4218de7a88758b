"""Writes qonnx's channels-last nodes as ONNX's own between Transposes, which cost no hardware."""

from onnx import NodeProto

from finnlike.core.graph.domains import CHANNELS_LAST_DOMAIN
from finnlike.core.graph.nodes import attributes
from finnlike.core.registry import getCustomOp, is_custom_op
from finnlike.custom_ops.qonnx.channels_last import ChannelsLastOp
from finnlike.transformation.importing.checks import check_operator
from finnlike.transformation.importing.rewriter import Rewriter, take_attribute


def expand_channels_last(node: NodeProto, rewriter: Rewriter) -> bool:
    """Emits the nodes for a channels-last one, and tells whether this is one."""
    if node.domain != CHANNELS_LAST_DOMAIN or not is_custom_op(node):
        return False
    if not isinstance(op := getCustomOp(node), ChannelsLastOp):
        return False
    node.domain = ""
    if not attributes(node).get("training_mode"):  # The model's opset may not know the name.
        take_attribute(node, "training_mode")
    check_operator(node, rewriter.walk.opset)
    (result,), rank = node.output, len(rewriter.shape(node.input[0]))
    for position, name in enumerate(node.input[: op.images]):
        node.input[position] = rewriter.transposed(node, name, [0, rank - 1, *range(1, rank - 1)])
    node.output[0] = rewriter.walk.names.fresh(f"{node.name}_out")
    rewriter.emit(node)
    rewriter.add(node, "Transpose", node.output, output=result, perm=[0, *range(2, rank), 1])
    return True
