"""The meaning of ONNX's elementwise operators, as expressions."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import reduce
from typing import Any

import numpy as np
from onnx import NodeProto, helper

from finnlike.core.graph.nodes import attributes
from finnlike.transformation.streamline.values.expression import (
    ADD,
    ERF,
    MAXIMUM,
    MINIMUM,
    MULTIPLY,
    NOT_NEGATIVE,
    POSITIVE,
    POWER,
    SELECT,
    SIGMOID,
    SIN,
    SOFTPLUS,
    Constant,
    Expression,
    Function,
    clip,
    evaluate,
    rounder,
)
from finnlike.transformation.streamline.values.forms import Unmappable

_Attributes = Mapping[str, Any]
TANH, ATAN, LOG, SQRT, SOFTSIGN = (
    Function(at, steepest=0.0)
    for at in (np.tanh, np.arctan, np.log, np.sqrt, lambda x: x / (1 + np.abs(x)))
)
EXP, EXPM1 = (Function(at, steepest=np.inf) for at in (np.exp, np.expm1))


def _float32(value: float) -> float:
    """ONNX's defaults are float32, like the attributes that they stand for."""
    return float(np.float32(value))


def _elu(x: Expression, alpha: float) -> Expression:
    return MAXIMUM(x, 0) + EXPM1(MINIMUM(x, 0)) * alpha


def _celu(a: _Attributes, x: Expression) -> Expression:
    alpha: float = a.get("alpha", 1.0)
    return MAXIMUM(x, 0) + EXPM1(MINIMUM(x, 0) / alpha) * alpha


def _leaky(x: Expression, slope: Expression | float) -> Expression:
    return MAXIMUM(x, 0) + MINIMUM(x, 0) * slope


def _gelu(a: _Attributes, x: Expression) -> Expression:
    if a.get("approximate") == "tanh":
        return x * (TANH((x + POWER(x, 3) * 0.044715) * math.sqrt(2 / math.pi)) + 1) * 0.5
    return x * (ERF(x / math.sqrt(2)) + 1) * 0.5


def _selu(a: _Attributes, x: Expression) -> Expression:
    alpha: float = a.get("alpha", _float32(1.67326324))
    gamma: float = a.get("gamma", _float32(1.05070099))
    return _elu(x, alpha) * gamma


def _clip(
    _: _Attributes, x: Expression, low: Expression | None = None, high: Expression | None = None
) -> Expression:
    return clip(x, low or -np.inf, high or np.inf)


def _cast(a: _Attributes, x: Expression) -> Expression:
    target = helper.tensor_dtype_to_np_dtype(a["to"])
    if target == np.bool_:
        return POSITIVE(_leaky(x, -1.0))
    if target == np.float16:
        return Function(lambda v: np.float32(v).astype(target).astype(np.float64))(x)
    if target.kind not in "iu" and target not in (np.float32, np.float64):
        raise Unmappable(f"there is no hardware for {target} values; use a quantizer instead")
    return x


