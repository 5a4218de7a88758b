"""A tensor of positions in a stream, held as nested loops and not element by element.

The elements, in row-major order, are the turns of some *loops*. Each loop has a line of offsets,
and a position is the sum of one from each line. An image thus takes an entry for each row, column
and channel. Reshapes, transposes, slices, padding and upsampling keep that form. Whatever does not
keep it is done by NumPy on all elements, and gives one long line.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property, reduce
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index
from numpy.lib.mixins import NDArrayOperatorsMixin
from numpy.typing import ArrayLike, NDArray

from finnlike.core.integers import divisors

Shape = tuple[int, ...]
Positions = NDArray[np.int64]

# In a line, this pads: any sum with it is negative.
_PAD = -(1 << 52)
# An axis that counts further is held as two loops.
_LONG = 1 << 20


class Index(NDArrayOperatorsMixin):
    """Stands in for an array of positions, in which -1 pads. It is immutable."""

    def __init__(self, shape: Sequence[int], loops: Iterable[Positions], start: int = 0) -> None:
        """`loops` are lines of offsets from `start`, outermost first. A negative one pads."""
        self.shape: Shape = tuple(map(int, shape))
        self._loops: list[Positions] = []  # the least offset of each is 0
        for line in loops:
            real = line >= 0
            least = int(line[real].min()) if real.any() else _PAD
            start = max(start + least, _PAD) if start >= 0 else _PAD
            if len(line) != 1:
                self._loops.append(np.where(real, line - least, _PAD))
        self._start = start

    @staticmethod
    def of(positions: "Index | ArrayLike") -> "Index":
        if isinstance(positions, Index):
            return positions
        array = np.asarray(positions, np.int64)
        return Index(array.shape, [array.ravel()])

    @staticmethod
    def counting(shape: Sequence[int]) -> "Index":
        """0, 1, 2 and so on, in row-major order."""
        counts = [count for size in shape for count in _shorter(int(size))]
        pitches = (math.prod(counts[number + 1 :]) for number in range(len(counts)))
        return Index(shape, (np.arange(n) * x for n, x in zip(counts, pitches, strict=True)))

    # What is asked of it

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def __len__(self) -> int:
        return self.shape[0]

    @cached_property
    def pads(self) -> bool:
        return self._start < 0 or any(line.min() < 0 for line in self._loops)

    @property
    def least(self) -> int:
        """The least position that is not padding. Like `most`, it is -1 if there is none."""
        return max(self._start, -1)

    @property
    def most(self) -> int:
        return -1 if self._start < 0 else self._start + sum(int(x.max()) for x in self._loops)

    @property
    def is_counting(self) -> bool:
        return self._start == 0 and _counts(self._loops)

    @property
    def is_permutation(self) -> bool:
        """Whether it has each position below its size once."""
        if self.pads or self.least or self.most != self.size - 1:
            return False
        return self._by_pitch is not None or bool(np.bincount(np.ravel(self.array())).max() == 1)

    def equals(self, other: "Index") -> bool:
        if self is other:
            return True
        if (self.shape, self.least, self.most) != (other.shape, other.least, other.most):
            return False
        alike = other._cut_into([len(line) for line in self._loops])
        if alike is None or self._start < 0:
            return np.array_equal(self.array(), other.array())
        return all(map(np.array_equal, self._loops, map(_summed, alike)))

    def lines(self) -> list[Positions] | None:
        """What each axis adds to the least position, with -1 to pad; None if the axes interact."""
        if self._axes is None:
            return None
        return [np.maximum(_summed(loops), -1) for loops in self._axes]

    def travels(self) -> list[int]:
        """For each axis, the farthest apart that two positions along it lie."""
        if self._start < 0:
            return [0] * self.ndim
        if self._axes is not None:
            return [sum(int(line.max()) for line in loops) for loops in self._axes]
        real = np.ma.masked_less(self.array(), 0) if self.pads else self.array()
        return [int(np.max(real.max(axis) - real.min(axis))) for axis in range(self.ndim)]

    def array(self) -> Positions:
        """All positions. For a whole frame, that is what this class is there to avoid."""
        return np.maximum(_summed(self._loops, self._start), -1).reshape(self.shape)

    def compact(self, period: int = 0) -> Positions:
        """The positions, or those modulo a period, with size 1 along axes that add nothing."""
        if self._axes is None:
            return _modulo(self.array(), period)
        axes = [[_modulo(line, period) for line in loops] for loops in self._axes]
        kept = [loops if any(map(np.any, loops)) else [] for loops in axes]
        shape = [math.prod(map(len, loops)) for loops in kept]
        return _modulo(Index(shape, _chained(kept), self._start).array(), period)

    def residues(self, period: int, shape: Shape) -> Positions:
        """The positions modulo `period`, gathered along the axes where `shape` is 1.

        The result has that shape, and a last axis that lists what was gathered.
        """
        kept = [axis for axis, size in enumerate(shape) if size > 1]
        turned = self.transpose([*kept, *(axis for axis in range(self.ndim) if axis not in kept)])
        parts = turned._cut_into([math.prod(shape), self.size // math.prod(shape)])
        if parts is None:
            return _modulo(turned.array(), period).reshape(*shape, -1)
        others = np.zeros(1, np.int64)
        for line in parts[1]:
            others = np.unique(
                _modulo(_summed([others, np.unique(_modulo(line, period))], 0), period)
            )
        sums = _summed([*parts[0], others], turned._start)
        return _modulo(sums, period).reshape(*shape, -1)

    def cycle(self, period: int = 0) -> "Index":
        """A start of the positions, or of those modulo a period, that all the rest repeats."""
        loops = [_modulo(line, period) for line in self._loops]
        while loops and not loops[0].any():
            loops.pop(0)
        return Index([math.prod(map(len, loops))], loops, self._start)

    # What moves its elements

    def reshape(self, *shape: Any) -> "Index":
        return self._with(_phantom(self.shape).reshape(*shape).shape, self._loops)

    def ravel(self) -> "Index":
        return self.reshape(-1)

    def transpose(self, *axes: Any) -> "Index":
        order = np.ravel(axes).tolist() if axes and axes[0] is not None else range(self.ndim)[::-1]
        shape = [self.shape[axis] for axis in order]
        if self._axes is None:
            return Index.of(self.array().transpose(order))
        return self._with(shape, _chained(self._axes[axis] for axis in order))

    def swapaxes(self, first: int, second: int) -> "Index":
        order = list(range(self.ndim))
        order[first], order[second] = order[second], order[first]
        return self.transpose(order)

    def take(self, indices: ArrayLike, axis: int) -> "Index":
        return self._picked(np.arange(self.shape[axis])[np.asarray(indices, np.intp)], axis)

    def padded(self, coordinates: Sequence[Positions]) -> "Index":
        """The elements at these coordinates along each axis, of which -1 pads."""
        return reduce(lambda x, axis: x._picked(coordinates[axis], axis), range(self.ndim), self)

    def __getitem__(self, key: Any) -> "Index":
        keys = list(key) if isinstance(key, tuple) else [key]
        basic = [each is None or each is ... or isinstance(each, slice) for each in keys]
        if basic.count(False) > 1 or any(np.asarray(each).dtype == bool for each in keys):
            return Index.of(self.array()[key])
        skipped = self.ndim - sum(each is not None and each is not ... for each in keys)
        result, axis = self, 0
        for each in keys:
            before = result.ndim
            if each is None:
                result = result.reshape(*result.shape[:axis], 1, *result.shape[axis:])
            elif each is not ...:
                result = result._picked(np.arange(result.shape[axis])[each], axis)
            axis += skipped if each is ... else result.ndim - before + (each is not None)
        return result

    def broadcast_to(self, shape: Sequence[int]) -> "Index":
        result = self.reshape((1,) * (len(shape) - self.ndim) + self.shape)
        for axis, size in enumerate(_phantom(self.shape, shape).shape):
            if result.shape[axis] != size:
                result = result._picked(np.zeros(size, np.int64), axis)
        return result

    def sorted_as(self, lead: "Index") -> "Index":
        """Its elements in the order of the positions of `lead`, a permutation of the same shape."""
        if lead._by_pitch is None:
            return Index.of(self.array().ravel()[np.argsort(lead.array(), axis=None)])
        lines = [lead._loops[number] for number in lead._by_pitch]
        turned = self.reshape([len(line) for line in lead._loops]).transpose(lead._by_pitch)
        return turned.padded([np.argsort(line) for line in lines])

    def spread(self, chunk: int, pitch: int, first: int) -> "Index":
        """Where the positions go, if each `chunk` of them starts `pitch` after the one before."""
        within = self._start % chunk + sum(int((line % chunk).max()) for line in self._loops)
        if self.most < chunk:
            return Index(self.shape, self._loops, self._start + first)
        loops, start = (self._loops, self._start) if within < chunk else ([self.array().ravel()], 0)
        lines = (line // chunk * pitch + line % chunk for line in loops)
        return Index(self.shape, lines, start // chunk * pitch + start % chunk + first)

    @staticmethod
    def concatenate(parts: Sequence["Index"], axis: int) -> "Index":
        axis = normalize_axis_index(axis, parts[0].ndim)
        shape = list(parts[0].shape)
        shape[axis] = sum(part.shape[axis] for part in parts)
        starts = np.cumsum([0, *(part.size for part in parts[:-1])]).tolist()
        in_turn = math.prod(shape[:axis]) == 1 and starts == [part._start for part in parts]
        if in_turn and all(_counts(part._loops) for part in parts):
            return Index.counting(shape)
        axes = [part._axes for part in parts if part._axes is not None]
        real = [each for part, each in zip(parts, axes, strict=False) if part._start >= 0] or axes
        others = [other for other in range(parts[0].ndim) if other != axis]
        if len(axes) < len(parts) or not all(
            np.array_equal(_summed(each[other]), _summed(real[0][other]))
            for each in real
            for other in others
        ):
            return Index.of(np.concatenate([part.array() for part in parts], axis))
        pairs = zip(parts, axes, strict=True)
        line = np.concatenate([_summed(each[axis], part._start) for part, each in pairs])
        return Index(shape, _chained([line] if a == axis else x for a, x in enumerate(real[0])))

    # As an array

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        return np.asarray(self.array(), dtype)

    def __array_ufunc__(self, function: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        return getattr(function, method)(*map(_listed, inputs), **options)

    def __array_function__(self, function: Any, types: Any, inputs: Any, options: Any) -> Any:
        if function in _MOVES and not isinstance(inputs[0], np.ndarray):
            return _MOVES[function](*inputs, **options)
        return function(*map(_listed, inputs), **{k: _listed(v) for k, v in options.items()})

    def _with(self, shape: Sequence[int], loops: Iterable[Positions]) -> "Index":
        """An index with the same start and these loops, whose least offsets are 0 already."""
        result = Index(shape, (), self._start)
        result._loops = list(loops)
        return result

    def _picked(self, coordinates: Positions, axis: int) -> "Index":
        axis, flat = normalize_axis_index(axis, self.ndim), np.ravel(coordinates)
        shape = (*self.shape[:axis], *np.shape(coordinates), *self.shape[axis + 1 :])
        if len(flat) == self.shape[axis] and _counts([flat]):
            return self.reshape(shape)
        if self._axes is None:
            picked = self.array().take(flat, axis)
            np.moveaxis(picked, axis, 0)[flat < 0] = -1
            return Index.of(picked.reshape(shape))
        line = np.where(flat < 0, _PAD, _summed(self._axes[axis])[flat])
        axes = ([line] if a == axis else loops for a, loops in enumerate(self._axes))
        return Index(shape, _chained(axes), self._start)

    @cached_property
    def _axes(self) -> list[list[Positions]] | None:
        return self._cut_into(self.shape)

    def _cut_into(self, sizes: Sequence[int]) -> list[list[Positions]] | None:
        """The loops of each axis, if the axes had these sizes. None if they would interact."""
        if not self.size:
            return None
        pending, axes = self._loops[::-1], []
        for size in sizes:
            loops: list[Positions] = []
            while size > 1:
                line = pending.pop()
                while size % len(line) and len(line) % size:
                    line = _summed([line, pending.pop()])
                if len(line) > size:
                    if (halves := _split(line, size)) is None:
                        return None
                    line = halves[0]
                    pending.append(halves[1])
                loops.append(line)
                size //= len(line)
            axes.append(loops)
        return axes

    @cached_property
    def _by_pitch(self) -> list[int] | None:
        """An order of the loops in which, with each line sorted, they count."""
        order = sorted(range(len(self._loops)), key=lambda number: -self._loops[number].max())
        return order if _counts([np.sort(self._loops[number]) for number in order]) else None


def _shorter(size: int) -> tuple[int, ...]:
    """Counts for the loops of an axis, which may be a flattened frame."""
    if size <= _LONG:
        return (size,)
    factors = divisors(size)
    return factors[len(factors) // 2], size // factors[len(factors) // 2]


def _summed(loops: Iterable[Positions], start: int = 0) -> Positions:
    sums = np.array([start], np.int64)
    for line in loops:
        sums = (sums[:, None] + np.where(line < 0, _PAD, line)).ravel()
    sums[sums < 0] = _PAD
    return sums


def _split(line: Positions, outer: int) -> tuple[Positions, Positions] | None:
    """Two loops that give this one, if there are any."""
    grid = np.where(line < 0, _PAD, line).reshape(outer, -1)
    row, column = np.unravel_index(np.argmax(grid == 0), grid.shape)
    halves = grid[:, column], grid[row]
    fits = np.array_equal(np.maximum(_summed(halves), -1), np.maximum(line, -1))
    return halves if fits else None


def _counts(loops: Sequence[Positions]) -> bool:
    pitches = (math.prod(map(len, loops[number + 1 :])) for number in range(len(loops)))
    pairs = zip(loops, pitches, strict=True)
    return all(np.array_equal(line, np.arange(len(line)) * pitch) for line, pitch in pairs)


def _modulo(positions: Positions, period: int) -> Positions:
    return np.where(positions < 0, -1, positions % period if period else positions)


def _chained(axes: Iterable[list[Positions]]) -> list[Positions]:
    return [line for loops in axes for line in loops]


def _phantom(shape: Sequence[int], wider: Sequence[int] | None = None) -> NDArray[np.bool_]:
    """An array that takes no memory, for NumPy to work out shapes on."""
    phantom = np.broadcast_to(np.False_, shape)
    return phantom if wider is None else np.broadcast_to(phantom, wider)


def _listed(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return type(value)(map(_listed, value))
    return value.array() if isinstance(value, Index) else value


def _moveaxis(index: Index, source: Any, destination: Any) -> Index:
    # An array without elements, whose sizes tell its axes.
    return index.transpose(np.moveaxis(np.empty(range(index.ndim)), source, destination).shape)


_MOVES: dict[Any, Callable[..., Index]] = {
    np.atleast_2d: lambda x: x.reshape((1,) * (2 - x.ndim) + x.shape),
    np.broadcast_to: lambda x, shape: x.broadcast_to(shape),
    np.expand_dims: lambda x, axis: x.reshape(np.expand_dims(_phantom(x.shape), axis).shape),
    np.flip: lambda x, axis: x.take(np.arange(x.shape[axis])[::-1], axis),
    np.moveaxis: _moveaxis,
    np.take: lambda x, indices, axis: x.take(indices, axis),
}
