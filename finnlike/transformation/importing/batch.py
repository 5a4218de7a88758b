"""Turns a graph for a fixed batch of several frames into the graph for one.

That is sound if no node mixes frames. So the batch is followed from the inputs to the outputs: in
every tensor it must be the outermost factor of one axis, which each rule below returns for a
node's outputs. A rule returns None if the node may mix frames or treat them differently.
"""

import copy
import math
from collections.abc import Callable

import numpy as np
from onnx import NodeProto

from finnlike.core.array_op import ArrayOp, ElementwiseOp
from finnlike.core.graph import op_groups
from finnlike.core.graph.nodes import attributes, describe
from finnlike.core.kernels.in_numpy import Array, stated_axes
from finnlike.core.recurrent.layer import is_recurrent, state_positions
from finnlike.errors import InputError
from finnlike.transformation.type_walk import TypeWalk


class _Site:
    """A node, with the axis that holds the batch in each input; None in a constant."""

    def __init__(self, node: NodeProto, walk: TypeWalk, batch: int, axes: dict[str, int]) -> None:
        self.node = node
        self.walk = walk
        self.batch = batch
        self.stated = attributes(node)
        self.axes = [axes.get(name) for name in node.input]
        self.shapes = [walk.type_of(name).shape if name else () for name in node.input]
        self.result = walk.type_of(node.output[0]).shape

    def value(self, position: int) -> Array | None:
        names = self.node.input
        return self.walk.values.get(names[position]) if position < len(names) else None

    def own_axis(self, default: int) -> int:
        return int(self.stated.get("axis", default) % len(self.shapes[0]))

    def result_for_one_frame(self, axis: int) -> str:
        shape = np.array(self.result, np.int64)
        shape[axis] //= self.batch
        return self.walk.add_constant(f"{self.node.name}_shape", shape)


def shrink_batch(walk: TypeWalk, batch: int) -> None:
    """Set the inputs' batch axis to 1. The other shapes are stale afterwards."""
    graph = walk.model.graph

    def refusal(reason: str) -> InputError:
        return InputError(
            f"the model's batch axis is {batch} and cannot be made 1, because {reason}; "
            "export the model with a leading axis of 1"
        )

    axes = {}
    for port in graph.input:
        if walk.type_of(port.name).shape[:1] != (batch,):
            raise refusal(f"input {port.name!r} lacks that axis")
        axes[port.name] = 0
    for node in graph.node:
        if any(name in axes for name in node.input):
            axis = _follow(_Site(node, walk, batch, axes))
            if axis is None:
                raise refusal(f"{describe(node)} may mix the frames, or treat them differently")
            axes.update((name, axis) for name in node.output if name)
            if is_recurrent(node):  # Its last states have no axis of steps.
                axes.update(dict.fromkeys(node.output[1:], int(not node.domain)))
    for port in graph.output:
        if axes.get(port.name) != 0:
            raise refusal(f"output {port.name!r} does not begin with that axis")
    for port in graph.input:
        port.type.tensor_type.shape.dim[0].dim_value = 1


def batch_axis_after(
    node: NodeProto, walk: TypeWalk, batch: int, axes: dict[str, int]
) -> int | None:
    """The axis that holds the batch in a node's outputs, or None. The node is not changed."""
    return _follow(_Site(copy.deepcopy(node), walk, batch, axes))


def _follow(site: _Site) -> int | None:
    node = site.node
    if is_recurrent(node):
        return _recurrent(site)
    op = site.walk.model.get_customop_wrapper(node) if node.domain else None
    if isinstance(op, ElementwiseOp):
        return _broadcast(site)
    if op is None and node.op_type in _RULES:
        return _RULES[node.op_type](site)
    first, *others = site.axes
    if first is None or any(axis is not None for axis in others):
        return None
    if op is not None:
        return _per_sample(site, first) if isinstance(op, ArrayOp) else None
    rule = _RULES_FOR_CONSTANT_PARAMETERS.get(node.op_type)
    return rule(site, first) if rule else None


def _broadcast(site: _Site) -> int | None:
    operands = list(zip(site.axes, site.shapes, strict=True))
    places = {axis - len(shape) for axis, shape in operands if axis is not None}
    if len(places) > 1:
        return None
    (place,) = places  # Counted from the end, as broadcasting does.
    for axis, shape in operands:
        size = shape[place] if len(shape) >= -place else 1
        if size != (1 if axis is None else site.result[place]):
            return None
    return len(site.result) + place


def _matmul(site: _Site) -> int | None:
    (left, right), (a, b) = site.axes, site.shapes
    if len(a) < 2 or len(b) < 2 or left == len(a) - 1 or right == len(b) - 2:
        return None
    # Without the axis that is summed over, the operands broadcast like any others.
    site.shapes = [(*a[:-1], 1), (*b[:-2], 1, b[-1])]
    return _broadcast(site)


def _recurrent(site: _Site) -> int | None:
    node, axis = site.node, int(not site.stated.get("batch_first"))
    states = [n for n in state_positions(node) if n < len(node.input) and node.input[n]]
    of_states = int(not node.domain)
    others = (each for n, each in enumerate(site.axes) if n and n not in states)
    if site.axes[0] != axis or any(each is not None for each in others):
        return None
    for position in states:
        if (start := site.value(position)) is not None:
            first, *rest = np.split(start, site.batch, of_states)
            if not all(np.array_equal(first, each) for each in rest):
                return None
            node.input[position] = site.walk.add_constant(f"{node.name}_start", first)
        elif site.axes[position] != of_states:
            return None
    return axis + of_states


