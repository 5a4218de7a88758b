"""One stream to several readers."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from finnlike.core.datatype import DataType
from finnlike.core.integers import IntArray, divisors
from finnlike.custom_ops.shared.cost_model import CostModel
from finnlike.custom_ops.shared.estimated import Estimated
from finnlike.custom_ops.shared.stages import Stage, register
from finnlike.dataflow.hardware_op import HardwareOp, Kernel, Port, folding, require_divisor
from finnlike.dataflow.schedule import Schedule, beat_by_beat
from finnlike.devices.delays import Delays
from finnlike.devices.resources import Resources


@dataclass(frozen=True, eq=False, kw_only=True)
class Fork(Estimated):
    """Holds one beat until every branch has taken it."""

    datatype: DataType
    elements: int
    branches: int
    pe: int = folding(1, "PE")

    def __post_init__(self) -> None:
        require_divisor("PE", self.pe, divisors(self.elements))

    @property
    def inputs(self) -> tuple[Port, ...]:
        return (Port(self.datatype, self.elements, self.pe),)

    @property
    def outputs(self) -> tuple[Port, ...]:
        return self.inputs * self.branches

    def reference(self, *frames: IntArray) -> tuple[IntArray, ...]:
        return frames * self.branches

    def foldings(self) -> Iterator[HardwareOp]:
        for pe in divisors(self.elements):
            yield replace(self, pe=pe)

    def schedule(self) -> Schedule:
        return beat_by_beat(self.cycles, latency=1, outputs=self.branches)

    def stages(self, delays: Delays) -> list[Stage]:
        return [register("a fork", delays.wire, self.inputs[0].bits)]

    def estimate(self, costs: CostModel) -> Resources:
        registers = Resources(ff=self.inputs[0].bits + self.branches)
        return costs.logic("fork", self.branches + 1) + registers

    def kernel(self) -> Kernel:
        parameters = {"BEATS": self.cycles, "PE": self.pe, "BRANCHES": self.branches}
        return Kernel("stream_fork", parameters, {"DATA": self.datatype})
