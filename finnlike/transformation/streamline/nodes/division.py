"""Div of two computed tensors, by long division, which is exact wherever float32 is."""

import math
from dataclasses import replace

import numpy as np
from onnx import NodeProto

from finnlike.transformation.streamline.drafting.arithmetic import (
    centred,
    combined,
    fraction,
    rounded,
    shortened,
)
from finnlike.transformation.streamline.drafting.draft import Draft, multiply_add
from finnlike.transformation.streamline.nodes.elementwise import translate_pointwise
from finnlike.transformation.streamline.nodes.movement import RESHAPES
from finnlike.transformation.streamline.source import Quantization, Source
from finnlike.transformation.streamline.values.expression import (
    NOT_NEGATIVE,
    Expression,
    Reals,
    X,
    bounds,
)
from finnlike.transformation.streamline.values.forms import (
    Affine,
    Fixed,
    Live,
    Unmappable,
    View,
    broadcast,
)
from finnlike.transformation.streamline.values.precision import MOST_BITS, is_dyadic

_NEAR_ZERO = (
    "its divisor can be zero, or too near it for fixed point; keep the divisor away from zero "
    "with a Clip, or put a quantizer on the dividend and one directly after the Div"
)


def translate_division(source: Source, node: NodeProto) -> None:
    name, shape = node.output[0], source.shape(node.output[0])
    if any(isinstance(source.value(each), Fixed) for each in node.input):
        return translate_pointwise(source, node)
    dividend, divisor = (source.live(each) for each in node.input)
    if broadcast(dividend, shape).view.same_as(broadcast(divisor, shape).view):
        return translate_pointwise(source, node)
    draft, whole = source.draft, source.type(name).dtype.kind != "f"
    a, b = (shortened(draft, centred(draft, source.affine(each))) for each in node.input)
    a, b = (_odd_part_multiplied(draft, each, whole=whole) for each in (a, b))
    least = _least_size(divisor) / np.where(b.scale == 0, np.inf, np.abs(b.scale))
    b, signs = _without_sign(draft, b, divisor, least)
    a = broadcast(a, shape)
    if signs is not None:
        a = replace(a, view=combined(draft, "mul", a.view, broadcast(signs, shape).view))
    if not b.scale.all():
        raise Unmappable(_NEAR_ZERO)
    scale, after = a.scale / b.scale, _quantization_behind_moves(source, name)
    with np.errstate(divide="ignore", invalid="ignore"):
        largest = np.nan_to_num((a.view.magnitudes(least) + a.view.errors) / least, posinf=np.inf)
        # A quantizer that follows cannot tell quotients beyond its range apart.
        if not whole and after:
            enough = np.where(scale == 0, 0, _saturation(after.quantizer.code) / np.abs(scale))
            enough = np.maximum(enough, 1 / max(b.view.range.magnitude, 1))
            largest = np.minimum(largest, enough)
    if not np.isfinite(largest).all():
        raise Unmappable(_NEAR_ZERO)
    y = Affine.of(a.view, 0.0)
    if largest.any():
        bits = None if whole else draft.widths.fraction + 1 if after else draft.widths.value
        quotient = _quotient(draft, a.view, b.view, least, float(largest.max()), bits)
        y = Affine.of(quotient.view, quotient.scale * scale)
    source.values[name] = y
    return None


def _quantization_behind_moves(source: Source, name: str) -> Quantization | None:
    while (node := source.only_reader(name)) and node.op_type in {*RESHAPES, "Transpose"}:
        name = node.output[0]
    return source.quantization_after(name)


def _odd_part_multiplied(draft: Draft, x: Affine, *, whole: bool) -> Affine:
    """The value with the odd part of a short scale moved into its integers; if `whole`, all.

    With a scale of 3/4, say, a third can be a short number, and only integers then give it.
    """
    if not (whole or (is_dyadic(x.scale) and not x.view.errors.any())):
        return x
    digits = np.ldexp(np.frexp(x.scale)[0], 12).astype(np.int64)
    factors = x.scale if whole else np.abs(digits) // np.maximum(digits & -digits, 1)
    factors = np.where(factors == 0, int(not whole), factors)
    scale = np.ones(()) if whole else x.scale / factors
    return Affine.of(draft.scaled(x.view, factors, 0), scale)


