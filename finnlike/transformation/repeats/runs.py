"""Finds the runs of blocks that have one skeleton, and of which each feeds the next."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator
from functools import cached_property
from itertools import pairwise

import numpy as np

from finnlike.transformation.repeats.flow import Flow, shape_of

# The streams between the blocks, from the input of the first to the output of the last.
Run = tuple[str, ...]
# The places at which a branch leaves the longest path, and comes back to it.
_Bypass = tuple[int, int]

# A block is at most this many stretches from one cut to the next.
_LONGEST_BLOCK = 32


def find_runs(flow: Flow) -> list[Run]:
    """The runs of a design. Of two that would overlap, the one that saves more layers."""
    if not flow.layers:
        return []
    trunk, runs = _Trunk(flow), {}
    for cuts in trunk.cut_lists():
        shapes = np.array([trunk.shape_between(*ends) for ends in pairwise(cuts)])
        for first, stop, period in _repeats(shapes):
            blocks, spare = divmod(stop - first, period)
            choices = (cuts[first + n :: period][: blocks + 1] for n in range(spare + 1))
            run = min(choices, key=lambda each: trunk.bits(each[1]))
            runs[tuple(run)] = (run[-1] - run[0]) * (blocks - 1) / blocks
    taken: list[tuple[int, ...]] = []
    for each in sorted(runs, key=lambda run: -runs[run]):
        if all(each[-1] <= other[0] or other[-1] <= each[0] for other in taken):
            taken.append(each)
    return [tuple(trunk.streams[place] for place in each) for each in sorted(taken)]


def _repeats(shapes: np.ndarray) -> Iterator[tuple[int, int, int]]:
    """Start, stop and period of each longest stretch that has its period at least twice."""
    for period in range(1, min(len(shapes) // 2, _LONGEST_BLOCK) + 1):
        repeated = np.concatenate([[False], shapes[period:] == shapes[:-period], [False]])
        for first, stop in np.flatnonzero(np.diff(repeated)).reshape(-1, 2).tolist():
            if stop - first >= period:
                yield first, stop + period, period


class _Trunk:
    """The longest path through a design. A *cut* is a place on it where a block may end."""

    def __init__(self, flow: Flow) -> None:
        self._flow = flow
        lengths: Counter[str] = Counter()
        for layer in flow.layers:
            length = max(lengths[name] for name in layer.inputs) + 1
            lengths.update(dict.fromkeys(layer.outputs, length))
        path = [max(flow.outputs, key=lengths.__getitem__)]
        while path[-1] in flow.writers:
            path.append(max(flow.writers[path[-1]].inputs, key=lengths.__getitem__))
        self.streams = path[::-1]
        self._places = {name: place for place, name in enumerate(self.streams)}
        self._numbers: dict[Hashable, int] = {}
        self._shapes: dict[tuple[int, int], int] = {}

    def bits(self, place: int) -> int:
        port = self._flow.ports[self.streams[place]]
        return port.elements * port.datatype.bitwidth()

    @cached_property
    def _bypasses(self) -> list[frozenset[_Bypass]]:
        """For each place, the branches that lead past it."""
        sources: dict[str, set[int]] = {name: {place} for name, place in self._places.items()}
        leaving: dict[int, set[_Bypass]] = defaultdict(set)
        for layer in self._flow.layers:
            read = set[int]().union(*(sources.get(name, ()) for name in layer.inputs))
            for name in layer.outputs:
                if name not in self._places:
                    sources[name] = read
                    continue
                for source in read:
                    leaving[source].add((source, self._places[name]))
        bypasses, live = [], frozenset[_Bypass]()
        for place in range(len(self.streams)):
            bypasses.append(live := frozenset(each for each in live if each[1] > place))
            live |= leaving[place]
        return bypasses

    def cut_lists(self) -> Iterator[list[int]]:
        """Lists of the cuts that may separate a run's blocks, one for each set of bypasses.

        A long skip or a mask may lead past a whole run.
        """
        bypasses = self._bypasses
        for live in dict.fromkeys(bypasses):
            starts, ends = zip(*(live or [(0, len(bypasses))]), strict=True)
            # The last block that reads a mask goes on behind that.
            places = range(max(starts), min(2 * max(ends) - max(starts), len(bypasses)))
            cuts = [place for place in places if bypasses[place] <= live]
            cuts = [a for a, b in pairwise(cuts) if not self._is_function(a, b)] + cuts[-1:]
            if len(cuts) > 2:
                yield cuts

    def _is_function(self, first: int, last: int) -> bool:
        return self._flow.trail(self.streams[last], self.streams[first])[0] == self.streams[first]

    def shape_between(self, first: int, last: int) -> int:
        """A number that is the same for stretches with the same skeleton."""
        if (first, last) not in self._shapes:
            self._shapes[first, last] = self._shape(first, last)
        return self._shapes[first, last]

    def _shape(self, first: int, last: int) -> int:
        flow, shapes = self._flow, dict[str, Hashable]({self.streams[first]: None})
        earlier = (self.streams[start] for start, _ in self._bypasses[first])
        for layer in flow.between([*earlier, *shapes], [self.streams[last]]):
            for name in layer.outputs:
                if (argument := flow.argument.get(name)) is not None:
                    shapes[name] = shapes.get(argument, argument)
                else:
                    key = shape_of(layer), *(shapes.get(x, x) for x in layer.inputs)
                    shapes[name] = self._numbers.setdefault(key, len(self._numbers))
        return self._numbers.setdefault(shapes[self.streams[last]], len(self._numbers))
