"""The quantizers as NumPy source text, with the executor's types and order of steps."""

from collections.abc import Callable
from typing import Any

import numpy as np

from finnlike.backend.driver.host_code.values import Array, HostNode, Untranslatable, cast, plain
from finnlike.core.datatype import DataType
from finnlike.core.graph.layouts import channel_axis
from finnlike.core.kernels.division_type import stated_precision
from finnlike.core.kernels.rounding import rounding_mode
from finnlike.core.kernels.small_floats import small_float
from finnlike.custom_ops.qonnx.quantizer_op import level_bounds
from finnlike.transformation.streamline.values.pointwise import along_axis

_FLOAT, _DOUBLE = np.dtype(np.float32), np.dtype(np.float64)
_ROUNDERS = {
    "HALF_EVEN": "np.rint({})",
    "CEIL": "np.ceil({})",
    "FLOOR": "np.floor({})",
    "UP": "ops.round_outwards({}, 0, inclusive=False)",
    "DOWN": "np.trunc({})",
    "HALF_UP": "ops.round_outwards({}, 0.5, inclusive=True)",
    "HALF_DOWN": "ops.round_outwards({}, 0.5, inclusive=False)",
}


class _Formula:
    """An expression that grows step by step, all in one float type."""

    def __init__(self, op: HostNode, *parameters: Array) -> None:
        self._op = op
        self._dtype: np.dtype[Any] = np.result_type(_FLOAT, op.x.dtype, *parameters)
        self._code = cast(op.broadcast(op.x), op.x.dtype, self._dtype)
        self._bare = True  # A name or a call, which needs no brackets.

    def then(self, operator: str, operand: Array) -> "_Formula":
        if (operand != (0 if operator in "+-" else 1)).any():
            self._code = f"{self._enclosed()} {operator} {self._op.literal(operand, self._dtype)}"
            self._bare = False
        return self

    def call(self, pattern: str, *operands: Array) -> "_Formula":
        literals = (self._op.literal(operand, self._dtype) for operand in operands)
        self._code, self._bare = pattern.format(self._code, *literals), True
        return self

    def rounded(self, default: str = "ROUND") -> "_Formula":
        return self.call(self.rounder(default))

    def rounder(self, default: str = "ROUND") -> str:
        return _ROUNDERS[rounding_mode(self._op.settings.get("rounding_mode", default))]

    def clipped(self, bits: Array) -> "_Formula":
        signed, narrow = (bool(self._op.settings.get(*s)) for s in (("signed", 1), ("narrow", 0)))
        return self.call("np.clip({}, {}, {})", *level_bounds(bits.astype(int), signed, narrow))

    def as_type(self, dtype: np.dtype[Any]) -> "_Formula":
        if dtype != self._dtype:
            self._code = cast(self._enclosed(), self._dtype, dtype)
            self._dtype, self._bare = dtype, True
        return self

    def widened(self, at_least: np.dtype[Any] = _DOUBLE) -> "_Formula":
        return self.as_type(np.result_type(self._dtype, at_least))

    def result(self) -> str:
        op = self._op
        code = (
            self._code if self._dtype == op.dtype else cast(self._enclosed(), self._dtype, op.dtype)
        )
        spreads = np.prod(op.x.shape) != np.prod(op.shape)
        return f"np.broadcast_to({code}, (len({op.x}), *{op.shape}))" if spreads else code

    def _enclosed(self) -> str:
        return self._code if self._bare else f"({self._code})"


def _parameters(op: HostNode) -> list[Array]:
    return [op.parameter(position) for position in range(1, len(op.inputs))]


def _int_quant(op: HostNode) -> str:
    scale, zero, bits = _parameters(op)
    zero = zero if bits.all() else np.where(bits == 0, 0, zero)
    formula = _Formula(op, scale, zero).then("/", scale).then("+", zero)
    if not op.settings.get("signed", 1) or (bits != 1).all():
        formula.rounded().clipped(bits)
    elif (bits == 1).all():
        formula.call("ops.signs({})")
    else:
        # For one bit, the sign takes the value's place, and the range of two bits holds it.
        formula.call("ops.signs_where({}, {})", bits == 1).rounded().clipped(bits + (bits == 1))
    return formula.then("-", zero).then("*", scale).result()


