"""The windows of convolutions and pools, as streams."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from onnx import NodeProto

from finnlike.core.integers import Range
from finnlike.custom_ops.streams.reorder import Reorder
from finnlike.custom_ops.streams.window import Window
from finnlike.dataflow.hardware_op import HardwareOp
from finnlike.dataflow.loop_nest import Guard, LoopNest
from finnlike.transformation.streamline.drafting.draft import Draft
from finnlike.transformation.streamline.source import setting
from finnlike.transformation.streamline.values.forms import Shape, Stream, View
from finnlike.transformation.streamline.values.patterns import valid_box


@dataclass(frozen=True)
class Geometry:
    """The windows of a convolution or a pool, over two or more spatial axes.

    A one-dimensional operator has one row.
    """

    image: Shape
    size: Shape
    windows: Shape
    stride: Shape = (1, 1)
    dilation: Shape = (1, 1)
    before: Shape = (0, 0)
    after: Shape = (0, 0)  # as the node declares it; with ceil_mode, windows reach further

    @staticmethod
    def of(node: NodeProto, image: Shape, size: Sequence[int], windows: Shape) -> "Geometry":
        axes = len(image)
        stride, dilation = (setting(node, key, [1] * axes) for key in ("strides", "dilations"))
        pads = setting(node, "pads", [0] * 2 * axes)  # Import leaves no `auto_pad`.
        counts = [two_axes(each, 1) for each in (image, size, windows, stride, dilation)]
        margins = [two_axes(each, 0) for each in (pads[:axes], pads[axes:])]
        return Geometry(*counts, *margins)

    @property
    def axes(self) -> range:
        return range(len(self.image))

    @property
    def spatial(self) -> Shape:
        """The same axes in a tensor that has a batch and channels before them."""
        return tuple(axis + 2 for axis in self.axes)

    @property
    def channels_last(self) -> Shape:
        return (0, *self.spatial, 1)

    def taps(self, axis: int) -> np.typing.NDArray[np.int64]:
        """The coordinate of each tap of each window along an axis."""
        starts = np.arange(self.windows[axis]) * self.stride[axis] - self.before[axis]
        return starts[:, None] + np.arange(self.size[axis]) * self.dilation[axis]

    @property
    def pads(self) -> bool:
        return any(self.taps(a).min() < 0 or self.taps(a).max() >= self.image[a] for a in self.axes)


def two_axes(values: Sequence[int], missing: int) -> Shape:
    """The values for at least two axes, with `missing` for any that is added in front."""
    return (*[missing] * (2 - len(values)), *values)


def slide(draft: Draft, view: View, geometry: Geometry, groups: int = 1) -> Stream:
    """The windows over an (N, C, ...) view. Padding reads as the view's `pad`."""
    index = view.index.transpose(geometry.channels_last)
    box = valid_box(index) if view.has_padding else None
    if box is not None and all(index[box].shape[a] == index.shape[a] for a in (0, -1)):
        # A Pad node before the window is more padding of the window.
        index = index[box]
        before = tuple(
            pad + part.start for pad, part in zip(geometry.before, box[1:-1], strict=True)
        )
        geometry = replace(geometry, image=index.shape[1:-1], before=before)
    stream = draft.arrange(view, index)
    if geometry.pads:
        stream = draft.holding(stream, view.pad)
    images, channels, pad = len(index), index.shape[-1], view.pad if geometry.pads else 0
    nest = _nest(geometry, images, channels, groups).simplified()
    if (nest.counts, nest.strides, nest.offset, nest.guards) == ((stream.elements,), (1,), 0, ()):
        return stream
    op: HardwareOp
    if images > 1 or len(geometry.image) > 2:
        op = Reorder.of(nest, stream.datatype, stream.elements, pad)
    else:
        op = Window(
            datatype=stream.datatype,
            image=geometry.image,
            channels=channels,
            size=geometry.size,
            windows=geometry.windows,
            stride=geometry.stride,
            dilation=geometry.dilation,
            padding=geometry.before,
            groups=groups,
            pad_value=pad,
        )
    reach = stream.range.per(channels)
    reach = reach.including(view.pad) if geometry.pads else reach
    taps = math.prod(geometry.size) if groups > 1 else 1
    ends = (np.tile(end.reshape(groups, -1), taps) for end in (reach.low, reach.high))
    return replace(draft.add(op, stream), range=Range.of(*ends))


def _nest(geometry: Geometry, images: int, channels: int, groups: int) -> LoopNest:
    """Goes through images, windows, groups, taps and the channels of a group."""
    rank, per_group = len(geometry.image), channels // groups
    counts = (images, *geometry.windows, groups, *geometry.size, per_group)
    strides, offset, guards = np.zeros(len(counts), np.int64), 0, []
    strides[[0, 1 + rank, -1]] = math.prod(geometry.image) * channels, per_group, 1
    for axis in geometry.axes:
        moves = np.zeros_like(strides)
        moves[[1 + axis, 2 + rank + axis]] = geometry.stride[axis], geometry.dilation[axis]
        pitch = math.prod(geometry.image[axis + 1 :]) * channels
        strides, offset = strides + moves * pitch, offset - geometry.before[axis] * pitch
        guards.append(Guard(tuple(moves.tolist()), -geometry.before[axis], geometry.image[axis]))
    return LoopNest(counts, tuple(strides.tolist()), offset, tuple(guards))