def _concat(site: _Site) -> int | None:
    axis = site.axes[0]
    return axis if len(set(site.axes)) == 1 and axis != site.own_axis(0) else None


def _gather(site: _Site) -> int | None:
    (data, indices), gathered = site.axes, site.own_axis(0)
    if data is None and indices is not None:
        return gathered + indices
    if data is None or indices is not None or data == gathered:
        return None
    return data if data < gathered else data + len(site.shapes[1]) - 1


def _gather_nd(site: _Site) -> int | None:
    data, indices = site.axes
    is_lookup = data is None and not site.stated.get("batch_dims")
    return indices if is_lookup and indices != len(site.shapes[1]) - 1 else None


def _per_sample(site: _Site, axis: int) -> int | None:
    return 0 if axis == 0 and len(site.shapes[0]) > 1 and len(site.node.output) == 1 else None


def _reshape(site: _Site, axis: int) -> int | None:
    before = math.prod(site.shapes[0][:axis])
    for new_axis, size in enumerate(site.result):
        if math.prod(site.result[:new_axis]) == before and size % site.batch == 0:
            node = site.node
            # A Squeeze that names no axes would take the batch axis too, once that is 1.
            squeezes_all = node.op_type == "Squeeze" and not stated_axes({}, site.value(1))
            if node.op_type == "Reshape" or squeezes_all:
                node.op_type = "Reshape"
                node.input[1:] = [site.result_for_one_frame(new_axis)]
            return new_axis
    return None


def _transpose(site: _Site, axis: int) -> int | None:
    return list(site.stated.get("perm") or reversed(range(len(site.result)))).index(axis)


def _gemm(site: _Site, axis: int) -> int | None:
    bias_per_row = any(len(bias) == 2 and bias[0] > 1 for bias in site.shapes[2:])
    return 0 if axis == site.stated.get("transA", 0) and not bias_per_row else None


def _along_axis(site: _Site, axis: int) -> int | None:
    own = site.own_axis(op_groups.DEFAULT_AXIS[site.node.op_type])
    if site.node.op_type in ("LayerNormalization", "RMSNormalization"):
        return _broadcast(site) if axis < own else None
    return _past(site, axis, [own])


def _reduce(site: _Site, axis: int) -> int | None:
    rank = len(site.shapes[0])
    reduced = stated_axes(site.stated, site.value(1)) or range(rank)
    return _past(site, axis, [other % rank for other in reduced])


def _past(site: _Site, axis: int, used: list[int]) -> int | None:
    """Where the batch ends up when the node works along, and perhaps drops, the `used` axes."""
    if axis in used:
        return None
    drops = len(site.result) < len(site.shapes[0])
    return axis - sum(other < axis for other in used) if drops else axis


def _linear_quantizer(site: _Site, axis: int) -> int | None:
    if math.prod(site.shapes[1]) == 1:
        return axis
    return None if site.stated.get("block_size") or axis == site.own_axis(1) else axis


def _slice(site: _Site, axis: int) -> int | None:
    axes, steps = site.value(3), site.value(4)
    if steps is not None:
        sliced = np.arange(len(steps)) if axes is None else axes % len(site.result)
        if (steps[sliced == axis] < 0).any():
            return None
    return axis if site.result[axis] == site.shapes[0][axis] else None


def _pad(site: _Site, axis: int) -> int | None:
    pads = site.value(1)
    # Cropping one end and padding the other would keep the size, but shift the frames.
    only_grows = pads is not None and (pads >= 0).all()
    return axis if only_grows and site.result[axis] == site.shapes[0][axis] else None


def _resize(site: _Site, axis: int) -> int | None:
    coordinates = site.stated.get("coordinate_transformation_mode")
    unusual = {"axes", "keep_aspect_ratio_policy"} & site.stated.keys()
    if unusual or coordinates == "tf_crop_and_resize" or site.result[axis] != site.shapes[0][axis]:
        return None
    if site.value(3) is not None:
        site.node.input[3] = site.result_for_one_frame(axis)
        return axis
    scales = site.value(2)
    return axis if scales is not None and scales[axis] == 1 else None


_RULES: dict[str, Callable[[_Site], int | None]] = {
    **dict.fromkeys(op_groups.BROADCASTING | op_groups.POINTWISE, _broadcast),
    "Concat": _concat,
    "Gather": _gather,
    "GatherND": _gather_nd,
    "MatMul": _matmul,
}

_RULES_FOR_CONSTANT_PARAMETERS: dict[str, Callable[[_Site, int], int | None]] = {
    **dict.fromkeys(op_groups.DEFAULT_AXIS, _along_axis),
    **dict.fromkeys(op_groups.PER_SAMPLE, _per_sample),
    **dict.fromkeys(op_groups.REDUCING, _reduce),
    **dict.fromkeys(op_groups.RESHAPING, _reshape),
    "DequantizeLinear": _linear_quantizer,
    "Gemm": _gemm,
    "Pad": _pad,
    "QuantizeLinear": _linear_quantizer,
    "Resize": _resize,
    "Slice": _slice,
    "Transpose": _transpose,
}
