"""Notices when the user's expected outputs are a scaled or shifted copy of the design's.

In a deep network, ties can move each frame further than a small gain does. But ties scatter, so if
one gain and one offset explain most frames, no tie is at work.
"""

import math

import numpy as np

from finnlike.errors import VerificationError
from finnlike.runtime.frames import Array

# Only so many values of a frame are kept, to bound the memory in use.
_MOST_VALUES = 256
# With fewer values in all, or a smaller share of the frames, a line can fit by chance.
_FEWEST_VALUES, _SHARE = 12, 2 / 3


class Trend:
    """Collects one output's differences, and refuses those that a gain and an offset explain."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._pieces: list[tuple[Array, Array, Array, Array]] = []

    def add(self, ours: Array, expected: Array, differing: Array, size: float) -> None:
        """Takes in frames, one a row. `differing` marks those that only a tie could explain."""
        some = np.s_[:, :: math.ceil(ours.shape[1] / _MOST_VALUES)]
        ordinary = (np.abs(ours[some]) <= 2 * size) & np.isfinite(expected[some])
        ours, expected = (np.where(ordinary, each[some], 0) for each in (ours, expected))
        self._pieces.append((ours, expected - ours, ordinary, differing))

    def require_none(self) -> None:
        ours, gaps, ordinary, differing = map(np.concatenate, zip(*self._pieces, strict=True))
        most, best = math.ceil(_SHARE * len(ours)), np.arange(len(ours))
        if differing.sum() < most or ordinary.sum() < _FEWEST_VALUES:
            return
        for _ in range(3):  # The frames that fit worst are left out, since they may have ties too.
            terms = np.stack([ours[best].ravel(), ordinary[best].ravel()], axis=1)
            gain, offset = np.linalg.lstsq(terms, gaps[best].ravel())[0]
            left = np.linalg.norm(gaps - gain * ours - offset * ordinary, axis=1)
            best = np.argsort(left)[:most]
        if (differing & (left < np.linalg.norm(gaps, axis=1) / 4)).sum() >= most:
            raise VerificationError(
                f"python: the output {self._name!r} is not the expected one. The expected values "
                f"are about {1 + gain:.6g} times the design's, plus {offset:.3g}, "
                "which no tie explains"
            )
