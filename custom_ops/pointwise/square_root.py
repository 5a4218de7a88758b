"""Square roots, digit by digit."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from finnlike.core.integers import IntArray, Range
from finnlike.custom_ops.pointwise.channelwise import Channelwise
from finnlike.custom_ops.shared.cost_model import CostModel
from finnlike.custom_ops.shared.estimated import Estimated
from finnlike.custom_ops.shared.stages import Stage, register
from finnlike.dataflow.hardware_op import HardwareOp, Kernel
from finnlike.dataflow.schedule import Schedule, beat_by_beat
from finnlike.devices.delays import Delays
from finnlike.devices.resources import Resources


@dataclass(frozen=True, eq=False, kw_only=True)
class SquareRoot(Channelwise, Estimated):
    """Gives the root of an unsigned input, rounded down. Each stage finds one bit."""

    @property
    def _channels(self) -> int:
        return 1

    @property
    def _digits(self) -> int:
        return (self.input_type.bitwidth() + 1) // 2

    def reference(self, *frames: IntArray) -> tuple[IntArray, ...]:
        x = frames[0].astype(np.int64)
        near = np.sqrt(x).astype(np.int64)  # Beyond 53 bits it can be one off.
        return (near - (near * near > x) + ((near + 1) ** 2 <= x),)

    def output_range(self, *ranges: Range) -> Range:
        return Range.of(math.isqrt(ranges[0].least), math.isqrt(ranges[0].most))

    def foldings(self) -> Iterator[HardwareOp]:
        return (replace(self, pe=pe) for pe in self._lane_choices)

    def schedule(self) -> Schedule:
        return beat_by_beat(self.cycles, latency=self._digits)

    def stages(self, delays: Delays) -> list[Stage]:
        digits = range(3, self._digits + 3)
        each = (delays.compare(bits) + delays.fan(bits) + delays.lut for bits in digits)
        return [register("a square root", x, 2 * self._digits * self.pe) for x in each]

    def estimate(self, costs: CostModel) -> Resources:
        stage = costs.logic("square_root", self._digits + 3) + Resources(ff=2 * self._digits)
        return stage * (self._digits * self.pe) + costs.pipeline(self._digits)

    def kernel(self) -> Kernel:
        return Kernel(
            "square_root",
            {"BEATS": self.cycles, "PE": self.pe, "DIGITS": self._digits},
            {"IN": self.input_type, "OUT": self.output_type},
        )
