"""The source model's operators, grouped by what they do with an error in their input."""

from onnx import NodeProto

from finnlike.core.kernels.interpolation import interpolates
from finnlike.transformation.streamline.nodes.movement import MOVES
from finnlike.transformation.streamline.translation import HOST_ONLY, TRANSLATORS
from finnlike.transformation.streamline.values.quantizers import QUANTIZERS

INTERPOLATION = "a linear or cubic Resize"
WEIGHTED = frozenset({"Conv", "ConvTranspose", "Gemm", "MatMul"})
SUMS = frozenset({"AveragePool", "GlobalAveragePool", "ReduceMean", "ReduceSum"})
EXTREMES = frozenset({"GlobalMaxPool", "MaxPool", "MaxPoolNHWC", "ReduceMax", "ReduceMin"})
REARRANGING = frozenset({"Concat", "Im2Col", *MOVES})
RANKINGS = frozenset({"ArgMax", "ArgMin", "TopK"})
SOFTMAXES = frozenset({"LogSoftmax", "Softmax"})
LEVELLING = frozenset({"QuantAvgPool2d", *QUANTIZERS})
TO_WHOLE = frozenset({"Ceil", "Floor", "Round"})
# Steps that have no scale: they only ask on which side of something their input lies.
DECIDING = frozenset(
    {"Equal", "Greater", "GreaterOrEqual", "Less", "LessOrEqual", "Sign", "ThresholdedRelu"}
)
# Elementwise, and rounded once at most, so that all run-times give the same bits.
CORRECTLY_ROUNDED = frozenset(
    {
        *("Abs", "Add", "And", "Cast", "Clip", "DequantizeLinear", "Div", "Identity", "LeakyRelu"),
        *("Max", "Min", "Mul", "Neg", "Not", "Or", "PRelu", "Relu", "Sub", "Where", "Xor"),
        *TO_WHOLE,
        *DECIDING,
    }
)
ARITHMETIC = CORRECTLY_ROUNDED | {"BatchNormalization", "Mean", "Sum"}


def kind_of(node: NodeProto) -> str:
    """The node's operator type, or `INTERPOLATION` for a Resize that does more than copy."""
    return INTERPOLATION if interpolates(node) else node.op_type


def is_external(node: NodeProto) -> bool:
    return node.op_type not in TRANSLATORS and node.op_type not in HOST_ONLY
