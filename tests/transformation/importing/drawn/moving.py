"""Makers of the nodes that move values."""

import numpy as np

from tests.transformation.importing.drawn.draw import makes


@makes("Reshape")
def _reshape(d):
    target = d.rng.permutation([*d.shape, 1]).tolist()
    target = [
        0 if size == old and d.flag() else size
        for size, old in zip(target, [*d.shape, 0], strict=True)
    ]
    if 0 not in target or d.flag():
        target[d.rng.integers(len(target))] = -1
    d.node("x", target, allowzero=d.maybe(int(0 not in target)))


@makes("Squeeze")
def _squeeze(d):
    ones = [axis for axis in d.axes() if d.shape[axis] == 1]
    d.node("x", axes=d.maybe(ones or (np.int64([]) if d.opset >= 13 else [0])))


@makes("Unsqueeze")
def _unsqueeze(d):
    axes = d.axes(len(d.shape) + 1)[:2]
    d.node("x", axes=axes if len({a % (len(d.shape) + len(axes)) for a in axes}) > 1 else axes[:1])


@makes("Transpose")
def _transpose(d):
    d.node("x", perm=d.maybe(d.rng.permutation(len(d.shape)).tolist()))


@makes("Expand")
def _expand(d):
    target = [d.pick([1, size if size > 1 else 2]) for size in [1, *d.shape]]
    d.node("x", target[d.rng.integers(len(target)) :])


@makes("Tile")
def _tile(d):
    d.node("x", d.ints(1, 2, len(d.shape)))


@makes("Slice")
def _slice(d):
    axes = d.maybe(d.axes())
    count, ends = len(axes or d.shape), [-(2**63), -9, -2, -1, 0, 1, 2, 9, 2**31 - 1, 2**63 - 1]
    steps = d.maybe([d.pick([-2, -1, 1, 1, 3]) for _ in range(count)])
    pairs = [
        sorted(d.rng.choice(ends[:4] if d.flag() else ends[4:], 2, False)) for _ in range(count)
    ]
    pairs = [pair if d.flag() else [d.pick([0, -9]), d.pick(ends[-3:])] for pair in pairs]
    if steps and d.opset > 9:
        pairs = [pair[::-1] if step < 0 else pair for pair, step in zip(pairs, steps, strict=True)]
    starts, stops = np.int64(pairs).T.tolist()
    d.node("x", starts=starts, ends=stops, axes=axes, steps=steps)


@makes("Split")
def _split(d):
    axis, count = d.axis(), d.pick([2, 3])
    parts = d.maybe(d.ints(1, 3, count))
    if axis % len(d.shape) == 0:
        axis = 1
    d.shape[axis] = sum(parts) if parts else count * 3 - d.pick([0, 1]) * d.has("num_outputs")
    outputs = d.rng.permutation(["y", "second", "third"][:count]).tolist()
    d.node("x", outputs=outputs, axis=axis, split=parts, num_outputs=None if parts else count)


@makes("DepthToSpace SpaceToDepth")
def _blocks(d):
    block, (channels, rows, columns) = d.pick([1, 2, 3]), d.ints(1, 2, 3)
    deep, wide = [block**2 * channels, rows, columns], [channels, rows * block, columns * block]
    d.shape = [1, *(deep if d.op_type == "DepthToSpace" else wide)]
    d.node("x", blocksize=block, mode=d.pick([None, "DCR", "CRD"]))


@makes("Concat")
def _concat(d):
    axis, shape = d.axis(), list(d.shape)
    shape[axis] = 2
    d.node(*[("x", "x"), ("x", d.eighths(*shape), "x"), ("x",)][d.pick([0, 1, 2])], axis=axis)


@makes("Gather")
def _gather(d):
    axis = d.maybe(d.axis())
    size, shape = d.shape[axis or 0], d.pick([(), (3,), (2, 2)])
    indices = d.rng.integers(-size * (d.opset > 10), size, shape, d.pick([np.int32, np.int64]))
    d.node("x", indices, axis=axis)


