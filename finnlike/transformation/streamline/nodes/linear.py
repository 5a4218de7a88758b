"""Matrix products and convolutions with constant weights."""

import math
from dataclasses import dataclass
from functools import partial

import numpy as np
from onnx import NodeProto

from finnlike.core.datatype import DataType
from finnlike.core.integers import MAX_BITS, type_of
from finnlike.custom_ops.matrix.depthwise import Depthwise
from finnlike.custom_ops.matrix.loaded_matrix_vector import LoadedMatrixVector
from finnlike.custom_ops.matrix.matrix_vector import MatrixVector
from finnlike.transformation.streamline.drafting.arithmetic import (
    centred,
    levelled,
    with_integer_for,
)
from finnlike.transformation.streamline.drafting.draft import Draft, require_fit
from finnlike.transformation.streamline.nodes._windows import Geometry, slide, two_axes
from finnlike.transformation.streamline.nodes.bfloat16 import bfloat16_grid
from finnlike.transformation.streamline.nodes.stream_products import translate_stream_product
from finnlike.transformation.streamline.nodes.writable import weights_of
from finnlike.transformation.streamline.source import Source, setting
from finnlike.transformation.streamline.values.expression import Reals
from finnlike.transformation.streamline.values.forms import (
    Affine,
    Declared,
    Fixed,
    Shape,
    Stream,
    Unmappable,
    View,
    broadcast,
    compact,
    varies,
)
from finnlike.transformation.streamline.values.grids import (
    Integers,
    common_unit,
    exact_grid,
    find_grid,
    fixed_point,
    own_grids,
)
from finnlike.transformation.streamline.values.index import Index
from finnlike.transformation.streamline.values.precision import NOISE

# Bits of an input times its factor that leave room for weights of 16 bits, and their sum.
_WIDEST_SCALED_INPUT = 35


def integer_weights(weights: Fixed, columns: Reals) -> tuple[Integers, Reals]:
    """Whole weights, and a scale for each column. `columns` are the weights in another shape."""
    if not np.isfinite(columns).all():
        raise Unmappable("its weights contain NaN or infinity")
    if weights.declared:
        return _declared_grid(weights.declared, columns)
    grid = None if weights.quantized or exact_grid(columns) else bfloat16_grid(columns)
    grid = grid or find_grid(columns)
    if grid is None and not weights.quantized:
        raise Unmappable(
            "the model is not quantized: these weights are plain floats. "
            "Run `finnlike quantize` on it, or train it with weight quantizers, as in Brevitas"
        )
    return grid or fixed_point(columns)


def _declared_grid(declared: Declared, columns: Reals) -> tuple[Integers, Reals]:
    """Whole numbers of the declared type for writable weights, and a unit for each column.

    A single declared unit is kept, so that the hardware does not depend on the weights.
    """
    whole, units = own_grids(columns) or fixed_point(columns)
    if np.ptp(declared.scale) == 0:
        unit = abs(float(declared.scale.flat[0]))
        levels = np.rint(columns / unit)
        if np.allclose(levels * unit, columns, rtol=NOISE, atol=0):
            whole, units = levels.astype(np.int64), np.full_like(units, unit)
    if not declared.datatype.allowed(whole).all():
        raise Unmappable(
            f"its weights are to be writable, but are not {declared.datatype} times one scale for "
            "each output channel"
        )
    return whole, units


@dataclass(frozen=True, eq=False)
class _Product:
    """Sums in a stream, and what they mean for each (group, column), the input's bias aside."""

    stream: Stream
    scale: Reals
    bias: Reals
    weights: Integers  # (groups, inputs, columns)
    weight_scale: Reals

    def of_bias(self, bias: Reals) -> Reals:
        """What a bias by (..., group, input) adds to the sums.

        The weights are taken as integers, so that a zero point cancels exactly.
        """
        sums: Reals = np.einsum("...gi,gic->...gc", bias, self.weights)
        return sums * self.weight_scale


