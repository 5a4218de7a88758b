"""Notices data that has levels of its own, as pixels do however they were normalised."""

import numpy as np

from finnlike.core.kernels.in_numpy import Array
from finnlike.quantization.measuring.distribution import Reals
from finnlike.quantization.structure.channels import Numbers

_MOST_FRACTION_BITS = 16
# Evenly spaced levels are sought in up to so many channels, among up to so many values in each.
_MOST_CHANNELS, _MOST_VALUES = 4, 1024
# Fewer values than these may be evenly spaced by chance.
_FEWEST_VALUES = 32
# The share of a step by which float32 arithmetic may have moved a value from its level.
_NOISE = 0.01


class Levels:
    """Tracks whether a tensor's values lie on a binary grid, or on evenly spaced levels.

    `fraction_bits` is that of a binary grid which holds all values, if there is one.
    """

    def __init__(self, channels: int) -> None:
        self.low = self.high = 0.0
        self.fraction_bits: int | None = 0
        self._values = [np.zeros(0)] * channels if channels <= _MOST_CHANNELS else []

    def add(self, values: Array, numbers: Numbers) -> None:
        if self.fraction_bits is not None:
            self.low = min(self.low, float(values.min()))
            self.high = max(self.high, float(values.max()))
        while self.fraction_bits is not None and _has_fractions(values, self.fraction_bits):
            finer = self.fraction_bits + 1
            self.fraction_bits = finer if finer <= _MOST_FRACTION_BITS else None
        self._values = [
            np.union1d(seen, np.unique(values[np.broadcast_to(numbers == channel, values.shape)]))
            for channel, seen in enumerate(self._values)
        ]
        if any(len(seen) > _MOST_VALUES for seen in self._values):
            self._values = []

    def even(self) -> Reals | None:
        """The step, the lowest and the highest level, as rows: for all channels, or for each."""
        if not self._values:
            return None
        if common := _spacing(np.unique(np.concatenate(self._values))):
            return np.array([common]).T
        each = [_spacing(seen) for seen in self._values]
        return np.array(each).T if all(each) else None


def _has_fractions(values: Array, bits: int) -> bool:
    # Most data gives itself away at once.
    return any((part % 2.0**-bits).any() for part in (values.flat[:64], values))


def _spacing(values: Reals) -> tuple[float, float, float] | None:
    if len(values) < _FEWEST_VALUES:
        return None
    gaps, span = np.diff(values), values[-1] - values[0]
    step = span / np.rint(gaps / gaps.min()).sum()
    places = (values - values[0]) / step
    return (
        (step, values[0], values[-1]) if np.abs(places - np.rint(places)).max() < _NOISE else None
    )