@makes("GatherElements ScatterElements")
def _by_elements(d):
    axis = d.maybe(d.axis())
    shape, size = [d.pick([n, 1]) for n in d.shape], d.shape[axis or 0]
    shape[axis or 0] = d.pick([1, 3, 6])
    indices = d.rng.integers(-size, size, shape, d.pick([np.int32, np.int64]))
    if d.op_type == "GatherElements":
        return d.node("x", indices, axis=axis)
    return d.node("x", indices, d.eighths(*shape), axis=axis, reduction=_reduction(d))


def _reduction(d):
    """onnxruntime has none in float16."""
    choices = [None, "none", "add", "mul", *["max", "min"] * (d.opset >= 18)]
    return None if d.dtype == np.float16 else d.pick(choices)


@makes("GatherND ScatterND")
def _by_tuples(d):
    batch = d.pick(range(len(d.shape))) if d.has("batch_dims") else 0
    limits = np.array(d.shape[batch:][: d.pick([1, 2, 3])])
    shape = [*d.shape[:batch], *d.pick([(1,), (3,), (2, 2)])]
    indices = d.rng.integers(-limits, limits, (*shape, len(limits)))
    if d.op_type == "GatherND":
        return d.node("x", indices, batch_dims=batch)
    updates = d.eighths(*shape, *d.shape[len(limits) :])
    return d.node("x", indices, updates, reduction=_reduction(d))


@makes("Pad")
def _pad(d):
    axes = d.maybe(d.axes()) if d.opset >= 18 else None
    mode = d.pick([None, "constant", "edge", "reflect", *["wrap"] * (d.opset >= 19)])
    sizes = [d.shape[axis] for axis in axes or range(len(d.shape))]
    most = [size - 1 if mode == "reflect" else 3 for size in sizes]
    least = [-(size > 2) for size in sizes]
    pads = d.rng.integers(least * 2, np.add(most * 2, 1)).tolist()
    value = d.maybe(float(d.eighths()))
    d.node("x", pads=pads, mode=mode, value=value, constant_value=value, axes=axes)


@makes("Resize Upsample")
def _resize(d):
    d.shape = d.sizes(d.pick([3, 4]), most=10)
    factors = [1.0, 1.3, 1.5, 1.7, 2.0, 2.3, 3.0] + [0.5, 0.6, 0.7, 0.9] * (d.op_type == "Resize")
    scales = [1.0, 1.0, *(d.pick(factors) for _ in d.shape[2:])]
    mode = d.pick([None, "linear"]) if d.dtype == np.float32 else None
    scales[-1] = 2.0 if mode and max(scales) < 2 else scales[-1]  # Else onnxruntime may copy.
    if d.opset < 11:
        return d.node("x", scales=scales if d.has("scales") else np.float32(scales), mode=mode)
    sizes, axes = d.maybe([*d.shape[:2], *d.ints(1, 12, len(d.shape) - 2)]), None
    if d.has("axes") and d.flag():
        axes = d.rng.permutation(range(2, len(d.shape))).tolist()
        scales, sizes = [scales[a] for a in axes], sizes and [sizes[a] for a in axes]
        axes = [axis - len(d.shape) * d.pick([0, 1]) for axis in axes]
    coordinates = [None, "half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric"]
    coordinates += ["tf_half_pixel_for_nn"] * (d.opset < 13)
    coordinates += ["half_pixel_symmetric"] * (d.opset >= 19)
    policy = d.pick(["stretch", "not_larger", "not_smaller"]) if sizes and axes else None
    empty = np.float32([]) if d.opset < 13 else None
    return d.node(
        *("x", empty, empty if sizes else np.float32(scales), sizes),
        axes=axes,
        mode=mode,
        keep_aspect_ratio_policy=policy,
        coordinate_transformation_mode=d.pick(coordinates),
        nearest_mode=d.pick([None, "round_prefer_floor", "round_prefer_ceil", "floor", "ceil"]),
        extrapolation_value=d.maybe(7.0),
    )