def _multiply(
    draft: Draft, vectors: Stream, source: Fixed, weights: Reals, factors: Reals
) -> _Product:
    """Adds the `MatrixVector` that multiplies a stream of vectors by these weights.

    `weights` are (groups, inputs, columns). A whole factor for each group and input joins them.
    """
    groups, inputs, columns = weights.shape
    whole, scale = integer_weights(source, weights.transpose(1, 0, 2).reshape(inputs, -1))
    whole = whole.reshape(inputs, groups, columns).transpose(1, 0, 2)
    scale = scale.reshape(groups, columns)
    levels = whole
    require_fit(float(np.abs(whole).max()) * float(np.abs(factors).max()))
    whole = whole * factors.astype(np.int64)[:, :, None]
    # What the types must hold: these weights, or both ends of their declared type.
    held = whole
    if declared := source.declared:
        ends = np.array([declared.datatype.min(), declared.datatype.max()], np.int64)
        held = ends * factors.astype(np.int64)[:, :, None]
    vectors, unit = _fitting(draft, vectors, np.abs(held).sum(axis=1, dtype=float))

    bipolar = bool((np.abs(held) == 1).all()) and not (declared and declared.datatype.allowed(0))
    weight_type, bias = DataType["BIPOLAR"] if bipolar else type_of(held), np.zeros(scale.shape)
    xnor = bipolar and vectors.datatype == "BINARY"
    if xnor:
        # With bits for inputs, each weight of -1 adds one agreement too many.
        bias = -scale * (whole < 0).sum(axis=1)
        whole, weight_type = (whole > 0).astype(np.int64), DataType["BINARY"]
    kind = partial(LoadedMatrixVector, writable=1) if declared else MatrixVector
    op = kind(
        weights=np.ascontiguousarray(whole),
        vectors=vectors.elements // inputs,
        input_type=vectors.datatype,
        weight_type=weight_type,
        xnor=int(xnor),
    )
    return _Product(draft.add(op, vectors), scale * unit, bias, levels, scale)


def _fitting(draft: Draft, inputs: Stream, gains: Reals) -> tuple[Stream, float]:
    """The inputs, rounded if sums with these gains would overflow; and their unit."""
    inputs, unit = draft.shortened(inputs, MAX_BITS - 2 - int(gains.max()).bit_length())
    require_fit(2 * float(gains.max()) * inputs.range.magnitude)
    return inputs, unit


def _on_common_unit(x: Affine, groups: int, axes: Shape) -> tuple[Affine, Reals] | None:
    """The value with scales that, in each group along these axes, are multiples of a unit.

    Inputs whose scales differ then meet through wider weights, unless this gives None.
    """
    if not varies(x.scale, axes):
        return x, x.scale
    others = tuple(axis for axis in range(len(x.view.shape)) if axis not in axes)
    if varies(x.scale, others):
        return None
    shape = [1 if axis in others else size for axis, size in enumerate(x.view.shape)]
    reach = x.view.magnitudes(x.scale)
    scales, reach = (np.broadcast_to(a, shape).reshape(groups, -1).T for a in (x.scale, reach))
    grid = common_unit(scales, reach)
    if grid is None or np.abs(grid[0]).max() * reach.max() > 2.0**_WIDEST_SCALED_INPUT:
        return None
    unit = np.broadcast_to(grid[1], scales.shape).T.reshape(shape)
    scale = grid[0].T.reshape(shape) * unit
    return Affine.of(x.view, scale, x.bias_for(scale)), compact(unit, len(shape))


def _factors(x: Affine, unit: Reals) -> Reals:
    with np.errstate(invalid="ignore"):
        return compact(np.rint(np.nan_to_num(x.scale / unit, nan=1)), len(x.view.shape))


def _times_matrices(draft: Draft, x: Affine, source: Fixed, weights: Reals) -> Affine:
    """x of shape (..., groups, inputs) times a matrix for each group.

    The weights are permuted, so that x can come in its stream's order.
    """
    *rows, groups, inputs = x.view.shape
    axes = (len(rows), len(rows) + 1)
    if (scaled := _on_common_unit(x, groups, axes)) is None:
        x = levelled(draft, x, axes, bias=False)
    x, unit = scaled or (x, x.scale)
    index = x.view.index.reshape(-1, groups, inputs)
    order, row_order = np.arange(inputs), None
    if not x.view.has_padding:
        order = np.argsort(index[0][0].array(), kind="stable")
        # The pixels of an image are in order already, and too many to list.
        if not index[..., order].is_counting:
            row_order = np.argsort(index.array().min(axis=(1, 2)), kind="stable")
    vectors = draft.arrange(x.view, (index if row_order is None else index[row_order])[..., order])
    factors = _factors(x, unit)
    factors = np.broadcast_to(factors.reshape(factors.shape[-2:]), (groups, inputs))
    product = _multiply(draft, vectors, source, weights[:, order], factors[:, order])
    shape = (*rows, groups, weights.shape[2])
    result = Index.counting(shape)
    if row_order is not None:
        result = result.reshape(len(row_order), -1)[np.argsort(row_order)].reshape(shape)
    bias = np.broadcast_to(x.bias, (*x.bias.shape[:-2], groups, inputs))[..., order]
    bias = product.of_bias(bias)
    unit = unit[..., :1]
    return Affine.of(View(product.stream, result), product.scale * unit, product.bias * unit + bias)