_MEANINGS: dict[str, Callable[..., Expression]] = {
    "Abs": lambda _, x: _leaky(x, -1.0),
    "Add": lambda _, x, y: x + y,
    "And": lambda _, x, y: MINIMUM(x, y),
    "Atan": lambda _, x: ATAN(x),
    "Cast": _cast,
    "Ceil": lambda _, x: rounder("CEIL")(x),
    "Celu": _celu,
    "Clip": _clip,
    "Cos": lambda _, x: SIN(x + math.pi / 2),
    "Div": lambda _, x, y: x / y,
    "Elu": lambda a, x: _elu(x, a.get("alpha", 1.0)),
    "Equal": lambda _, x, y: NOT_NEGATIVE(MINIMUM(x - y, y - x)),
    "Erf": lambda _, x: ERF(x),
    "Exp": lambda _, x: EXP(x),
    "Floor": lambda _, x: rounder("FLOOR")(x),
    "Gelu": _gelu,
    "Greater": lambda _, x, y: POSITIVE(x - y),
    "GreaterOrEqual": lambda _, x, y: NOT_NEGATIVE(x - y),
    "HardSigmoid": lambda a, x: clip(x * a.get("alpha", _float32(0.2)) + a.get("beta", 0.5), 0, 1),
    "HardSwish": lambda _, x: x * clip(x / 6 + 0.5, 0, 1),
    "Identity": lambda _, x: x,
    "LeakyRelu": lambda a, x: _leaky(x, a.get("alpha", _float32(0.01))),
    "Less": lambda _, x, y: POSITIVE(y - x),
    "LessOrEqual": lambda _, x, y: NOT_NEGATIVE(y - x),
    "Log": lambda _, x: LOG(x),
    "Max": lambda _, *xs: reduce(MAXIMUM, xs),
    "Mean": lambda _, *xs: sum(xs[1:], xs[0]) / len(xs),
    "Min": lambda _, *xs: reduce(MINIMUM, xs),
    "Mish": lambda _, x: x * TANH(SOFTPLUS(x)),
    "Mul": lambda _, x, y: x * y,
    "Neg": lambda _, x: -x,
    "Not": lambda _, x: -x + 1,
    "Or": lambda _, x, y: MAXIMUM(x, y),
    "Pow": lambda _, x, y: POWER(x, y),
    "PRelu": lambda _, x, slope: _leaky(x, slope),
    "Reciprocal": lambda _, x: Constant(np.ones(())) / x,
    "Relu": lambda _, x: MAXIMUM(x, 0),
    "Round": lambda _, x: rounder("HALF_EVEN")(x),
    "Selu": _selu,
    "Sigmoid": lambda _, x: SIGMOID(x),
    "Sign": lambda _, x: Function(np.sign)(x),
    "Sin": lambda _, x: SIN(x),
    "Softplus": lambda _, x: SOFTPLUS(x),
    "Softsign": lambda _, x: SOFTSIGN(x),
    "Sqrt": lambda _, x: SQRT(x),
    "Sub": lambda _, x, y: x - y,
    "Sum": lambda _, *xs: sum(xs[1:], xs[0]),
    "Swish": lambda a, x: x * SIGMOID(x * a.get("alpha", 1.0)),
    "Tanh": lambda _, x: TANH(x),
    "ThresholdedRelu": lambda a, x: SELECT(POSITIVE(x - a.get("alpha", 1.0)), x, 0),
    "Where": lambda _, condition, x, y: SELECT(condition, x, y),
    "Xor": lambda _, x, y: _leaky(x - y, -1.0),
}

POINTWISE = frozenset({*_MEANINGS, "BatchNormalization", "DequantizeLinear"})


def pointwise(
    node: NodeProto, arguments: Sequence[Expression | None], shape: tuple[int, ...]
) -> Expression:
    """The node's result. `shape` is that of its first input."""
    settings = attributes(node)
    if node.op_type in _MEANINGS:
        return _MEANINGS[node.op_type](settings, *arguments)
    x, *parameters = arguments
    if x is None or not all(p is None or isinstance(p, Constant) for p in parameters):
        raise Unmappable("its parameters must be constants; export the model with fixed ones")
    values = [np.zeros(()) if p is None else evaluate(p) for p in parameters]
    if node.op_type == "DequantizeLinear":
        scale, zero = (along_axis(v, settings, shape) for v in (*values, np.zeros(()))[:2])
        return MULTIPLY(x - zero, scale)
    gain, offset, mean, variance = (v.reshape(-1, *[1] * (len(shape) - 2)) for v in values)
    # In float32, which decides whether a variance of 1 - epsilon makes the node exact.
    widened = variance.astype(np.float32) + np.float32(settings.get("epsilon", 1e-5))
    if not (widened > 0).all():
        raise Unmappable("its variance plus epsilon is not positive; check the model's training")
    deviation = np.sqrt(widened, dtype=np.float64)
    return ADD((x - mean) * (gain / deviation), offset)


def along_axis(values: Any, settings: _Attributes, shape: tuple[int, ...]) -> Any:
    """A parameter of QuantizeLinear or DequantizeLinear, in a shape that broadcasts."""
    if values.size == 1:
        return values.reshape(())
    axis = settings.get("axis", 1) % len(shape)
    if block := settings.get("block_size"):
        return values.take(np.arange(shape[axis]) // block, axis)
    return values.reshape(-1, *[1] * (len(shape) - axis - 1))
