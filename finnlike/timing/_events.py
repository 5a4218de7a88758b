"""Lower and upper bounds between the times of events, solved a whole series at a time.

Events come in *tracks*: the steps of one operator, or the beats of one stream, for one frame.
In a periodic schedule every frame repeats the same times, one period later. Events are numbered
across frames, from frame 0's first.
"""

import math
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, MutableMapping
from dataclasses import dataclass
from functools import cached_property
from heapq import heappop, heappush

from finnlike.dataflow.series import Series, kept_if_short

Timetable = MutableMapping[int, Series]

# What one round of NumPy calls costs, in elements.
_CALL_COST = 2000


@dataclass(frozen=True, eq=False)
class Track:
    """The events of one operator or stream in a frame of `span` steps.

    They are at least as far apart as their `steps`. A row of the image has `row` events, which
    guides only the effort, and no result.
    """

    number: int
    steps: Series
    span: int
    row: int

    def __len__(self) -> int:
        return len(self.steps)

    @cached_property
    def events(self) -> Series:
        return Series.counting(len(self.steps), self.steps.block)


@dataclass(frozen=True, eq=False)
class Bound:
    """Event `to[i]` of the target comes at least `delay` after event `of[i]` of the source.

    Neither series ever falls, and both hold for every frame.
    """

    source: Track
    of: Series
    target: Track
    to: Series
    delay: int

    @cached_property
    def awaited(self) -> Series:
        """For each event of the target, the last of the source that it must follow."""
        return _awaited(self.source.events, self.of, self.target.events, self.to)

    @cached_property
    def waiting(self) -> Series:
        """For each event of the source, the first of the target that must follow it."""
        return _waiting(self.source.events, self.of, self.target.events, self.to)


@kept_if_short
def _awaited(source: Series, of: Series, target: Series, to: Series) -> Series:
    return of.take(to.count_up_to(target, len(target)) - 1, len(source))


@kept_if_short
def _waiting(source: Series, of: Series, target: Series, to: Series) -> Series:
    return to.take(of.count_up_to(source - 1, len(source)), len(target))


class EventGraph:
    """Tracks in the order of the data's flow, and bounds in named groups that can be exchanged."""

    def __init__(self) -> None:
        self.tracks: list[Track] = []
        self.groups: dict[Hashable, list[Bound]] = {}
        self.leaving: dict[int, list[Bound]] = defaultdict(list)
        self.entering: dict[int, list[Bound]] = defaultdict(list)
        # The effort so far, in events and in moves of tracks. Counted, not timed, so builds repeat.
        self.work = self.moves = 0
        self._knots: list[int] = []
        # For each track, how many bounds lead from it or a later one to an earlier one.
        self._ties: list[int] = []
        self._retied: set[int] = set()  # since the knots were found

    def add_track(self, steps: Series, span: int, row: int) -> Track:
        self._knots.append(len(self.tracks))
        self._ties.append(0)
        self.tracks.append(Track(len(self.tracks), steps, span, row))
        return self.tracks[-1]

    def set_group(self, key: Hashable, bounds: Iterable[Bound]) -> list[Bound]:
        """Replaces the bounds under this key, and returns the former ones."""
        former = self.groups.get(key, [])
        for bound in former:
            self._tie(bound, -1)
            self.leaving[bound.source.number].remove(bound)
            self.entering[bound.target.number].remove(bound)
        self.groups[key] = list(bounds)
        for bound in self.groups[key]:
            self.work += 8 * (len(bound.of) + _CALL_COST)
            self._tie(bound, 1)
            self.leaving[bound.source.number].append(bound)
            self.entering[bound.target.number].append(bound)
        return former

    def _tie(self, bound: Bound, change: int) -> None:
        for track in range(bound.target.number + 1, bound.source.number + 1):
            self._ties[track] += change
            self._retied.add(track)

    def all_bounds(self) -> list[Bound]:
        return [bound for group in self.groups.values() for bound in group]

    def knots(self) -> list[int]:
        """For each track, the first track of its *knot*.

        A knot is a stretch of tracks that backward bounds tie together. No bound leads from one
        knot to an earlier one.
        """
        knots = self._knots
        for first in sorted(self._retied):
            for track in range(first, len(knots)):
                knot = knots[track - 1] if self._ties[track] else track
                if knot == knots[track]:
                    break
                knots[track] = knot
        self._retied.clear()
        return knots


