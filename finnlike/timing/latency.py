"""The first frame through an empty design, with every event as early as it can be."""

import numpy as np

from finnlike.dataflow.design import Design
from finnlike.dataflow.series import Integers
from finnlike.timing._earliest import earliest
from finnlike.timing._events import EventGraph
from finnlike.timing.design_events import DesignEvents


def first_frame(design: Design) -> dict[str, Integers]:
    """The cycle of each handshake on each stream, with inputs offered from cycle 0."""
    timing = _with_depths(design)
    times = _all_times(timing.graph)
    return {name: times[track.number] for name, track in timing.stream_tracks.items()}


def latency(design: Design) -> int:
    """Cycles from the first input beat to the first frame's last output beat."""
    timing = _with_depths(design)
    firsts, lasts = dict[int, int](), dict[int, int]()
    for stretch in earliest(timing.graph):
        # The last event of a track is never skipped, nor is its first.
        for track, times in stretch.times.items():
            firsts.setdefault(track, int(times[0]))
            lasts[track] = int(times[-1])
    start = min(firsts[timing.stream_tracks[name].number] for name in design.inputs)
    return max(lasts[timing.stream_tracks[name].number] for name in design.outputs) - start


def least_period(design: Design) -> int:
    """The fewest cycles between frames if each is to be alone, and timed like the first."""
    graph = _with_depths(design).graph
    times, needed = _all_times(graph), []
    for track, own in zip(graph.tracks, times, strict=True):
        delay = int(own[-1] - own[0]) - (track.steps[-1] - track.steps[0])
        needed += [int(own[-1]) + 1, track.span + delay]
    for bound in graph.all_bounds():
        if bound.awaited[0] < 0:
            awaited = np.asarray(bound.awaited)
            frames, events = np.divmod(awaited[awaited < 0], len(bound.source))
            ready = times[bound.source.number][events] + bound.delay
            needed.append(
                -int(((ready - times[bound.target.number][: len(ready)]) // frames).min())
            )
    return max(needed)


def _with_depths(design: Design) -> DesignEvents:
    timing = DesignEvents(design)
    for name, depth in timing.declared_depths.items():
        timing.set_depth(name, depth)
    return timing


def _all_times(graph: EventGraph) -> list[Integers]:
    times = [np.zeros(len(track), np.int64) for track in graph.tracks]
    done = [0] * len(times)
    for stretch in earliest(graph):
        for track, settled in stretch.times.items():
            times[track][done[track] : done[track] + len(settled)] = settled
            done[track] += len(settled)
        if skip := stretch.skip:
            rises = skip.cycles * np.arange(1, skip.turns + 1)[:, None]
            for track, count in enumerate(skip.events):
                turn, stop = times[track][done[track] - count : done[track]], count * skip.turns
                times[track][done[track] : done[track] + stop] = (turn + rises).ravel()
                done[track] += stop
    return times
