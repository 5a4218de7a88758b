"""What the analysis knows about each tensor of the source model.

Scales, biases and the constants of curves broadcast against the tensor, and are kept as small as
that allows.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from finnlike.core.datatype import DataType
from finnlike.core.integers import Range, divisors
from finnlike.transformation.streamline.values.expression import (
    Expression,
    Interval,
    Reals,
    X,
    rebuilt,
)
from finnlike.transformation.streamline.values.index import Index

Shape = tuple[int, ...]
Positions = NDArray[np.int64]

EXACT = np.zeros(1)  # the errors of a stream that has none


class Unmappable(Exception):
    """Why the node at hand cannot become hardware, and what to do about it."""


@dataclass(frozen=True, eq=False)
class Stream:
    """A frame of integers in the fabric.

    Where they stand in for real numbers, `errors` bound how far they are from those, for any input.
    They repeat along the stream, as the range does.
    """

    name: str
    datatype: DataType
    elements: int
    range: Range
    errors: Reals = field(default_factory=lambda: EXACT)

    def errors_per(self, channels: int) -> Reals:
        """For each c below `channels`, the largest error at positions that are c modulo that."""
        common = math.gcd(channels, self.errors.size)
        return np.tile(self.errors.reshape(-1, common).max(axis=0), channels // common)

    def errors_at(self, index: Positions) -> Reals:
        return np.where(index < 0, 0.0, self.errors[index % self.errors.size])

    def with_more_errors(self, more: ArrayLike) -> "Stream":
        more = np.ravel(more)
        if not more.any():
            return self
        period = math.lcm(more.size, self.errors.size)
        return replace(self, errors=one_period(self.errors_per(period) + np.resize(more, period)))


class _IndexField:
    """The field `View.index`, which makes an `Index` of any array that it is given."""

    def __get__(self, view: "View | None", owner: type) -> Index:
        if view is None:
            raise AttributeError("a view's index has no default")
        index: Index = vars(view)["_index"]
        return index

    def __set__(self, view: "View", positions: Index | Positions) -> None:
        vars(view)["_index"] = Index.of(positions)


@dataclass(frozen=True, eq=False)
class View:
    """A tensor of integers: for each element its position in a stream, or -1 for `pad`.

    Reshapes, transposes and slices change only this, until something needs another order.
    """

    stream: Stream
    index: _IndexField = _IndexField()
    pad: int = 0

    @staticmethod
    def of(stream: Stream, shape: Shape, order: Shape | None = None) -> "View":
        """The stream as a tensor whose axes it goes through in this order, slowest first."""
        order = order or tuple(range(len(shape)))
        index = Index.counting([shape[axis] for axis in order])
        return View(stream, index.transpose(np.argsort(order)))

    @property
    def shape(self) -> Shape:
        return self.index.shape

    @property
    def has_padding(self) -> bool:
        return self.index.pads

    @property
    def is_whole(self) -> bool:
        """Whether it has each of the stream's elements once, and nothing else."""
        return self.index.size == self.stream.elements and self.index.is_permutation

    @property
    def range(self) -> Range:
        return self.stream.range.including(self.pad) if self.has_padding else self.stream.range

    @cached_property
    def bounds(self) -> Interval:
        """The least and the greatest integer of each element."""
        reach, rank = self.stream.range, self.index.ndim
        if not (self.has_padding or np.ptp(reach.low) or np.ptp(reach.high)):
            return compact(reach.least, rank), compact(reach.most, rank)
        low, high = self._bounds_of(self.index.compact(reach.low.size))
        return compact(low, rank), compact(high, rank)

    def _bounds_of(self, channels: Positions) -> tuple[NDArray[Any], NDArray[Any]]:
        reach = self.stream.range
        return np.append(reach.low, self.pad)[channels], np.append(reach.high, self.pad)[channels]

    @cached_property
    def errors(self) -> Reals:
        """The error bound of each element, in a shape that broadcasts. Padding has none."""
        errors = self.stream.errors
        alike = not np.ptp(errors) and not (errors.any() and self.has_padding)
        own = errors[0] if alike else self.stream.errors_at(self.index.compact(errors.size))
        return compact(own, self.index.ndim)

    def as_exact(self) -> "View":
        """The same integers without their errors, for a caller that accounts for those itself."""
        if not self.stream.errors.any():
            return self
        return replace(self, stream=replace(self.stream, errors=EXACT))

    def bounds_for(self, *constants: Reals) -> Interval:
        """The bounds of elements that share their constants, taken together."""
        shape = np.broadcast_shapes((1,) * self.index.ndim, *(each.shape for each in constants))
        if self.has_padding:  # Then the bounds of each element may be as many as the frame's.
            shape = tuple(map(min, shape, self.shape))
            low, high = self._bounds_of(self.index.residues(self.stream.range.low.size, shape))
            return compact(low.min(-1), len(shape)), compact(high.max(-1), len(shape))
        alike = tuple(axis for axis, size in enumerate(shape) if size == 1)
        return self.bounds[0].min(alike, keepdims=True), self.bounds[1].max(alike, keepdims=True)

    def magnitudes(self, *constants: Reals) -> Reals:
        low, high = self.bounds_for(*constants)
        return np.maximum(-low, high)

    def same_as(self, other: "View") -> bool:
        alike = self.stream is other.stream and (self.pad == other.pad or not self.has_padding)
        return alike and self.index.equals(other.index)

    def natural_order(self) -> Shape:
        """The order of axes that is closest to the stream's."""
        travel = self.index.travels()
        return tuple(sorted(range(len(travel)), key=lambda axis: -travel[axis] or -np.inf))

    def stream_order(self) -> Shape | None:
        """The order of axes in which the tensor is the stream, if there is one."""
        order = self.natural_order()
        is_all = self.index.size == self.stream.elements
        return order if is_all and self.index.transpose(order).is_counting else None

    def moved(self, move: "Move") -> "View":
        return replace(self, index=move(self.index))


