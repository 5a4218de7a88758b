"""Tails whose channels share one curve, so that each needs a few constants and no table.

A `Requantize` brings every channel onto the curve's own scale. If the quantizer is the same for
all, one table follows. If not, a `Spline` gives the curve, and a second `Requantize` the levels.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from finnlike.core.integers import MAX_BITS, IntArray, Range
from finnlike.custom_ops.pointwise.spline import Spline
from finnlike.dataflow.hardware_op import HardwareOp
from finnlike.transformation.allowances import OF_STEP
from finnlike.transformation.prices import LUTS_PER_BLOCK
from finnlike.transformation.streamline.drafting._fitted_line import (
    fitted_line,
    shifted_after,
    shifted_before,
)
from finnlike.transformation.streamline.drafting._segments import Segments, segmentations
from finnlike.transformation.streamline.drafting._staircase import find_steps
from finnlike.transformation.streamline.drafting.draft import Draft
from finnlike.transformation.streamline.drafting.tails import (
    MOST_LISTED_LEVELS,
    Levels,
    by_channel,
    price_of,
    tabulated,
    through,
)
from finnlike.transformation.streamline.values.common_curve import (
    OfLine,
    is_common,
    of_one_line,
    under_ramp,
)
from finnlike.transformation.streamline.values.derivatives import kinks, taylor_bounds
from finnlike.transformation.streamline.values.deviation import steps_in
from finnlike.transformation.streamline.values.expression import (
    ADD,
    Call,
    Expression,
    Ramp,
    Reals,
    X,
    as_ramp,
    bounds,
    constants_of,
    evaluate,
    is_piecewise_polynomial,
    rebuilt,
    varying,
)
from finnlike.transformation.streamline.values.forms import Affine, Curve, Stream, Unmappable
from finnlike.transformation.streamline.values.precision import LEAST_BITS, MOST_BITS, is_dyadic

# Tables of fewer bits, over all channels, cost less than the multipliers that would replace them.
_FEWEST_BITS = 1 << 16
# The pieces into which a range is cut to bound a slope.
_PIECES = 1 << 10


@dataclass(frozen=True, eq=False)
class _Chain:
    ops: list[HardwareOp]
    slack: float  # in levels


@dataclass(frozen=True, eq=False)
class _Tail:
    """A tail, taken apart into a line for each channel, a function of that, and a rounding.

    `line.function` gives the levels before they are rounded, and `rounded` rounds them.
    """

    stream: Stream
    line: OfLine
    rounded: Call
    zero: Reals  # a zero point that the model adds only after it has rounded
    span: tuple[float, float]  # of the line's values; outside it, no channel steps any more
    stepping: NDArray[np.bool_]  # the channels that have more than one level
    lowest_input_levels: Reals
    allowed: float  # error, in levels

    @property
    def to_nearest(self) -> bool:
        return str(self.rounded.function.rounding).startswith("HALF")


def through_shared_curve(draft: Draft, tail: Curve) -> Levels | None:
    """Adds a tail's hardware in the form of one curve for all channels.

    None if the channels share no curve, or if tables of their own are cheaper.
    """
    if not _may_need_large_tables(tail):
        return None
    view, function, domain = by_channel(draft, tail)
    view = view.as_exact()
    if (shared := _analysed(view.stream, function, domain, draft.widths.value)) is None:
        return None
    ends = np.stack([domain.low, domain.high])
    # A curve may level off at a half. That is a tie, but for too many inputs to be left to chance.
    levels, is_level = evaluate(function, ends), _levels_off(shared, ends)
    chains = [
        chain
        for chain in (*_with_one_table(shared), *_with_spline(shared))
        if (_results(chain, ends) == levels)[is_level].all()
    ]
    if not chains:
        return None
    price, best = min(((price_of(view.stream, c.ops), c) for c in chains), key=lambda pair: pair[0])
    if not _tables_cost_more(view.stream, function, domain, price):
        return None
    return Levels(Affine.of(through(draft, view, best.ops)), best.slack)


def _may_need_large_tables(tail: Curve) -> bool:
    rounded = _last_rounding(tail.expression)
    if rounded is None or ((ramp := as_ramp(rounded.arguments[0])) and ramp.has_one_clamp):
        return False
    constants = [constant.values for constant in constants_of(tail.expression)]
    low, high = tail.view.bounds_for(*constants)
    least, most = bounds(tail.expression, low, high)
    with np.errstate(invalid="ignore"):
        steps = np.fmin(most - least, high - low)
    # Curves that fall and rise take more steps than they have levels, and a second table.
    return bool(2 * steps.sum() * tail.view.stream.datatype.bitwidth() >= _FEWEST_BITS)


def _tables_cost_more(stream: Stream, function: Expression, domain: Range, price: float) -> bool:
    """Whether a table for each channel would cost more than this price.

    Finding all steps takes long, so the least memory that they need is tried first.
    """
    levels = np.ptp(evaluate(function, np.stack([domain.low, domain.high])), axis=0).max()
    entries = domain.low.size * min(levels, int((domain.high - domain.low).max()))
    if entries * math.log2(levels + 1) / (18 << 10) * LUTS_PER_BLOCK > price:
        return True
    try:
        return price_of(stream, tabulated(stream, find_steps(function, domain))) > price
    except Unmappable:
        return True


def _levels_off(tail: _Tail, ends: IntArray) -> NDArray[np.bool_]:
    """For both ends of each channel, whether the inputs near it have as good as the same value."""
    line = tail.line
    places = ends * line.slope + line.offset
    inward = places + (places[::-1] - places) / 64
    change = np.abs(evaluate(line.function, places) - evaluate(line.function, inward))
    return np.asarray((change <= 4 * tail.allowed) | (places != places.clip(*tail.span)))


def _output_of(stream: Stream, ops: Sequence[HardwareOp]) -> Stream:
    for op in ops:
        reach = op.output_range(stream.range)
        stream = Stream("", reach.datatype, stream.elements, reach)
    return stream


def _results(chain: _Chain, inputs: IntArray) -> IntArray:
    for op in chain.ops:
        (inputs,) = op.reference(inputs)
    return inputs


def _analysed(stream: Stream, function: Expression, domain: Range, bits: int) -> _Tail | None:
    rounded = _last_rounding(function)
    if rounded is None or not isinstance(function, Call) or steps_in(rounded.arguments[0]):
        return None
    ends = np.stack([domain.low, domain.high]).astype(np.float64)
    levels = evaluate(function, ends)
    if not np.isfinite(levels).all() or _is_one_ramp(rounded, ends, levels):
        return None
    if (line := of_one_line(rounded.arguments[0], domain.low.size)) is None:
        return None
    low, high = np.sort(ends * line.slope + line.offset, axis=0)
    of_line = rounded.function(line.function)
    first, last = _last_flat(of_line, low, high), _last_flat(of_line, high, low)
    if not (stepping := first < last).any():
        return None
    # All inputs beyond the span count as its end, so that must be clear of the last step.
    margin = (last[stepping].max() - first[stepping].min()) / 32
    first, last = np.maximum(first - margin, low), np.minimum(last + margin, high)
    span = float(first[stepping].min()), float(last[stepping].max())
    # Up to 8 bits, that is as close as float32 is near the highest level.
    allowed = OF_STEP / (4 if np.ptp(levels) < 256 else 2) * 2.0 ** (LEAST_BITS - bits)
    zero = np.zeros(()) if rounded is function else evaluate(function.arguments[1])
    return _Tail(stream, line, rounded, zero, span, stepping, levels[0], allowed)


def _last_rounding(function: Expression) -> Call | None:
    """The function as one rounding of something, if it ends in one.

    A zero point that is added after the rounding is moved before it, which changes only ties.
    """
    if not isinstance(function, Call):
        return None
    if function.function.rounding:
        return function
    if function.function is not ADD or varying(function) != [function.arguments[0]]:
        return None
    rounded, zero = function.arguments[0], evaluate(function.arguments[1])
    if (
        not isinstance(rounded, Call)
        or rounded.function.rounding != "HALF_EVEN"
        or (zero % 1).any()
    ):
        return None
    return rounded.function(rounded.arguments[0] + zero)


def _is_one_ramp(rounded: Call, ends: Reals, levels: Reals) -> bool:
    """Whether a single `Requantize` gives the whole tail."""
    if (ramp := as_ramp(rounded.arguments[0])) is None:
        return False
    line = rounded.function.at(ends * ramp.slope + ramp.offset)
    steps = levels[0] != levels[1]
    return bool((line.clip(levels.min(), levels.max()) == levels)[:, steps].all())


def _last_flat(function: Expression, start: Reals, stop: Reals) -> Reals:
    """For each channel, how far from the start the function is proven to be constant."""
    flat, beyond = start, stop
    for _ in range(40):
        trial = (flat + beyond) / 2
        least, most = bounds(function, np.minimum(start, trial), np.maximum(start, trial))
        flat, beyond = np.where(least == most, trial, flat), np.where(least == most, beyond, trial)
    return flat


def _with_one_table(tail: _Tail) -> Iterator[_Chain]:
    """The chain of a `Requantize` and one table for all channels, if there is one."""
    line, function = tail.line, tail.line.function
    if not is_common(function):
        return
    reach = tail.stream.range.per(line.slope.size)
    # A channel that never steps stays at a place that has its level, within the span if one does.
    own = reach.low * line.slope + line.offset
    levels = evaluate(tail.rounded.function(function), [own, own.clip(*tail.span)])
    places = np.where(levels[0] == levels[1], own.clip(*tail.span), own)
    slope, offset = line.slope * tail.stepping, np.where(tail.stepping, line.offset, places)
    low, high = (end(np.append(places[~tail.stepping], tail.span)) for end in (np.min, np.max))
    least, most = bounds(function, np.array(low), np.array(high))
    if not most - least <= MOST_LISTED_LEVELS:
        return
    edges = np.linspace(low, high, _PIECES + 1)
    steepest = float(taylor_bounds(function, edges[:-1], edges[1:], 1)[1].max())
    for unit, error in _units(slope, offset, high - low, tail.allowed / steepest):
        limits = math.floor(low / unit), math.ceil(high / unit)
        first = fitted_line(tail.stream, slope / unit, offset / unit, limits, error)
        if first is None or (error and not tail.to_nearest):
            continue
        common = _output_of(tail.stream, first.ops)
        zero = tail.zero.flat[0]
        code = rebuilt(tail.rounded.function(function - zero) + zero, x=X * unit)
        try:
            table = tabulated(common, find_steps(code, common.range.per(1)))
        except Unmappable:
            continue
        slack = float(first.errors.max()) * unit * steepest if error else 0.0
        yield _Chain([*first.ops, *table], slack)
        return


def _units(
    slope: Reals, offset: Reals, span: float, allowed: float
) -> Iterator[tuple[float, float]]:
    """Units to try for the line's values, each with the error allowed in such units."""
    if is_dyadic(slope):  # The model's float32 may be exact, halves included.
        constants, top = np.hstack([slope, offset]), math.frexp(span)[1]
        units = (2.0 ** (top - bits) for bits in range(MOST_BITS))
        if exact := next((unit for unit in units if not (constants % unit).any()), None):
            yield exact, 0.0
    if 0 < allowed < math.inf:
        yield 2.0 ** (math.frexp(allowed)[1] - 1), 0.5


