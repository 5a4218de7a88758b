"""Read patterns over a frame, as nests of loops."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

# So many positions are listed at a time, where loops must be gone through.
_CHUNK = 1 << 16


@dataclass(frozen=True)
class Guard:
    """A coordinate that must lie in [0, extent), or else the read gives the pad value."""

    strides: tuple[int, ...]
    offset: int
    extent: int


def sweep(counts: Sequence[int], strides: Sequence[int], offset: int = 0) -> NDArray[np.int64]:
    """offset + sum(i[k] * strides[k]) at every iteration; the first loop is the outermost."""
    values = np.array([offset], dtype=np.int64)
    for count, stride in zip(counts, strides, strict=True):
        values = (values[:, None] + np.arange(count, dtype=np.int64) * stride).ravel()
    return values


@dataclass(frozen=True, eq=False)
class LoopNest:
    """The order in which a frame is read, as loops with `counts` and `strides`.

    Each iteration reads position offset + sum(i[k] * strides[k]), unless a guard fails.

    What no strides describe goes in `table`: one more, outermost loop, whose entries add to the
    position. An entry of -1 pads.
    """

    counts: tuple[int, ...]
    strides: tuple[int, ...]
    offset: int = 0
    guards: tuple[Guard, ...] = ()
    table: NDArray[np.int64] | None = None

    @property
    def size(self) -> int:
        return math.prod(self.counts) * (1 if self.table is None else len(self.table))

    def positions(self, start: int = 0, stop: int | None = None) -> NDArray[np.int64]:
        """The position that each of these iterations reads, and -1 where it pads."""
        stop = self.size if stop is None else stop
        # The inner loops are swept whole, for each turn of the outer ones that is touched.
        cut = len(self.counts)
        while cut and math.prod(self.counts[cut - 1 :]) <= stop - start:
            cut -= 1
        inner = math.prod(self.counts[cut:])
        entries = 1 if self.table is None else len(self.table)
        turns = np.arange(start // inner, -(-stop // inner))
        entry, *outer = np.unravel_index(turns, (entries, *self.counts[:cut]))

        def values(strides: Sequence[int], offset: int) -> NDArray[np.int64]:
            firsts = sum((i * s for i, s in zip(outer, strides, strict=False)), 0 * turns + offset)
            return firsts[:, None] + sweep(self.counts[cut:], strides[cut:])

        positions = values(self.strides, self.offset)
        if self.table is not None:
            positions += self.table[entry, None]
            positions[self.table[entry] < 0] = -1
        for guard in self.guards:
            coordinate = values(guard.strides, guard.offset)
            positions[(coordinate < 0) | (coordinate >= guard.extent)] = -1
        return positions.ravel()[start % inner :][: stop - start]

    def repeats(self, iterations: int, rise: int) -> bool:
        """Whether each block of so many iterations reads as the one before, `rise` further on."""
        turns, rest = divmod(iterations, math.prod(self.counts[1:]))
        is_even = self.table is None and not any(guard.strides[0] for guard in self.guards)
        if is_even and not rest and turns * self.strides[0] == rise:
            return True
        first, blocks = self.positions(0, iterations), self.size // iterations
        at_once = max(1, _CHUNK // iterations)
        chunks = (range(n, min(n + at_once, blocks)) for n in range(0, blocks, at_once))
        for chunk in (range(blocks - 1, blocks), *chunks):
            found = self.positions(chunk.start * iterations, chunk.stop * iterations)
            expected = np.where(first < 0, -1, first + rise * np.array(chunk)[:, None])
            if not np.array_equal(found, expected.ravel()):
                return False
        return True

    def simplified(self) -> "LoopNest":
        """The same pattern without guards that always hold, and with as few loops as possible."""
        guards = [guard for guard in self.guards if self._can_fail(guard)]
        loops: list[tuple[int, tuple[int, ...]]] = []
        for k, count in enumerate(self.counts):
            if count == 1:
                continue
            steps = (self.strides[k], *(guard.strides[k] for guard in guards))
            if loops and loops[-1][1] == tuple(count * step for step in steps):
                count *= loops.pop()[0]
            loops.append((count, steps))
        loops = loops or [(1, (1, *[0] * len(guards)))]
        strides = list(zip(*(steps for _, steps in loops), strict=True))
        kept = (Guard(s, g.offset, g.extent) for s, g in zip(strides[1:], guards, strict=True))
        counts = tuple(count for count, _ in loops)
        return LoopNest(counts, strides[0], self.offset, tuple(kept), self.table)

    def _can_fail(self, guard: Guard) -> bool:
        low, high = extremes(self.counts, guard.strides)
        return guard.offset + low < 0 or guard.offset + high >= guard.extent


def extremes(counts: Sequence[int], strides: Sequence[int]) -> tuple[int, int]:
    """The least and the greatest value of `sweep(counts, strides)`."""
    travel = [(count - 1) * stride for count, stride in zip(counts, strides, strict=True)]
    return sum(min(t, 0) for t in travel), sum(max(t, 0) for t in travel)
