"""Finds the activations whose channels can each have a scale, at no cost in hardware.

A quantizer has constants for each channel anyway. A layer takes its input's scales into its
weights, and a sum, a product or an average keeps channels apart. Whatever compares channels, as a
normalization or a Softmax does, needs one scale for all.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from onnx import NodeProto

from finnlike.core.graph.nodes import attributes
from finnlike.core.kernels.in_numpy import stated_axes
from finnlike.core.tensor_types import declared_type
from finnlike.quantization.structure.channel_axes import Axes, channel_axes
from finnlike.quantization.structure.flow import Flow
from finnlike.quantization.structure.layers import WeightedNode
from finnlike.quantization.structure.masks import Masks
from finnlike.quantization.structure.operators import (
    AVERAGES,
    CHOOSING,
    EXTREMES,
    SUMS,
)
from finnlike.quantization.structure.placement import Group

Numbers = NDArray[np.intp]
"""The channel of each element of a tensor. It has the tensor's rank, and broadcasts."""


@dataclass(frozen=True, eq=False)
class Channels:
    """The channel numbers of each tensor of a group, and how many channels there are."""

    numbers: Mapping[str, Numbers]
    count: int


def find_channels(
    flow: Flow, masks: Masks, groups: Sequence[Group], absorbing: Sequence[WeightedNode]
) -> dict[Group, Channels]:
    """The channels of each group that can have a scale for each.

    The `absorbing` layers can take their inputs' scales into their weights.
    """
    axes, readers = channel_axes(flow), _Readers(flow, masks, absorbing)
    found = {}
    for group in groups:
        for choice in _choices(flow, group, axes):
            channels = _numbered(flow, group, choice)
            if channels and readers.take(group, channels):
                found[group] = channels
                break
    return found


def is_padded(flow: Flow, group: Group) -> bool:
    """Whether any node pads the group. Padding needs one whole zero point for all channels."""
    readers = (node for name in group.observed for node in flow.readers[name])
    return any(map(_pads, (*group.moves, *readers)))


def _choices(flow: Flow, group: Group, axes: Mapping[str, Axes]) -> Iterator[dict[str, Axes]]:
    """Candidates for each source's channel axes. Where no layer set them, the shortest is first."""
    if all(axes[name] for name in group.sources):
        yield {name: axes[name] for name in group.sources}
    elif len(group.sources) == 1:
        shape = declared_type(flow.model, group.sources[0]).shape
        for axis in sorted(range(-len(shape), 0), key=shape.__getitem__):
            if shape[axis] > 1:
                yield {group.sources[0]: frozenset({axis})}


def _numbered(flow: Flow, group: Group, axes: Mapping[str, Axes]) -> Channels | None:
    """Follows the sources' channels through the group's moves, unless one of those mixes them."""
    numbers: dict[str, Numbers] = {}
    count = 0
    for name, own in axes.items():
        shape = declared_type(flow.model, name).shape
        sizes = [shape[axis] if axis in own else 1 for axis in range(-len(shape), 0)]
        numbers[name] = count + np.arange(math.prod(sizes)).reshape(sizes)
        count += math.prod(sizes)
    for node in group.moves:
        if node.op_type in CHOOSING or not numbers.keys() >= set(flow.operands(node)):
            return None
        if node.op_type in EXTREMES and not _stay_apart(flow, node, numbers[node.input[0]]):
            return None
        numbers |= _moved(flow, node, numbers)
    if any((each < 0).any() for each in numbers.values()):
        return None
    return Channels(numbers, count)


def _moved(flow: Flow, node: NodeProto, numbers: Mapping[str, Numbers]) -> dict[str, Numbers]:
    """The channel numbers of a node's results. Padding joins the channel it lies in, or is -1."""
    operands = {
        name: np.broadcast_to(numbers[name] + 1, (1, *declared_type(flow.model, name).shape))
        for name in flow.operands(node)
    }
    results = flow.run(node, {name: x.astype(np.float32) for name, x in operands.items()})
    moved = {}
    for name, (result,) in results.items():
        for axis in range(result.ndim):
            most = result.max(axis, keepdims=True)
            if ((result == most) | (result <= 0)).all():
                result = most
        moved[name] = np.maximum(result, 0).astype(np.intp) - 1
    return moved


def _pads(node: NodeProto) -> bool:
    stated = attributes(node)
    same = stated.get("auto_pad", "").startswith("SAME")
    return node.op_type in ("ConvTranspose", "Pad") or same or any(stated.get("pads", ()))


def _stay_apart(flow: Flow, node: NodeProto, numbers: Numbers) -> bool:
    """Whether a pool or a reduction takes in one channel at a time."""
    reduced: Sequence[int] = (1, 2) if node.op_type == "MaxPoolNHWC" else range(2, numbers.ndim)
    if node.op_type.startswith("Reduce"):
        given = next(iter(flow.constants(node)), None)
        reduced = stated_axes(attributes(node), given) or range(numbers.ndim)
    return all(numbers.shape[axis] == 1 for axis in reduced)


class _Readers:
    def __init__(self, flow: Flow, masks: Masks, absorbing: Sequence[WeightedNode]) -> None:
        self._flow, self._masks = flow, masks
        self._absorbing = {layer.name: layer for layer in absorbing}

    def take(self, group: Group, channels: Channels) -> bool:
        """Whether all nodes that read the group take these channels, and one gains by them."""
        flow, moves = self._flow, {node.name for node in group.moves}
        reads = [
            (node, name)
            for name in channels.numbers
            for node in flow.readers[name]
            if node.name not in moves
        ]
        roots = [(node, name) for node, name in reads if flow.is_root(node.output[0])]
        known = {node.name for node, _ in roots} | moves
        embeddings = (name for name in group.sources if flow.table_of(name) is not None)
        known.update(flow.producers[name].name for name in embeddings)
        return (
            bool(roots)
            and known.issuperset(group.readers)
            and not any(self._masks.may_be_in(node.output[0]) for node, _ in reads)
            and all(self._takes(node, name, channels.numbers[name]) for node, name in roots)
        )

    def _takes(self, node: NodeProto, name: str, numbers: Numbers) -> bool:
        kind = node.op_type
        if layer := self._absorbing.get(node.name):
            return bool(numbers.size == numbers.shape[layer.input_axis])
        if kind == "MatMul" and len(self._flow.operands(node)) > 1:
            summed = [axis for axis, each in zip((-1, -2), node.input, strict=True) if each == name]
            return numbers.ndim > 1 and all(numbers.shape[axis] == 1 for axis in summed)
        if kind in AVERAGES:
            return _stay_apart(self._flow, node, numbers)
        return kind in SUMS or kind == "Mul"
