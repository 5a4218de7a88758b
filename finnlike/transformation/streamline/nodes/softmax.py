"""Softmax inside the fabric, as in attention."""

import math
from dataclasses import replace
from functools import reduce

import numpy as np
from onnx import NodeProto

from finnlike.transformation.streamline.drafting.arithmetic import (
    add,
    fraction,
    levelled,
    multiply,
    rounded,
    shortened,
)
from finnlike.transformation.streamline.drafting.draft import Draft
from finnlike.transformation.streamline.drafting.joins import maximum, over_axes
from finnlike.transformation.streamline.source import Source, setting
from finnlike.transformation.streamline.values.expression import (
    Function,
    X,
    clip,
)
from finnlike.transformation.streamline.values.forms import (
    Affine,
    View,
    broadcast,
)

# Work with weights never stays on the host, whatever comes before it.
WEIGHTED = frozenset({"Conv", "ConvTranspose", "Gemm", "MatMul", "XnorPopcountMatMul"})

# The widest weights of a Softmax. The product of two has to fit an integer.
_MOST_WEIGHT_BITS = 30
# A score this far below another has no weight that those bits could hold.
NEGLIGIBLE_GAP = 24.0
# Bits of an exponent that one table takes.
_DIGIT_BITS = 9


def is_inner_softmax(source: Source, node: NodeProto) -> bool:
    """Whether it is a Softmax that cannot stay on the host, since a product follows."""
    pending = [node] if node.op_type == "Softmax" else []
    seen: set[str] = set()
    while pending:
        readers = [each for name in pending.pop().output if name for each in source.readers[name]]
        if any(each.op_type in WEIGHTED for each in readers):
            return True
        pending += (each for each in readers if each.name not in seen)
        seen.update(each.name for each in readers)
    return False


def softmax_axis(source: Source, node: NodeProto) -> int:
    axis: int = setting(node, "axis", -1)
    return axis % len(source.shape(node.input[0]))


def translate_softmax(source: Source, node: NodeProto) -> None:
    x, axis = source.affine(node.input[0]), softmax_axis(source, node)
    source.values[node.output[0]] = softmax(source.draft, _within_reach(x, (axis,)), axis)


def softmax(draft: Draft, x: Affine, axis: int) -> Affine:
    axes = (axis,)
    x = levelled(draft, x, axes, bias=True)
    # No share moves by more than half of the largest error in its row's scores.
    inherited = float((np.abs(x.scale) * x.view.errors).max()) / 2
    x = replace(x, view=x.view.as_exact())
    best = broadcast(maximum(draft, x, axes), x.view.shape)
    gaps = add(draft, Affine(x.view, -x.scale, -x.bias), best)
    inherited += float((gaps.scale * gaps.view.errors).max()) / 2
    fraction_bits = min(draft.widths.fraction, _MOST_WEIGHT_BITS + 2)
    bits = min(fraction_bits + x.view.shape[axes[0]].bit_length(), _MOST_WEIGHT_BITS)
    weights, rounding = _decay(draft, replace(gaps, view=gaps.view.as_exact()), bits)
    y = fraction(draft, weights, over_axes(draft, weights, axes, "sum"), fraction_bits + 1)
    # The error of the total is relative to each share, and less than a float32 sum may have.
    errors = (inherited + rounding * 2.0**-bits) / y.scale
    return replace(y, view=replace(y.view, stream=y.view.stream.with_more_errors(errors)))


def _within_reach(x: Affine, axes: tuple[int, ...]) -> Affine:
    """Moves scores that never weigh anything, as under -1e4, up and onto the others' grid."""
    reach = np.abs(x.scale) * x.view.range.magnitude
    scale, bias, reach = np.broadcast_arrays(x.scale, x.bias, reach)
    lead = (bias - reach).argmax(axis=axes[0], keepdims=True)
    lead_scale, lead_bias, lead_reach = (
        np.take_along_axis(each, lead, axes[0]) for each in (scale, bias, reach)
    )
    masked = bias + reach < lead_bias - lead_reach - NEGLIGIBLE_GAP
    step = np.where(lead_scale == 0, 1, np.abs(lead_scale))
    below = lead_bias - np.ceil((2 * lead_reach + NEGLIGIBLE_GAP) / step) * step
    return Affine.of(x.view, np.where(masked, lead_scale, scale), np.where(masked, below, bias))


def _decay(draft: Draft, gaps: Affine, bits: int) -> tuple[View, float]:
    """exp(-gap) * 2**bits, as the product of a small table for each digit of the gap; its error."""
    finest = gaps.scale[gaps.scale > 0].min(initial=np.inf)  # Rows of equal scores have no scale.
    most = max(1, min(gaps.view.range.most, math.ceil(NEGLIGIBLE_GAP / finest)))
    rest, factors = rounded(draft, gaps.view, clip(X, 0, most)), []
    for shift in reversed(range(0, most.bit_length(), _DIGIT_BITS)):
        digit = rounded(draft, rest, clip(X / 2**shift, 0, 2**_DIGIT_BITS - 1), "FLOOR")
        weight = Function(np.exp)(X * (-gaps.scale * 2**shift))
        factors.append(rounded(draft, digit, weight * 2.0**bits))
        if shift:
            taken = draft.scaled(digit, -(2.0**shift), 0)
            rest = add(draft, Affine.of(rest), Affine.of(taken)).view

    def product(a: View, b: View) -> View:
        both = shortened(draft, multiply(draft, Affine.of(a), Affine.of(b)))
        return rounded(draft, both.view, both.expression / 2.0**bits)

    # Each table and each product rounds, and no factor is above one.
    return reduce(product, factors), 1.1 * len(factors) - 0.5
