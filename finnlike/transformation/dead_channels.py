"""Drops the channels between two matrices that the second does not read, or that are always 0.

Training with weight decay, and pruning, leave such channels. Without them both matrices and all
between them shrink, and every output of the design stays as it was.
"""

import math
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from finnlike.core.integers import IntArray, Range
from finnlike.custom_ops.matrix.depthwise import Depthwise
from finnlike.custom_ops.matrix.matrix_vector import MatrixVector
from finnlike.custom_ops.matrix.reduce import Reduce
from finnlike.custom_ops.pointwise.lookup import Lookup
from finnlike.custom_ops.pointwise.requantize import Requantize
from finnlike.custom_ops.pointwise.spline import Spline
from finnlike.custom_ops.pointwise.threshold import Threshold
from finnlike.custom_ops.streams.window import Window
from finnlike.dataflow.design import Design, Layer
from finnlike.dataflow.hardware_op import HardwareOp

_Mask = NDArray[np.bool_]

# Fewer channels than this save too little to be worth a shape that the model does not have.
_MIN_CHANNELS = 16


def without_dead_channels(design: Design) -> Design:
    """A lowered, unfolded design without its dead channels; the same object if it has none."""
    ranges, layers = stream_ranges(design), {layer.name: layer for layer in design.layers}
    # From the back, since a column that goes may have been the only one to read a channel.
    for first in reversed(design.layers):
        if not (chain := _chain_from(design, first)):
            continue
        source, *between, reader = (layers[layer.name].op for layer in chain)
        assert isinstance(source, MatrixVector)
        assert isinstance(reader, MatrixVector)
        kept = _channels_to_keep(source.weights.shape[2], reader, ranges[chain[-1].inputs[0]])
        if kept.all():
            continue
        narrowed = [
            replace(source, weights=source.weights[:, :, kept]),
            *(_narrowed(op, kept) for op in between),
            replace(reader, weights=reader.weights[:, np.resize(kept, reader.weights.shape[1])]),
        ]
        for layer, op in zip(chain, narrowed, strict=True):
            layers[layer.name] = replace(layer, op=op)
    if all(layers[layer.name] is layer for layer in design.layers):
        return design
    return replace(design, layers=tuple(layers.values()))


def _is_plain_matrix(layer: Layer) -> bool:
    """Whether it is one matrix, with fixed weights and no folding that someone has set."""
    return type(layer.op) is MatrixVector and len(layer.op.weights) == 1 and not layer.pinned


def _keeps_channels_apart(op: HardwareOp, channels: int) -> bool:
    """Whether element i of its output depends only on inputs whose place is i modulo `channels`."""
    if type(op) in (Spline, Threshold) or (type(op) is Requantize and op.repeat == 1):
        return True
    if type(op) is Lookup:
        return bool(op.table.shape[2] == 1)
    if type(op) is Window:
        return op.channels % channels == 0 and op.groups == 1
    return (type(op) is Reduce or type(op) is Depthwise) and op.channels % channels == 0


def _chain_from(design: Design, first: Layer) -> list[Layer]:
    """This matrix, the next one, and the layers between them; or nothing."""
    if not (_is_plain_matrix(first) and isinstance(first.op, MatrixVector)):
        return []
    chain, channels = [first], first.op.weights.shape[2]
    while channels >= _MIN_CHANNELS and (layer := design.readers.get(chain[-1].outputs[0])):
        chain.append(layer)
        if _is_plain_matrix(layer) and isinstance(layer.op, MatrixVector):
            # With XNOR, a weight of 0 counts too.
            takes_whole_pixels = layer.op.weights.shape[1] % channels == 0
            return chain if takes_whole_pixels and not layer.op.xnor else []
        if layer.pinned or not _keeps_channels_apart(layer.op, channels):
            break
    return []


def stream_ranges(design: Design) -> dict[str, Range]:
    """Bounds of every stream: by channel where they are cheap to prove, else by its type."""
    ranges = {name: Range.of_type(port.datatype) for name, port in design.streams.items()}
    for layer in design.layers:
        op, given = layer.op, ranges[layer.inputs[0]]
        if isinstance(op, Window) and op.groups == 1:
            ranges[layer.outputs[0]] = given.per(op.channels).including(op.pad_value)
        elif isinstance(op, Lookup) and op.table.shape[2] == 1:
            ranges[layer.outputs[0]] = _looked_up(op, given)
        elif isinstance(op, MatrixVector | Depthwise | Reduce | Threshold | Requantize):
            ranges[layer.outputs[0]] = op.output_range(given)
    return ranges


def _looked_up(op: Lookup, given: Range) -> Range:
    """The range of a `Lookup`'s results, in which a constant index gives a constant."""
    tables, rows, _ = op.table.shape
    channels = math.lcm(tables, given.low.size)
    each, result = given.per(channels), op.output_range(given).per(channels)
    is_constant = (each.low == each.high) & (-rows <= each.low) & (each.low < rows)
    entries = op.table[np.arange(channels) % tables, each.low % rows, 0]
    return Range.of(*(np.where(is_constant, entries, end) for end in (result.low, result.high)))


def _channels_to_keep(channels: int, reader: MatrixVector, given: Range) -> _Mask:
    """The live channels, and as many others as make their number one with many divisors."""
    each = given.per(reader.weights.shape[1])
    counts = reader.weights[0].any(axis=1) & ((each.low != 0) | (each.high != 0))
    kept: _Mask = counts.reshape(-1, channels).any(axis=0)
    live = max(1, int(kept.sum()))
    unit = 1 << max(0, live.bit_length() - 3)
    kept[np.flatnonzero(~kept)[: math.ceil(live / unit) * unit - int(kept.sum())]] = True
    return kept


def _narrowed(op: HardwareOp, kept: _Mask) -> HardwareOp:
    if isinstance(op, Depthwise | Window | Reduce):
        own = np.resize(kept, op.channels)
        if isinstance(op, Depthwise):
            return replace(op, channels=int(own.sum()), weights=op.weights[:, own])
        return replace(op, channels=int(own.sum()))

    def picked(constants: IntArray) -> IntArray:
        if len(constants) == 1:
            return constants
        places = np.flatnonzero(np.resize(kept, math.lcm(len(constants), len(kept))))
        chosen: IntArray = constants[places % len(constants)]
        return chosen

    elements = op.inputs[0].elements // len(kept) * int(kept.sum())
    if isinstance(op, Spline):
        return replace(op, elements=elements)
    if isinstance(op, Lookup):
        return replace(op, elements=elements, table=picked(op.table))
    if isinstance(op, Threshold):
        thresholds, falling = picked(op.thresholds), picked(op.falling)
        return replace(op, elements=elements, thresholds=thresholds, falling=falling)
    assert isinstance(op, Requantize)
    return replace(op, elements=elements, factors=picked(op.factors), offsets=picked(op.offsets))
