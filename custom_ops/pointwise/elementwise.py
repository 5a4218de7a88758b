"""Arithmetic between two streams."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from finnlike.core.datatype import DataType
from finnlike.core.integers import IntArray, Range
from finnlike.custom_ops.pointwise.channelwise import Channelwise
from finnlike.custom_ops.shared import styles
from finnlike.custom_ops.shared.cost_model import CostModel
from finnlike.custom_ops.shared.pipelined import GRAINS, Pipelined
from finnlike.custom_ops.shared.products import Products
from finnlike.custom_ops.shared.rtl_kernel import adapted
from finnlike.custom_ops.shared.stages import Read, Register, Stage, adder, reading
from finnlike.dataflow.hardware_op import HardwareOp, Kernel, Memory, Port, folding
from finnlike.dataflow.schedule import Schedule, beat_by_beat
from finnlike.devices.delays import Delays
from finnlike.devices.resources import Resources

FUNCTIONS = ("add", "mul")


@dataclass(frozen=True, eq=False, kw_only=True)
class Elementwise(Channelwise, Pipelined):
    """Gives a * factors[c, 0] + b * factors[c, 1] ("add"), or a * b ("mul", all factors 1)."""

    grains = GRAINS

    function: str
    other_type: DataType
    factors: IntArray  # (channels, 2)
    factor_type: DataType
    multiplier: str = folding("lut", "resType")

    @property
    def _channels(self) -> int:
        return len(self.factors)

    @property
    def inputs(self) -> tuple[Port, ...]:
        types = (self.input_type, self.other_type)
        return tuple(Port(datatype, self.elements, self.pe) for datatype in types)

    @cached_property
    def _scaled(self) -> bool:
        return bool((self.factors != 1).any())

    @property
    def _factor_shape(self) -> tuple[int, int]:
        return self._words, 2 * self.pe * self.factor_type.bitwidth()

    @property
    def _products(self) -> list[tuple[int, int]]:
        """Operand widths of the multipliers in one lane."""
        widths = self.input_type.bitwidth(), self.other_type.bitwidth()
        if self.function == "mul":
            return [widths]
        return [(width, self.factor_type.bitwidth()) for width in widths]

    def reference(self, *frames: IntArray) -> tuple[IntArray, ...]:
        a, b = (x.reshape(-1, self._channels).astype(np.int64) for x in frames)
        result = (
            a * b if self.function == "mul" else a * self.factors[:, 0] + b * self.factors[:, 1]
        )
        return (result.reshape(frames[0].shape),)

    def output_range(self, *ranges: Range) -> Range:
        period = math.lcm(self._channels, *(each.low.size for each in ranges))
        if self.function == "add":
            factors = np.tile(self.factors.T, period // self._channels)
            a, b = (r.times(f) for r, f in zip(ranges, factors, strict=True))
            return Range(a.low + b.low, a.high + b.high)
        a, b = (each.per(period) for each in ranges)
        corners = np.stack([p * q for p in (a.low, a.high) for q in (b.low, b.high)])
        return Range(corners.min(axis=0), corners.max(axis=0))

    def foldings(self) -> Iterator[HardwareOp]:
        for pe in self._lane_choices:
            for kind in styles.multiplier_styles(*max(self._products)):
                yield replace(self, pe=pe, multiplier=kind)

    def schedule(self) -> Schedule:
        return beat_by_beat(self.cycles, latency=self.latency, inputs=2)

    @cached_property
    def _multipliers(self) -> list[Products]:
        if self.function == "mul":
            pairs = [(self.input_type, self.other_type)]
        elif self._scaled:
            pairs = [(self.input_type, self.factor_type), (self.other_type, self.factor_type)]
        else:
            return []
        how = self.output_type.bitwidth(), self.multiplier, self.family, self.grain
        return [Products(self.pe, a, b, *how) for a, b in pairs]

    def stages(self, delays: Delays) -> list[Stage]:
        most = max((len(each.stages(delays)) for each in self._multipliers), default=0)
        sides = zip(*(each.stages(delays, most) for each in self._multipliers), strict=True)
        stages = [
            max(both, key=lambda x: x.delay)._replace(bits=sum(x.bits for x in both))
            for both in sides
        ]
        if self._scaled:
            shape, waiting = self._factor_shape, sum(port.bits for port in self.inputs)
            read = Read.of(delays, self.family, *shape, styles.cheaper_rom(*shape))
            held = waiting + shape[1] * (self._words > 1)
            reads = [read.from_a_counter(delays)]
            stages[:0] = reading("factors", reads, waiting, held, cut=Register.ALWAYS)
        if self.function == "add":
            stages.append(adder(delays, "a sum", self.output_type.bitwidth(), self.outputs[0].bits))
        # The first stage always has a register, as it joins two streams.
        return [stages[0]._replace(cut=Register.ALWAYS), *stages[1:]]

    def estimate(self, costs: CostModel) -> Resources:
        return sum((each.joining(costs) for each in self._multipliers), self._uncut_estimate(costs))

    def _uncut_estimate(self, costs: CostModel) -> Resources:
        """The cost if no multiplier is cut into pieces."""
        bits, shape = self.output_type.bitwidth(), self._factor_shape
        if self.function == "mul":
            lane = costs.multiplier(*self._products[0], self.multiplier, product_bits=bits)
            return lane * self.pe + costs.pipeline(1)
        lane = costs.logic("adder", bits) + Resources(ff=bits)
        if not self._scaled:
            return lane * self.pe + costs.pipeline(1)
        if self.multiplier == "dsp":
            lane = Resources()  # The second DSP adds too.
        for widths in self._products:
            lane += costs.multiplier(*widths, self.multiplier, constant=self._words == 1)
            lane += Resources(ff=widths[0] if self.multiplier == "lut" else 0)
        table = self._words, 2 * self.pe, self.factor_type.bitwidth()
        factors = costs.table(*table, styles.cheaper_rom(*shape)) + costs.counters(self._words)
        return lane * self.pe + factors + costs.pipeline(3)

    def kernel(self) -> Kernel:
        """The kernel, with each word of factors as (PE, input)."""
        words = self._by_beat(self.factors).reshape(self._words, -1)
        return Kernel(
            "elementwise",
            {
                "BEATS": self.cycles,
                "PE": self.pe,
                "FUNCTION": FUNCTIONS.index(self.function),
                "USE_DSP": int(self.multiplier == "dsp"),
            },
            {"A": self.input_type, "B": self.other_type, "OUT": self.output_type},
            {"FACTORS": Memory(words, self.factor_type, styles.cheaper_rom(*self._factor_shape))},
        )

    def rtl_kernel(self) -> Kernel:
        """The kernel, with each word of factors as (input, PE)."""
        words = self._by_beat(self.factors).swapaxes(1, 2)
        factors = Memory(words, self.factor_type, styles.cheaper_rom(*self._factor_shape))
        pieces = [bits for each in self._multipliers for bits in each.pieces]
        return adapted(
            self.kernel(),
            {"FACTORS": factors},
            SCALED=self._scaled,
            PIECES=(*pieces, 0, 0, 0, 0)[:4],
            **self.cut_parameters(),
        )
