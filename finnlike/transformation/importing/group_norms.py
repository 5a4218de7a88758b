"""Writes InstanceNormalization and GroupNormalization as a LayerNormalization of each group."""

import numpy as np
from onnx import NodeProto

from finnlike.core.graph.nodes import attributes, describe
from finnlike.errors import InputError
from finnlike.transformation.importing.rewriter import Rewriter

GROUP_NORMS = ("GroupNormalization", "InstanceNormalization")
OPSET_OF_LAYER_NORM = 17
# Before it, GroupNormalization had a scale and a bias for each group.
_OPSET_OF_CHANNEL_SCALES = 21


def expand_group_norm(node: NodeProto, rewriter: Rewriter, source_opset: int) -> bool:
    """Emits the nodes for one of the `GROUP_NORMS`, and tells whether this is one."""
    if node.domain or node.op_type not in GROUP_NORMS:
        return False
    (x, scale, bias), stated = node.input, attributes(node)
    _, channels, *image = rewriter.shape(x)
    grouped = node.op_type == "GroupNormalization"
    groups = stated["num_groups"] if grouped else channels
    count = groups if source_opset < _OPSET_OF_CHANNEL_SCALES else channels
    if groups < 1 or channels % groups or {*map(rewriter.shape, (scale, bias))} != {(count,)}:
        raise InputError(
            f"{describe(node)} needs groups that divide its {channels} channels, and {count} "
            "scales and biases; check the model's input shapes"
        )
    row = [channels // groups, *image]
    ones = rewriter.constant(node, "ones", np.ones(row), rewriter.dtype(x))
    settings = {key: stated[key] for key in ("epsilon", "stash_type") if key in stated}
    rows = rewriter.reshaped(node, x, [0, groups, *row])
    y = rewriter.add(node, "LayerNormalization", [rows, ones], name=node.name, axis=2, **settings)

    def by_channel(parameter: str) -> str:
        if count < channels:
            group_of = rewriter.constant(node, "groups", np.arange(channels) // row[0], np.int64)
            parameter = rewriter.add(node, "Gather", [parameter, group_of])
        return rewriter.reshaped(node, parameter, [channels, *[1] * len(image)])

    y = rewriter.reshaped(node, y, [0, channels, *image])
    y = rewriter.add(node, "Mul", [y, by_channel(scale)])
    rewriter.add(node, "Add", [y, by_channel(bias)], output=node.output[0])
    return True
