"""Picks elements within a beat, which takes only wires."""

from dataclasses import dataclass

import numpy as np

from finnlike.core.datatype import DataType
from finnlike.core.integers import IntArray, Range
from finnlike.custom_ops.shared.cost_model import CostModel
from finnlike.custom_ops.shared.estimated import Estimated
from finnlike.custom_ops.shared.stages import Stage, register
from finnlike.dataflow.hardware_op import Kernel, Port
from finnlike.dataflow.schedule import Schedule, beat_by_beat
from finnlike.devices.delays import Delays
from finnlike.devices.resources import Resources


@dataclass(frozen=True, eq=False, kw_only=True)
class Shuffle(Estimated):
    """Gives the elements that `picks` lists of each block of `lanes`. A pick of -1 pads.

    It is the fastest folding of a `Reorder` that stays within a pixel, such as a channel shuffle.
    """

    datatype: DataType
    blocks: int
    lanes: int
    picks: tuple[int, ...]
    pad_value: int = 0

    @property
    def inputs(self) -> tuple[Port, ...]:
        return (Port(self.datatype, self.blocks * self.lanes, self.lanes),)

    @property
    def outputs(self) -> tuple[Port, ...]:
        return (Port(self.datatype, self.blocks * len(self.picks), len(self.picks)),)

    def reference(self, *frames: IntArray) -> tuple[IntArray, ...]:
        picked = frames[0].reshape(-1, self.lanes).take(self.picks, axis=1)
        picked[:, np.less(self.picks, 0)] = self.pad_value
        return (picked.reshape(len(frames[0]), -1),)

    def output_range(self, *ranges: Range) -> Range:
        each = ranges[0].per(self.lanes)
        ends = (np.append(end, self.pad_value).take(self.picks) for end in (each.low, each.high))
        return Range(*ends)

    def schedule(self) -> Schedule:
        return beat_by_beat(self.blocks, latency=1)

    def stages(self, delays: Delays) -> list[Stage]:
        return [register("a shuffle", delays.wire, self.inputs[0].bits)]

    def estimate(self, costs: CostModel) -> Resources:
        kept = len(set(self.picks) - {-1})
        return Resources(ff=kept * self.datatype.bitwidth()) + costs.pipeline(1)

    def kernel(self) -> Kernel:
        parameters: dict[str, int | tuple[int, ...]] = {
            "BEATS": self.blocks,
            "IN_LANES": self.lanes,
            "OUT_LANES": len(self.picks),
            "PICKS": self.picks,
            "PAD_VALUE": self.pad_value,
        }
        return Kernel("shuffle", parameters, {"DATA": self.datatype})
