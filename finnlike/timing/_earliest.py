"""The earliest times of the first frame's events, found a window of cycles at a time.

Data and back-pressure can take turns all through a frame, and each turn is a pass over the events.
Windows keep the passes short, and nothing older than a pipeline is remembered. Once the design does
with a row what it did with an earlier one, all the rows that must go the same way are skipped.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from heapq import heappop, heappush

import numpy as np

from finnlike.dataflow.series import Integers
from finnlike.errors import InputError
from finnlike.timing._events import EventGraph, Track
from finnlike.timing._repetition import Moment, Skip, repetition

# A window holds about this many events of each track, so that NumPy's calls are worth their cost.
_WINDOW = 1 << 13
# How many earlier moments with the same state are tried as the start of a turn.
_TRIES = 3

_LONG_AGO = -(1 << 60)
_NONE = np.zeros(0, np.int64)


@dataclass(frozen=True, eq=False)
class Stretch:
    """The times of the next events of some tracks, and what is skipped after them."""

    times: dict[int, Integers]
    skip: Skip | None


def earliest(graph: EventGraph) -> Iterator[Stretch]:
    """The earliest times of all events of the first frame, one stretch after the other.

    Later frames never hold up the first, so bounds between frames play no part.
    """
    tracks, state = graph.tracks, _State(graph)
    length = _WINDOW * max(track.span for track in tracks) * len(tracks) // sum(map(len, tracks))
    seen: dict[bytes, list[Moment]] = {}
    while unfinished := [track for track in tracks if state.done[track.number] < len(track)]:
        was_at_rest, end = state.is_at_rest(unfinished), state.cycle + max(1, length)
        times = _Window(graph, state, end).solve(unfinished)
        if was_at_rest and not times:
            raise InputError(
                "the design deadlocks: a FIFO or a buffer is too shallow; "
                "leave the depths to the compiler"
            )
        row_end = _end_of_a_row(tracks, state, times)
        times, skip = state.advance(times, row_end or end), None
        if row_end:
            alike, now = seen.setdefault(state.key(), []), state.moment()
            found = filter(None, (repetition(graph, before, now) for before in alike[-_TRIES:]))
            skip = max(found, key=lambda each: each.turns * each.cycles, default=None)
            alike.append(now)
        if skip:
            state.skip(skip)
        yield Stretch(times, skip)


def _end_of_a_row(tracks: list[Track], state: "_State", times: dict[int, Integers]) -> int | None:
    """The cycle after the first busy track last begins a row, where states tend to recur."""
    for number in sorted(times):
        track, done = tracks[number], state.done[number]
        if done + len(times[number]) + 2 * track.row <= len(track):
            event = (done + len(times[number]) - 1) // track.row * track.row
            return int(times[number][event - done]) + 1 if event >= done else None
    return None


class _State:
    """All that the events from `cycle` on depend on."""

    def __init__(self, graph: EventGraph) -> None:
        self._tracks, self.cycle = graph.tracks, 0
        self.done = [0] * len(graph.tracks)
        self.due = [track.steps[0] for track in graph.tracks]  # the next event is no earlier
        self.recent = [_NONE] * len(graph.tracks)  # the times of those that bounds still reach
        self._reach = [
            max((bound.delay for bound in graph.leaving[track.number]), default=0)
            for track in graph.tracks
        ]

    def is_at_rest(self, unfinished: list[Track]) -> bool:
        is_due = all(self.due[track.number] <= self.cycle for track in unfinished)
        return is_due and not any(map(len, self.recent))

    def advance(self, times: dict[int, Integers], cycle: int) -> dict[int, Integers]:
        """Moves on to this cycle, and returns those of the times that lie before it."""
        kept = {n: own[: own.searchsorted(cycle)] for n, own in times.items() if own[0] < cycle}
        for number, own in kept.items():
            steps, done = self._tracks[number].steps, self.done[number] + len(own)
            self.done[number] = done
            self.due[number] = int(own[-1]) + steps[done % len(steps)] - steps[done - 1]
            last = own[len(own) - min(len(own), self._reach[number]) :]
            self.recent[number] = np.concatenate([self.recent[number], last])
        for number, recent in enumerate(self.recent):
            if len(recent):
                self.recent[number] = recent[recent + self._reach[number] > cycle]
        self.cycle = cycle
        return kept

    def skip(self, skip: Skip) -> None:
        cycles = skip.turns * skip.cycles
        self.cycle += cycles
        for number, count in enumerate(skip.events):
            self.done[number] += skip.turns * count
            self.due[number] += cycles if count else 0
            self.recent[number] = self.recent[number] + cycles

    def key(self) -> bytes:
        """The state without its place in time: equal for moments that differ by whole rows."""
        pairs = zip(self.done, self._tracks, strict=True)
        phases = [done % track.row if 3 * track.row <= len(track) else 0 for done, track in pairs]
        waits = np.maximum(np.array(self.due) - self.cycle, 0)
        ages = self.cycle - np.concatenate(self.recent)
        return np.concatenate([phases, waits, [*map(len, self.recent)], ages]).tobytes()

    def moment(self) -> Moment:
        past = [done - len(recent) for done, recent in zip(self.done, self.recent, strict=True)]
        return Moment(self.cycle, tuple(self.done), past)


class _Window:
    """The events from the state's cycle until `end`. Any later one counts as coming at `end`."""

    def __init__(self, graph: EventGraph, state: _State, end: int) -> None:
        self._graph, self._state, self._end = graph, state, end
        self._stops = list(state.done)
        self._known: dict[int, Integers] = {}

    def solve(self, unfinished: list[Track]) -> dict[int, Integers]:
        """The times before the end, of the tracks that have any."""
        graph, state, end = self._graph, self._state, self._end
        busy = self._busy(unfinished)
        steps = {
            t.number: t.steps.between(state.done[t.number], self._stops[t.number]) for t in busy
        }
        own = {number: self._times_of(number)[-1 - len(steps[number]) : -1] for number in steps}
        waiting: dict[int, set[int]] = {number: set() for number in steps}
        links: list[tuple[Integers, Integers, int]] = []
        followers: dict[int, list[tuple[int, int]]] = {number: [] for number in steps}
        for number, times in own.items():
            start = max(state.due[number], state.cycle)
            np.minimum(steps[number] + (start - steps[number][0]), end, out=times)
            for bound in graph.entering[number]:
                source = bound.source.number
                first = state.done[source] - len(state.recent[source]) - 1
                awaited = bound.awaited.between(state.done[number], self._stops[number])
                if awaited[-1] > first:
                    waiting[number].add(len(links))
                    followers.setdefault(source, []).append((number, len(links)))
                    links.append((self._times_of(source), awaited - first, bound.delay))

        direction = 1
        while waiting:
            sweep = sorted(direction * number for number in waiting)
            while sweep:
                number = direction * heappop(sweep)
                if self._push(own[number], steps[number], [links[n] for n in waiting.pop(number)]):
                    for other, link in followers[number]:
                        if other not in waiting and direction * other > direction * number:
                            heappush(sweep, direction * other)
                        waiting.setdefault(other, set()).add(link)
            direction = -direction
        return {n: times[: times.searchsorted(end)] for n, times in own.items() if times[0] < end}

    def _push(
        self, times: Integers, steps: Integers, links: list[tuple[Integers, Integers, int]]
    ) -> bool:
        """Makes the times as late as these bounds ask, and tells whether that moved any."""
        first = len(times)
        for source, awaited, delay in links:
            limit = source.take(awaited, mode="clip")
            if delay:
                limit += delay
                limit[limit.searchsorted(self._end) :] = self._end
            broken = limit > times
            if broken[at := int(broken.argmax())]:
                first = min(first, at)
                np.maximum(times[at:], limit[at:], out=times[at:])
        if first == len(times):
            return False
        times, steps = times[first:], steps[first:]
        times -= steps
        np.maximum.accumulate(times, out=times)
        times += steps
        times[times.searchsorted(self._end) :] = self._end
        return True

    def _busy(self, unfinished: list[Track]) -> list[Track]:
        """The tracks that may have events in the window. Finds where each one's surely stop."""
        state, stops = self._state, self._stops
        for track in unfinished:
            done, start = state.done[track.number], max(state.due[track.number], state.cycle)
            reachable = track.steps.count_one(track.steps[done] + self._end - start - 1)
            stops[track.number] = max(done, reachable)
        for track in (*unfinished, *reversed(unfinished)):
            for bound in self._graph.entering[track.number]:
                stop, source_stop = stops[track.number], stops[bound.source.number]
                if stop > state.done[track.number] and bound.awaited[stop - 1] >= source_stop:
                    free = bound.awaited.count_one(source_stop - 1)
                    stops[track.number] = max(state.done[track.number], free)
        return [track for track in unfinished if stops[track.number] > state.done[track.number]]

    def _times_of(self, number: int) -> Integers:
        """A track's times: one for all older events, the recent, the open, one for all later."""
        if number not in self._known:
            rest = np.full(self._stops[number] - self._state.done[number] + 1, self._end)
            self._known[number] = np.concatenate([[_LONG_AGO], self._state.recent[number], rest])
        return self._known[number]
