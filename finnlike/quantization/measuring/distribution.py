"""What is kept of the values that a tensor takes, in a fixed amount of memory."""

from collections.abc import Sequence
from functools import reduce

import numpy as np
from numpy.typing import NDArray

from finnlike.core.kernels.in_numpy import Array
from finnlike.quantization.structure.channels import Numbers

Reals = NDArray[np.float64]

# A bin is all float32 numbers with the same leading bits: its width is 1/256 of its values or less.
# So no range has to be known in advance, and an outlier does not blur the rest.
_DROPPED_BITS = 15
_KEPT_PEAKS = 9


class Distribution:
    """The highest peaks of single frames, for each channel, and if asked for a histogram.

    `peaks` has the axes (rank, side, channel). It falls with the rank, and is never negative:
    side 0 is how far a frame reaches below zero, and side 1 how far above. `whole` is the same for
    all channels as one.
    """

    def __init__(self, channels: int, *, histogram: bool) -> None:
        self.peaks: Reals = np.zeros((0, 2, channels))
        self.whole: Reals = np.zeros((0, 2, 1))
        self.frames = 0
        self.elements = 1  # in a frame
        self._counts = np.zeros(1 << (32 - _DROPPED_BITS) if histogram else 0, np.int64)

    def add(self, tensors: Sequence[tuple[Array, Numbers]]) -> None:
        """Takes in the same frames of each of a group's tensors, each with its channel numbers."""
        for values, _ in tensors:
            self.elements = max(self.elements, values[0].size)
            if self._counts.size:
                bins = np.bincount(values.ravel().view(np.uint32) >> _DROPPED_BITS)
                self._counts[: len(bins)] += bins
        peaks = reduce(np.maximum, (self._peaks_of(*each) for each in tensors))
        self.whole = _highest(self.whole, peaks.max(axis=-1, keepdims=True))
        self.peaks = _highest(self.peaks, peaks)
        self.frames += len(peaks)

    def cover(self, values: Array, numbers: Numbers) -> None:
        """Takes in all values that some channels can ever hold. No tail lies beyond those."""
        peaks = self._peaks_of(values, numbers).max(axis=0)
        self.peaks = np.maximum(self.peaks, peaks)
        self.whole = np.maximum(self.whole, peaks.max(axis=-1, keepdims=True))

    def _peaks_of(self, values: Array, numbers: Numbers) -> Array:
        within = tuple(axis + 1 for axis, size in enumerate(numbers.shape) if size == 1)
        peaks = np.zeros((self.peaks.shape[-1], 2, len(values)), np.float32)
        np.maximum.at(peaks[:, 0], numbers.ravel(), -values.min(within).reshape(len(values), -1).T)
        np.maximum.at(peaks[:, 1], numbers.ravel(), values.max(within).reshape(len(values), -1).T)
        return peaks.T

    @property
    def low(self) -> float:
        return -float(self.peaks[0, 0].max())

    @property
    def high(self) -> float:
        return float(self.peaks[0, 1].max())

    def bins(self) -> tuple[Reals, Reals, Reals]:
        """The lower edges, upper edges and shares of the filled bins, in rising order."""
        filled = np.flatnonzero(self._counts)
        first = (filled << _DROPPED_BITS).astype(np.uint32)
        ends = np.stack([first, first + np.uint32((1 << _DROPPED_BITS) - 1)]).view(np.float32)
        lower, upper = np.sort(ends.astype(np.float64), axis=0)
        order = np.argsort(lower)
        return lower[order], upper[order], self._counts[filled][order] / self._counts.sum()


def _highest(kept: Reals, new: Array) -> Reals:
    """The highest peaks of both. It sorts `new` in place, which may be as large as the frames."""
    new.sort(axis=0)
    return np.sort(np.concatenate([kept, new[-_KEPT_PEAKS:]]), axis=0)[::-1][:_KEPT_PEAKS]
