"""A design as HLS processes and streams: its rate, its latency and the depths that they take.

A process is a step pipeline like the operator's RTL, and an `hls::stream` is a ring from which each
beat is read once. So the timing of the RTL serves here too, and proves the same: with these depths
a periodic schedule exists. Only Vitis knows how deep its pipelines are. The figures assume the
RTL's, and the depths allow for deeper ones. Each stream has room for all that its writer's pipeline
holds in that schedule, so no depth of a pipeline can bring a deadlock.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from weakref import WeakKeyDictionary

from finnlike.core.integers import IntArray
from finnlike.custom_ops.streams.fifo import Fifo
from finnlike.dataflow.composite import Composite
from finnlike.dataflow.design import Design, Layer
from finnlike.dataflow.hardware_op import HardwareOp, HlsForm, Kernel, Port
from finnlike.dataflow.schedule import Buffered, Direct, Schedule, beat_by_beat
from finnlike.dataflow.series import Series
from finnlike.timing.depths import size_rings
from finnlike.timing.latency import latency

# Streams keep the rate even if Vitis makes every pipeline deeper by so many stages.
MARGIN = 8
# Cycles assumed between the end of a loop's pipeline and the first turn of the next call.
RESTART = 2
# Up to this, a stream costs the same at any depth.
_AMPLE = 8


@dataclass(frozen=True, eq=False, kw_only=True)
class Process(HardwareOp):
    """An operator with the timing of its C++. A step is a turn of the loop, or a cycle of rest."""

    op: HardwareOp
    timing: Schedule
    pause: int  # cycles between two frames

    @staticmethod
    def of(op: HardwareOp, *, endless: bool, schedule: Schedule | None = None) -> "Process":
        """The operator as a process. Unless `endless`, every loop ends after each frame."""
        if isinstance(op, Composite):
            op = replace(op, period=_period(op))
        schedule = schedule or op.schedule()
        if op.hls_form is HlsForm.RING:  # A beat spends a cycle in the stream before the ring.
            schedule = replace(schedule, latency=schedule.latency + 1)
        else:
            schedule = _by_turns(schedule)
        ends = not endless or op.hls_form is HlsForm.FRAME_LOOP
        pause = schedule.latency + RESTART if ends else 0
        return Process(op=op, timing=replace(schedule, steps=schedule.steps + pause), pause=pause)

    @property
    def inputs(self) -> tuple[Port, ...]:
        return self.op.inputs

    @property
    def outputs(self) -> tuple[Port, ...]:
        return self.op.outputs

    @property
    def cycles(self) -> int:
        return max(self.timing.steps, self.op.cycles + self.pause)

    def reference(self, *frames: IntArray) -> tuple[IntArray, ...]:
        return self.op.reference(*frames)

    def schedule(self) -> Schedule:
        return self.timing

    def kernel(self) -> Kernel:
        return self.op.kernel()


def _period(op: Composite) -> int:
    """A composite's cycles a step in C++: the body is fed, run and emptied in sequence."""
    return op.least_period + 2 * (1 + RESTART) + hls_plan(op.body).latency


def _by_turns(schedule: Schedule) -> Schedule:
    """The schedule of a C++ loop, which reads at most one beat of each input a turn.

    A step that needs several new beats of an input waits a turn for each but the last.
    """
    needs = [Series.of(x.reads if isinstance(x, Direct) else x.needs) for x in schedule.inputs]
    waits = [
        _waits(steps) if isinstance(source, Buffered) else None
        for source, steps in zip(schedule.inputs, needs, strict=True)
    ]

    def turns(steps: Series, but: int | None = None) -> Series:
        """The turn of each step, after all waits. With `but`, of each beat of that input."""
        later = steps
        for number, (needed, waited) in enumerate(zip(needs, waits, strict=True)):
            if waited is not None and number == but:
                later += waited
            elif waited is not None:
                later += waited.take((needed.count_up_to(steps) - 1).at_least(0))
        return later

    reads = (turns(steps, but=number) for number, steps in enumerate(needs))
    last = max(schedule.steps - 1, *(steps[-1] for steps in needs))
    return replace(
        schedule,
        steps=last + sum(waited[-1] for waited in waits if waited is not None) + 1,
        latency=max(1, schedule.latency),
        inputs=tuple(Buffered(2, steps, steps) for steps in reads),
        writes=tuple(turns(Series.of(steps)) for steps in schedule.writes),
    )