def _true_bounds(x: Live) -> tuple[Reals, Reals]:
    (low, high), errors = x.view.bounds, x.view.errors
    return bounds(x.expression, low - errors, high + errors)


def _least_size(x: Live) -> Reals:
    """How near to zero each element can be in the model."""
    low, high = _true_bounds(x)
    least = np.nan_to_num(np.maximum(np.maximum(low, -high), 0))
    if isinstance(x, Affine):  # Its integers may step over zero, as bipolar ones do.
        with np.errstate(divide="ignore", invalid="ignore"):
            nearest = np.rint(np.nan_to_num(-x.bias / x.scale)).clip(*x.view.bounds)
        gaps = np.abs(x.scale * nearest + x.bias) - np.abs(x.scale) * x.view.errors
        least = np.maximum(least, gaps)
    return least


def _without_sign(
    draft: Draft, b: Affine, true: Live, least: Reals
) -> tuple[Affine, Affine | None]:
    """The divisor on a stream that is not negative, and any signs that this takes from it."""
    low, high = _true_bounds(true)
    if ((low >= 0) | (high <= 0)).all():
        flips = np.where((b.scale < 0) == (low >= 0), -1, 1)
        return Affine.of(draft.scaled(b.view, flips, 0), b.scale * flips), None
    if (b.view.errors >= least).any() and b.view.errors.any():
        raise Unmappable(_NEAR_ZERO)
    signs = rounded(draft, b.view, NOT_NEGATIVE(X) * 2 - 1)
    return replace(b, view=combined(draft, "mul", b.view, signs)), Affine.of(signs)


def _saturation(code: Expression) -> float:
    """A size of its input from which a quantizer's code does not change."""
    for size in np.exp2(np.arange(-64.0, 64)):
        sides = (bounds(code, *np.array(ends)) for ends in ([size, 1e300], [-1e300, -size]))
        if all((low == high).all() for low, high in sides):
            return float(size)
    return math.inf


def _quotient(
    draft: Draft, a: View, b: View, least: Reals, largest: float, bits: int | None
) -> Affine:
    """a / b up to the size `largest`, for a divisor that is truly at least `least`.

    A larger quotient stays larger, and zero divided by anything is zero. It has at least so
    many `bits`, or with None is rounded towards zero to a whole number.
    """
    of_a, of_b = a.errors, b.errors
    whole_bits = math.frexp(largest * (1 + 2.0**-8))[1]
    # Between exact integers, what is not zero or beyond `largest` has a divisor of this size.
    floor = least if of_a.any() else np.maximum(least, 1 / largest)
    with np.errstate(divide="ignore", invalid="ignore"):
        inherited = np.nan_to_num(
            (of_a + largest * of_b) / np.maximum(floor - of_b, 0), posinf=np.inf
        )
    if not np.isfinite(inherited).all():
        raise Unmappable(_NEAR_ZERO)
    whole = bits is None
    if bits is None:
        bits = whole_bits = max(whole_bits, 1)
    elif not (of_a.any() or of_b.any()):  # No quotient with an end is cut short.
        bits = max(bits, min(whole_bits + b.range.magnitude.bit_length(), MOST_BITS))

    part = draft.scaled(a.as_exact(), 2.0 ** max(-whole_bits, 0), 0)
    b = draft.in_order(b.as_exact()) if b.has_padding else b.as_exact()
    stream = b.stream
    if whole_bits > 0 or stream.range.least < 1:
        op = multiply_add(stream, [2.0 ** max(whole_bits, 0)], [0])
        stream = draft.add(replace(op, low=max(op.low, 1), high=max(op.high, 1)), stream)
    y = fraction(draft, part, View(stream, b.index), bits)
    scale = y.scale * 2.0**whole_bits
    if whole:
        return Affine(y.view.as_exact(), scale, y.bias)
    stream = y.view.stream.with_more_errors(inherited.max() / scale)
    return Affine(replace(y.view, stream=stream), scale, y.bias)
