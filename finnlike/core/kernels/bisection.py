"""Searches among all float32 values."""

from collections.abc import Callable, Sequence

import numpy as np

from finnlike.core.kernels.in_numpy import Array


def least_that(reaches: Callable[[Array], Array], shape: Sequence[int]) -> Array:
    """For each element, the least float32 that passes a test which all larger ones pass too.

    Thresholds that are found so decide every float32 as the nodes that they replace did.
    """

    def numbered(ranks: Array) -> Array:
        return np.copysign(abs(ranks).astype(np.int32).view(np.float32), ranks, dtype=np.float32)

    infinity = int(np.float32(np.inf).view(np.int32))
    failing, passing = np.full(shape, -infinity), np.full(shape, infinity)
    with np.errstate(all="ignore"):
        for _ in range(32):
            middle = (failing + passing + 1) >> 1
            passes = reaches(numbered(middle))
            failing, passing = np.where(passes, failing, middle), np.where(passes, middle, passing)
    return numbered(passing)
