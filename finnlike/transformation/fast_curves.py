"""Gives each channel of an activation a table of its own again, where the rate makes that cheaper.

A shared curve costs its multipliers once for each lane. Tables for all channels cost much the same
at any number of lanes, so they win in a layer that is nearly unrolled. No result changes.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from finnlike.core.datatype import DataType
from finnlike.core.integers import Range, type_of
from finnlike.custom_ops.pointwise.channelwise import Channelwise
from finnlike.custom_ops.pointwise.lookup import Lookup
from finnlike.custom_ops.pointwise.requantize import Requantize
from finnlike.custom_ops.pointwise.spline import Spline
from finnlike.custom_ops.pointwise.threshold import Threshold
from finnlike.dataflow.design import Design, Layer
from finnlike.dataflow.hardware_op import HardwareOp
from finnlike.dataflow.rewiring import LayerNames
from finnlike.transformation.dead_channels import stream_ranges
from finnlike.transformation.streamline.drafting.tabulating import as_tables
from finnlike.transformation.streamline.drafting.tails import MOST_LISTED_LEVELS

Price = Callable[[HardwareOp], float]


def with_tables_where_fast(design: Design, cycles: int, price: Price) -> Design:
    """A lowered, unfolded design with tables where they cost less; the same object if none do.

    `price` is that of an operator's cheapest folding within these cycles a frame.
    """
    chains = [
        chain
        for layer in design.layers
        if layer.op.cycles > cycles and (chain := _shared_curve_from(design, layer))
    ]
    if not chains:
        return design
    ranges, names = stream_ranges(design), LayerNames.beside(design)
    replacements: dict[str, list[Layer]] = {}
    for chain in chains:
        stream = chain[0].inputs[0]
        if ops := _cheaper_tables([layer.op for layer in chain], ranges[stream], price):
            layers = []
            for op in ops:
                layers.append(names.layer(op, [stream], chain[0].origin))
                stream = layers[-1].outputs[0]
            layers[-1] = replace(layers[-1], outputs=chain[-1].outputs)
            replacements |= {layer.name: [] for layer in chain} | {chain[0].name: layers}
    if not replacements:
        return design
    layers = [new for layer in design.layers for new in replacements.get(layer.name, [layer])]
    return replace(design, layers=tuple(layers))


def _channels(op: HardwareOp) -> int:
    """For how many channels it has constants; 0 if it cannot be part of a shared curve."""
    if type(op) is Requantize:
        return len(op.factors) * (op.repeat == 1)
    if type(op) is Threshold:
        return int(len(op.thresholds) == 1)
    if type(op) is Lookup:
        return int(op.table.shape[::2] == (1, 1))
    return int(type(op) is Spline)


def _shared_curve_from(design: Design, first: Layer) -> list[Layer]:
    """The layers that one node has made of its activation, if this is the first; or nothing."""

    def belongs(layer: Layer | None) -> bool:
        return bool(
            layer and layer.origin == first.origin and _channels(layer.op) and not layer.pinned
        )

    if type(first.op) is not Requantize or not belongs(first):
        return []
    if belongs(design.writers.get(first.inputs[0])):
        return []
    chain = [first]
    while belongs(design.readers.get(stream := chain[-1].outputs[0])):
        chain.append(design.readers[stream])
    return chain if len(chain) > 1 else []


def _cheaper_tables(ops: Sequence[HardwareOp], given: Range, price: Price) -> list[HardwareOp]:
    first, *others = ops
    assert isinstance(first, Requantize)
    result, channels = ops[-1].outputs[0].datatype, math.lcm(*map(_channels, ops))
    if 1 << result.bitwidth() > MOST_LISTED_LEVELS:
        return []
    spent = sum(map(price, ops))
    if price(_optimistic_thresholds(first, channels, result.bitwidth())) >= spent:
        return []
    chains = as_tables(first, others, given, channels)
    chains = [[*chain[:-1], _giving(chain[-1], result)] for chain in chains]
    best = min(chains, key=lambda chain: sum(map(price, chain)), default=[])
    return best if sum(map(price, best)) < spent else []


def _giving(op: HardwareOp, result: DataType) -> HardwareOp:
    assert isinstance(op, Channelwise)
    return replace(op, output_type=result)


def _optimistic_thresholds(first: Requantize, channels: int, bits: int) -> Threshold:
    """A stand-in that costs less than the chain's real thresholds are likely to.

    Where even that loses, the search for them is saved.
    """
    thresholds = np.tile(np.arange(1, 1 << bits), (channels, 1))
    return Threshold(
        elements=first.elements,
        input_type=first.input_type,
        thresholds=thresholds,
        falling=np.zeros(channels, np.int64),
        threshold_type=type_of(thresholds),
        output_type=type_of(thresholds),
    )
