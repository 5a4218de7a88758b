"""The addresses that a folded `Reorder` reads, step by step."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from finnlike.core.integers import type_of
from finnlike.dataflow.loop_nest import Guard, extremes
from finnlike.dataflow.series import Series


@dataclass(frozen=True, eq=False)
class Walk:
    """A read pattern in beats, with the loops that ports unroll taken out.

    At each step the address is `bases[entry]` + sum(i[k] * strides[k]), and port p reads
    `port_offsets[p]` beyond it. The ring is free below the floor: `floors[entry]` plus the same sum
    over the first `floor_loops` loops alone.
    """

    counts: tuple[int, ...]
    strides: tuple[int, ...]
    guards: tuple[Guard, ...]
    port_offsets: NDArray[np.int64]
    guard_port_offsets: tuple[NDArray[np.int64], ...]
    bases: NDArray[np.int64]
    floors: NDArray[np.int64]
    floor_loops: int

    @property
    def floor_strides(self) -> tuple[int, ...]:
        return tuple(s if k < self.floor_loops else 0 for k, s in enumerate(self.strides))

    def jumps(self, strides: tuple[int, ...]) -> tuple[int, ...]:
        """How sum(i[k] * strides[k]) changes when a loop advances and those inside it restart."""
        return tuple(s - self.travel(strides, k + 1) for k, s in enumerate(strides))

    def travel(self, strides: tuple[int, ...], outermost: int = 0) -> int:
        """sum(i[k] * strides[k]) at the end of the loops from `outermost` inwards."""
        loops = zip(self.counts[outermost:], strides[outermost:], strict=True)
        return sum((count - 1) * stride for count, stride in loops)

    def series(self, starts: NDArray[np.int64], strides: tuple[int, ...]) -> Series:
        """sum(i[k] * strides[k]) at every step, plus the start of that step's entry."""
        counts = (len(starts), *self.counts)
        if len(starts) == 1:
            return Series.swept(self.counts, strides, starts)
        entries = Series.swept(counts, (1, *[0] * len(strides)))
        return Series.swept(counts, (0, *strides)) + Series.of(starts).take(entries)

    def signed_bits(self, strides: tuple[int, ...], starts: ArrayLike) -> int:
        """The width that holds sum(i[k] * strides[k]) plus any of these starts."""
        low, high = extremes(self.counts, strides)
        return type_of(np.array([np.min(starts) + low, np.max(starts) + high, -1])).bitwidth()
