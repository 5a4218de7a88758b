"""Proves that a design which has come back to an earlier state will go on in the same way."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from finnlike.dataflow.series import Series
from finnlike.timing._events import Bound, EventGraph


@dataclass(frozen=True)
class Moment:
    """A cycle, with each track's count of events that are `done` before it.

    `past` counts those that are done so long ago that they hold nothing up.
    """

    cycle: int
    done: Sequence[int]
    past: Sequence[int]


@dataclass(frozen=True)
class Skip:
    """A repetition: the last `cycles`, with their `events` of each track, recur `turns` times."""

    cycles: int
    events: Sequence[int]
    turns: int


def repetition(graph: EventGraph, before: Moment, now: Moment) -> Skip | None:
    """How often the *turn* from `before` to `now` is sure to repeat, if at all.

    The two moments must have the same state: their recent and next events are equally far away.

    A turn is like the one before if each track's steps are, and if each bound either joins the same
    events of the turn, or is met long before, or holds up a resting track all the time.
    """
    events = [after - earlier for earlier, after in zip(before.done, now.done, strict=True)]
    moving = [track for track in graph.tracks if events[track.number]]
    turns = min(((len(t) - 1 - now.done[t.number]) // events[t.number] for t in moving), default=0)
    in_step = []
    for bound in graph.all_bounds():
        source, target = bound.source.number, bound.target.number
        if turns < 1:
            return None
        if now.done[target] == len(bound.target) or not (events[source] or events[target]):
            continue
        first, rise = bound.awaited[before.done[target]], events[source]
        if not events[target]:
            if first >= before.past[source]:
                turns = min(turns, (first - now.done[source]) // rise)
        elif bound.awaited[now.done[target]] - first == rise:
            in_step.append(bound)
        else:
            turns = _turns_with_slack(bound, before, events, turns)

    for track in moving:
        start, count = before.done[track.number], events[track.number]
        rise = track.steps[start + count] - track.steps[start]
        if turns < 1:
            return None
        turns = min(turns, (track.steps.repeats(start, count, rise) - 1) // count)
    for bound in in_step:
        start, count = before.done[bound.target.number], events[bound.target.number]
        if turns < 1:
            return None
        alike = (bound.awaited.repeats(start, count, events[bound.source.number]) - 1) // count
        if alike < turns:
            turns = max(alike, _turns_with_slack(bound, before, events, turns))
    return Skip(now.cycle - before.cycle, events, turns) if turns > 0 else None


def _turns_with_slack(bound: Bound, before: Moment, events: Sequence[int], most: int) -> int:
    """How many more turns, up to `most`, find this bound met before they begin."""
    source, target = bound.source.number, bound.target.number

    ends = Series.swept([most + 1], [events[target]], before.done[target] + events[target])
    past = Series.swept([most + 1], [events[source]], before.past[source])
    waits = np.asarray(bound.awaited.take(ends) - past) >= 0
    return int(waits.argmax()) - 1 if waits.any() else most