def _with_spline(tail: _Tail) -> Iterator[_Chain]:
    """Chains that compute the shared curve, and then each channel's levels from it."""
    if not (tail.to_nearest and (parts := under_ramp(tail.line.function))):
        return
    curve, ramp = parts
    # A channel that never steps needs no slope, however odd its own.
    gain, zero = (
        ramp.slope * tail.stepping,
        np.where(tail.stepping, ramp.offset, tail.lowest_input_levels),
    )
    clamp = np.array([ramp.low.flat[0], ramp.high.flat[0]])
    steepest = float(np.abs(gain).max())
    if not (np.isfinite([*clamp, steepest]).all() and steepest) or (clamp % 1).any():
        return
    has_halves = is_piecewise_polynomial(curve) or kinks(curve).size
    if has_halves and is_dyadic(tail.line.slope) and is_dyadic(gain / steepest):
        return  # The model's float32 may be exact, halves included.
    last = Ramp(gain, zero, *clamp)
    allowed = tail.allowed / steepest
    if inner := as_ramp(curve):
        yield from _with_two_ramps(tail, inner, last, allowed)
        return
    for segments in segmentations(curve, *tail.span, allowed / 4):
        yield from _with_segments(tail, segments, last, allowed)


def _with_two_ramps(tail: _Tail, inner: Ramp, last: Ramp, allowed: float) -> Iterator[_Chain]:
    """The chain for a curve that is only a clamp, as of a ReLU6, with levels by channel."""
    ends = np.sort(np.multiply(tail.span, inner.slope) + inner.offset).clip(inner.low, inner.high)
    steps = 2.0 ** math.ceil(math.log2(2 * np.ptp(ends) / allowed))
    unit, line = float(np.ptp(ends)) / steps, tail.line
    slope, offset = line.slope * inner.slope, line.offset * inner.slope + inner.offset - ends[0]
    slope, offset = (each * tail.stepping / unit for each in (slope, offset))
    if first := fitted_line(tail.stream, slope, offset, (0, int(steps)), 0.5):
        moved = replace(last, offset=last.offset + last.slope * ends[0])
        yield from _with_quantizer(tail, [*first.ops], unit, first.errors * unit, moved)


