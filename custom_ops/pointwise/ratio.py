"""One stream as a fraction of another, by long division."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from finnlike.core.datatype import DataType
from finnlike.core.integers import IntArray, Range
from finnlike.custom_ops.pointwise.channelwise import Channelwise
from finnlike.custom_ops.shared.cost_model import CostModel
from finnlike.custom_ops.shared.estimated import Estimated
from finnlike.custom_ops.shared.stages import Stage, register
from finnlike.dataflow.hardware_op import HardwareOp, Kernel, Port
from finnlike.dataflow.schedule import Schedule, beat_by_beat
from finnlike.devices.delays import Delays
from finnlike.devices.resources import Resources


@dataclass(frozen=True, eq=False, kw_only=True)
class Ratio(Channelwise, Estimated):
    """Gives a * 2**bits / b, rounded towards zero. Where |a| >= b, the size is 2**bits - 1.

    b is unsigned. Each stage finds one bit.
    """

    divisor_type: DataType
    bits: int

    @property
    def _channels(self) -> int:
        return 1

    @property
    def inputs(self) -> tuple[Port, ...]:
        types = (self.input_type, self.divisor_type)
        return tuple(Port(datatype, self.elements, self.pe) for datatype in types)

    def reference(self, *frames: IntArray) -> tuple[IntArray, ...]:
        a, b = (x.astype(np.int64) for x in frames)
        rest, quotient = np.minimum(np.abs(a), b), np.zeros_like(a)
        for _ in range(self.bits):  # The shifted dividend would not fit 64 bits.
            fits = 2 * rest >= b
            rest, quotient = 2 * rest - b * fits, 2 * quotient + fits
        return (np.where(a < 0, -quotient, quotient),)

    def output_range(self, *ranges: Range) -> Range:
        most = (1 << self.bits) - 1
        return Range.of(-most if ranges[0].least < 0 else 0, most)

    def foldings(self) -> Iterator[HardwareOp]:
        return (replace(self, pe=pe) for pe in self._lane_choices)

    def schedule(self) -> Schedule:
        return beat_by_beat(self.cycles, latency=self.bits + 2, inputs=2)

    def stages(self, delays: Delays) -> list[Stage]:
        width, work = self.divisor_type.bitwidth(), "a division"
        digit = delays.compare(width) + delays.fan(width) + delays.lut
        negating = self.input_type.signed() * (delays.adder + delays.lut)
        first = digit + negating + delays.carry * max(0, self.input_type.bitwidth() - width)
        last = register(work, delays.compare(self.bits) + delays.lut, self.outputs[0].bits)
        bits = self.pe * (2 * width + self.bits)
        return [register(work, first, bits), *[register(work, digit, bits)] * self.bits, last]

    def estimate(self, costs: CostModel) -> Resources:
        width = self.divisor_type.bitwidth()
        stage = costs.logic("ratio", 2 * width) + Resources(ff=2 * width + self.bits / 2)
        return stage * ((self.bits + 1) * self.pe) + costs.pipeline(self.bits + 2)

    def kernel(self) -> Kernel:
        return Kernel(
            "ratio",
            {"BEATS": self.cycles, "PE": self.pe, "BITS": self.bits},
            {"A": self.input_type, "B": self.divisor_type, "OUT": self.output_type},
        )
