"""A `Requantize` that follows a line within a given error, with as few bits as that allows."""

import math
from dataclasses import dataclass

import numpy as np

from finnlike.core.integers import MAX_BITS, magnitude_of
from finnlike.custom_ops.pointwise.requantize import Requantize
from finnlike.transformation.streamline.drafting._multiply_shift import result_of
from finnlike.transformation.streamline.drafting.draft import requantize
from finnlike.transformation.streamline.values.expression import Reals
from finnlike.transformation.streamline.values.forms import Stream


@dataclass(frozen=True, eq=False)
class FittedLine:
    """Operators that round a line to the nearest integer, and their error in each channel."""

    ops: list[Requantize]
    errors: Reals
    unrounded: Reals  # the errors before the last rounding


def fitted_line(
    stream: Stream, slope: Reals, offset: Reals, limits: tuple[int, int], allowed: Reals | float
) -> FittedLine | None:
    """The `Requantize` of least shift that is within `allowed` of the line before it rounds.

    Constants go by channel. None if the sums would be too wide.
    """
    if max(map(abs, limits)) >> (MAX_BITS - 2):
        return None
    slope, offset = np.broadcast_arrays(np.ravel(slope), np.ravel(offset))
    if not (np.ptp(slope) or np.ptp(offset)):
        slope, offset, allowed = slope[:1], offset[:1], np.min(allowed)
    reach = stream.range.per(slope.size)
    # Only where the line climbs do errors count: beyond that, it moves on into the clamp.
    with np.errstate(all="ignore"):
        corners = np.nan_to_num((np.add(limits, [-1, 1])[:, None] - offset) / slope)
    first, last = np.sort(corners, axis=0).clip(reach.low, reach.high)
    # Around zero the offset stays as it is, and that may be a short number.
    pivot = np.where((first <= 0) & (last >= 0), 0, (first + last) / 2)
    lever = np.maximum(last - pivot, pivot - first)
    for shift in range(MAX_BITS):
        factors = np.rint(np.ldexp(slope, shift))
        tilt = slope - np.ldexp(factors, -shift)
        spare = (allowed - np.abs(tilt) * lever).min()
        if spare < np.min(allowed) / 4:
            continue
        wanted = np.ldexp(offset + tilt * pivot, shift)
        # The low zeros of offsets take no memory.
        grain = 2.0 ** max(0, shift + np.frexp(spare)[1]) if spare else 1.0
        half = (1 << shift) // 2
        offsets = np.rint((wanted + half) / grain) * grain
        errors = np.abs(tilt) * lever + np.ldexp(np.abs(offsets - half - wanted), -shift)
        if not max(np.abs(factors).max(), np.abs(offsets).max()) < 2.0 ** (MAX_BITS - 2):
            return None
        if (errors <= allowed).all():
            op = requantize(
                stream, factors.astype(np.int64), offsets.astype(np.int64), shift, limits
            )
            return FittedLine([op], errors + 0.5 * bool(shift), errors) if _fits(op) else None
    return None


def _fits(op: Requantize) -> bool:
    product = magnitude_of(op.input_type) * magnitude_of(op.factor_type)
    return product + magnitude_of(op.offset_type) + (1 << op.shift) < 1 << (MAX_BITS - 1)


def shifted_before(
    stream: Stream, slope: Reals, offset: Reals, limits: tuple[int, int], allowed: float
) -> FittedLine | None:
    """A line in two operators, of which the first evens out the slopes by powers of two.

    It serves where the slopes are so unlike that one product would be too wide.
    """
    live = slope != 0
    gain = np.ldexp(1.0 * live, np.frexp(slope / allowed)[1] + 1)
    rest = slope / np.where(live, gain, 1)
    reach = (np.add(limits, [-1, 1])[:, None] - offset)[:, live] / rest[live]
    clamp = math.floor(reach.min()), math.ceil(reach.max())
    if not (first := fitted_line(stream, gain, 0 * gain, clamp, 0.0)):
        return None
    last = fitted_line(result_of(first.ops[0], stream), rest, offset, limits, allowed / 2)
    if last is None:
        return None
    more = np.abs(rest) * first.errors
    return FittedLine(first.ops + last.ops, last.errors + more, last.unrounded + more)


def shifted_after(
    stream: Stream, slope: Reals, offset: Reals, limits: tuple[int, int], allowed: Reals
) -> FittedLine | None:
    """A line in two operators, of which the second multiplies by powers of two.

    It serves where one product would be too wide, and channels with steep slopes bear larger
    errors.
    The lower limit is zero.
    """
    gain = np.ldexp(1.0, np.frexp(allowed + 0.5)[1] - 1)
    if not (first := fitted_line(stream, slope / gain, offset / gain, limits, 0.5)):
        return None
    if not (last := fitted_line(result_of(first.ops[0], stream), gain, 0 * gain, limits, 0.0)):
        return None
    return FittedLine(first.ops + last.ops, first.errors * gain, first.errors * gain)
