"""Products of two computed tensors, and Softmax inside the fabric."""

import math
from dataclasses import replace
from functools import reduce

import numpy as np
from onnx import NodeProto

from finnlike.custom_ops.matrix.matrix_product import MatrixProduct
from finnlike.custom_ops.pointwise.ratio import Ratio
from finnlike.transformation.streamline.drafting.arithmetic import (
    add,
    centred,
    levelled,
    multiply,
    shortened,
)
from finnlike.transformation.streamline.drafting.draft import Draft
from finnlike.transformation.streamline.drafting.joins import maximum, over_axes
from finnlike.transformation.streamline.drafting.tails import to_integers
from finnlike.transformation.streamline.source import Source, setting
from finnlike.transformation.streamline.values.expression import (
    Expression,
    Function,
    X,
    clip,
    rounder,
)
from finnlike.transformation.streamline.values.forms import (
    Affine,
    Curve,
    Unmappable,
    View,
    broadcast,
    varies,
)

# Work with weights never stays on the host, whatever comes before it.
WEIGHTED = frozenset({"Conv", "ConvTranspose", "Gemm", "MatMul", "XnorPopcountMatMul"})

# The widest factors of a `MatrixProduct`: a 16-bit quantizer's integers, less their zero point.
_MOST_FACTOR_BITS = 18
# The widest weights of a Softmax. The product of two has to fit an integer.
_MOST_WEIGHT_BITS = 30
# A score this far below another has no weight that those bits could hold.
NEGLIGIBLE_GAP = 24.0
# Bits of an exponent that one table takes.
_DIGIT_BITS = 9


def translate_stream_product(source: Source, node: NodeProto) -> None:
    draft = source.draft
    a, b = (centred(draft, source.affine(name)) for name in node.input[:2])
    if node.op_type != "MatMul":
        raise Unmappable("of two computed tensors, only MatMul has hardware; use that instead")
    y = (_of_matrices if _are_plain_matrices(a, b) else _term_by_term)(draft, a, b)
    source.values[node.output[0]] = y.moved(lambda x: x.reshape(source.shape(node.output[0])))


def _are_plain_matrices(a: Affine, b: Affine) -> bool:
    """Whether they are narrow, exact integers, with one matrix of each for every product."""
    left, right = a.view.shape, b.view.shape
    if min(len(left), len(right)) < 2 or left[:-2] != right[:-2] or min(*left[-2:], right[-1]) < 2:
        return False
    narrow = all(
        each.view.range.datatype.bitwidth() <= _MOST_FACTOR_BITS and not each.view.errors.any()
        for each in (a, b)
    )
    return narrow and not (varies(a.scale, (-1,)) or varies(b.scale, (-2,)))


def _of_matrices(draft: Draft, a: Affine, b: Affine) -> Affine:
    """a @ b by a `MatrixProduct`, which holds `b` while the rows of `a` pass by."""
    shape = (*a.view.shape[:-1], b.view.shape[-1])
    down, across = len(shape) - 2, len(shape) - 1
    outer = [axis for axis in a.view.natural_order() if axis != across]
    blocks, groups = outer[: outer.index(down)], outer[outer.index(down) + 1 :]
    line, inner = (axis for axis in b.view.natural_order() if axis >= down)
    rows = draft.in_order(a.view.as_exact(), (*outer, across)).stream
    matrices = draft.in_order(b.view.as_exact(), (*blocks, line, *groups, inner)).stream
    op = MatrixProduct(
        blocks=math.prod(shape[axis] for axis in blocks),
        rows=shape[down],
        groups=math.prod(shape[axis] for axis in groups),
        terms=a.view.shape[across],
        columns=shape[across],
        by_columns=int(line == across),
        input_type=matrices.datatype,
        row_type=rows.datatype,
    )
    sums = View.of(draft.add(op, matrices, rows), shape, (*outer, across))
    return Affine.of(sums, a.scale * b.scale)


def _term_by_term(draft: Draft, a: Affine, b: Affine) -> Affine:
    """a @ b as an `Elementwise` product of all terms, and a sum over them."""
    # With the axes (..., row, term, column).
    a = a.moved(lambda array: np.atleast_2d(array)[..., None])
    b = b.moved(lambda array: np.expand_dims(array[:, None] if array.ndim == 1 else array, -3))
    shape = np.broadcast_shapes(a.view.shape, b.view.shape)
    a, b = broadcast(a, shape), broadcast(b, shape)
    # The rows pass by in their own order, and only the other matrix has to be held.
    term, column = len(shape) - 2, len(shape) - 1
    order = (
        *(axis for axis in a.view.natural_order() if axis < term),
        *(axis for axis in b.view.natural_order() if axis in (term, column)),
    )
    a, b = (replace(each, view=draft.in_order(each.view, order)) for each in (a, b))
    return summed(draft, multiply(draft, a, b), (term,))


def summed(draft: Draft, value: Affine, axes: tuple[int, ...]) -> Affine:
    value = levelled(draft, value, axes, bias=False)
    count = math.prod(value.view.shape[axis] for axis in axes)
    bias = value.bias.mean(axis=axes, keepdims=True) * count
    return Affine(over_axes(draft, value.view, axes, "sum"), value.scale, bias)


def fraction(draft: Draft, part: View, whole: View, bits: int) -> Affine:
    """part / whole, for integers of which the second is unsigned and never the smaller."""
    part, divisors = draft.aligned(part, broadcast(Affine.of(whole), part.shape).view)
    op = Ratio(
        elements=divisors.elements,
        input_type=part.stream.datatype,
        divisor_type=divisors.datatype,
        bits=bits,
    )
    quotients = draft.add(op, part.stream, divisors).with_more_errors(1.0)
    return Affine.of(View(quotients, part.index), 2.0**-bits)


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


def rounded(draft: Draft, view: View, function: Expression, mode: str = "HALF_EVEN") -> View:
    """A function of the view's integers, as integers of its own."""
    whole = to_integers(draft, Curve(view, rounder(mode)(function))).value
    return draft.scaled(whole.view, whole.scale, whole.bias)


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
