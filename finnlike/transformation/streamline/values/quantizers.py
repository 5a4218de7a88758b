"""Every kind of quantizer, as a function to integers and the meaning of those integers."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from onnx import NodeProto, TensorProto, helper

from finnlike.core.graph.layouts import channel_axis
from finnlike.core.graph.nodes import attributes
from finnlike.core.kernels.division_type import divide_in, stated_precision
from finnlike.core.kernels.rounding import round_as, rounding_mode
from finnlike.core.kernels.small_floats import small_float
from finnlike.custom_ops.qonnx.quantizer_op import level_bounds
from finnlike.transformation.streamline.values.expression import (
    NOT_NEGATIVE,
    SELECT,
    Expression,
    Function,
    Reals,
    X,
    clip,
    evaluate,
    rounder,
)
from finnlike.transformation.streamline.values.forms import Shape, Unmappable
from finnlike.transformation.streamline.values.pointwise import along_axis

_LEVELS: dict[int, tuple[int, int]] = {
    TensorProto.UINT2: (0, 3),
    TensorProto.INT2: (-2, 1),
    TensorProto.UINT4: (0, 15),
    TensorProto.INT4: (-8, 7),
    TensorProto.UINT8: (0, 255),
    TensorProto.INT8: (-128, 127),
    TensorProto.UINT16: (0, 65535),
    TensorProto.INT16: (-32768, 32767),
}


@dataclass(frozen=True, eq=False)
class Quantizer:
    """A quantizer in the form scale * code(x) + bias, where the code is a whole number."""

    code: Expression
    scale: Reals
    bias: Reals
    bipolar: bool = False
    writable: tuple[int, int] | None = None  # its limits, if the host may rewrite its steps

    @property
    def limits(self) -> tuple[float, float]:
        """Its least and greatest code."""
        ends = np.hstack([evaluate(self.code, end).ravel() for end in (-1e300, 1e300)])
        return float(ends.min()), float(ends.max())


@dataclass(frozen=True, eq=False)
class Use:
    """A quantizer node with its constant inputs. `limits` come from a Clip that follows it."""

    node: NodeProto
    parameters: Sequence[Reals]
    shape: Shape
    element_type: int
    limits: tuple[float, float] = (-np.inf, np.inf)

    def setting(self, name: str, default: Any) -> Any:
        return attributes(self.node).get(name, default)

    def mode(self, default: str = "ROUND") -> str:
        return rounding_mode(self.setting("rounding_mode", default))

    def bounds(self, bits: Reals) -> tuple[Reals, Reals]:
        signed, narrow = bool(self.setting("signed", 1)), bool(self.setting("narrow", 0))
        low, high = level_bounds(bits.astype(np.int64), signed, narrow)
        return low if signed else np.zeros(()), high


def _int_quant(use: Use) -> Quantizer:
    scale, zero, bits = use.parameters
    if not bits.all():
        # An element of no bits is zero, and its scale must not widen the others' common unit.
        finest = np.where(bits == 0, scale.max(), scale).min()
        scale, zero = np.where(bits == 0, finest, scale), np.where(bits == 0, 0, zero)
    scaled, bipolar = X / scale + zero, (bits == 1) & bool(use.setting("signed", 1))
    if bipolar.all():
        return Quantizer(NOT_NEGATIVE(scaled), 2 * scale, (-1 - zero) * scale, not zero.any())
    code: Expression = rounder(use.mode())(clip(scaled, *use.bounds(bits)))
    if bipolar.any():
        code = SELECT(1.0 * bipolar, NOT_NEGATIVE(scaled) * 2 - 1, code)
    return Quantizer(code, scale, -zero * scale)


def _bipolar_quant(use: Use) -> Quantizer:
    (scale,) = use.parameters
    return Quantizer(NOT_NEGATIVE(X), 2 * scale, -scale, bipolar=True)


def _trunc(use: Use) -> Quantizer:
    scale, zero, in_bits, *rest = use.parameters
    levels, rounding = rounder("HALF_EVEN")(X / scale + zero), rounder(use.mode("FLOOR"))
    if len(rest) == 1:
        return Quantizer(rounding(levels / 2 ** (in_bits - rest[0])), scale, -zero * scale)
    out_scale, out_bits = rest
    step = 2 ** np.rint(np.log2(out_scale / scale))
    code = rounding(clip(levels / step, *use.bounds(out_bits)))
    return Quantizer(code, out_scale, -zero / step * out_scale)


def _float_quant(use: Use) -> Quantizer:
    scale, *form = use.parameters
    if not use.setting("saturation", 1) or any(np.ptp(each) for each in form):
        raise Unmappable(
            "it needs saturation=1 and one float format for the whole tensor; export it so"
        )
    exponent_bits, mantissa_bits, bias, most = (float(each.flat[0]) for each in form)
    limit = min(most, (2 - 2**-mantissa_bits) * 2 ** (2**exponent_bits - 1 - bias))
    code, unit = _float_codes(mantissa_bits, bias, limit, use.mode())
    return Quantizer(code(X / scale), scale * unit, np.zeros(()))


def _float_codes(
    mantissa_bits: float, bias: float, limit: float, mode: str
) -> tuple[Function, float]:
    """Rounding to a float format, in whole units; and that unit."""
    unit = 2 ** (1 - bias - mantissa_bits)
    while limit % unit and limit / unit <= 2**40:  # The largest value need not be of the format.
        unit /= 2
    if limit / unit > 2**40:
        raise Unmappable("its float format spans too many bits for integer hardware; use fewer")

    def code(x: Reals) -> Any:
        step = np.exp2(np.maximum(np.frexp(x)[1] - 1, 1 - bias) - mantissa_bits)
        return np.clip(round_as(x / step, mode) * step, -limit, limit) / unit

    return Function(code), unit


def _multi_threshold(use: Use) -> Quantizer:
    rows = np.sort(use.parameters[0])
    axis = channel_axis(use.setting("data_layout", ""), len(use.shape))
    row = np.arange(len(rows)).reshape(-1, *[1] * (len(use.shape) - 1 - axis))

    def count(x: Reals, row: Reals) -> Any:
        number, passed = row.astype(np.intp), np.zeros(np.broadcast(x, row).shape, np.intp)
        for bit in reversed(range(rows.shape[1].bit_length())):
            trial = np.minimum(passed + (1 << bit), rows.shape[1])
            passed = np.where(x >= rows[number, trial - 1], trial, passed)
        return np.where(np.isnan(x), np.nan, passed)

    scale, bias = (np.array(use.setting(*each)) for each in (("out_scale", 1.0), ("out_bias", 0.0)))
    code: Expression = Function(count)(X, row)
    if scale == 1 and bias % 1 == 0:
        return Quantizer(code + bias, scale, np.zeros(()))
    return Quantizer(code, scale, bias, bipolar=rows.shape[1] == 1 and bool(scale == -2 * bias))


def _quotient(use: Use, scale: Reals) -> Expression:
    """x / scale. A division in 16 bits can move the steps, so its rounding is followed."""
    precision = stated_precision(attributes(use.node))
    if precision is None or precision.itemsize > 2:
        return X / scale

    def divide(x: Reals, scale: Reals) -> Any:
        return divide_in(precision, np.asarray(x, np.float32), scale).astype(np.float64)

    return Function(divide)(X, scale)


def _quantize_linear(use: Use) -> Quantizer:
    settings = attributes(use.node)
    scale, zero = (along_axis(v, settings, use.shape) for v in (*use.parameters, np.zeros(()))[:2])
    if form := small_float(helper.tensor_dtype_to_np_dtype(use.element_type)):
        if zero.any() or not (use.setting("saturate", 1) or form.always_saturates):
            raise Unmappable("a float output needs saturate=1 and a zero point of 0; export it so")
        rounding, unit = _float_codes(form.mantissa_bits, form.bias, form.largest, "HALF_EVEN")
        return Quantizer(rounding(_quotient(use, scale)), np.array(unit), np.zeros(()))
    if use.element_type not in _LEVELS:
        raise Unmappable("its output must be an integer of 2 to 16 bits, a float8 or a float4")
    low, high = np.clip(np.array(_LEVELS[use.element_type]), *use.limits)
    # Unlike Quant, it rounds before it adds the zero point, which matters at halves.
    code = rounder("HALF_EVEN")(clip(_quotient(use, scale), low - zero, high - zero))
    if high - low > 255:
        return Quantizer(code, np.ones(()), zero)
    return Quantizer(code + zero, np.ones(()), np.zeros(()))


QUANTIZERS: dict[str, Callable[[Use], Quantizer]] = {
    "BipolarQuant": _bipolar_quant,
    "FloatQuant": _float_quant,
    "IntQuant": _int_quant,
    "MultiThreshold": _multi_threshold,
    "Quant": _int_quant,
    "QuantizeLinear": _quantize_linear,
    "Trunc": _trunc,
}
