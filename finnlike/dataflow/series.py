"""Long sequences of integers that mostly repeat, such as the cycles of a frame's events.

A series is cut into blocks of one length. Each block is a *base* plus a *pattern*, and blocks share
their patterns. An operation works out which blocks must give the same pattern, and computes one of
each. Its result is exact however the blocks fall. Where they fall in step with the rows of an
image, time and memory follow the number of rows that differ, and not the frame.
"""

import math
from collections.abc import Callable, Sequence
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from finnlike.core.integers import divisors
from finnlike.dataflow._series_blocks import (
    Blocks,
    Likeness,
    Span,
    counted,
    gather_blocks,
    joined,
    keys_of,
    wrapped,
)
from finnlike.dataflow._series_blocks import Integers as Integers
from finnlike.dataflow.loop_nest import sweep

# Up to this length, a series is one block.
_SHORT = 1 << 16
# All series of a design are one block each, if together they are at most so many times that long.
_FEW_SHORT = 32
# Series of up to `_SHORT` over this are cached, so that equal layers share the same objects.
_SHARED_PART = 16
# A block has about this many times the square root of the length.
_BLOCK_SCALE = 4
# What it takes to look at a block, in elements.
_BLOCK_COST = 50

_ZERO = np.zeros(1, np.int64)