def _waits(needs: Series) -> Series | None:
    """How many beats, up to each, are needed by the same step as the one before; None if none."""
    beats = Series.counting(len(needs), needs.block)
    is_new = (needs - needs.take(beats - 1, needs[-1] - needs[0] + 1)).at_most(1)
    return None if is_new.min() else beats + 1 - is_new.running_sum()


class HlsPlan:
    """A design's processes and streams in C++. Get one from `hls_plan`, which caches it."""

    def __init__(self, design: Design) -> None:
        # For each stream of the design, the one whose `hls::stream` carries it.
        self.carriers = {name: name for name in design.streams}
        self._endless = not any(layer.op.has_registers for layer in design.layers)
        layers = [self._port(f"to {name}", name, design.streams[name]) for name in design.inputs]
        layers += self._processes(design)
        for name in design.outputs:
            layers.append(self._port(self.carriers[name], f"from {name}", design.streams[name]))
        inputs = tuple(f"to {name}" for name in design.inputs)
        self._design = Design(tuple(layers), inputs, tuple(f"from {n}" for n in design.outputs))

    def _port(self, source: str, sink: str, port: Port) -> Layer:
        copy = Fifo(datatype=port.datatype, elements=port.elements, lanes=port.lanes)
        schedule = beat_by_beat(port.beats, latency=1)
        process = Process.of(copy, endless=self._endless, schedule=schedule)
        if source not in self.carriers:  # The host's side is wires.
            process = replace(process, timing=replace(process.timing, inputs=schedule.inputs))
        return Layer(f"{source} {sink}", process, (source,), (sink,))

    def _processes(self, design: Design) -> Iterator[Layer]:
        for layer in design.layers:
            inputs = tuple(self.carriers[name] for name in layer.inputs)
            if layer.op.hls_form is HlsForm.STREAM:
                self.carriers[layer.outputs[0]] = inputs[0]
            else:
                yield replace(layer, op=Process.of(layer.op, endless=self._endless), inputs=inputs)

    @property
    def cycles(self) -> int:
        return self._design.cycles

    @property
    def layer_cycles(self) -> dict[str, int]:
        """The cycles a frame of each layer that is a process."""
        return {layer.name: layer.op.cycles for layer in self._design.layers}

    @cached_property
    def _needed(self) -> dict[str, int]:
        def deeper(_: Layer, timing: Schedule) -> Schedule:
            return replace(timing, latency=timing.latency + MARGIN)

        return size_rings(self._retimed(deeper), _AMPLE)

    def _retimed(self, change: Callable[[Layer, Schedule], Schedule]) -> Design:
        layers = (
            replace(layer, op=replace(process, timing=change(layer, process.timing)))
            for layer in self._design.layers
            if isinstance(process := layer.op, Process)
        )
        return replace(self._design, layers=tuple(layers))

    @cached_property
    def rings(self) -> Mapping[str, int]:
        """The depth for each layer that has a ring, with room for its pause between frames."""
        return {
            layer.name: max(source.depth, self._needed[layer.inputs[0]] + process.pause)
            for layer in self._design.layers
            if isinstance(process := layer.op, Process) and process.op.hls_form is HlsForm.RING
            if isinstance(source := process.timing.inputs[0], Buffered)
        }

    @cached_property
    def depths(self) -> Mapping[str, int]:
        """The depth of each `hls::stream`, by the name of its carrier."""
        depths, design = {}, self._design
        for name in dict.fromkeys(self.carriers.values()):
            waiting = 2 if design.readers[name].name in self.rings else max(2, self._needed[name])
            depths[name] = waiting + design.writers[name].op.schedule().latency + MARGIN
        return depths

    @cached_property
    def latency(self) -> int:
        def sized(layer: Layer, timing: Schedule) -> Schedule:
            inputs = tuple(
                replace(source, depth=self.rings.get(layer.name) or self.depths[name])
                if isinstance(source, Buffered)
                else source
                for name, source in zip(layer.inputs, timing.inputs, strict=True)
            )
            return replace(timing, inputs=inputs)

        return latency(self._retimed(sized))


_PLANS: WeakKeyDictionary[Design, HlsPlan] = WeakKeyDictionary()


def hls_plan(design: Design) -> HlsPlan:
    """The plan of a folded design. The design's own FIFOs play no part in it."""
    if design not in _PLANS:
        _PLANS[design] = HlsPlan(design)
    return _PLANS[design]