def _bipolar_quant(op: HostNode) -> str:
    (scale,) = _parameters(op)
    return _Formula(op, scale).call("ops.signs({})").then("*", scale).result()


def _trunc(op: HostNode) -> str:
    scale, zero, in_bits, *rest = _parameters(op)
    formula = _Formula(op, scale, zero).then("/", scale).then("+", zero).call("np.rint({})")
    if len(rest) == 1:
        formula.then("/", np.exp2(in_bits - rest[0])).rounded("FLOOR")
        return formula.then("-", zero).then("*", scale).result()
    out_scale, out_bits = rest
    unit = np.exp2(np.rint(np.log2(out_scale / scale)))
    formula.then("/", unit).clipped(out_bits).rounded("FLOOR")
    return formula.then("-", zero / unit).then("*", out_scale).result()


def _float_quant(op: HostNode) -> str:
    scale, exponent_bits, mantissa_bits, bias, most = _parameters(op)
    if not op.settings.get("saturation", 1):
        raise Untranslatable("it does not saturate")
    top = np.exp2(np.exp2(exponent_bits.astype(_DOUBLE)) - 1 - bias)
    limit = np.minimum(most, (2 - np.exp2(-mantissa_bits.astype(_DOUBLE))) * top)
    formula = _Formula(op, scale).then("/", scale).widened()
    rounder = formula.rounder().format("x")
    formula.call(f"ops.small_float({{}}, {{}}, {{}}, lambda x: {rounder})", mantissa_bits, bias)
    return formula.call("np.clip({}, {}, {})", -limit, limit).then("*", scale).result()


def _multi_threshold(op: HostNode) -> str:
    rows, rank = np.sort(op.parameter(1)), len(op.x.shape)
    axis = channel_axis(op.settings.get("data_layout", ""), rank) + 1
    table = op.literal(rows) if rows.size > 1 else f"np.full((1, 1), {op.literal(rows)})"
    code = f"ops.count_thresholds({op.x}, {table}, {axis}).astype(np.float32)"
    for operator, name, neutral in (("*", "out_scale", 1), ("+", "out_bias", 0)):
        if (value := op.settings.get(name, neutral)) != neutral:
            code += f" {operator} {op.literal(value, _FLOAT)}"
    return code


def _scale_and_zero(op: HostNode) -> list[Array]:
    given = op.parameter(1), op.parameter(2, 0)
    return [along_axis(values, op.settings, op.x.shape) for values in given]


def _quantize_linear(op: HostNode) -> str:
    scale, zero = _scale_and_zero(op)
    form = small_float(op.declared.dtype)
    if form and (zero.any() or not (op.settings.get("saturate", 1) or form.always_saturates)):
        raise Untranslatable("it goes to floats, and has a zero point or does not saturate")
    formula = _Formula(op)
    if (precision := stated_precision(op.settings)) is not None:
        formula.as_type(plain(precision))
    formula.then("/", scale).widened(_FLOAT)
    if form:
        formula.call("np.clip({}, {}, {})", np.array(-form.largest), np.array(form.largest))
        layout = np.array(form.mantissa_bits), np.array(form.bias)
        return formula.call("ops.small_float({}, {}, {}, np.rint)", *layout).result()
    formula.call("np.rint({})").then("+", zero)
    levels: DataType = DataType[op.declared.dtype.name.upper()]
    return formula.call(
        "np.clip({}, {}, {})", np.array(levels.min()), np.array(levels.max())
    ).result()


def _dequantize_linear(op: HostNode) -> str:
    scale, zero = _scale_and_zero(op)
    return _Formula(op).then("-", zero).then("*", scale).result()


QUANTIZERS: dict[str, Callable[[HostNode], str]] = {
    "BipolarQuant": _bipolar_quant,
    "DequantizeLinear": _dequantize_linear,
    "FloatQuant": _float_quant,
    "IntQuant": _int_quant,
    "MultiThreshold": _multi_threshold,
    "Quant": _int_quant,
    "QuantizeLinear": _quantize_linear,
    "Trunc": _trunc,
}
