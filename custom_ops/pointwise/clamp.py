"""Does to the codes at an input port what the model's quantizer would."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from finnlike.core.integers import IntArray, Range, container, divisors, type_of
from finnlike.core.kernels.rounding import round_as
from finnlike.custom_ops.pointwise._long_rows import Repeated, in_long_rows
from finnlike.custom_ops.pointwise.channelwise import Channelwise
from finnlike.custom_ops.pointwise.requantize import ROUNDINGS
from finnlike.custom_ops.shared.cost_model import CostModel
from finnlike.custom_ops.shared.pipelined import Pipelined
from finnlike.custom_ops.shared.rtl_kernel import adapted
from finnlike.custom_ops.shared.stages import Register, Stage
from finnlike.dataflow.hardware_op import HardwareOp, Kernel, Memory
from finnlike.dataflow.schedule import Schedule, beat_by_beat
from finnlike.devices.delays import Delays
from finnlike.devices.resources import Resources


@dataclass(frozen=True, eq=False, kw_only=True)
class Clamp(Channelwise, Pipelined):
    """Keeps each element within its channel's bounds. That takes no register, and no time.

    With `digits`, it also rounds what lies between the bounds to that many significant bits, in as
    many stages as the clock needs.
    """

    low: IntArray  # (channels,)
    high: IntArray  # (channels,)
    digits: int = 0
    rounding: str = "HALF_EVEN"

    @property
    def _channels(self) -> int:
        return len(self.low)

    @property
    def _lane_choices(self) -> tuple[int, ...]:
        return divisors(self.elements)

    @cached_property
    def _bounds(self) -> Repeated:
        bounds = np.stack([self.low, self.high])
        common = np.promote_types(container(self.input_type), container(type_of(bounds)))
        return Repeated(bounds.astype(common))

    def reference(self, *frames: IntArray) -> tuple[IntArray, ...]:
        values = in_long_rows(frames[0], self._channels)
        low, high = self._bounds.along(values)
        if self.digits:
            values = values.astype(np.int64)
            step = np.exp2(np.maximum(np.frexp(values)[1] - self.digits, 0))
            rounded = (round_as(values / step, self.rounding) * step).astype(np.int64)
            values = np.where((low < values) & (values < high), rounded, values)
        return (np.minimum(np.maximum(values, low), high).reshape(frames[0].shape),)

    def output_range(self, *ranges: Range) -> Range:
        return Range.of(self.low, self.high)

    def foldings(self) -> Iterator[HardwareOp]:
        for pe in self._lane_choices:
            yield replace(self, pe=pe)

    def schedule(self) -> Schedule:
        return beat_by_beat(self.cycles, latency=self.latency)

    def stages(self, delays: Delays) -> list[Stage]:
        bits = self.input_type.bitwidth()
        delay = delays.gates(bits * (1 + (self._words > 1))) + delays.lut * (bits > 2)
        clamping = Stage("clamping the input", delay, 0, Register.NEVER)
        if not self.digits:
            return [clamping]
        bounds = 2 * (self._words > 1)
        rounding = (  # Each stage's delay, and how many values it passes on.
            (delay, 2),
            (delays.gates(bits) + delays.lut, 3),
            (delays.compare(bits) + delays.lut, 1),
        )
        return [
            *(
                Stage("rounding the input", time, self.pe * bits * (words + bounds), Register.SPARE)
                for time, words in rounding
            ),
            clamping,
        ]

    def estimate(self, costs: CostModel) -> Resources:
        datatype, bits = self.input_type, self.input_type.bitwidth()
        bounds = np.stack([self._by_beat(self.low), self._by_beat(self.high)]).astype(np.int64)
        spare = np.abs(bounds - np.reshape([datatype.min(), datatype.max()], (2, 1, 1)))
        # For each bound and lane: the bits that it can change, and whether it differs by beat.
        changed, moving = np.frexp(spare.max(axis=1))[1], np.ptp(bounds, axis=1) > 0
        comparison = math.ceil(bits / 6) * (bits > 6) + moving * bits / 3
        luts = changed.max(axis=0).sum() + (comparison * (changed > 0)).sum()
        luts += 3 * bits * self.pe * bool(self.digits)
        memory = costs.rom(self._words, int((changed * moving).sum()))
        return costs.logic("clamp", float(luts)) + memory + costs.counters(self._words)

    def kernel(self) -> Kernel:
        bounds = {"LOWS": self.low, "HIGHS": self.high}
        return Kernel(
            "clamp",
            {
                "BEATS": self.cycles,
                "PE": self.pe,
                "DIGITS": self.digits,
                "ROUNDING": ROUNDINGS.index(self.rounding),
            },
            {"IN": self.input_type, "OUT": self.output_type},
            {
                name: Memory(self._by_beat(values), self.input_type, "distributed")
                for name, values in bounds.items()
            },
        )

    def rtl_kernel(self) -> Kernel:
        return adapted(self.kernel(), None, **self.cut_parameters())
