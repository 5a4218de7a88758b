"""Runs a node on many frames: in one call where that is provably the same, else one by one.

An input that differs between frames is *framed*: it has an extra leading axis, of frames. That
axis is never the model's own batch axis, so no operator can mix frames by accident. Each rule
below returns the framed outputs, or None if it does not cover the case.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from onnx import NodeProto, helper

from finnlike.core.array_op import ArrayOp, ElementwiseOp
from finnlike.core.custom_op import CustomOp
from finnlike.core.graph import op_groups
from finnlike.core.graph.domains import domain_of
from finnlike.core.graph.nodes import attributes
from finnlike.core.kernels.in_numpy import Array, padded, stated_axes
from finnlike.core.kernels.standard import Kernel, standard_kernel

_Inputs = Sequence[Any]  # Arrays, and None for those left out.
_Outputs = list[Array] | None
_Rule = Callable[["FramedKernel", _Inputs], _Outputs]


class FramedKernel:
    """Runs a node on inputs of which at least one has an axis of frames, as `framed` says."""

    def __init__(
        self,
        node: NodeProto,
        op: CustomOp | None,
        kernel: Kernel,
        framed: Sequence[bool],
        opset: int,
    ) -> None:
        self.node = node
        self.kernel = kernel
        self.framed = framed
        self.opset = opset
        self.attributes = attributes(node)
        self._variants: dict[str, Kernel] = {}
        self._rule = _rule_for(node, op, only_first_framed=not any(framed[1:]))

    def __call__(self, inputs: _Inputs) -> list[Array]:
        if self._rule and (outputs := self._rule(self, inputs)) is not None:
            return outputs
        results = [self.kernel(self.frame(inputs, i)) for i in range(self.frame_count(inputs))]
        return [np.stack(frames) for frames in zip(*results, strict=True)]

    def frame_count(self, inputs: _Inputs) -> int:
        return len(inputs[self.framed.index(True)])

    def frame(self, inputs: _Inputs, index: int) -> _Inputs:
        return [x[index, ...] if framed else x for x, framed in self.marked(inputs)]

    def marked(self, inputs: _Inputs) -> list[tuple[Any, bool]]:
        return list(zip(inputs, self.framed, strict=True))

    def with_attribute(self, name: str, value: int | list[int]) -> Kernel:
        """The kernel of the same node with one attribute changed."""
        key = f"{name}={value}"
        if key not in self._variants:
            variant = NodeProto(op_type=self.node.op_type, output=self.node.output)
            variant.attribute.extend(a for a in self.node.attribute if a.name != name)
            variant.attribute.append(helper.make_attribute(name, value))
            self._variants[key] = standard_kernel(variant, self.opset)
        return self._variants[key]


def _framed_axis(axis: int, x: Array) -> int:
    """The position in `x`, which has an axis of frames, of this axis of a single frame."""
    return range(1, x.ndim)[axis]


def _unchanged(node: FramedKernel, inputs: _Inputs) -> _Outputs:
    return node.kernel(inputs)


def _broadcast(node: FramedKernel, inputs: _Inputs) -> _Outputs:
    """The rule for elementwise nodes: it adds axes until the frames lead in every input."""
    marked = node.marked(inputs)
    rank = max(x.ndim - framed for x, framed in marked)
    return node.kernel(
        [x[:, *[None] * (rank + 1 - x.ndim)] if framed else x for x, framed in marked]
    )


def _as_larger_batch(node: FramedKernel, inputs: _Inputs) -> _Outputs:
    """The rule for nodes that treat samples independently: frames join the batch axis."""
    x, *parameters = inputs
    if x.ndim < 3 or len(node.node.output) > 1 or node.attributes.get("training_mode"):
        return None
    frames, batch, *rest = x.shape
    (y,) = node.kernel([x.reshape(frames * batch, *rest), *parameters])
    return [y.reshape(frames, batch, *y.shape[1:])]


def _reshape(node: FramedKernel, inputs: _Inputs) -> _Outputs:
    varies = any(framed and (x != x[0]).any() for x, framed in node.marked(inputs)[1:])
    if varies or not node.framed[0]:
        return None
    (first,) = node.kernel(node.frame(inputs, 0))
    return [inputs[0].reshape(len(inputs[0]), *first.shape)]


def _shape(node: FramedKernel, inputs: _Inputs) -> _Outputs:
    (first,) = node.kernel(node.frame(inputs, 0))
    return [np.broadcast_to(first, (len(inputs[0]), *first.shape))]


def _transpose(node: FramedKernel, inputs: _Inputs) -> _Outputs:
    (x,) = inputs
    order = node.attributes.get("perm") or reversed(range(x.ndim - 1))
    return [x.transpose(0, *(_framed_axis(axis, x) for axis in order))]


def _matmul(node: FramedKernel, inputs: _Inputs) -> _Outputs:
    a, b = inputs
    if not node.framed[1] and b.ndim <= 2:
        (y,) = node.kernel([a.reshape(-1, a.shape[-1]), b])
        return [y.reshape(*a.shape[:-1], *b.shape[1:])]
    # A vector would take the frames for the rows of a matrix.
    matrices = all(x.ndim - framed >= 2 for x, framed in node.marked(inputs))
    return _broadcast(node, inputs) if matrices else None


def _gemm(node: FramedKernel, inputs: _Inputs) -> _Outputs:
    bias = inputs[2] if len(inputs) > 2 else None
    bias_per_row = bias is not None and bias.ndim == 2 and len(bias) > 1
    return None if bias_per_row or node.attributes.get("transA") else _as_larger_batch(node, inputs)


def _along_axis(node: FramedKernel, inputs: _Inputs) -> _Outputs:
    op_type = node.node.op_type
    legacy = op_type in op_groups.SOFTMAX_LIKE and node.opset < 13
    axis = node.attributes.get("axis", 1 if legacy else op_groups.DEFAULT_AXIS[op_type])
    return node.with_attribute("axis", _framed_axis(axis, inputs[0]))(inputs)


def _linear_quantizer(node: FramedKernel, inputs: _Inputs) -> _Outputs:
    x, scale, *_ = inputs
    if scale.size == 1:
        return node.kernel(inputs)
    if node.attributes.get("block_size"):
        return None
    return node.with_attribute("axis", _framed_axis(node.attributes.get("axis", 1), x))(inputs)


def _concat(node: FramedKernel, inputs: _Inputs) -> _Outputs:
    frames = node.frame_count(inputs)
    parts = [
        x if framed else np.broadcast_to(x, (frames, *x.shape)) for x, framed in node.marked(inputs)
    ]
    return [np.concatenate(parts, _framed_axis(node.attributes["axis"], parts[0]))]


def _gather(node: FramedKernel, inputs: _Inputs) -> _Outputs:
    data, indices = inputs
    axis = node.attributes.get("axis", 0)
    if not node.framed[1]:
        return [np.take(data, indices, _framed_axis(axis, data))]
    if not node.framed[0]:
        return [np.moveaxis(np.take(data, indices, axis), range(data.ndim)[axis], 0)]
    return None


def _reduce(node: FramedKernel, inputs: _Inputs) -> _Outputs:
    x, axes_input = padded(inputs, 2)
    stated = stated_axes(node.attributes, axes_input)
    if x.ndim == 1 or (not stated and node.attributes.get("noop_with_empty_axes")):
        return None
    axes = [_framed_axis(axis, x) for axis in stated or range(x.ndim - 1)]
    if node.opset >= (13 if node.node.op_type == "ReduceSum" else 18):
        return node.kernel([x, np.array(axes, np.int64)])
    return node.with_attribute("axes", axes)([x])


def _slice(node: FramedKernel, inputs: _Inputs) -> _Outputs:
    if node.opset < 10:
        return None
    x, starts, ends, axes, steps = padded(inputs, 5)
    shifted = [_framed_axis(axis, x) for axis in (range(len(starts)) if axes is None else axes)]
    return node.kernel([x, starts, ends, np.array(shifted, starts.dtype), steps])


def _pad(node: FramedKernel, inputs: _Inputs) -> _Outputs:
    if node.opset < 11 or any(axes is not None for axes in inputs[3:]):
        return None
    x, pads, *rest = inputs
    return node.kernel([x, np.insert(pads, [0, len(pads) // 2], 0), *rest])


def _resize(node: FramedKernel, inputs: _Inputs) -> _Outputs:
    stated = node.attributes
    coordinates = stated.get("coordinate_transformation_mode", "half_pixel")
    if (
        node.opset < 11
        or stated.get("mode", "nearest") != "nearest"
        or coordinates not in ("asymmetric", "half_pixel", "pytorch_half_pixel")
        or stated.get("keep_aspect_ratio_policy", "stretch") != "stretch"
        or "axes" in stated
    ):
        return None
    x, region, scales, sizes = padded(inputs, 4)
    if sizes is None or not sizes.size:
        return _as_larger_batch(node, inputs) if scales[0] == 1 else None
    if sizes[0] != x.shape[1]:
        return None
    return _as_larger_batch(node, [x, region, scales, np.array([len(x) * sizes[0], *sizes[1:]])])


_RULES: dict[str, _Rule] = {
    **dict.fromkeys(op_groups.BROADCASTING, _broadcast),
    **dict.fromkeys(op_groups.RESHAPING, _reshape),
    "Concat": _concat,
    "Gather": _gather,
    "MatMul": _matmul,
}

_RULES_FOR_CONSTANT_PARAMETERS: dict[str, _Rule] = {
    **dict.fromkeys(op_groups.POINTWISE, _unchanged),
    **dict.fromkeys(op_groups.PER_SAMPLE, _as_larger_batch),
    **dict.fromkeys(op_groups.DEFAULT_AXIS, _along_axis),
    **dict.fromkeys(op_groups.REDUCING, _reduce),
    "DequantizeLinear": _linear_quantizer,
    "Gemm": _gemm,
    "Pad": _pad,
    "QuantizeLinear": _linear_quantizer,
    "Resize": _resize,
    "Shape": _shape,
    "Size": _shape,
    "Slice": _slice,
    "Transpose": _transpose,
    **_RULES,
}


def _rule_for(node: NodeProto, op: CustomOp | None, *, only_first_framed: bool) -> _Rule | None:
    if isinstance(op, ElementwiseOp):
        return _broadcast
    if isinstance(op, ArrayOp) and only_first_framed:
        return _as_larger_batch
    if domain_of(node):
        return None
    return (_RULES_FOR_CONSTANT_PARAMETERS if only_first_framed else _RULES).get(node.op_type)
