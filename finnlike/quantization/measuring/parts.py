"""Finds the parts of an output that are lost, though larger ones hide that in its error."""

import numpy as np
from numpy.typing import NDArray

from finnlike.quantization.measuring.distribution import Reals

# An element varies materially if its deviation is this share of its RMS.
_MATERIAL = 0.1
# A value is far off beyond this relative error.
_FAR = 0.75
# Probabilities have a scale of their own, on which those with a smaller RMS are as good as zero.
_IMPROBABLE = 0.05


class Parts:
    """Statistics of each element of an output and of the original's, summed over the frames."""

    def __init__(self, may_be_probabilities: bool) -> None:
        self._least = _IMPROBABLE if may_be_probabilities else 0.0
        self._frames = 0
        self._sums: Reals = np.zeros(())
        self._earlier: tuple[Reals, Reals] | None = None  # Our first frame, and their latest.

    def add(self, ours: Reals, theirs: Reals) -> None:
        first, before = self._earlier or (ours[:1], theirs[:1])
        changes = np.diff(theirs, axis=0, prepend=before) != 0
        far = np.abs(ours - theirs) > _FAR * np.abs(theirs)
        terms = theirs, np.square(theirs), changes, far, ours != first
        self._sums = self._sums + np.stack([term.sum(axis=0) for term in terms])
        self._frames, self._earlier = self._frames + len(theirs), (first, theirs[-1:])

    def lost(self) -> NDArray[np.bool_]:
        """The slices, along any axis, that should vary but are mostly stuck or far off."""
        if not self._frames:
            return np.zeros(0, bool)
        mean, square, changes, far, moves = map(np.atleast_1d, self._sums / self._frames)
        # A nearly dead Relu changes in few frames.
        varies = (square - mean**2 > _MATERIAL**2 * square) & (changes > 0.5)
        bad = varies & (square > self._least**2) & ((moves == 0) | (far > 0.5))
        lost, axes = np.zeros(bad.shape, np.bool_), range(bad.ndim)
        for axis in axes:
            lost |= bad.mean(tuple(other for other in axes if other != axis), keepdims=True) > 0.5
        return lost