def _times_stack(draft: Draft, x: Affine, source: Fixed, weights: Reals) -> Affine:
    """x @ weights, as ONNX broadcasts them. Each matrix of a stack serves one group of rows."""
    *stack, inputs, columns = weights.shape
    outer = np.broadcast_shapes(x.view.shape[:-2], tuple(stack))
    x = broadcast(x, (*outer, *x.view.shape[-2:]))
    grouped = [axis - len(stack) - 2 for axis, size in enumerate(stack) if size > 1]
    sizes, inner = [size for size in stack if size > 1], range(-1 - len(grouped), -1)

    def by_group(array: Integers) -> Integers:
        moved = np.moveaxis(array, grouped, inner)
        return moved.reshape(*moved.shape[: moved.ndim - len(grouped) - 1], -1, inputs)

    def by_axis(array: Integers) -> Integers:
        return np.moveaxis(array.reshape(*array.shape[:-2], *sizes, columns), inner, grouped)

    matrices = weights.reshape(-1, inputs, columns)
    return _times_matrices(draft, x.moved(by_group), source, matrices).moved(by_axis)


def _swapped(value: Affine) -> Affine:
    return value.moved(lambda array: array.swapaxes(-1, -2))


def translate_matmul(source: Source, node: NodeProto) -> None:
    """MatMul, Gemm and XnorPopcountMatMul. With the weights on the left, all is transposed."""
    left = isinstance(source.value(node.input[0]), Fixed)
    if not left and not isinstance(source.value(node.input[1]), Fixed):
        translate_stream_product(source, node)
        return
    flips = [bool(setting(node, key, 0)) != left for key in ("transA", "transB")]
    of_weights, of_x = (0, 1) if left else (1, 0)
    fixed = weights_of(source, node, node.input[of_weights])
    weights = source.reals(node.input[of_weights])
    if weights.ndim == 1:
        weights = weights[:, None]
    elif flips[of_weights]:
        weights = weights.swapaxes(-1, -2)
    # Float weights say more about a model than a float input does, so they are reported first.
    integer_weights(fixed, weights.reshape(-1, *weights.shape[-2:])[0, :, :1])
    x = source.affine(node.input[of_x])
    if len(x.view.shape) == 1:
        x = x.moved(lambda array: array[None])
    elif flips[of_x]:
        x = _swapped(x)
    if node.op_type == "XnorPopcountMatMul":
        signs = Affine(x.view, x.scale, x.bias - 0.5)
        dot = _times_stack(source.draft, signs, fixed, 2 * weights - 1)
        y = Affine.of(dot.view, dot.scale, dot.bias + weights.shape[-2] / 2)
    else:
        y = _times_stack(source.draft, x, fixed, weights)
    y = _swapped(y) if left else y
    y = y.moved(lambda array: array.reshape(source.shape(node.output[0])))
    alpha, offset = setting(node, "alpha", 1.0), source.optional(node, 2)
    bias = 0.0 if offset is None else setting(node, "beta", 1.0) * offset.astype(np.float64)
    source.values[node.output[0]] = Affine.of(y.view, alpha * y.scale, alpha * y.bias + bias)


def as_image(value: Affine) -> Affine:
    """The value with four axes or more: a sequence becomes one row."""
    return value.moved(lambda array: array[:, :, None]) if len(value.view.shape) == 3 else value


