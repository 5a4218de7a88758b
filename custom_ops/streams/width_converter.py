"""Changes the number of elements in a beat."""

from dataclasses import dataclass

from finnlike.core.datatype import DataType
from finnlike.core.integers import IntArray
from finnlike.custom_ops.shared.cost_model import CostModel
from finnlike.custom_ops.shared.estimated import Estimated
from finnlike.custom_ops.shared.stages import Register, Stage, register
from finnlike.dataflow.hardware_op import Kernel, Port
from finnlike.dataflow.schedule import Direct, Schedule, every
from finnlike.devices.delays import Delays
from finnlike.devices.resources import Resources
from finnlike.errors import InputError


@dataclass(frozen=True, eq=False, kw_only=True)
class WidthConverter(Estimated):
    """One of the two widths divides the other; any other ratio takes two converters."""

    datatype: DataType
    elements: int
    in_lanes: int
    out_lanes: int

    def __post_init__(self) -> None:
        narrow, wide = sorted((self.in_lanes, self.out_lanes))
        if wide % narrow or self.elements % wide:
            raise InputError(
                f"cannot regroup {self.elements} elements from {self.in_lanes} "
                f"to {self.out_lanes} a beat with one converter"
            )

    @property
    def inputs(self) -> tuple[Port, ...]:
        return (Port(self.datatype, self.elements, self.in_lanes),)

    @property
    def outputs(self) -> tuple[Port, ...]:
        return (Port(self.datatype, self.elements, self.out_lanes),)

    def reference(self, *frames: IntArray) -> tuple[IntArray, ...]:
        return frames

    def schedule(self) -> Schedule:
        taken, given = self.inputs[0].beats, self.outputs[0].beats
        reads = every(taken, stride=self.cycles // taken)
        writes = every(given, stride=self.cycles // given, first=self.cycles // given - 1)
        return Schedule(self.cycles, 1, (Direct(reads),), (writes,))

    def stages(self, delays: Delays) -> list[Stage]:
        taken, given = self.inputs[0].bits, self.outputs[0].bits
        choosing = delays.select(max(1, taken // given), given)
        held = register("a change of width", delays.wire, max(taken, given))
        return [held, Stage(held.work, choosing, 0, Register.NEVER)]

    def estimate(self, costs: CostModel) -> Resources:
        narrow, wide = sorted((self.inputs[0].bits, self.outputs[0].bits))
        parts = wide // narrow
        total = Resources(ff=wide) + costs.counters(parts) + costs.pipeline(1, flags=1)
        if self.in_lanes > self.out_lanes:
            total += costs.select(parts, narrow)
        return total

    def kernel(self) -> Kernel:
        lanes = {"IN_LANES": self.in_lanes, "OUT_LANES": self.out_lanes}
        return Kernel(
            "width_converter", {"ELEMENTS": self.elements, **lanes}, {"DATA": self.datatype}
        )
