"""Gives a node the one spelling, of several with the same meaning, that the compiler reads."""

import numpy as np
from onnx import NodeProto, TensorProto, helper

from finnlike.core.graph import op_groups
from finnlike.core.graph.domains import QONNX_DOMAIN
from finnlike.core.graph.nodes import attributes, describe
from finnlike.core.kernels.division_type import OPSET_OF_PRECISION
from finnlike.errors import InputError
from finnlike.transformation.importing.rewriter import Rewriter

_GEMM_OF_ANY_RANK = 29
_ONE_FLOAT_TYPE = (op_groups.BROADCASTING - {"Pow"}) | {
    *("BatchNormalization", "Clip", "Concat", "Conv", "ConvTranspose", "Gemm", "MatMul", "PRelu")
}


def respell(node: NodeProto, rewriter: Rewriter, used: set[str]) -> None:
    """Change the node in place. `used` holds the tensors that a node or a port reads."""
    if node.domain == QONNX_DOMAIN and node.op_type == "IntQuant":
        node.op_type = "Quant"
    elif node.domain == QONNX_DOMAIN and node.op_type == "DebugMarker":
        _make_identity(node)
    elif node.domain == "com.microsoft" and node.op_type in ("QuantizeLinear", "DequantizeLinear"):
        node.domain = ""
        if node.op_type == "QuantizeLinear" and rewriter.walk.opset >= OPSET_OF_PRECISION:
            node.attribute.append(helper.make_attribute("precision", TensorProto.FLOAT))
    if node.domain:
        return

    for names in (node.input, node.output):
        while names and not names[-1]:
            del names[-1]
    if node.op_type in ("Dropout", "LayerNormalization", "MaxPool"):
        while len(node.output) > 1 and node.output[-1] not in used:
            del node.output[-1]
    if node.op_type == "Dropout":
        if len(node.input) > 2 and rewriter.value(node, node.input[2]).any():
            raise InputError(f"{describe(node)} is in training mode; call eval() before exporting")
        if len(node.output) == 1:
            _make_identity(node)
    if node.op_type in _ONE_FLOAT_TYPE:
        _match_float_constants(node, rewriter)
    if node.op_type == "Pad" and node.input[3:] and rewriter.dtype(node.input[3]) == np.int32:
        axes = rewriter.value(node, node.input[3])  # ONNX's inference reads only int64.
        node.input[3] = rewriter.constant(node, "axes", axes, np.int64)
    if node.op_type == "CastLike":
        target = rewriter.walk.type_of(node.input.pop()).element_type
        node.op_type = "Cast"
        node.attribute.append(helper.make_attribute("to", target))


def expand_gemm(node: NodeProto, rewriter: Rewriter) -> bool:
    """Emits a MatMul for a Gemm whose first operand is no matrix, and tells whether it did."""
    if node.domain or node.op_type != "Gemm" or rewriter.walk.opset < _GEMM_OF_ANY_RANK:
        return False
    (a, b, *bias), stated = node.input, attributes(node)
    rank, dtype = len(rewriter.shape(a)), rewriter.dtype(a)
    if rank == 2:
        return False
    if rank > 2 and stated.get("transA"):
        a = rewriter.add(node, "Transpose", [a], perm=[*range(rank - 2), rank - 1, rank - 2])
    if stated.get("transB"):
        b = rewriter.add(node, "Transpose", [b])

    def times(name: str, factor: str) -> str:
        if stated.get(factor, 1) == 1:
            return name
        constant = rewriter.constant(node, factor, stated[factor], dtype)
        return rewriter.add(node, "Mul", [name, constant])

    terms = [times(rewriter.add(node, "MatMul", [a, b], name=node.name), "alpha")]
    terms += [times(name, "beta") for name in bias if stated.get("beta", 1)]
    rewriter.add(node, "Add" if len(terms) > 1 else "Identity", terms, output=node.output[0])
    return True


def _make_identity(node: NodeProto) -> None:
    node.op_type, node.domain = "Identity", ""
    del node.input[1:], node.attribute[:]


def _match_float_constants(node: NodeProto, rewriter: Rewriter) -> None:
    """Makes a node's float constants float32, if a computed input is.

    Tools that write NumPy arrays straight into a graph leave float64 beside float32.
    """
    values = rewriter.walk.values
    if not any(
        rewriter.dtype(name) == np.float32 for name in node.input if name not in values and name
    ):
        return
    for position, name in enumerate(node.input):
        if name in values and values[name].dtype in (np.float16, np.float64):
            with np.errstate(over="ignore"):
                node.input[position] = rewriter.walk.add_constant(name, values[name].astype("f4"))
            datatype = rewriter.walk.model.get_tensor_datatype(name)
            if datatype not in ("FLOAT16", "FLOAT32"):
                rewriter.walk.model.set_tensor_datatype(node.input[position], datatype)