def _convolve(
    draft: Draft, x: Affine, source: Fixed, weights: Reals, geometry: Geometry, groups: int
) -> Affine:
    """Adds a convolution. `weights` are (filters, channels of a group, *taps)."""
    images, channels = x.view.shape[:2]
    filters, pixels = len(weights), (0, *geometry.spatial)
    if varies(x.bias, pixels) or varies(x.scale, pixels):
        x = levelled(draft, centred(draft, x), pixels, bias=False)

    def padded(value: Affine) -> Affine:
        return with_integer_for(draft, value, 0.0) if geometry.pads else value

    x, depthwise = padded(x), 1 < groups == channels == filters and not source.declared
    if (scaled := (x, x.scale) if depthwise else _on_common_unit(x, groups, (1,))) is None:
        x = padded(levelled(draft, x, (1,), bias=False))
    x, unit = scaled or (x, x.scale)
    # By group: (*tap, channel) against filters, as the windows come.
    by_group = weights.reshape(groups, filters // groups, *weights.shape[1:])
    matrices = np.moveaxis(by_group, (1, 2), (-1, -2)).reshape(groups, -1, filters // groups)

    def by_input(values: Reals) -> Reals:
        each = np.broadcast_to(values.ravel(), channels).reshape(groups, -1)
        return np.tile(each, math.prod(geometry.size))

    if depthwise:
        product = _depthwise(draft, slide(draft, x.view, geometry), source, matrices)
    else:
        windows = slide(draft, x.view, geometry, groups)
        product = _multiply(draft, windows, source, matrices, by_input(_factors(x, unit)))
    unit = by_input(unit)[:, :1]
    bias = product.bias * unit + product.of_bias(by_input(x.bias))
    view = View.of(product.stream, (images, filters, *geometry.windows), geometry.channels_last)
    return Affine.of(view, _by_filter(product.scale * unit, view), _by_filter(bias, view))


def _by_filter(values: Reals, image: View) -> Reals:
    return values.reshape(-1, *[1] * (len(image.shape) - 2))


def _depthwise(draft: Draft, windows: Stream, source: Fixed, weights: Reals) -> _Product:
    """Adds a `Depthwise` on a stream of windows. `weights` are (channels, taps, 1)."""
    whole, scale = integer_weights(source, weights[:, :, 0].T)
    windows, unit = _fitting(draft, windows, np.abs(whole).sum(axis=0, dtype=float))
    op = Depthwise(
        blocks=windows.elements // whole.size,
        taps=whole.shape[0],
        channels=whole.shape[1],
        input_type=windows.datatype,
        weights=whole,
        weight_type=DataType["BIPOLAR"] if (np.abs(whole) == 1).all() else type_of(whole),
    )
    sums, scale = draft.add(op, windows), scale[:, None]
    return _Product(sums, scale * unit, np.zeros(()), whole.T[:, :, None], scale)


def _finish(source: Source, node: NodeProto, y: Affine) -> None:
    bias = source.optional(node, 2)
    y = Affine.of(y.view, y.scale, y.bias + (0.0 if bias is None else _by_filter(bias, y.view)))
    source.values[node.output[0]] = y.moved(lambda a: a.reshape(source.shape(node.output[0])))


def translate_conv(source: Source, node: NodeProto) -> None:
    fixed, weights = weights_of(source, node, node.input[1]), source.reals(node.input[1])
    integer_weights(fixed, weights[0].reshape(-1, 1))
    image, windows = (source.shape(name)[2:] for name in (node.input[0], node.output[0]))
    geometry = Geometry.of(node, image, weights.shape[2:], windows)
    x = as_image(source.affine(node.input[0]))
    weights = weights.reshape(*weights.shape[:2], *geometry.size)
    groups = setting(node, "group", 1)
    _finish(source, node, _convolve(source.draft, x, fixed, weights, geometry, groups))


def translate_conv_transpose(source: Source, node: NodeProto) -> None:
    """A plain convolution with a filter for each phase of the stride, so no zero is multiplied."""
    fixed, weights = weights_of(source, node, node.input[1]), source.reals(node.input[1])
    image, result = (source.shape(name)[2:] for name in (node.input[0], node.output[0]))
    spread, groups = Geometry.of(node, image, weights.shape[2:], image), setting(node, "group", 1)
    result = two_axes(result, 1)
    by_group = weights.reshape(groups, -1, weights.shape[1], *spread.size).swapaxes(1, 2)
    kernel = by_group.reshape(-1, *by_group.shape[2:])
    size, windows, before, skip = [], [], [], []
    for axis in spread.axes:
        stride, dilation = spread.stride[axis], spread.dilation[axis]
        taps = (spread.size[axis] - 1) * dilation // stride + 1
        # Output `stride * q + phase` sums input `q - j` times kernel tap `stride * j + phase`.
        dense = np.zeros((*kernel.shape[:2], *kernel.shape[3:], taps * stride))
        dense[..., : spread.size[axis] * dilation : dilation] = np.moveaxis(kernel, 2, -1)
        kernel = np.flip(dense.reshape(*dense.shape[:-1], taps, stride), -2)
        first, offset = divmod(spread.before[axis], stride)
        size.append(taps)
        windows.append(-(-(offset + result[axis]) // stride))
        before.append(taps - 1 - first)
        skip.append(offset)
    # From (filter, channel, row, row phase, column, column phase), with filters kept by group.
    kernel, rank = kernel.reshape(groups, -1, *kernel.shape[1:]), len(size)
    kernel = np.moveaxis(kernel, range(4, kernel.ndim, 2), range(1, 1 + rank))
    kernel = kernel.reshape(-1, *kernel.shape[2 + rank :])
    ones = (1,) * rank
    geometry = Geometry(spread.image, (*size,), (*windows,), ones, ones, (*before,), (0,) * rank)
    x = as_image(source.affine(node.input[0]))
    y = _convolve(source.draft, x, fixed, kernel, geometry, groups)

    def interleave(array: Integers) -> Integers:
        phases = array.reshape(len(array), groups, *spread.stride, -1, *windows)
        pixels = np.moveaxis(phases, range(2, 2 + rank), range(4, phases.ndim, 2))
        whole = pixels.reshape(len(array), -1, *np.multiply(windows, spread.stride))
        return whole[:, :, *(slice(s, s + n) for s, n in zip(skip, result, strict=True))]

    _finish(source, node, y.moved(interleave))
