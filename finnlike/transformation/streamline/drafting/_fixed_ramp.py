"""A `Requantize` for a rounded line that has too many output levels to check one by one."""

from dataclasses import dataclass, replace

import numpy as np

from finnlike.core.integers import MAX_BITS
from finnlike.custom_ops.pointwise.requantize import Requantize
from finnlike.transformation.streamline.drafting import _multiply_shift
from finnlike.transformation.streamline.drafting.draft import narrowing
from finnlike.transformation.streamline.values.expression import Ramp, Reals
from finnlike.transformation.streamline.values.forms import Stream
from finnlike.transformation.streamline.values.grids import Integers
from finnlike.transformation.streamline.values.precision import LEAST_BITS, KeptBits, beyond_noise


@dataclass(frozen=True, eq=False)
class FixedRamp:
    """Operators that follow a rounded ramp in fixed point.

    `slack` is how far each channel's value may be off before its last rounding, in levels.
    """

    chain: list[Requantize]
    slack: Reals


def fixed_ramp(
    stream: Stream, ramp: Ramp, mode: str, levels: Reals, origin: Integers, widths: KeptBits
) -> FixedRamp | None:
    """Operators for a rounded ramp, with constants from its formula; None if there are none.

    `levels` are each channel's results at the two ends of its range.
    """
    low, high, reach = int(levels.min()), int(levels.max()), stream.range.per(ramp.slope.size)
    # A channel that never steps needs no slope, however odd its own.
    steps = levels[0] != levels[1]
    ramp = replace(ramp, slope=ramp.slope * steps, offset=np.where(steps, ramp.offset, levels[0]))
    ends = np.stack([reach.low, reach.high]) * ramp.slope + ramp.offset
    # One clamp serves all channels, so none may need a tighter one.
    tighter = (ramp.low > np.maximum(ends.min(0), low + 0.49)) & (ramp.low != ramp.low.min())
    tighter |= (ramp.high < np.minimum(ends.max(0), high - 0.49)) & (ramp.high != ramp.high.max())
    if (tighter & steps).any():
        return None
    if op := _multiply_shift.within_noise(stream, ramp, mode, (low, high), widths, origin):
        chain = [op]
    elif not (chain := _after_narrowing(stream, ramp, mode, (low, high), widths)):
        return None
    climb = np.abs(np.clip(ends, low - 1, high + 1) - ramp.offset).max(axis=0)
    return FixedRamp(chain, _slack(chain, ramp, climb))


def _slack(chain: list[Requantize], ramp: Ramp, climb: Reals) -> Reals:
    """For each channel, how many levels the chain may be off before its last rounding.

    `climb` is how far the line gets from its offset before it meets the clamp.
    """
    slope, rounded = np.ones(()), np.zeros(())
    for op in chain:
        gain = np.ldexp(op.factors, -op.shift)
        slope, rounded = slope * gain, rounded * np.abs(gain)
        if op.shift and op is not chain[-1]:
            rounded = rounded + (0.5 if op.rounding.startswith("HALF") else 1.0)
    tilt = beyond_noise(slope, ramp.slope) / np.abs(np.where(ramp.slope == 0, 1, ramp.slope))
    offset = np.ldexp(chain[-1].offsets, -chain[-1].shift)
    return np.ravel(rounded + tilt * climb + beyond_noise(offset, ramp.offset))


def _after_narrowing(
    stream: Stream, ramp: Ramp, mode: str, limits: tuple[int, int], widths: KeptBits
) -> list[Requantize]:
    first, drops = _normalising(stream, ramp, mode, limits, widths)
    narrow = _multiply_shift.result_of(first, stream)
    steeper = replace(ramp, slope=np.ldexp(ramp.slope, drops))
    if second := _multiply_shift.within_noise(narrow, steeper, mode, limits, widths):
        return [first, second]
    if widths.value == LEAST_BITS:
        return []
    pair = _multiply_shift.in_two_products(narrow, steeper, mode, limits)
    return [first, *pair] if pair else []


def _normalising(
    stream: Stream, ramp: Ramp, mode: str, limits: tuple[int, int], widths: KeptBits
) -> tuple[Requantize, Integers]:
    """Cuts an input too wide to multiply to the significant bits of where its ramp climbs.

    Also gives the bits that each channel has lost, or gained, so that all climb alike.
    """
    reach = stream.range.per(ramp.slope.size)
    ends = np.stack([reach.low, reach.high]) * ramp.slope
    climb = np.clip(ends, limits[0] - 1 - ramp.offset, limits[1] + 1 - ramp.offset)
    unit = np.frexp(np.abs(climb).max())[1] - widths.value + 2
    drops = (unit - np.frexp(ramp.slope)[1] + 1).astype(np.int64)
    room = MAX_BITS - 2 - stream.datatype.bitwidth()
    live = drops[ramp.slope != 0] if ramp.slope.any() else drops
    shift = int(np.clip(live.max(), 0, max(0, min(live.min() + room, stream.datatype.bitwidth()))))
    drops = np.clip(drops, shift - max(room, 0), shift)
    with np.errstate(divide="ignore", invalid="ignore"):
        corners = np.ldexp(np.nan_to_num(climb / ramp.slope, posinf=0, neginf=0), -drops)
    factors = (1 << (shift - drops)) * (ramp.slope != 0)
    clamp = int(np.floor(corners.min())), int(np.ceil(corners.max()))
    keeping_signs = "UP" if mode in _multiply_shift.STEPS_AT_ZERO else "HALF_EVEN"
    return narrowing(stream, factors, shift, *clamp, keeping_signs), drops
