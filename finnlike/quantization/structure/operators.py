"""Operators, grouped by what they mean for the placing of quantizers."""

from onnx import NodeProto

from finnlike.core.graph import op_groups
from finnlike.core.graph.domains import QONNX_DOMAIN
from finnlike.core.graph.nodes import attributes
from finnlike.core.modelwrapper import ModelWrapper
from finnlike.transformation.type_walk import QUANTIZERS

# DequantizeLinear only scales, and what it is given may be wide sums.
ROUNDING = (QUANTIZERS - {"DequantizeLinear"}) | {"MultiThreshold", "QuantAvgPool2d", "Trunc"}
ELEMENTWISE = (
    op_groups.POINTWISE | op_groups.BROADCASTING | {"BatchNormalization", "DequantizeLinear"}
)
LINEAR = frozenset({"Add", "BatchNormalization", "Div", "Mul", "Neg", "Sub"})
STRAIGHT = LINEAR | {"Abs", "Cast", "Clip", "DequantizeLinear", "LeakyRelu", "PRelu", "Relu"}
SUMS = frozenset({"Add", "Sub", "Sum"})
AVERAGES = frozenset({"AveragePool", "GlobalAveragePool", "ReduceMean", "ReduceSum"})
EXTREMES = frozenset({"GlobalMaxPool", "MaxPool", "MaxPoolNHWC", "ReduceMax", "ReduceMin"})
CHOOSING = frozenset({"Max", "Min"})
RANKING = frozenset({"ArgMax", "ArgMin", "TopK"})
# At the model's end, these do best on unrounded scores.
DECIDING = op_groups.SOFTMAX_LIKE | RANKING


def selects(node: NodeProto) -> bool:
    """Whether each element of its results is an element of an input, or padding."""
    if node.op_type == "Resize":
        return bool(attributes(node).get("mode", "nearest") == "nearest")
    return node.op_type in op_groups.SELECTING | EXTREMES | {"Concat", "Im2Col", "Pad"}


def import_qonnx(model: ModelWrapper) -> None:
    """Imports QONNX's domain. A version that is stated stays, since its nodes depend on it."""
    model.set_opset_import(QONNX_DOMAIN, model.get_opset_imports().get(QONNX_DOMAIN, 1))
