"""The figures of the promise in docs/exactness.md: how far fixed point may take a value."""

import numpy as np
from numpy.typing import NDArray

# The allowed error as a share of a tensor's size. It holds for an output, and for the input of a
# normalization or of a step with no scale of its own, such as a sign, a comparison or an arg-max.
OF_SIZE = 2.0**-16
# For the input of a step that has a scale, the larger of a share of one level...
OF_STEP = 2.0**-12
# ...and a share of the largest level, since float32 has only so many digits.
OF_LIMIT = 2.0**-20
# From this size on, float32 loses an ordinary value that is added, so a constant is a mask.
LEAST_MASK = 2.0**26
# From this size on, a constant that replaces elements is a mask too.
LEAST_FILL = 2.0**9
# From here on, a constant that stands apart, such as -100, may be a mask. It sets no size or range.
LEAST_SMALL_MASK = 2.0**6
# How far a mask that is not huge stands above the other values.
MASK_GAP = 16
_MOST_FILLS = 4


def largest_ordinary(sizes: NDArray[np.float64]) -> float:
    """The largest of these finite sizes that is no mask.

    A few tight clusters far above all the rest are masks, such as -1e4.
    """
    largest = top = float(sizes.max(initial=0))
    for _ in range(_MOST_FILLS):
        if top < LEAST_SMALL_MASK:
            break
        below = float(sizes.max(where=sizes < top * 7 / 8, initial=0))
        largest, top = below if 0 < below * MASK_GAP <= top else largest, below
    return largest