def block_for(size: int, row: int, longest: int = 0) -> int:
    """The block length for a series of `size` entries that repeats after `row` of them.

    `longest` is the size of the longest series that it will meet. Beside a far longer one, even a
    short series is cut into rows, or else no two blocks of that one would be alike.
    """
    longest = max(size, longest)
    if longest <= _SHORT or size <= min(row, _SHORT):
        return size
    if row > (wanted := _BLOCK_SCALE * math.isqrt(size)):
        return min(size, _part_of(row, max(wanted, _SHORT // 16)))
    rows = size * _BLOCK_SCALE // (row * math.isqrt(longest))
    return min(size, row << max(0, rows.bit_length() - 1))  # A power of two of rows.


def are_few(entries: int) -> bool:
    """Whether series with so many entries in all are faster to handle whole than in blocks."""
    return entries <= _SHORT * _FEW_SHORT


@lru_cache(maxsize=1024)
def _part_of(row: int, wanted: int) -> int:
    """A block length near `wanted`, which divides `row` if a divisor is near enough."""
    if row <= wanted:
        return row
    nearest = min(divisors(row), key=lambda part: abs(math.log(part / wanted)))
    return nearest if wanted // 16 <= nearest <= 16 * wanted else 1 << wanted.bit_length()


class Series:
    """An immutable sequence of integers, stored as blocks that share their patterns.

    Where a method takes a `period`, the series repeats forever in both directions, that much higher
    each time.
    """

    def __init__(self, size: int, block: int, blocks: Blocks) -> None:
        self.size, self.block, self._blocks = size, block, blocks
        self._is_whole = block == size

    @staticmethod
    def of(values: "Series | ArrayLike") -> "Series":
        if isinstance(values, Series):
            return values
        return _Whole(np.asarray(values, np.int64))

    @staticmethod
    def swept(counts: Sequence[int], strides: Sequence[int], run: ArrayLike = 0) -> "Series":
        """The values `run + sum(i[k] * strides[k])` of nested loops, the first one outermost."""
        loops = [(int(n), int(s)) for n, s in zip(counts, strides, strict=True) if n != 1]
        if isinstance(run, int) and math.prod(counts) <= _SHORT // _SHARED_PART:
            return _shared(tuple(loops), run)
        return _Swept(loops, np.array(run, np.int64, ndmin=1))

    @staticmethod
    def counting(size: int, block: int = 0) -> "Series":
        """0, 1, 2 and so on."""
        if block in (0, size) and size <= _SHORT // _SHARED_PART:
            return _shared(((size, 1),), 0)
        return _Swept([(size, 1)], _ZERO, block)

    def __len__(self) -> int:
        return self.size

    def __getitem__(self, position: int) -> int:
        if not -self.size <= position < self.size:
            raise IndexError(position)
        (number, within), blocks = divmod(position % self.size, self.block), self._blocks
        return int(blocks.patterns[blocks.kinds[number]][within] + blocks.bases[number])

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Integers:
        return np.array(self.between(0, self.size), dtype, copy=copy or None)

    def tolist(self) -> list[int]:
        values: list[int] = self.between(0, self.size).tolist()
        return values

    def between(self, start: int, stop: int) -> Integers:
        """The entries from `start` to `stop`, at least one. The array must not be changed."""
        first, last = start // self.block, (stop - 1) // self.block
        parts = [self._part(number) for number in range(first, last + 1)]
        whole = parts[0] if first == last else np.concatenate(parts)
        return whole[start - first * self.block : stop - first * self.block]

    @property
    def stored(self) -> int:
        """About what an operation on it costs, in elements."""
        if self._is_whole:
            return self.size
        return len(self._blocks.patterns) * self.block + _BLOCK_COST * len(self._blocks.kinds)

    def min(self) -> int:
        lows = self._part(0) if self._is_whole else self._blocks.lows
        return lows.item(lows.argmin())  # Three times as fast as `min`, on a short array.

    def max(self) -> int:
        highs = self._part(0) if self._is_whole else self._blocks.highs
        return highs.item(highs.argmax())

    def equals(self, other: "Series") -> bool:
        if self.size != other.size or self[0] != other[0] or self[-1] != other[-1]:
            return False
        return (errors := self - other).min() == errors.max()

    def in_blocks(self, block: int) -> "Series":
        return self if block == self.block else self._gathered(Series.counting(self.size, block), 0)

    def __add__(self, other: "Series | int") -> "Series":
        if isinstance(other, Series):
            return self._combined(np.add, other)
        if not other:
            return self
        if self._is_whole:
            return _Whole(self._part(0) + other)
        own = self._blocks
        return Series(self.size, self.block, Blocks(own.bases + other, own.kinds, own.patterns))

    def __sub__(self, other: "Series | int") -> "Series":
        return self._combined(np.subtract, other) if isinstance(other, Series) else self + -other

    def __floordiv__(self, divisor: int) -> "Series":
        def likeness() -> Likeness:
            anchors, rests = np.divmod(self._blocks.bases, divisor)
            return keys_of(self._blocks.kinds, rests), anchors

        return self._derived(lambda number: self._part(number) // divisor, likeness)

    def at_least(self, floor: int) -> "Series":
        return self._derived(
            lambda number: np.maximum(self._part(number), floor), lambda: self._above(floor)
        )

    def raised_to(self, other: "Series") -> "Series":
        """The elementwise maximum. If that changes nothing, the result is `self`."""
        short = other - self
        if short.max() <= 0:
            return self
        return other if short.min() >= 0 and other.block == self.block else self + short.at_least(0)

    def lowered_to(self, other: "Series") -> "Series":
        """The elementwise minimum. If that changes nothing, the result is `self`."""
        over = self - other
        if over.max() <= 0:
            return self
        return other if over.min() >= 0 and other.block == self.block else self - over.at_least(0)

    def at_most(self, ceiling: int) -> "Series":
        return self - (self - ceiling).at_least(0)

    def running_max(self, floor: int, *, backwards: bool = False) -> "Series":
        """The cumulative maximum, starting from `floor`."""
        way = slice(None, None, -1 if backwards else 1)

        def block(number: int, least: int) -> Integers:
            values: Integers = np.maximum(self._part(number), least)
            ordered = values[way]
            # Looking for a fall is many times quicker than accumulating.
            if (ordered[1:] < ordered[:-1]).any():
                np.maximum.accumulate(ordered, out=ordered)
            return values

        if self._is_whole:
            return _Whole(block(0, floor))
        floors = np.maximum.accumulate(np.append(floor, self._blocks.highs[way][:-1]))[way]
        return self._derived(lambda n: block(n, floors[n]), lambda: self._above(floors))

    def running_sum(self) -> "Series":
        own = self._blocks
        lengths = np.array([len(pattern) for pattern in own.patterns])[own.kinds]
        sums = np.array([pattern.sum() for pattern in own.patterns])[own.kinds]
        before = np.cumsum(np.append(0, (sums + lengths * own.bases)[:-1]))
        return self._derived(
            lambda number: np.cumsum(self._part(number)) + before[number],
            lambda: (keys_of(own.kinds, own.bases), before),
        )

    def take(self, index: "Series", period: int = 0) -> "Series":
        """The entries at these positions, which never fall."""
        if isinstance(index, _Swept) and index.counts_from == 0 and index.size == self.size:
            return self.in_blocks(index.block)
        return self._gathered(index, period)

    def count_up_to(self, values: "Series", period: int | None = None) -> "Series":
        """How many entries are at most each value. Neither series ever falls.

        With a period, that is counted from entry 0, and may be negative.
        """
        if self._is_whole and values._is_whole:
            return _Whole(counted(self._part(0), values._part(0), period))
        ends = values[0], values[-1]
        rounds = [(end - self[0]) // period if period else 0 for end in ends]
        span = self._span(period or 0, *rounds)
        sides = values._blocks.firsts, values._blocks.lasts
        low, high = (np.maximum(span.firsts.searchsorted(x, "right") - 1, 0) for x in sides)

        def block(number: int) -> Integers:
            pieces = span.pieces(values._part(number), span.firsts, low[number], high[number])
            return joined(
                pattern.searchsorted(run - base, "right") + start
                for run, pattern, base, start in pieces
            )

        def likeness() -> Likeness:
            offsets = values._blocks.bases - span.bases[low]
            return keys_of(values._blocks.kinds, offsets, span.names(low, high)), span.starts[low]

        return values._derived(block, likeness)

    def count_one(self, value: int) -> int:
        """How many entries are at most this value. The series never falls."""
        own = self._blocks
        number = max(0, int(own.firsts.searchsorted(value, "right")) - 1)
        within = own.patterns[own.kinds[number]].searchsorted(value - own.bases[number], "right")
        return number * self.block + int(within)

    def repeats(self, start: int, distance: int, rise: int) -> int:
        """For how many i from `start` on, `self[i + distance] == self[i] + rise` holds."""
        index = Series.counting(self.size, self.block)
        errors = self.take(index + distance) - self - rise
        stop = self.size - distance
        wrong = (errors._blocks.lows != 0) | (errors._blocks.highs != 0)
        for number in (np.flatnonzero(wrong[start // self.block :]) + start // self.block).tolist():
            found = np.flatnonzero(errors._part(number)) + number * self.block
            if (found := found[found >= start]).size:
                stop = min(stop, int(found[0]))
                break
        return max(0, stop - start)

    def _span(self, period: int, first: int, last: int) -> Span:
        return Span(self._blocks, self.size, self.block, period, first, last)

    def _part(self, number: int) -> Integers:
        blocks = self._blocks
        if self._is_whole:
            return blocks.patterns[0]
        part: Integers = blocks.patterns[blocks.kinds[number]] + blocks.bases[number]
        return part

    def _derived(
        self, block: Callable[[int], Integers], likeness: Callable[[], Likeness]
    ) -> "Series":
        """A series of the same blocks, of which `block` computes one for each likeness."""
        if self._is_whole:
            return _Whole(block(0))
        return Series(self.size, self.block, gather_blocks(block, likeness))

    def _combined(self, operation: np.ufunc, other: "Series") -> "Series":
        if self.size != other.size:
            raise ValueError(f"series of {self.size} and {other.size} entries")
        if self._is_whole and other._is_whole:
            return _Whole(operation(self._part(0), other._part(0)))
        length = other.block if isinstance(self, _Swept) else self.block
        a, b = self.in_blocks(length), other.in_blocks(length)
        return a._derived(
            lambda number: operation(a._part(number), b._part(number)),
            lambda: (
                keys_of(a._blocks.kinds * len(b._blocks.patterns) + b._blocks.kinds),
                operation(a._blocks.bases, b._blocks.bases),
            ),
        )

    def _above(self, floors: Integers | int) -> Likeness:
        """The likeness of blocks raised to floors. Floors beyond a block's range act alike."""
        own = self._blocks
        inside = np.clip(floors, own.lows, own.highs) - own.bases
        return keys_of(own.kinds, inside), own.bases + np.maximum(floors - own.highs, 0)

    def _gathered(self, index: "Series", period: int) -> "Series":
        if self._is_whole and index._is_whole:
            return _Whole(wrapped(self._part(0), index._part(0), period))
        span = self._span(period, index[0] // self.size, index[-1] // self.size)
        sides = index._blocks.firsts, index._blocks.lasts
        low, high = (span.starts.searchsorted(side, "right") - 1 for side in sides)

        def block(number: int) -> Integers:
            pieces = span.pieces(index._part(number), span.starts, low[number], high[number])
            return joined(pattern.take(run - start) + base for run, pattern, base, start in pieces)

        def likeness() -> Likeness:
            offsets = index._blocks.bases - span.starts[low]
            return keys_of(index._blocks.kinds, offsets, span.names(low, high)), span.bases[low]

        return index._derived(block, likeness)


class _Whole(Series):
    """A series of one block. Most are, and so short that any overhead on NumPy would show."""

    _is_whole = True

    def __init__(self, values: Integers) -> None:
        self._values = values
        self.size = self.block = len(values)

    def __getitem__(self, position: int) -> int:
        return self._values.item(position)

    def _part(self, number: int) -> Integers:
        return self._values

    @cached_property
    def _blocks(self) -> Blocks:  # type: ignore[override]
        return Blocks(_ZERO, _ZERO, (self._values,))


class _Swept(Series):
    """A series given by loops around a run of entries. Any blocks cost only one row to cut."""

    def __init__(self, loops: list[tuple[int, int]], run: Integers, block: int = 0) -> None:
        self._loops, self._run = loops, run
        self.size = len(run) * math.prod([count for count, _ in loops])
        self.block = block or block_for(self.size, self.size // loops[0][0] if loops else self.size)
        self._is_whole = self.block == self.size
        counts = len(run) == 1 and (not loops or (len(loops) == 1 and loops[0][1] == 1))
        # The first entry, if each of the others is one more than the one before.
        self.counts_from: int | None = run.item() if counts else None

    def __getitem__(self, position: int) -> int:
        if not -self.size <= position < self.size:
            raise IndexError(position)
        if self.counts_from is not None:
            return self.counts_from + int(position) % self.size
        return int(self._at(position % self.size))

    def in_blocks(self, block: int) -> Series:
        return self if block == self.block else _Swept(self._loops, self._run, block)

    def __add__(self, other: Series | int) -> Series:
        if isinstance(other, Series) or not other:
            return super().__add__(other)
        return _Swept(self._loops, self._run + other, self.block)

    def take(self, index: Series, period: int = 0) -> Series:
        if period == self.size and self.counts_from is not None:
            return index + self.counts_from
        return super().take(index, period)

    def count_up_to(self, values: Series, period: int | None = None) -> Series:
        if period == self.size and self.counts_from is not None:
            return values + (1 - self.counts_from)
        return super().count_up_to(values, period)

    def _at(self, positions: Any) -> Any:
        left, within = divmod(positions, len(self._run))
        values = self._run[within]
        for count, stride in self._loops[:0:-1]:
            left, within = divmod(left, count)
            values = values + within * stride
        return values + left * (self._loops[0][1] if self._loops else 0)

    @cached_property
    def _blocks(self) -> Blocks:  # type: ignore[override]
        if self._is_whole:
            return Blocks(_ZERO, _ZERO, (self._entries(),))

        def block(number: int) -> Integers:
            start = number * self.block
            values: Integers = self._at(np.arange(start, min(start + self.block, self.size)))
            return values

        def likeness() -> Likeness:
            starts = np.arange(0, self.size, self.block)
            lasts = np.minimum(starts + self.block, self.size) - 1
            # What counts is where a block starts in a turn of the outermost loop that moves in it.
            turns = np.zeros_like(starts)
            for turn in np.cumprod([len(self._run), *(n for n, _ in self._loops[:0:-1])]):
                turns[(starts // turn != lasts // turn) | (turns == 0)] = turn
            return keys_of(turns, starts % turns, lasts - starts), self._at(starts)

        return gather_blocks(block, likeness)

    def _entries(self) -> Integers:
        if self.counts_from is not None:
            return np.arange(self.counts_from, self.counts_from + self.size)
        counts, strides = [n for n, _ in self._loops], [s for _, s in self._loops]
        return (sweep(counts, strides)[:, None] + self._run).ravel()


@lru_cache(maxsize=256)
def _shared(loops: tuple[tuple[int, int], ...], first: int) -> Series:
    return _Swept(list(loops), np.array([first], np.int64))


def kept_if_short(function: Callable[..., Series]) -> Callable[..., Series]:
    """Caches a function of series by the identity of its arguments, if all are short."""
    kept = lru_cache(maxsize=256)(function)

    def call(*series: Series) -> Series:
        is_short = max([each.size for each in series]) <= _SHORT // _SHARED_PART
        return kept(*series) if is_short else function(*series)

    return call
