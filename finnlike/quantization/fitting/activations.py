"""Chooses the range of an activation, or of each of its channels."""

import numpy as np

from finnlike.quantization.fitting.encoding import LEAST_SCALE, Encoding, covering
from finnlike.quantization.fitting.ranges import Ranges
from finnlike.quantization.fitting.tails import channel_reach, whole_reach
from finnlike.quantization.measuring.distribution import Distribution, Reals

# The shares of a bound that the search for the least error tries.
_SHARES = np.geomspace(1, 1 / 256, 193)
# The share of the whole tensor's range that a channel gets, however faint it is.
_LEAST_SHARE = 2.0**-10
# The same before the first layer, where each channel may be measured in a unit of its own.
_LEAST_SHARE_OF_RAW = 2.0**-24


def encoding_for(
    values: Distribution, bits: int, ranges: Ranges, *, by_channel: bool, padded: bool, raw: bool
) -> Encoding:
    """The encoding of an activation with these values.

    `ranges` sets the range of the whole tensor. Those of its channels lie within that.
    """
    reach = _whole(values, bits, ranges)
    if by_channel:
        least = _LEAST_SHARE_OF_RAW if raw else _LEAST_SHARE
        reach = np.clip(channel_reach(values, bits, raw=raw), least * reach, reach)
    return covering(reach, bits, one_zero_point=padded)


def _whole(values: Distribution, bits: int, ranges: Ranges) -> Reals:
    match ranges.method_at(bits):
        case "percentile":
            low, high = _percentiles(values, ranges.percentile)
        case "least-error":
            low, high = _least_error(values, bits)
        case "min-max":
            low, high = values.low, values.high
        case "auto":
            return whole_reach(values, bits)
    return np.array([[-low], [high]])


def _percentiles(values: Distribution, percentile: float) -> tuple[float, float]:
    lower, upper, shares = values.bins()
    beyond = 1 - percentile / 100
    low = lower[np.argmax(np.cumsum(shares) > beyond)]
    high = upper[::-1][np.argmax(np.cumsum(shares[::-1]) > beyond)]
    low, high = np.clip(low, values.low, 0), np.clip(high, 0, values.high)
    # A tensor that is nearly always zero would be left with no range at all.
    return (float(low), float(high)) if high - low > LEAST_SCALE else (values.low, values.high)


def _least_error(values: Distribution, bits: int) -> tuple[float, float]:
    """The range of least mean squared error, found by moving one bound at a time."""
    bins = values.bins()

    def error(low: float, high: float) -> float:
        return _squared_error(covering(np.array([[-low], [high]]), bits), *bins)

    low, high = values.low, values.high
    if low and high:
        share = min(_SHARES, key=lambda share: error(values.low * share, values.high * share))
        low, high = low * share, high * share
    if values.high:
        high = min(values.high * _SHARES, key=lambda bound: error(low, bound))
    if values.low:
        low = min(values.low * _SHARES, key=lambda bound: error(bound, high))
    return low, high


def _squared_error(encoding: Encoding, lower: Reals, upper: Reals, shares: Reals) -> float:
    """The mean squared error of rounding a histogram, whose values are even within each bin."""
    scale, zero_point = encoding.scale.item(), encoding.zero_point.item()
    edges = np.stack([lower, upper]) / scale
    levels = np.clip(np.rint(edges), -zero_point, 2**encoding.bits - 1 - zero_point)
    rest = edges - levels
    integrals = np.diff(levels, axis=0) / 12 + np.diff(rest * rest * rest, axis=0) / 3
    return float((integrals[0] / (edges[1] - edges[0])) @ shares * scale**2)
