"""Several streams to one."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from finnlike.core.datatype import DataType
from finnlike.core.integers import LONGEST_PERIOD, IntArray, Range, divisors
from finnlike.custom_ops.shared.cost_model import CostModel
from finnlike.custom_ops.shared.estimated import Estimated
from finnlike.custom_ops.shared.rtl_kernel import adapted
from finnlike.custom_ops.shared.stages import Stage, register
from finnlike.dataflow.hardware_op import HardwareOp, Kernel, Port, folding, require_divisor
from finnlike.dataflow.schedule import Direct, Schedule, beat_by_beat, bursts, every
from finnlike.devices.delays import Delays
from finnlike.devices.resources import Resources


@dataclass(frozen=True, eq=False, kw_only=True)
class Concat(Estimated):
    """For each block, gives `chunks[i]` elements of input i, one input after the other.

    PE divides every chunk and inputs take turns, or PE is a whole block and they come together.
    """

    result_field = "output_type"

    blocks: int
    chunks: tuple[int, ...]
    input_types: tuple[DataType, ...]
    output_type: DataType = DataType["INT64"]
    pe: int = folding(1, "PE")

    def __post_init__(self) -> None:
        require_divisor("PE", self.pe, self._lane_choices)

    @property
    def _lane_choices(self) -> tuple[int, ...]:
        return (*divisors(math.gcd(*self.chunks)), sum(self.chunks))

    @property
    def _together(self) -> bool:
        return self.pe == sum(self.chunks)

    @property
    def inputs(self) -> tuple[Port, ...]:
        return tuple(
            Port(datatype, self.blocks * chunk, chunk if self._together else self.pe)
            for datatype, chunk in zip(self.input_types, self.chunks, strict=True)
        )

    @property
    def outputs(self) -> tuple[Port, ...]:
        return (Port(self.output_type, self.blocks * sum(self.chunks), self.pe),)

    def reference(self, *frames: IntArray) -> tuple[IntArray, ...]:
        joined = np.concatenate([x.reshape(len(x), self.blocks, -1) for x in frames], axis=2)
        return (joined.reshape(len(joined), -1),)

    def output_range(self, *ranges: Range) -> Range:
        if sum(self.chunks) > LONGEST_PERIOD:
            period = math.gcd(*self.chunks, math.lcm(*(each.low.size for each in ranges)))
            pooled = [each.per(period) for each in ranges]
            return Range(np.min([x.low for x in pooled], 0), np.max([x.high for x in pooled], 0))
        parts = [each.per(chunk) for each, chunk in zip(ranges, self.chunks, strict=True)]
        return Range(np.hstack([p.low for p in parts]), np.hstack([p.high for p in parts]))

    def foldings(self) -> Iterator[HardwareOp]:
        for pe in self._lane_choices:
            yield replace(self, pe=pe)

    def schedule(self) -> Schedule:
        if self._together:
            return beat_by_beat(self.blocks, latency=1, inputs=len(self.chunks))
        turns = [chunk // self.pe for chunk in self.chunks]
        reads = tuple(
            Direct(bursts(self.blocks, length=turn, stride=sum(turns), first=sum(turns[:i])))
            for i, turn in enumerate(turns)
        )
        return Schedule(self.cycles, 1, reads, (every(self.cycles),))

    def stages(self, delays: Delays) -> list[Stage]:
        choosing = 0 if self._together else delays.gates(2 * len(self.chunks))
        return [register("a concatenation", max(choosing, delays.wire), self.outputs[0].bits)]

    def estimate(self, costs: CostModel) -> Resources:
        bits, sources = self.outputs[0].bits, len(self.chunks)
        total = Resources(ff=bits) + costs.pipeline(1)
        if self._together:
            return total
        turns = costs.logic("concat.turns", 2 * sources) + Resources(ff=sources)
        turns += costs.counters(self.cycles // self.blocks)
        return total + turns + costs.logic("concat.choice", bits * sources / 2)

    def kernel(self) -> Kernel:
        return Kernel(
            "concat",
            {
                "BLOCKS": self.blocks,
                "PE": self.pe,
                "TOGETHER": int(self._together),
                "CHUNKS": self.chunks,
                "IN_BITS": tuple(datatype.bitwidth() for datatype in self.input_types),
                "IN_SIGNED": tuple(int(datatype.signed()) for datatype in self.input_types),
            },
            {"OUT": self.output_type},
        )

    def rtl_kernel(self) -> Kernel:
        bits = sum(port.bits for port in self.inputs)
        return adapted(self.kernel(), SOURCES=len(self.chunks), IN_DATA_BITS=bits)