@dataclass(frozen=True, eq=False)
class Affine:
    """A tensor that is scale * integer + bias."""

    view: View
    scale: Reals
    bias: Reals

    @staticmethod
    def of(view: View, scale: ArrayLike = 1.0, bias: ArrayLike = 0.0) -> "Affine":
        rank = len(view.shape)
        return Affine(view, compact(scale, rank), compact(bias, rank))

    @property
    def expression(self) -> Expression:
        return X * self.scale + self.bias

    def __neg__(self) -> "Affine":
        return Affine(self.view, -self.scale, -self.bias)

    def bias_for(self, scale: Reals) -> Reals:
        """The bias to go with an approximation of the scale. It keeps a value of zero exact."""
        if (scale == self.scale).all():
            return self.bias
        low, high = self.view.bounds_for(self.scale, self.bias)
        ends = np.minimum(low, 0), np.maximum(high, 0)
        with np.errstate(all="ignore"):
            pivot = np.clip(np.nan_to_num(-self.bias / self.scale), *ends)
        return compact(self.bias + (self.scale - scale) * pivot, len(self.view.shape))

    def moved(self, move: "Move") -> "Affine":
        view = self.view.moved(move)
        arrays = (_moved_constant(each, self.view.shape, move) for each in (self.scale, self.bias))
        return Affine.of(view, *arrays)


@dataclass(frozen=True, eq=False)
class Curve:
    """A tensor whose elements are each a function of one integer, other than a line."""

    view: View
    expression: Expression

    def moved(self, move: "Move") -> "Curve":
        view = self.view.moved(move)
        shape = self.view.shape
        return Curve(view, rebuilt(self.expression, lambda c: _moved_constant(c, shape, move)))


