"""Data that has levels of its own keeps them, if they fit the width, and so loses nothing."""

import numpy as np

from finnlike.quantization.fitting.encoding import Encoding
from finnlike.quantization.measuring.levels import Levels

# A zero point that is this close to a whole or half number is taken to be that.
_NOISE = 0.01


def on_own_levels(levels: Levels, bits: int, *, padded: bool) -> Encoding | None:
    return _on_binary_grid(levels, bits) or _evenly_spaced(levels, bits, padded=padded)


def _on_binary_grid(levels: Levels, bits: int) -> Encoding | None:
    """An exact encoding of integer or fixed-point data, whose scale needs no multiplier."""
    if levels.fraction_bits is None:
        return None
    scale = np.array([2.0**-levels.fraction_bits])
    low, high = round(levels.low / scale[0]), round(levels.high / scale[0])
    spare = 2**bits - 1 - (high - low)
    if spare < 0:
        return None
    if low < 0 and max(-low, high + 1) <= 2 ** (bits - 1):
        return Encoding(scale, np.zeros(1), bits, signed=True, lossless=True)
    return Encoding(scale, np.array([spare // 2 - low if low else 0.0]), bits, lossless=True)


def _evenly_spaced(levels: Levels, bits: int, *, padded: bool) -> Encoding | None:
    """An encoding on the data's own evenly spaced levels, if it has such and they fit.

    Zero may lie between two levels, as it does once a mean has been subtracted.
    """
    if (even := levels.even()) is None:
        return None
    top, (step, low, high) = 2**bits - 1, even
    spare = top - np.rint((high - low) / step)
    if spare.min() < 0:
        return None
    zero_point = spare // 2 - low / step
    halves = np.rint(2 * zero_point) / 2
    # Padding needs an integer for zero. A half costs one bit, and shifts no value by over 1/4 step.
    if padded or np.abs(zero_point - halves).max() < _NOISE:
        zero_point = halves
    if not (zero_point % 1).any() and (low >= 0).all() and (high / step < top + _NOISE).all():
        zero_point = np.zeros(1)
    return Encoding(step.astype(np.float32).astype(np.float64), zero_point, bits, lossless=True)
