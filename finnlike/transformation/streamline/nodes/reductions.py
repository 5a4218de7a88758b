"""Pools, reductions over axes, and arg-max."""

import math
from dataclasses import replace
from functools import reduce

import numpy as np
from onnx import NodeProto

from finnlike.transformation.streamline.drafting.arithmetic import (
    centred,
    levelled,
    with_integer_for,
)
from finnlike.transformation.streamline.drafting.curves import settled
from finnlike.transformation.streamline.drafting.draft import Draft, multiply_add
from finnlike.transformation.streamline.drafting.joins import maximum, over_axes, reduced
from finnlike.transformation.streamline.nodes._windows import Geometry, slide
from finnlike.transformation.streamline.nodes.linear import as_image
from finnlike.transformation.streamline.nodes.quantizing import quantized
from finnlike.transformation.streamline.source import Checkpoint, Quantization, Source, setting
from finnlike.transformation.streamline.values.expression import (
    X,
    constants_of,
    never_falls,
    rebuilt,
    rounder,
)
from finnlike.transformation.streamline.values.forms import (
    Affine,
    Shape,
    Unmappable,
    View,
    compact,
    varies,
)
from finnlike.transformation.streamline.values.precision import LEAST_BITS
from finnlike.transformation.streamline.values.quantizers import Quantizer

EXTREMES = ("GlobalMaxPool", "MaxPool", "MaxPoolNHWC", "ReduceMax", "ReduceMin")
RANKINGS = ("ArgMax", "ArgMin", "TopK")

_NHWC = (0, 2, 3, 1)


def _pool(draft: Draft, view: View, geometry: Geometry, function: str) -> View:
    images, channels = view.shape[:2]
    size, windows, axes = geometry.size, geometry.windows, geometry.axes
    tiles = all(np.array_equal(geometry.taps(a).ravel(), range(view.shape[2 + a])) for a in axes)
    if tiles and math.prod(windows[1:]) > 1:
        # Windows that tile the image need no window buffer: first along rows, then across them.
        stream = draft.arrange(view, view.index.transpose(geometry.channels_last))
        for axis in reversed(axes):
            inner = math.prod(windows[axis + 1 :]) * channels
            stream = reduced(draft, stream, function, size[axis], inner)
    else:
        stream = reduced(draft, slide(draft, view, geometry), function, math.prod(size), channels)
    return View.of(stream, (images, channels, *windows), geometry.channels_last)


def _tail_that_commutes(source: Source, name: str, axes: Shape) -> Quantization | None:
    """The quantization after a maximum, if it can come before it, where it narrows the stream."""
    after = source.quantization_after(name)
    if after is None or not never_falls(after.quantizer.code):
        return None
    rank, quantizer = len(source.shape(name)), after.quantizer
    code = rebuilt(quantizer.code, lambda values: compact(values, rank))
    scale, bias = compact(quantizer.scale, rank), compact(quantizer.bias, rank)
    arrays = (*(constant.values for constant in constants_of(code)), scale, bias)
    if any(varies(compact(values, rank), axes) for values in arrays) or (scale <= 0).any():
        return None
    return replace(after, quantizer=Quantizer(code, scale, bias, writable=quantizer.writable))


def _geometry(source: Source, node: NodeProto, spatial: slice) -> Geometry:
    image, windows = (source.shape(name)[spatial] for name in (node.input[0], node.output[0]))
    return Geometry.of(node, image, setting(node, "kernel_shape"), windows)


def takes_largest(node: NodeProto) -> bool:
    return bool(setting(node, "largest", not node.op_type.endswith("Min")))


def extreme_axes(source: Source, node: NodeProto) -> Shape:
    """The axes along which one of the `EXTREMES` or `RANKINGS` compares."""
    if node.op_type in RANKINGS:
        return (_ranked_axis(source, node),)
    if node.op_type == "MaxPoolNHWC":
        return (1, 2)
    rank = len(source.shape(node.input[0]))
    return tuple(range(2, rank)) if node.op_type == "MaxPool" else reduced_axes(source, node)


def extreme(source: Source, node: NodeProto, x: Affine) -> Affine:
    """The first result of one of the `EXTREMES`, or of a TopK."""
    if node.op_type.startswith("MaxPool"):
        return _max_pool(source, node, x)
    draft, axes = source.draft, extreme_axes(source, node)
    y = maximum(draft, x, axes) if takes_largest(node) else -maximum(draft, -x, axes)
    return y.moved(lambda array: array.reshape(source.shape(node.output[0])))