@dataclass(frozen=True, eq=False)
class Masked:
    """A tensor in which constants, its `fills`, take the place of the elements that are `hidden`.

    Both tables have a first axis of cases: one for each integer that the `switch` can have, from
    its least on, or just one for all. Fills are zero where nothing is hidden.
    """

    shown: "Live"
    switch: View | None
    hidden: Reals
    fills: Reals

    @staticmethod
    def of(shown: "Live", switch: View | None, hidden: ArrayLike, fills: ArrayLike) -> "Masked":
        rank = len(shown.view.shape) + 1
        tables = compact(hidden, rank), compact(np.where(hidden, fills, 0), rank)
        switch = switch if len(tables[0]) > 1 or len(tables[1]) > 1 else None
        return Masked(shown, switch, *np.broadcast_arrays(*tables))

    @property
    def used_fills(self) -> Reals:
        return np.extract(self.hidden, self.fills)

    def __neg__(self) -> "Masked":
        x = self.shown
        shown = -x if isinstance(x, Affine) else Curve(x.view, -x.expression)
        return replace(self, shown=shown, fills=-self.fills)

    def moved(self, move: "Move") -> "Masked":
        shown = self.shown.moved(move)

        def moved(table: Reals) -> Reals:
            cases = (_moved_constant(case, self.shown.view.shape, move) for case in table)
            rank = len(shown.view.shape)
            return np.stack(np.broadcast_arrays(*(compact(case, rank) for case in cases)))

        switch = self.switch and self.switch.moved(move)
        tables = moved(self.hidden), moved(self.fills)
        if switch and self.switch:  # Without its padding, it may have fewer cases.
            first = switch.range.least - self.switch.range.least
            cases = slice(first, first + switch.range.most - switch.range.least + 1)
            tables = tables[0][cases], tables[1][cases]
        return Masked.of(shown, switch, *tables)


@dataclass(frozen=True, eq=False)
class Fixed:
    """A constant. `quantized` tells that it comes from a quantizer."""

    values: NDArray[Any]
    quantized: bool = False
    declared: "Declared | None" = None  # only of weights that the host may rewrite


@dataclass(frozen=True, eq=False)
class Declared:
    """The type of a constant's integers, and their unit: one, or one for each channel."""

    datatype: DataType
    scale: Reals


@dataclass(frozen=True)
class BeforeFabric:
    """A value that the host computes from an input, before any quantizer."""

    input: str

    @property
    def refusal(self) -> str:
        return (
            f"the model is not quantized: input {self.input!r} reaches this node as floats. "
            "If it arrives as integers or fixed point, state its type, as in "
            "--input-datatype UINT8; else run `finnlike quantize` on the float model, "
            "or export it with an input quantizer"
        )


@dataclass(frozen=True)
class AfterFabric:
    """A value that the host computes from the fabric's results. No layer can follow it."""

    refusal: str


Live = Affine | Curve
_Live = TypeVar("_Live", Affine, Live)
Value = Affine | Curve | Masked | Fixed | BeforeFabric | AfterFabric

# Rearranges the elements of an array, or of an `Index`, that has a tensor's full shape.
Move = Callable[[Any], Any]


def compact(values: ArrayLike, rank: int) -> Reals:
    """The values with `rank` axes, of size 1 wherever they do not vary."""
    array = np.asarray(values, np.float64)
    array = array.reshape((1,) * (rank - array.ndim) + array.shape)
    for axis in range(array.ndim):
        first = array.take([0], axis)
        if array.shape[axis] > 1 and (array == first).all():
            array = first
    return array


def broadcast(value: _Live, shape: Shape) -> _Live:
    if value.view.shape == shape:
        return value
    view = replace(value.view, index=value.view.index.broadcast_to(shape))
    if isinstance(value, Affine):
        return Affine.of(view, value.scale, value.bias)
    return Curve(view, value.expression)


def one_period(values: NDArray[Any]) -> NDArray[Any]:
    """The shortest start of a sequence that, repeated, gives all of it."""
    return next(
        values[:period]
        for period in divisors(len(values))
        if (values[period : 2 * period] == values[:period][: len(values) - period]).all()
        and (values.reshape(-1, *values[:period].shape) == values[:period]).all()
    )


def varies(values: Reals, axes: Shape) -> bool:
    return any(values.shape[axis] > 1 for axis in axes)


def _moved_constant(values: Reals, shape: Shape, move: Move) -> Reals:
    if values.size == 1:
        return values.reshape(())
    moved = values.ravel()[
        Index.of(move(Index.counting(values.shape).broadcast_to(shape))).compact()
    ]
    return compact(moved, moved.ndim)
