"""Guards the input ports that can carry codes which their quantizers never give."""

from dataclasses import replace

import numpy as np

from finnlike.clocking.operator_paths import with_own_cuts
from finnlike.clocking.period import Period
from finnlike.custom_ops.pointwise.clamp import Clamp
from finnlike.dataflow.design import Design
from finnlike.dataflow.rewiring import insert


def needed_clamps(design: Design) -> dict[str, Clamp]:
    """A clamp for each input stream that needs one, with that stream's lanes."""
    clamps = {}
    for name, codes in design.codes.items():
        port = design.streams[name]
        ends = (port.datatype.min(),), (port.datatype.max(),)
        if codes.digits or (codes.low, codes.high) != ends:
            low, high = (np.resize(end, codes.period) for end in (codes.low, codes.high))
            clamps[name] = Clamp(
                elements=port.elements,
                input_type=port.datatype,
                output_type=port.datatype,
                pe=port.lanes,
                low=low,
                high=high,
                digits=codes.digits,
                rounding=codes.rounding,
            )
    return clamps


def with_clamps(design: Design, period: Period) -> Design:
    """The design with its clamps. They at most delay a port, so its folding and depths hold."""
    clamps = needed_clamps(design).items()
    design = insert(design, {name: [with_own_cuts(clamp, period)] for name, clamp in clamps})
    layers = (
        replace(layer, pinned=("PE",)) if isinstance(layer.op, Clamp) else layer
        for layer in design.layers
    )
    return replace(design, layers=tuple(layers))
