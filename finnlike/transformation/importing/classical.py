"""Writes the operators that scikit-learn's exporter puts around a network in standard ones."""

from collections.abc import Callable

import numpy as np
from onnx import NodeProto, TensorProto

from finnlike.core.graph.nodes import attributes
from finnlike.transformation.importing.rewriter import Rewriter

_DOMAIN = "ai.onnx.ml"


def is_classical(node: NodeProto) -> bool:
    return node.domain == _DOMAIN and node.op_type in _EXPANSIONS


def expand_classical(node: NodeProto, rewriter: Rewriter) -> bool:
    """Emits the nodes for one of those operators, and tells whether this is one."""
    if expands := is_classical(node):
        _EXPANSIONS[node.op_type](node, rewriter)
    return expands


def _scaler(node: NodeProto, rewriter: Rewriter) -> None:
    (x,), stated = node.input, attributes(node)
    if rewriter.dtype(x) != np.float32:
        x = rewriter.add(node, "Cast", [x], to=TensorProto.FLOAT)
    offset, scale = (rewriter.constant(node, k, stated[k], np.float32) for k in ("offset", "scale"))
    centred = rewriter.add(node, "Sub", [x, offset])
    rewriter.add(node, "Mul", [centred, scale], name=node.name, output=node.output[0])


def _feature_extractor(node: NodeProto, rewriter: Rewriter) -> None:
    """Picks along the last axis, by indices of any shape. A vector gives a matrix of one row."""
    x, indices = node.input
    if len(rewriter.shape(x)) == 1:
        picked = rewriter.add(node, "Gather", [x, indices], name=node.name)
        row = rewriter.constant(node, "shape", [1, -1], np.int64)
        rewriter.add(node, "Reshape", [picked, row], output=node.output[0])
    else:
        flat = rewriter.reshaped(node, indices, [-1])
        rewriter.add(node, "Gather", [x, flat], name=node.name, output=node.output[0], axis=-1)


def _zip_map(node: NodeProto, rewriter: Rewriter) -> None:
    """A port carries no dictionary, so it gives the values, in the order of their labels."""
    rewriter.add(node, "Identity", node.input, name=node.name, output=node.output[0])


_EXPANSIONS: dict[str, Callable[[NodeProto, Rewriter], None]] = {
    "Scaler": _scaler,
    "ArrayFeatureExtractor": _feature_extractor,
    "ZipMap": _zip_map,
}
