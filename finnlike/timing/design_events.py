"""A design's operator schedules, joined into one graph of events."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial, reduce
from operator import add
from typing import NamedTuple

import numpy as np

from finnlike.dataflow.design import Design, Layer
from finnlike.dataflow.schedule import Buffered, Direct, Schedule
from finnlike.dataflow.series import Series, are_few, block_for
from finnlike.timing._events import Bound, EventGraph, Timetable, Track
from finnlike.timing._rows import rows_of_streams

# Up to so many steps, sorting finds the distinct ones faster than counting does.
_FEW_STEPS = 1 << 18
# The events of so many schedules are cached, for later layers with the same one.
_MOST_KINDS = 64

# Gives the length of blocks, for a series and a row of these lengths.
_BlockFor = Callable[[int, int], int]


@dataclass(frozen=True, eq=False)
class Ring:
    """A `Buffered` input: its stream's track, its reader's, and the event that frees each beat."""

    stream: Track
    reader: Track
    frees: Series
    least_depth: int


class DesignEvents:
    """One track for the steps of each layer, and one for the handshakes of each stream.

    Rings are unbounded until `set_depth` is called.
    """

    def __init__(self, design: Design) -> None:
        self.graph = EventGraph()
        self.stream_tracks: dict[str, Track] = {}
        self.rings: dict[str, Ring] = {}
        self.rings_at: dict[int, list[str]] = {}
        self.declared_depths: dict[str, int] = {}
        self._reads: dict[str, tuple[Track, Series]] = {}
        self._most_held = lru_cache(2 * len(design.layers))(_most_held)
        self._alike = lru_cache(_MOST_KINDS)(_layer_events)
        schedules = {layer.name: layer.op.schedule() for layer in design.layers}
        is_small = are_few(sum(port.beats for port in design.streams.values()))
        self._block: _BlockFor = _whole if is_small else partial(block_for, longest=design.cycles)
        self._rows = rows_of_streams(design, schedules)
        for name in design.inputs:
            beats = design.streams[name].beats
            self._add_stream(name, Series.counting(beats), beats)
        for layer in design.layers:
            self._add(layer, schedules[layer.name])

    def _add_stream(self, name: str, steps: Series, span: int) -> Track:
        steps = _in_rows(steps, self._rows[name], self._block)
        self.stream_tracks[name] = self.graph.add_track(steps, span, len(steps) // self._rows[name])
        return self.stream_tracks[name]

    def _add(self, layer: Layer, schedule: Schedule) -> None:
        if _is_wires(schedule):
            self.stream_tracks[layer.outputs[0]] = self.stream_tracks[layer.inputs[0]]
            return
        graph, own = self.graph, self._events_of(layer, schedule)
        issue = graph.add_track(own.steps, schedule.steps, own.row)
        inputs = zip(layer.inputs, schedule.inputs, own.reads, own.rings, strict=True)
        for name, source, reads, ring in inputs:
            if ring is None:
                self._reads[name] = issue, reads
                self.connect(name, name)
                continue
            assert isinstance(source, Buffered)
            stream, (frees, least) = self.stream_tracks[name], ring
            graph.set_group(("in", name), [Bound(stream, stream.events, issue, reads, 1)])
            self.rings[name] = Ring(stream, issue, frees.in_blocks(stream.steps.block), least)
            self.declared_depths[name] = source.depth
            for track in (stream, issue):
                self.rings_at.setdefault(track.number, []).append(name)
        for name, (steps, writes, follows) in zip(layer.outputs, own.outputs, strict=True):
            stream = self._add_stream(name, steps, schedule.steps)
            result = Bound(issue, writes, stream, stream.events, schedule.latency)
            graph.set_group(
                ("out", name), [result, Bound(stream, stream.events, issue, follows, 0)]
            )

    def _events_of(self, layer: Layer, schedule: Schedule) -> "_LayerEvents":
        taken = (x.reads if isinstance(x, Direct) else x.needs for x in schedule.inputs)
        ports = tuple(map(Series.of, (*taken, *schedule.writes)))
        frees = tuple(
            None if isinstance(x, Direct) else Series.of(x.frees) for x in schedule.inputs
        )
        rows = tuple(self._rows[name] for name in (*layer.inputs, *layer.outputs))
        return self._alike(schedule.steps, schedule.latency, ports, frees, rows, self._block)

    def connect(self, name: str, source: str) -> list[Bound]:
        """Has the `Direct` reader of stream `name` take its beats from stream `source`."""
        stream, (issue, reads) = self.stream_tracks[source], self._reads[name]
        both = [
            Bound(stream, stream.events, issue, reads, 0),
            Bound(issue, reads, stream, stream.events, 0),
        ]
        self.graph.set_group(("in", name), both)
        return both

    def set_depth(self, name: str, depth: int) -> list[Bound]:
        ring = self.rings[name]
        bounds = [Bound(ring.reader, ring.frees, ring.stream, ring.stream.events + depth, 1)]
        self.graph.set_group(("depth", name), bounds)
        return bounds

    def occupancy(self, name: str, times: Timetable, period: int) -> int:
        """The least depth with which this ring never holds up a periodic schedule."""
        ring = self.rings[name]
        arrived, issued = times[ring.stream.number], times[ring.reader.number]
        self.graph.work += 10 * len(arrived)
        return max(ring.least_depth, self._most_held(ring, arrived, issued, period))


class _LayerEvents(NamedTuple):
    """The steps of a layer that meet another track, and which of those events each beat has."""

    steps: Series
    row: int
    reads: list[Series]
    rings: list[tuple[Series, int] | None]  # the events that free beats, and the least depth
    # The step of each beat, its event, and the event that needs the beat gone.
    outputs: list[tuple[Series, Series, Series]]


def _layer_events(
    span: int,
    latency: int,
    ports: Sequence[Series],
    frees: Sequence[Series | None],
    rows: Sequence[int],
    block: _BlockFor,
) -> _LayerEvents:
    """Picks the steps of a layer that meet another track, and numbers them as events.

    `ports` has the steps of each input and then each output, and `rows` their rows. `frees` is None
    for an input without a ring.
    """
    ports = [_in_rows(steps, count, block) for steps, count in zip(ports, rows, strict=True)]
    frees = [x and _in_rows(x, count, block) for x, count in zip(frees, rows, strict=False)]
    inputs, outputs = ports[: len(frees)], ports[len(frees) :]
    met = [*ports, *filter(None, frees), *(writes + latency for writes in outputs)]
    middles = [*map(_middle_row, ports, rows)]
    row = middles[-1] or max(middles, key=len) or range(span)
    steps = _distinct(met, span, len(row))
    before, after = steps.count_up_to(Series.of([row.start, row.stop]), span).tolist()
    steps = steps.in_blocks(block(len(steps), max(1, after - before)))

    def events(wanted: Series) -> Series:
        return steps.count_up_to(wanted, span) - 1

    rings = [
        None if freed is None else (events(freed), least_depth(Buffered(0, needs, freed)))
        for needs, freed in zip(inputs, frees, strict=True)
    ]
    written = [(writes, events(writes), events(writes + latency)) for writes in outputs]
    return _LayerEvents(steps, max(1, after - before), [*map(events, inputs)], rings, written)


def _in_rows(steps: Series, rows: int, block: _BlockFor) -> Series:
    """The steps, cut into the blocks that suit a stream with so many rows."""
    return steps.in_blocks(block(len(steps), len(steps) // rows))


def _whole(size: int, row: int) -> int:
    return size


def _most_held(ring: Ring, arrived: Series, issued: Series, period: int) -> int:
    freed = issued.take(ring.frees, period).count_up_to(arrived - 1, period)
    return (ring.stream.events - freed).max() + 1


def least_depth(source: Buffered) -> int:
    """The smallest ring that cannot deadlock.

    Below this depth, a beat waits for room that only a step which needs it can make.
    """
    needs = Series.of(source.needs)
    held = Series.counting(len(needs)) - Series.of(source.frees).count_up_to(needs - 1)
    return max(1, held.max() + 1)


def _is_wires(schedule: Schedule) -> bool:
    if schedule.latency or len(schedule.inputs) > 1 or len(schedule.writes) > 1:
        return False
    (source,), (writes,) = schedule.inputs, schedule.writes
    return isinstance(source, Direct) and len(source.reads) == len(writes) == schedule.steps


def _middle_row(steps: Series, rows: int) -> range:
    """The steps from one row of a port's beats to the next, or none if it has too few rows."""
    if rows < 3:
        return range(0)
    return range(*(steps[row * (len(steps) // rows)] for row in (rows // 2, rows // 2 + 1)))


def _distinct(met: Sequence[Series], span: int, row: int) -> Series:
    """The distinct steps of all these series, modulo the `span` of a frame, in rising order."""
    if any((steps - steps[0]).equals(Series.counting(span)) for steps in met):
        return Series.counting(span)
    if sum(map(len, met)) <= _FEW_STEPS or block_for(span, row) == span:
        joined = np.sort(np.concatenate([np.asarray(steps) for steps in met]) % span, kind="stable")
        distinct = joined[np.diff(joined, prepend=-1) > 0]
        return Series.counting(span) if len(distinct) == span else Series.of(distinct)
    every = Series.counting(span, block_for(span, row))
    passed = reduce(add, (steps.count_up_to(every, span) for steps in met))
    named = passed - passed.take(every - 1, sum(map(len, met)))
    so_far = named.at_most(1).running_sum()
    if so_far[-1] == span:
        return Series.counting(span)
    middle = max(0, span - row) // 2
    in_row = max(1, so_far[min(middle + row, span - 1)] - so_far[middle])
    return so_far.count_up_to(Series.counting(so_far[-1], block_for(so_far[-1], in_row)))
