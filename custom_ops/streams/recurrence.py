"""One copy of a design that serves all steps of a sequence."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from finnlike.core.datatype import DataType
from finnlike.core.integers import Range, type_of
from finnlike.custom_ops.shared.cost_model import CostModel
from finnlike.custom_ops.shared.estimated import Estimated
from finnlike.custom_ops.shared.hls_costs import unbound_ram
from finnlike.custom_ops.shared.rtl_kernel import adapted
from finnlike.custom_ops.shared.stages import Stage, register
from finnlike.dataflow.composite import Composite
from finnlike.dataflow.hardware_op import HlsForm, Kernel, Memory, Port
from finnlike.devices.delays import Delays
from finnlike.devices.resources import Resources


@dataclass(frozen=True, eq=False, kw_only=True)
class Recurrence(Composite, Estimated):
    """The timetable around a body: two counters, and a choice of where each state comes from."""

    hls_form = HlsForm.FRAME_LOOP

    def output_range(self, *ranges: Range) -> Range:
        """The whole range of the output's type. Only the body's builder knows closer bounds."""
        return Range.of_type(self.outputs[0].datatype)

    @cached_property
    def _initial(self) -> Memory:
        """The initial states: a word holds a beat of each. If all are alike, one is kept."""
        if not (states := self.fed[1:]):
            return Memory(np.zeros((1, 1), np.int64), DataType["BINARY"], "distributed")
        words = max(port.beats for port in states)
        pairs = zip(self.initial_states, states, strict=True)
        values = np.hstack([np.resize(start, (words, port.lanes)) for start, port in pairs])
        values = values[:1] if (values == values[0]).all() else values
        return Memory(values, type_of(values), "distributed")

    def stages(self, delays: Delays) -> list[Stage]:
        """Its own register only: the body is timed as a design."""
        bits = sum(port.bits for port in (*self.fed, *self.outputs))
        return [register("the states", delays.lut + delays.wire, bits)]

    def loops(self, delays: Delays) -> dict[str, float]:
        phases = (self.cycles // self.steps).bit_length()
        return {"the timetable of the steps": delays.compare(phases) + 3 * delays.lut}

    def estimate(self, costs: CostModel) -> Resources:
        ops = [layer.op for layer in self.body.layers]
        each = (op.cells(costs) if isinstance(op, Estimated) else op.resources() for op in ops)
        return sum(each, self.own_estimate(costs))

    def own_estimate(self, costs: CostModel) -> Resources:
        """The cost of the timetable and of the states, without the body."""
        initial, ports = self._initial, len(self.fed)
        total = costs.counters(self.steps, self.cycles // self.steps) + costs.pipeline(1)
        words, values = initial.values.shape
        total += costs.table(words, values, initial.datatype.bitwidth(), initial.style)
        total += costs.logic("recurrence.windows", 8 * ports) + Resources(ff=self.outputs[0].bits)
        states = self.fed if self.chained else self.fed[1:]
        if costs.of_hls:
            total = sum((unbound_ram(costs, x.beats, x.bits) for x in states), total)
        return total + costs.select(2, sum(port.bits for port in states), "recurrence")

    def kernel(self) -> Kernel:
        return Kernel("recurrence", {"STEPS": self.steps}, {}, {"INITIAL": self._initial})

    def rtl_kernel(self) -> Kernel:
        fed, emptied = self.fed, self.emptied
        sources: dict[int, Port] = dict(zip((0, *self.streamed), self.inputs, strict=True))
        given = [sources.get(number) for number in range(len(fed))]
        return adapted(
            self.kernel(),
            CHAINED=self.chained,
            PERIOD=self.period,
            PORTS=len(fed),
            SOURCES=len(sources),
            BEATS=tuple(port.beats for port in fed),
            LANES=tuple(port.lanes for port in fed),
            IN_BITS=tuple(port.datatype.bitwidth() if port else 0 for port in given),
            IN_SIGNED=tuple(int(bool(port and port.datatype.signed())) for port in given),
            FEED_BITS=tuple(port.datatype.bitwidth() for port in fed),
            BACK_BITS=tuple(port.datatype.bitwidth() for port in emptied),
            BACK_SIGNED=tuple(int(port.datatype.signed()) for port in emptied),
            OUT_BEATS=emptied[0].beats,
            IN_DATA_BITS=sum(port.bits for port in self.inputs),
            OUT_DATA_BITS=self.outputs[0].bits,
            FEED_DATA_BITS=sum(port.bits for port in fed),
            BACK_DATA_BITS=sum(port.bits for port in emptied),
        )
