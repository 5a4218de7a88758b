"""The protocol of an operator that holds a design of its own, and runs it step after step."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar, Self

import numpy as np

from finnlike.core.datatype import DataType
from finnlike.core.integers import IntArray, container
from finnlike.dataflow.design import Design, Layer
from finnlike.dataflow.hardware_op import HardwareOp, Port
from finnlike.dataflow.schedule import Direct, Schedule, bursts, every
from finnlike.dataflow.turns import TakesTurns, turns_of
from finnlike.devices.family import Family
from finnlike.errors import InputError


@dataclass(frozen=True, eq=False, kw_only=True)
class Composite(HardwareOp):
    """Runs `body` once for each of a frame's `steps`. To the body, each step is a frame.

    The body's first input is that step's share of the operator's first input, and its first output
    that step's share of the operator's output. Its other ports are the *states*: what output n
    gives in one step, input n takes in the next. A frame starts each state afresh, from `initial`,
    or from a further input of the operator if its number is in `streamed`. If it is `chained`,
    the first port is a state too: it starts as the operator's input, and ends as its output.

    Once folded, the body has room for a whole step at each port, and is through with a step in
    `period` cycles. So the operator keeps a timetable of its own and never waits for the body: it
    feeds the body in the first cycles of a period, and empties it in the last.
    """

    chained: ClassVar[bool] = False

    body: Design
    steps: int
    initial: IntArray  # of all states, one after the other
    streamed: tuple[int, ...] = ()  # states count from 1, as the body's ports do
    streamed_types: tuple[DataType, ...] = ()
    period: int = 0  # 0 until folded

    def __post_init__(self) -> None:
        sizes = [[port.elements for port in side[1:]] for side in (self.fed, self.emptied)]
        if self.steps < 1 or sizes[0] != sizes[1] or sum(sizes[0]) != self.initial.size:
            raise InputError("it needs a step, and an output and initial values for each state")
        if any(turns_of(layer.op) not in (1, self.steps) for layer in self.body.layers):
            raise InputError("a layer of its body that takes turns needs one for each step")
        if self.period and self.period < self.least_period:
            raise InputError(f"period must be at least {self.least_period}, not {self.period}")

    @property
    def fed(self) -> list[Port]:
        """The body's input ports."""
        return [self.body.streams[name] for name in self.body.inputs]

    @property
    def emptied(self) -> list[Port]:
        """The body's output ports."""
        return [self.body.streams[name] for name in self.body.outputs]

    @property
    def least_period(self) -> int:
        """The cycles that it takes to feed the body and then to empty it."""
        return sum(max(port.beats for port in side) for side in (self.fed, self.emptied))

    @property
    def initial_states(self) -> list[IntArray]:
        return np.split(self.initial, np.cumsum([port.elements for port in self.fed[1:]]))[:-1]

    @property
    def inputs(self) -> tuple[Port, ...]:
        fed, pairs = self.fed, zip(self.streamed, self.streamed_types, strict=True)
        starts = (replace(fed[state], datatype=datatype) for state, datatype in pairs)
        return replace(fed[0], elements=fed[0].elements * self.steps), *starts

    @property
    def outputs(self) -> tuple[Port, ...]:
        port = self.emptied[0]
        return (replace(port, elements=port.elements * self.steps),)

    @property
    def cycles(self) -> int:
        return self.steps * (self.period or max(self.body.cycles, self.least_period))

    def reference(self, *frames: IntArray) -> tuple[IntArray, ...]:
        (result,) = self.trace(*frames, wanted=self.body.outputs[:1]).values()
        return (result[:, -1] if self.chained else result.reshape(len(result), -1),)

    @cached_property
    def _bodies(self) -> list[Design]:
        """The body for each step, with that step's constants."""
        body = self.body
        if all(turns_of(layer.op) == 1 for layer in body.layers):
            return [body] * self.steps

        def in_turn(layer: Layer, step: int) -> Layer:
            op = layer.op
            return replace(layer, op=op.in_turn(step)) if isinstance(op, TakesTurns) else layer

        each = (tuple(in_turn(x, step) for x in body.layers) for step in range(self.steps))
        return [replace(body, layers=layers) for layers in each]

    def trace(self, *frames: IntArray, wanted: tuple[str, ...]) -> dict[str, IntArray]:
        """Runs all steps, and gives the body's `wanted` streams as (frames, steps, elements)."""
        count = len(frames[0])
        shares = frames[0].reshape(count, -1, self.fed[0].elements)
        states = [np.tile(values, (count, 1)) for values in self.initial_states]
        for state, values in zip(self.streamed, frames[1:], strict=True):
            states[state - 1] = values
        seen: dict[str, list[IntArray]] = {name: [] for name in wanted}
        types = [container(port.datatype) for port in self.fed]
        result = shares[:, 0]
        for step, body in enumerate(self._bodies):
            data = result if self.chained else shares[:, step]
            given = zip(body.inputs, (data, *states), types, strict=True)
            streams = body.reference({name: x.astype(dtype) for name, x, dtype in given})
            result, *states = (streams[name] for name in body.outputs)
            for name, earlier in seen.items():
                earlier.append(streams[name])
        return {name: np.stack(values, axis=1) for name, values in seen.items()}

    def schedule(self) -> Schedule:
        period, beats = self.cycles // self.steps, self.emptied[0].beats
        reads = [bursts(self.steps, length=self.fed[0].beats, stride=period)]
        reads += [every(port.beats) for port in self.inputs[1:]]
        writes = bursts(self.steps, length=beats, stride=period, first=period - beats)
        return Schedule(self.cycles, 1, tuple(map(Direct, reads)), (writes,))

    def for_family(self, family: Family) -> Self:
        layers = (replace(layer, op=layer.op.for_family(family)) for layer in self.body.layers)
        return replace(self, body=replace(self.body, layers=tuple(layers)))