def translate_extreme(source: Source, node: NodeProto) -> None:
    name, x = node.output[0], source.value(node.input[0])
    narrow = isinstance(x, Affine) and x.view.stream.datatype.bitwidth() <= 8
    pools = node.op_type.startswith("MaxPool") and not narrow
    if pools and (after := _tail_that_commutes(source, name, extreme_axes(source, node))):
        codes = quantized(source, source.live(node.input[0]), after.quantizer)
        source.record(after, extreme(source, node, codes))
    else:
        source.values[name] = extreme(source, node, source.affine(node.input[0]))


def _max_pool(source: Source, node: NodeProto, x: Affine) -> Affine:
    if any(map(source.is_used, node.output[1:])):
        raise Unmappable("its second output, the indices, has no hardware; do not use it")
    draft, name, last = source.draft, node.output[0], node.op_type == "MaxPoolNHWC"
    geometry = _geometry(source, node, slice(1, 3) if last else slice(2, None))
    x = x.moved(lambda array: array.transpose(0, 3, 1, 2)) if last else as_image(x)
    x = levelled(draft, x, geometry.spatial, bias=True)
    view = x.view
    if geometry.pads:
        taps = (geometry.taps(axis) for axis in geometry.axes)
        inside = ((t >= 0) & (t < n) for t, n in zip(taps, geometry.image, strict=True))
        if not all(each.any(axis=1).all() for each in inside):
            raise Unmappable("some of its windows hold nothing but padding; use smaller pads")
        view = draft.in_order(view, geometry.channels_last) if view.has_padding else view
        view = replace(view, pad=view.stream.range.least)
    y = Affine(_pool(draft, view, geometry, "max"), x.scale, x.bias)
    return y.moved(lambda a: a.transpose(_NHWC) if last else a.reshape(source.shape(name)))


def _window_sums(draft: Draft, x: Affine, geometry: Geometry) -> Affine:
    """The sum of each window, in which padding counts as zero."""
    if varies(x.bias, geometry.spatial) or varies(x.scale, geometry.spatial):
        x = centred(draft, x)
    x = levelled(draft, x, geometry.spatial, bias=False)
    if geometry.pads:
        x = with_integer_for(draft, x, 0.0)
    return Affine(_pool(draft, x.view, geometry, "sum"), x.scale, x.bias * math.prod(geometry.size))


def translate_average_pool(source: Source, node: NodeProto) -> None:
    draft, geometry = source.draft, _geometry(source, node, slice(2, None))
    sums = _window_sums(draft, as_image(source.affine(node.input[0])), geometry)
    counted = []
    for axis in geometry.axes:
        low, stop, taps = 0, geometry.image[axis], geometry.taps(axis)
        if setting(node, "count_include_pad", 0):
            low, stop = -geometry.before[axis], stop + geometry.after[axis]
        counted.append(((taps >= low) & (taps < stop)).sum(axis=1))
    counts = reduce(np.multiply.outer, counted)
    if not counts.all():
        raise Unmappable("some of its windows hold nothing but padding; use smaller pads")
    common = int(np.lcm.reduce(counts.ravel()))
    view, factors = sums.view, common // counts
    if np.ptp(counts):
        # Windows at the border have fewer taps. A factor for each pixel evens that out.
        sums = centred(draft, sums)
        view = draft.in_order(sums.view, geometry.channels_last)
        op = multiply_add(view.stream, factors.ravel(), 0, repeat=view.shape[1])
        view = replace(view, stream=draft.add(op, view.stream))
    y = Affine.of(view, sums.scale / common, sums.bias / common)
    source.values[node.output[0]] = y.moved(lambda a: a.reshape(source.shape(node.output[0])))


def translate_quant_avg_pool(source: Source, node: NodeProto) -> None:
    x, name = source.affine(node.input[0]), node.output[0]
    last = setting(node, "data_layout", "NCHW") == "NHWC"
    x = x.moved(lambda array: array.transpose(0, 3, 1, 2)) if last else x
    size, stride = ((setting(node, key),) * 2 for key in ("kernel", "stride"))
    windows = source.shape(name)[1:3] if last else source.shape(name)[2:]
    sums = _window_sums(source.draft, x, Geometry(x.view.shape[2:], size, windows, stride))
    sums = sums.moved(lambda array: array.transpose(_NHWC)) if last else sums
    largest = ((1 << setting(node, "ibits")) - 1) * math.prod(size)
    shift = max(0, largest.bit_length() - setting(node, "obits"))
    # The sum is rounded first. Before a shift, only halves below an even number matter: they rise.
    code = rounder("FLOOR")((X + 0.5) / 2**shift) if shift else rounder("HALF_EVEN")(X)
    shifting = Quantizer(code, np.ones(()), np.zeros(()))
    source.record(Quantization((node,), 1, shifting), quantized(source, sums, shifting))


