"""Resize. A linear or cubic one is a read of neighbours, their weights and a sum, for each axis."""

import math
from dataclasses import replace

import numpy as np
from onnx import NodeProto

from finnlike.core.graph.nodes import attributes
from finnlike.core.integers import MAX_BITS, Range, divisors
from finnlike.core.kernels.interpolation import Interpolation, interpolates, interpolations
from finnlike.custom_ops.streams.reorder import Reorder
from finnlike.dataflow.loop_nest import Guard, LoopNest
from finnlike.transformation.streamline.drafting.arithmetic import levelled, shortened
from finnlike.transformation.streamline.drafting.draft import Draft, multiply_add
from finnlike.transformation.streamline.drafting.joins import reduced
from finnlike.transformation.streamline.nodes.movement import translate_move
from finnlike.transformation.streamline.source import Source, setting
from finnlike.transformation.streamline.values.expression import Reals
from finnlike.transformation.streamline.values.forms import (
    Affine,
    Positions,
    Stream,
    Unmappable,
    View,
    one_period,
)
from finnlike.transformation.streamline.values.grids import Integers, exact_grid, find_grid
from finnlike.transformation.streamline.values.precision import beyond_noise

# Taps of no weight that are worth reading, if loops then take the place of a table of positions.
_SPARE_TAPS = 2
# With wider weights, their product with a value that is not rounded would not fit an integer.
_MOST_WEIGHT_BITS = 28


def translate_resize(source: Source, node: NodeProto) -> None:
    if not interpolates(node):
        return translate_move(source, node)
    if source.type(node.output[0]).dtype.kind in "biu":
        raise Unmappable(
            "ONNX does not say how it rounds integers; put it between a DequantizeLinear and a "
            "QuantizeLinear"
        )
    x, parameters = source.affine(node.input[0]), (source.optional(node, n) for n in (1, 2, 3))
    steps = list(interpolations(attributes(node), x.view.shape, *parameters))
    # Axes that shrink go first, and then the fastest, whose neighbours need the least buffer.
    order = x.view.natural_order()
    steps.sort(key=lambda s: (len(s.firsts) > x.view.shape[s.axis], -order.index(s.axis)))
    for step in steps:
        x = _interpolated(source.draft, x, step)
    for step in (step for step in steps if step.outside.any()):
        outside = step.outside.reshape(-1, *[1] * (len(order) - 1 - step.axis))
        bias = np.where(outside, setting(node, "extrapolation_value", 0.0), x.bias)
        if not np.isfinite(bias).all():
            raise Unmappable("its extrapolation value is infinite or NaN; use a number")
        x = Affine.of(x.view, x.scale, bias)
    source.values[node.output[0]] = x
    return None


def _interpolated(draft: Draft, x: Affine, step: Interpolation) -> Affine:
    axis, (size, _) = step.axis, step.weights.shape
    whole, unit = _whole_weights(draft, step.weights)
    x = levelled(draft, x, (axis,), bias=False)
    x = shortened(draft, x, MAX_BITS - 3 - int(np.abs(whole).sum(axis=1).max()).bit_length())
    order, shape = x.view.natural_order(), x.view.shape
    view = draft.in_order(x.view, order)
    inner = math.prod(shape[each] for each in order[order.index(axis) + 1 :])

    taps, factors = _neighbours(draft, view.as_exact().stream, shape[axis], inner, step, whole)
    weighted = taps
    if (factors != 1).any():
        op = multiply_add(taps, one_period(factors.ravel()), 0, repeat=inner)
        weighted = draft.add(op, taps)
    sums = reduced(draft, weighted, "sum", factors.shape[1], inner)

    # The range of each tap on its own would allow for all of them having the largest weight.
    reach, rising, falling = view.stream.range, whole.clip(min=0).sum(1), whole.clip(max=0).sum(1)
    low = int((rising * reach.least + falling * reach.most).min())
    high = int((rising * reach.most + falling * reach.least).max())
    missed = (
        beyond_noise(whole.astype(np.float64), step.weights / unit).sum(axis=1).max()
        * reach.magnitude
    )
    errors = missed + view.stream.errors.max() * (rising - falling).max()
    sums = replace(sums, range=Range.of(low, high)).with_more_errors(errors)
    result = View.of(sums, (*shape[:axis], size, *shape[axis + 1 :]), order)
    return Affine.of(result, x.scale * unit, step.of(x.bias) if x.bias.shape[axis] > 1 else x.bias)


def _whole_weights(draft: Draft, weights: Reals) -> tuple[Integers, float]:
    """The weights as integers, and their unit. Those of each result still add up to one."""
    column = np.append(weights, 1.0)[:, None]
    if grid := exact_grid(column) or find_grid(column):
        unit = float(grid[1][0])
    else:
        unit = 2.0 ** -min(draft.widths.fraction, _MOST_WEIGHT_BITS)
    running = np.rint(np.cumsum(weights, axis=1) / unit).astype(np.int64)
    return np.diff(running, axis=1, prepend=0), unit


def _neighbours(
    draft: Draft, stream: Stream, length: int, inner: int, step: Interpolation, whole: Integers
) -> tuple[Stream, Integers]:
    """A stream of (outer axes, result, tap, `inner` elements), and a factor by result and tap."""
    size, count = whole.shape
    results, used = np.nonzero(whole)
    positions: Positions = step.positions[results, used]
    # Blocks of results that read alike, a fixed number of inputs apart, need only loops.
    for blocks in reversed(divisors(size) if results.size else ()):
        stride, phases = round(length / blocks), size // blocks
        offsets = positions - results // phases * stride
        first, span = int(offsets.min()), int(np.ptp(offsets)) + 1
        if span <= count + _SPARE_TAPS:
            factors = np.zeros((size, span), np.int64)
            factors[results, offsets - first] = whole[results, used]
            nest = LoopNest(
                counts=(stream.elements // (length * inner), blocks, phases, span, inner),
                strides=(length * inner, stride * inner, 0, inner, 1),
                offset=first * inner,
                guards=(Guard((0, stride, 0, 1, 0), first, length),),
            )
            op = Reorder.of(nest, stream.datatype, stream.elements, stream.range.least)
            return draft.add(op, stream), factors
    view = View.of(stream, (stream.elements // (length * inner), length, inner))
    return draft.arrange(view, view.index[:, step.positions]), whole
