"""Laying values side by side, and reducing them along axes."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from finnlike.custom_ops.matrix.reduce import Reduce
from finnlike.custom_ops.streams.concat import Concat
from finnlike.transformation.streamline.drafting.arithmetic import levelled, shortened
from finnlike.transformation.streamline.drafting.draft import Draft, require_fit
from finnlike.transformation.streamline.values.expression import Reals
from finnlike.transformation.streamline.values.forms import Affine, Fixed, Shape, Stream, View
from finnlike.transformation.streamline.values.index import Index
from finnlike.transformation.streamline.values.precision import MOST_BITS

# Bits by which the parts of one stream may differ in width.
_SPREAD = 10


def reduced(draft: Draft, stream: Stream, function: str, taps: int, channels: int) -> Stream:
    if taps == 1 and function != "argmax":
        return stream
    require_fit(2.0 * stream.range.magnitude * (taps if function == "sum" else 1))
    op = Reduce(
        blocks=stream.elements // (taps * channels),
        taps=taps,
        channels=channels,
        input_type=stream.datatype,
        function=function,
    )
    return draft.add(op, stream)


def over_axes(draft: Draft, view: View, axes: Shape, function: str) -> View:
    """A `Reduce` of the view over these axes, which stay with size 1."""
    natural = [axis for axis in view.natural_order() if view.shape[axis] > 1]
    outer = natural[: min((natural.index(a) for a in axes if a in natural), default=len(natural))]
    inner = [axis for axis in range(len(view.shape)) if axis not in (*natural, *axes)]
    inner += [axis for axis in natural if axis not in (*outer, *axes)]
    order = (*outer, *sorted(axes, key=view.natural_order().index), *inner)
    taps, channels = (math.prod(view.shape[axis] for axis in each) for each in (axes, inner))
    stream = reduced(
        draft, draft.arrange(view, view.index.transpose(order)), function, taps, channels
    )
    return View.of(stream, tuple(1 if a in axes else n for a, n in enumerate(view.shape)), order)


def maximum(draft: Draft, value: Affine, axes: Shape) -> Affine:
    value = levelled(draft, value, axes, bias=True)
    return Affine(over_axes(draft, value.view, axes, "max"), value.scale, value.bias)


def greatest(draft: Draft, values: Sequence[Affine]) -> Affine:
    """The elementwise maximum of values with the same shape."""
    last = len(values[0].view.shape)
    parts = [value.moved(lambda array: array[..., None]) for value in values]
    best = maximum(draft, concatenated(draft, parts, last), (last,))
    return best.moved(lambda array: array[..., 0])


def concatenated(
    draft: Draft, parts: Sequence[Affine], axis: int, *, of_codes: bool = False
) -> Affine:
    """The parts, joined along an axis. With `of_codes`, their integers are not rescaled."""
    if len(parts) == 1:
        return parts[0]
    shapes = [part.view.shape for part in parts]
    if not of_codes and any(part.view.stream is not parts[0].view.stream for part in parts):
        parts = _equally_wide(draft, [shortened(draft, part, MOST_BITS) for part in parts])

    def along(arrays: Sequence[Reals]) -> Reals:
        if arrays[0].shape[axis] == 1 and all(np.array_equal(a, arrays[0]) for a in arrays):
            return arrays[0]
        common = np.broadcast_shapes(*(_resized(each.shape, axis, 1) for each in arrays))
        pairs = zip(arrays, shapes, strict=True)
        whole = [np.broadcast_to(a, _resized(common, axis, shape[axis])) for a, shape in pairs]
        return np.concatenate(whole, axis)

    scale, bias = along([part.scale for part in parts]), along([part.bias for part in parts])
    stream, pads = parts[0].view.stream, {p.view.pad for p in parts if p.view.has_padding}
    if all(part.view.stream is stream for part in parts) and len(pads) < 2:
        index = Index.concatenate([part.view.index for part in parts], axis)
        return Affine.of(View(stream, index, *pads), scale, bias)

    lead = max(parts, key=lambda part: (part.view.shape[axis] > 1, part.view.index.size)).view
    order = lead.natural_order()
    blocks = math.prod(lead.shape[outer] for outer in order[: order.index(axis)])
    # A part that is one block may come in its stream's own order, as after a Flatten.
    views = [
        part.view if blocks == 1 and part.view.is_whole else draft.in_order(part.view, order)
        for part in parts
    ]
    chunks = tuple(view.stream.elements // blocks for view in views)
    op = Concat(blocks=blocks, chunks=chunks, input_types=tuple(v.stream.datatype for v in views))
    stream = draft.add(op, *(view.stream for view in views))
    indices = [
        view.index.spread(chunk, sum(chunks), sum(chunks[:number]))
        for number, (view, chunk) in enumerate(zip(views, chunks, strict=True))
    ]
    return Affine.of(View(stream, Index.concatenate(indices, axis)), scale, bias)


def with_constants(draft: Draft, parts: Sequence[Affine | Fixed], axis: int) -> Affine:
    """Joins the computed parts. Constants go between them as padding, with a bias and no scale."""
    computed = [part for part in parts if isinstance(part, Affine)]
    joined = concatenated(draft, computed, axis)
    if len(computed) == len(parts):
        return joined
    pieces, start = [], 0
    for part in parts:
        if isinstance(part, Fixed):
            padding = replace(joined.view, index=Index.of(-1).broadcast_to(part.values.shape))
            pieces.append(Affine.of(padding, 0.0, part.values))
        else:
            own = range(start, start + part.view.shape[axis])
            start = own.stop
            pieces.append(joined.moved(partial(np.take, indices=own, axis=axis)))
    return concatenated(draft, pieces, axis)


def _equally_wide(draft: Draft, parts: Sequence[Affine]) -> list[Affine]:
    """Shifts parts that are far narrower than the widest, lest they count as its rounding noise."""
    bits = [part.view.stream.range.magnitude.bit_length() for part in parts]
    factors = [2.0 ** (max(bits) - own) if max(bits) - own > _SPREAD else 1.0 for own in bits]
    return [
        Affine(draft.scaled(part.view, factor, 0), part.scale / factor, part.bias)
        for part, factor in zip(parts, factors, strict=True)
    ]


def _resized(shape: Shape, axis: int, size: int) -> Shape:
    return (*shape[:axis], size, *shape[axis + 1 :])


def summed(draft: Draft, value: Affine, axes: tuple[int, ...]) -> Affine:
    value = levelled(draft, value, axes, bias=False)
    count = math.prod(value.view.shape[axis] for axis in axes)
    bias = value.bias.mean(axis=axes, keepdims=True) * count
    return Affine(over_axes(draft, value.view, axes, "sum"), value.scale, bias)