def reduced_axes(source: Source, node: NodeProto) -> tuple[int, ...]:
    shape, given = source.shape(node.input[0]), source.optional(node, 1)
    listed = setting(node, "axes", [] if given is None else given.ravel().tolist())
    if node.op_type.startswith("Global"):
        listed = range(2, len(shape))
    elif not listed and not setting(node, "noop_with_empty_axes", 0):
        listed = range(len(shape))
    return tuple(sorted({axis % len(shape) for axis in listed}))


def translate_sum(source: Source, node: NodeProto) -> None:
    """Sums and means over axes."""
    draft, axes = source.draft, reduced_axes(source, node)
    x = levelled(draft, source.affine(node.input[0]), axes, bias=False)
    taps = math.prod(x.view.shape[axis] for axis in axes)
    count = 1 if node.op_type == "ReduceSum" else taps
    bias = x.bias.mean(axis=axes, keepdims=True) * (taps // count)
    y = Affine(over_axes(draft, x.view, axes, "sum"), x.scale / count, bias)
    if source.type(node.output[0]).dtype.kind != "f" and node.op_type == "ReduceMean":
        raise Unmappable("the mean of an integer tensor has no hardware; cast it to float first")
    source.values[node.output[0]] = y.moved(lambda a: a.reshape(source.shape(node.output[0])))


def translate_arg_max(source: Source, node: NodeProto) -> None:
    """ArgMax, ArgMin, and TopK of one element."""
    x = settled(source.draft, source.live(scores_of(source, node)))
    if node.op_type == "TopK" and source.is_used(node.output[0]):
        source.values[node.output[0]] = extreme(source, node, x)
    record_winners(source, node, x)


def record_winners(source: Source, node: NodeProto, x: Affine) -> None:
    """The indices that one of the `RANKINGS` finds among these scores."""
    draft, axis, name = source.draft, _ranked_axis(source, node), node.output[-1]
    x = x if takes_largest(node) else -x
    scale, bias = 1, 0
    if setting(node, "select_last_index", 0):
        x, scale, bias = x.moved(lambda array: np.flip(array, axis)), -1, x.view.shape[axis] - 1
    winners = over_axes(draft, _in_same_order(source, x, axis), (axis,), "argmax")
    index = Affine.of(winners, scale, bias).moved(lambda array: array.reshape(source.shape(name)))
    source.values[name], source.checkpoints[name] = index, Checkpoint(index, (node,))


def _ranked_axis(source: Source, node: NodeProto) -> int:
    axis: int = setting(node, "axis", -1 if node.op_type == "TopK" else 0)
    return axis % len(source.shape(node.input[0]))


def ranks_several(source: Source, node: NodeProto) -> bool:
    return node.op_type == "TopK" and source.shape(node.output[0])[_ranked_axis(source, node)] > 1


def scores_of(source: Source, node: NodeProto) -> str:
    """The tensor to rank: a Softmax keeps the order along its axis, so its input will do."""
    name = node.input[0]
    before = source.producers.get(name)
    top = node.op_type == "TopK"
    index_alone = not (top and (source.is_used(node.output[0]) or ranks_several(source, node)))
    if before is None or not before.op_type.endswith("Softmax") or not index_alone:
        return name
    same_axis = setting(before, "axis", -1) % len(source.shape(name)) == _ranked_axis(source, node)
    return before.input[0] if same_axis else name


def _in_same_order(source: Source, x: Affine, axis: int) -> View:
    """Integers that compare along the axis as the values do."""
    draft, alike = source.draft, x.scale.size == 1 and x.scale.item() != 0
    if not alike or not varies(x.bias, (axis,)) or x.view.range.magnitude >> LEAST_BITS:
        level = levelled(draft, x, (axis,), bias=True)
        source.proof.require_close(level, like=x)
        return draft.scaled(level.view.as_exact(), level.scale != 0, 0)
    source.proof.require_close(x)
    x = replace(x, view=x.view.as_exact())
    # With one scale, only the order of the biases' fractions matters, not their size.
    # A zero point leaves whole numbers but for float64's noise, which must not break a draw.
    whole, fraction = np.divmod(np.rint(x.bias / abs(x.scale.item()) * 2.0**24) / 2.0**24, 1)
    distinct, rank = np.unique(fraction, return_inverse=True)
    room = 1 << (len(distinct) - 1).bit_length()
    return draft.scaled(x.view, np.sign(x.scale) * room, whole * room + rank.reshape(whole.shape))
