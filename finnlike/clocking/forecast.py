"""The longest path of a design, and the clock that it allows."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import groupby
from statistics import fmean

from finnlike.clocking.handshakes import Handshake, from_outside, to_outside
from finnlike.clocking.operator_paths import HANDSHAKE, stages_of
from finnlike.clocking.period import ANY_CONTROL, ClockError, Period
from finnlike.clocking.rows import Place, rows, stages_in
from finnlike.clocking.runs import runs
from finnlike.custom_ops.shared.estimated import Estimated
from finnlike.custom_ops.shared.pipelined import Pipelined
from finnlike.custom_ops.shared.stages import Register
from finnlike.dataflow.composite import Composite
from finnlike.dataflow.design import Design, Layer
from finnlike.devices.delays import Delays


@dataclass(frozen=True)
class Path:
    logic: float
    work: str  # what takes the most of it
    layer: Layer  # in which that lies
    layers: tuple[str, ...]  # all that it crosses, in order
    streams: tuple[str, ...] = ()  # along which it carries data
    bits: float = 1  # side by side, on average

    @property
    def label(self) -> str:
        return f"{self.work} in {self.layer.label}"


def critical_path(design: Design, delays: Delays) -> Path:
    """The longest path with the worst wires, which decides whether a clock is accepted."""
    return _longest(paths(design, delays), delays)


def likely_path(design: Design, delays: Delays, luts: float) -> Path:
    """The longest path as a router will probably leave it, which the report gives."""
    found = paths(design, delays)
    likely = (replace(x, logic=delays.likely(x.logic, x.bits, luts)) for x in found)
    return _longest(likely, delays)


def _longest(found: Iterator[Path], delays: Delays) -> Path:
    """The longest of these paths, but at least as long as the family's shortest period."""
    longest = max(found, key=lambda path: path.logic)
    if longest.logic < (least := delays.shortest - delays.register):
        return Path(least, ANY_CONTROL, longest.layer, longest.layers)
    return longest


def is_in_time(design: Design, period: Period) -> bool:
    return critical_path(design, period.delays).logic <= period.logic


def require_in_time(design: Design, period: Period) -> None:
    if (path := critical_path(design, period.delays)).logic > period.logic:
        raise ClockError(path.label + _whereabouts(design, path.layer), period.mhz(path.logic))


def _whereabouts(design: Design, layer: Layer) -> str:
    """Where in the model a layer lies that the compiler added. Empty for any other."""
    if layer.origin:
        return ""
    before = model_layer_before(design, layer)
    return f", behind {before.label if before else 'an input port'}"


def model_layer_before(design: Design, layer: Layer) -> Layer | None:
    """The nearest layer before this one that comes from a node of the model, if any does."""
    before = design.writers.get(layer.inputs[0])
    while before and not before.origin:
        before = design.writers.get(before.inputs[0])
    return before


def untimed(design: Design, delays: Delays) -> list[str]:
    """The layers whose own paths the forecast leaves out."""
    return [layer.name for layer in design.layers if not stages_of(layer.op, delays)]


def paths(design: Design, delays: Delays) -> Iterator[Path]:
    yield from data_paths(design, delays)
    yield from ready_paths(design, delays)
    for layer in design.layers:
        if isinstance(layer.op, Estimated):
            for work, logic in layer.op.loops(delays).items():
                yield Path(logic, work, layer, (layer.name,))
        if isinstance(layer.op, Composite):
            for inner in paths(layer.op.body, delays):
                yield Path(inner.logic, inner.work, layer, (layer.name,), bits=inner.bits)


def data_paths(design: Design, delays: Delays) -> Iterator[Path]:
    for row in rows(design, delays):
        for run in runs(stages_in(row), "".join(map(_cut, row))):
            places = row[run.first : run.last + 1]
            most = max(places, key=lambda place: max(place.stage.passed, place.stage.beside))
            names = tuple(name for name, _ in groupby(place.layer.name for place in places))
            streams = tuple(place.stream for place in places if place.stream)
            bits = fmean([x.stage.bits for x in places if x.stage.passed and x.stage.bits] or [1])
            yield Path(run.logic, most.stage.work, most.layer, names, streams, bits)


def _cut(place: Place) -> str:
    if place.number is not None and isinstance(place.layer.op, Pipelined):
        return place.layer.op.registers[place.number]
    return "0" if place.stage.cut is Register.NEVER else "1"


def ready_paths(design: Design, delays: Delays) -> Iterator[Path]:
    ready = dict.fromkeys(design.outputs, from_outside(delays))
    for layer in reversed(design.layers):
        handshake = Handshake.of(layer, delays)
        behind = max(ready[name] for name in layer.outputs)
        ready.update(dict.fromkeys(layer.inputs, handshake.before(layer, behind, delays)))
        yield Path(
            behind.logic + handshake.stalling, HANDSHAKE, layer, (*behind.layers, layer.name)
        )
    for name in design.inputs:
        logic = ready[name].logic + to_outside(design.streams[name], delays)
        yield Path(logic, HANDSHAKE, design.readers[name], ready[name].layers)