class Relaxation:
    """Moves times in one direction until all bounds hold."""

    def __init__(self, graph: EventGraph, period: int, *, later: bool) -> None:
        self._graph = graph
        self._period = period
        self._later = later

    def run(self, times: Timetable, pending: Iterable[Bound], *, visits: int) -> bool:
        """Applies `pending` and all that follows from it. Tracks not in `times` are unbounded.

        Gives up when a track has moved more than `visits` times.
        """
        return all(self.moves(times, pending, visits=visits))

    def moves(
        self, times: Timetable, pending: Iterable[Bound], *, visits: int, most: float = math.inf
    ) -> Iterator[bool]:
        """`run` as a generator, which yields True after each move beyond the first knot.

        It yields False when it gives up, as it also does after `most` moves in all.
        """
        graph, knots = self._graph, self._graph.knots()
        waiting: dict[int, list[Bound]] = defaultdict(list)
        for bound in pending:
            waiting[self._moved_by(bound)].append(bound)
        moves: dict[int, int] = defaultdict(int)
        first_knot, knot, direction = -1, -1, 0
        # Each knot is settled before those that it moves. Sweeps go to and fro in it, like the data
        # and the back-pressure.
        while waiting:
            former, knot = knot, knots[min(waiting) if self._later else max(waiting)]
            first_knot = knot if former < 0 else first_knot
            onwards = 1 if self._later else -1
            direction = -direction if knot == former else onwards
            sweep = sorted(direction * track for track in waiting if knots[track] == knot)
            while sweep:
                track = direction * heappop(sweep)
                moved = self._apply(times, graph.tracks[track], waiting.pop(track))
                if moved is None:
                    continue
                moves[track] += 1
                if moves[track] > visits or (most := most - 1) < 0:
                    yield False
                    return
                times[track] = moved
                graph.moves += 1
                if knot != first_knot:
                    yield True
                for bound in (graph.leaving if self._later else graph.entering)[track]:
                    other = self._moved_by(bound)
                    is_ahead = knots[other] == knot and direction * other > direction * track
                    if is_ahead and other not in waiting:
                        heappush(sweep, direction * other)
                    if bound not in waiting[other]:
                        waiting[other].append(bound)

    def _moved_by(self, bound: Bound) -> int:
        return (bound.target if self._later else bound.source).number

    def _apply(self, times: Timetable, track: Track, bounds: Iterable[Bound]) -> Series | None:
        """The track's new times, if these bounds move it."""
        before = own = times.get(track.number)
        for bound in bounds:
            if self._later:
                limit = times[bound.source.number].take(bound.awaited, self._period) + bound.delay
            else:
                limit = times[bound.target.number].take(bound.waiting, self._period) - bound.delay
            self._graph.work += len(bound.to) + _CALL_COST
            if own is None:
                own = limit
            else:
                own = own.raised_to(limit) if self._later else own.lowered_to(limit)
        return None if own is None or own is before else self._spaced(own, track)

    def _spaced(self, times: Series, track: Track) -> Series:
        """Restores the least distances within the frame and to the next one."""
        self._graph.work += 2 * (len(times) + _CALL_COST)
        moves = times - track.steps if self._later else track.steps - times
        if (most := moves.max()) == moves.min() and times.block == track.steps.block:
            return times
        floor = most - (self._period - track.span)
        moves = moves.running_max(floor, backwards=not self._later)
        return track.steps + moves if self._later else track.steps - moves
