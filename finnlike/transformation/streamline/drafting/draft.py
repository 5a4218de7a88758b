"""The hardware as it grows: operators, and the streams between them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from finnlike.core.integers import LONGEST_PERIOD, MAX_BITS, IntArray, Range, divisors, type_of
from finnlike.custom_ops.pointwise.requantize import Requantize
from finnlike.custom_ops.streams.reorder import Reorder
from finnlike.dataflow.design import Layer
from finnlike.dataflow.hardware_op import HardwareOp
from finnlike.dataflow.rewiring import LayerNames
from finnlike.transformation.streamline.values.error_flow import inherited_errors
from finnlike.transformation.streamline.values.expression import Expression, Reals
from finnlike.transformation.streamline.values.forms import (
    Positions,
    Shape,
    Stream,
    Unmappable,
    View,
    one_period,
)
from finnlike.transformation.streamline.values.index import Index
from finnlike.transformation.streamline.values.patterns import read_patterns
from finnlike.transformation.streamline.values.precision import (
    LEAST_BITS,
    REMEDY,
    KeptBits,
    Precision,
)


def require_fit(magnitude: float) -> None:
    if not magnitude < 2.0 ** (MAX_BITS - 1):
        raise Unmappable(
            f"its integers would need more than {MAX_BITS} bits; use narrower types, or {REMEDY}"
        )


@dataclass(frozen=True, eq=False)
class Rounding:
    """The real numbers that a stream's integers stand in for. Constants go by channel."""

    input: str
    function: Expression
    channels: int


class Draft:
    """A design under construction, with the steps that translators build it from."""

    def __init__(self, taken_names: Iterable[str], precision: Precision) -> None:
        self.layers: list[Layer] = []
        self.streams: dict[str, Stream] = {}
        self.roundings: dict[str, Rounding] = {}  # by the stream of their results
        # For a stream that switches a mask which counts as numbers: the integers that hide least.
        self.showing: dict[str, IntArray] = {}
        self.origin = ""  # the source node that is being translated
        self._names = LayerNames(taken_names)
        self._precision = precision

    @property
    def widths(self) -> KeptBits:
        return self._precision.of(self.origin)

    def add(self, op: HardwareOp, *inputs: Stream, also: int | None = None) -> Stream:
        """Adds an operator with the narrowest output type, which holds the value `also` too."""
        bounds = op.output_range(*(stream.range for stream in inputs))
        if op.result_field:
            wanted = bounds if also is None else bounds.including(also)
            op = replace(op, **{op.result_field: wanted.datatype})
        layer = self._names.layer(op, [stream.name for stream in inputs], self.origin)
        self.layers.append(layer)
        self.streams.update((stream.name, stream) for stream in inputs)
        (port,), errors = op.outputs, one_period(inherited_errors(op, inputs))
        return Stream(layer.outputs[0], port.datatype, port.elements, bounds, errors)

    def layers_behind(self, streams: Iterable[str]) -> tuple[Layer, ...]:
        """The layers that these streams need, in order."""
        needed, layers = set(streams), []
        for layer in reversed(self.layers):
            if needed.intersection(layer.outputs):
                needed.update(layer.inputs)
                layers.append(layer)
        return tuple(reversed(layers))

    def holding(self, stream: Stream, value: int) -> Stream:
        """The same integers in a type that has room for `value`."""
        if stream.datatype.min() <= value <= stream.datatype.max():
            return stream
        return self.add(multiply_add(stream, [1], [0]), stream, also=value)

    def shortened(self, stream: Stream, bits: int) -> tuple[Stream, float]:
        """The stream rounded to this many bits, or to `LEAST_BITS`; and its new unit."""
        reach = stream.range
        drop = reach.magnitude.bit_length() + 1 - max(bits, LEAST_BITS)
        if drop <= 0:
            return stream, 1.0
        op = narrowing(stream, [1], drop, reach.least >> drop, -(-reach.most >> drop))
        return self.add(op, stream).with_more_errors(0.5), 2.0**drop

    def arrange(self, view: View, index: Index | Positions) -> Stream:
        """A stream of the view's integers at these positions."""
        index = Index.of(index)
        if index.most < 0:
            # A constant, which still has to come once a frame.
            pace = self.arrange(view, Index.of(0).broadcast_to(index.shape))
            return self.add(multiply_add(pace, [0], [view.pad]), pace)
        stream = self.holding(view.stream, view.pad) if index.pads else view.stream
        nests, reach = read_patterns(index, stream.elements), view.stream.range
        for nest in nests:
            pad = view.pad if index.pads else 0
            stream = self.add(Reorder.of(nest, stream.datatype, stream.elements, pad), stream)
        # Approximations are sized by bounds and errors, so each element keeps its own.
        errors = view.stream.errors
        if nests and errors.any() and (cycle := index.cycle(errors.size)).size <= LONGEST_PERIOD:
            own = view.stream.errors_at(cycle.compact(errors.size))
            stream = replace(stream, errors=one_period(own))
        cycle = index.cycle(reach.low.size)
        if not nests or reach.low.size == 1 or cycle.size > LONGEST_PERIOD:
            return stream
        channel = cycle.compact(reach.low.size)
        ends = np.append(np.stack([reach.low, reach.high], axis=1), [[view.pad] * 2], axis=0)
        return replace(stream, range=Range(*one_period(ends[one_period(channel)]).T))

    def in_order(self, view: View, order: Shape | None = None) -> View:
        """The view on a stream of its own, which goes through the axes in this order."""
        order = order or view.natural_order()
        return View.of(self.arrange(view, view.index.transpose(order)), view.shape, order)

    def aligned(self, lead: View, other: View) -> tuple[View, Stream]:
        """The first view, and a stream that has the other's elements in the same order."""
        lead = lead if lead.is_whole else self.in_order(lead)
        if (order := lead.stream_order()) is not None:
            return lead, self.arrange(other, other.index.transpose(order))
        return lead, self.arrange(other, other.index.sorted_as(lead.index))

    def by_channel(self, view: View, constants: Sequence[Reals]) -> tuple[View, "Channels"]:
        """The view on a stream along which the constants repeat, and with what period."""
        mostly_unused = 2 * view.index.size <= view.stream.elements
        if not (view.has_padding or mostly_unused) and (found := Channels.find(view, constants)):
            return view, found
        view = self.in_order(view)
        found = Channels.find(view, constants)
        assert found is not None, "a stream of its own has one position for each element"
        return view, found

    def scaled(
        self,
        view: View,
        factors: ArrayLike,
        offsets: ArrayLike,
        *,
        also: int | None = None,
        errors: ArrayLike = 0.0,
    ) -> View:
        """integer * factor + offset, for whole numbers that broadcast against the view.

        `errors` are what it has cost to make them whole.
        """
        constants = [np.asarray(each, np.float64) for each in (factors, offsets, errors)]
        if (constants[0] == 1).all() and not constants[1].any():
            return replace(view, stream=view.stream.with_more_errors(constants[2].max()))
        view, channels = self.by_channel(view, constants)
        factors, offsets, errors = map(channels.pick, constants)
        stream = self.add(multiply_add(view.stream, factors, offsets), view.stream, also=also)
        return replace(view, stream=stream.with_more_errors(errors))


