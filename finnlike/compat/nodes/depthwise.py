"""qonnx lowers a depthwise convolution to a matrix that is mostly zeros. This takes that back."""

import numpy as np
from onnx import helper

from finnlike.core.graph import edits
from finnlike.core.graph.nodes import attributes
from finnlike.core.modelwrapper import ModelWrapper


def restore_depthwise(model: ModelWrapper) -> ModelWrapper:
    """Turns such matrices into Conv nodes, in place. Import then drops their unused windows."""
    names = edits.Names(model.get_all_tensor_names())
    for node in model.get_nodes_by_op_type("MatMul"):
        windows, matrix = model.find_producer(node.input[0]), model.get_initializer(node.input[1])
        if windows is None or windows.op_type != "Im2Col" or matrix is None:
            continue
        stated, channels = attributes(windows), matrix.shape[-1]
        shape = channels, 1, *stated["kernel_size"]
        if stated.get("pad_value") or channels == 1 or len(matrix) != np.prod(shape):
            continue
        filters = matrix.reshape(-1, channels, channels).diagonal(axis1=1, axis2=2).T
        if np.count_nonzero(filters) < np.count_nonzero(matrix):
            continue
        first, weights, sums = (names.fresh(node.output[0]) for _ in range(3))
        model.set_initializer(weights, filters.reshape(shape))
        model.set_tensor_datatype(weights, model.get_tensor_datatype(node.input[1]))
        renamed = {"strides": "stride", "dilations": "dilations", "pads": "pad_amount"}
        settings = {ours: stated[theirs] for ours, theirs in renamed.items() if theirs in stated}
        settings["group"] = channels
        model.graph.node.extend(
            [
                helper.make_node("Transpose", windows.input, [first], perm=[0, 3, 1, 2]),
                helper.make_node("Conv", [first, weights], [sums], node.name, **settings),
                helper.make_node("Transpose", [sums], node.output, perm=[0, 2, 3, 1]),
            ]
        )
        model.graph.node.remove(node)
    return model