def _with_segments(tail: _Tail, segments: Segments, last: Ramp, allowed: float) -> Iterator[_Chain]:
    count, terms = segments.coefficients.shape
    # Each coefficient is rounded to the nearest, and each product down.
    roundings = terms / 2 + (terms - 1) / 2
    unit = allowed / 4 / roundings
    shift = max(1, math.ceil(math.log2(4 * segments.width * segments.steepest / allowed)))
    place = segments.width / 2**shift
    coefficients = segments.coefficients / unit
    coefficients[:, 0] += (terms - 1) / 2
    if np.abs(coefficients[:, 1:]).sum(axis=1).max() * 2.0**shift >= 2.0 ** (MAX_BITS - 2):
        return
    line = tail.line
    slope, offset = (c * tail.stepping / place for c in (line.slope, line.offset - segments.start))
    # Channels with coarse levels bear a larger error.
    coarseness = np.abs(last.slope).max() / np.abs(np.where(tail.stepping, last.slope, np.inf))
    bearable = np.where(tail.stepping, coarseness, 1) - 0.5
    aims = tail.stream, slope, offset, (0, (count << shift) - 1), bearable
    if not (first := fitted_line(*aims) or shifted_after(*aims)):
        return
    places = _output_of(tail.stream, first.ops)
    rows = np.minimum(np.arange(max(2, 1 << (count - 1).bit_length())), count - 1)
    spline = Spline(
        elements=places.elements,
        input_type=places.datatype,
        coefficients=np.rint(coefficients[rows]).astype(np.int64),
        shift=shift,
    )
    # The last place lies one short of the last segment's end.
    moved = np.maximum(first.errors, 1) * place * segments.steepest
    errors = moved + segments.error + roundings * unit
    yield from _with_quantizer(tail, [*first.ops, spline], unit, errors, last)


def _with_quantizer(
    tail: _Tail, ops: list[HardwareOp], unit: float, errors: Reals, last: Ramp
) -> Iterator[_Chain]:
    """The operators and the quantizer after them, if that fits.

    They give the curve in this unit, with these errors.
    """
    stream = _output_of(tail.stream, ops)
    slope, slack = last.slope * unit, np.abs(last.slope) * errors
    limits, allowed = (int(last.low), int(last.high)), tail.allowed / 4
    aims = stream, slope, last.offset, limits, allowed
    if line := fitted_line(*aims) or shifted_before(*aims):
        yield _Chain([*ops, *line.ops], float((slack + line.unrounded).max()))