class Channels:
    """The period of constants along a stream, and an element that stands for each channel."""

    def __init__(self, shape: Shape, elements: Positions) -> None:
        self._shape, self._elements = shape, elements

    def __len__(self) -> int:
        return len(self._elements)

    def pick(self, values: Reals) -> Reals:
        """One of the constants, by channel."""
        picked: Reals = np.broadcast_to(values, self._shape).ravel()[self._elements]
        return picked

    @staticmethod
    def find(view: View, constants: Sequence[Reals]) -> "Channels | None":
        """The shortest period of the constants along the view's stream, if they have one."""
        shape = np.broadcast_shapes((1,), *(values.shape for values in constants))
        rows = np.stack(
            [np.broadcast_to(values, shape).ravel() for values in constants or [np.zeros(())]], 1
        )
        _, examples, kinds = np.unique(rows, axis=0, return_index=True, return_inverse=True)
        if len(examples) == 1:
            return Channels(shape, examples)
        ranked = (1,) * (len(view.shape) - len(shape)) + shape
        kinds, sample = kinds.reshape(-1, 1), slice(None, None, len(rows) // 4093 + 1)
        # A few elements, each with another constant, rule out most periods.
        few = view.index[tuple(slice(None if n > 1 else 1) for n in ranked)].array().reshape(-1, 1)
        for period in divisors(view.stream.elements):
            if _kind_of_each(few[sample] % period, kinds[sample], period) is not None:
                channels = view.index.residues(period, ranked).reshape(len(kinds), -1)
                if (kind_of := _kind_of_each(channels, kinds, period)) is not None:
                    return Channels(shape, examples[kind_of])
        return None


def _kind_of_each(channels: Positions, kinds: Positions, period: int) -> Positions | None:
    """For each channel, which kind of constants it has; None if one has two kinds.

    A row of `channels` lists those that the same row of `kinds` is on.
    """
    kind_of = np.zeros(period, np.int64)
    kind_of[channels] = kinds
    return kind_of if (kind_of[channels] == kinds).all() else None


def requantize(
    stream: Stream,
    factors: IntArray,
    offsets: IntArray,
    shift: int,
    limits: tuple[int, int],
    rounding: str = "FLOOR",
    *,
    repeat: int = 1,
) -> Requantize:
    """A `Requantize` for this stream, with the narrowest types for its constants."""
    return Requantize(
        elements=stream.elements,
        input_type=stream.datatype,
        factors=factors,
        offsets=offsets,
        factor_type=type_of(factors),
        offset_type=type_of(offsets),
        shift=shift,
        rounding=rounding,
        low=limits[0],
        high=limits[1],
        repeat=repeat,
    )


def multiply_add(
    stream: Stream, factors: ArrayLike, offsets: ArrayLike, repeat: int = 1
) -> Requantize:
    """An exact `Requantize`: no shift, and a clamp that never acts."""
    real_factors, real_offsets = np.broadcast_arrays(np.asarray(factors), np.asarray(offsets))
    reach = float(np.abs(real_factors).max()) * 2.0 ** stream.datatype.bitwidth()
    require_fit(2 * (reach + float(np.abs(real_offsets).max())))
    whole_factors, whole_offsets = real_factors.astype(np.int64), real_offsets.astype(np.int64)
    each = stream.range if repeat == 1 else stream.range.per(1)
    products = each.times(whole_factors)
    bounds = Range(products.low + whole_offsets, products.high + whole_offsets)
    limits = bounds.least, bounds.most
    return requantize(stream, whole_factors, whole_offsets, 0, limits, repeat=repeat)


def narrowing(
    stream: Stream, factors: ArrayLike, drop: int, low: int, high: int, mode: str = "HALF_EVEN"
) -> Requantize:
    """Multiplies, rounds off `drop` bits, and clamps."""
    whole = np.asarray(factors, np.int64)
    rounding = mode if drop else "FLOOR"
    return requantize(stream, whole, np.zeros_like(whole), drop, (low, high), rounding)
