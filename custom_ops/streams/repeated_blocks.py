"""One copy of a design that serves several blocks of a network, one after the other."""

from dataclasses import dataclass, replace

from finnlike.core.datatype import DataType
from finnlike.custom_ops.shared.cost_model import CostModel
from finnlike.custom_ops.streams.recurrence import Recurrence
from finnlike.dataflow.hardware_op import Port
from finnlike.dataflow.schedule import Direct, Schedule, every
from finnlike.dataflow.turns import turns_of
from finnlike.devices.resources import Resources


@dataclass(frozen=True, eq=False, kw_only=True)
class RepeatedBlocks(Recurrence):
    """A `Recurrence` in which each step is one block, and takes the output of the one before.

    The layers of the body hold the constants of all blocks, and use them in turn. What all blocks
    read beside their input, such as a mask, is a state that the body hands on.
    """

    chained = True

    input_type: DataType
    output_type: DataType

    @property
    def inputs(self) -> tuple[Port, ...]:
        return replace(self.fed[0], datatype=self.input_type), *super().inputs[1:]

    @property
    def outputs(self) -> tuple[Port, ...]:
        return (replace(self.emptied[0], datatype=self.output_type),)

    def schedule(self) -> Schedule:
        reads, beats = (every(port.beats) for port in self.inputs), self.emptied[0].beats
        writes = every(beats, first=self.cycles - beats)
        return Schedule(self.cycles, 1, tuple(map(Direct, reads)), (writes,))

    def own_estimate(self, costs: CostModel) -> Resources:
        """The cost without the body, but with the counters that find each block's constants."""
        total = super().own_estimate(costs)
        if costs.of_hls:
            return total
        for op in (layer.op for layer in self.body.layers if turns_of(layer.op) > 1):
            total += costs.counters(op.cycles) + costs.modular_add(1 << op.cycles.bit_length())
        return total
