"""Polynomials that follow any smooth curve, segment by segment, within a proven error."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from finnlike.transformation.streamline.values.derivatives import (
    HIGHEST_ORDER,
    kinks,
    taylor_bounds,
)
from finnlike.transformation.streamline.values.expression import Expression, Reals, evaluate

_MOST_SEGMENTS = 1 << 12
# A kink within this share of a segment's width from its end is at its end, but for rounding.
_BORDER = 2.0**-42


@dataclass(frozen=True, eq=False)
class Segments:
    """A curve as polynomials over segments of equal width, from `start` on.

    A polynomial's argument is the place in its segment, from 0 to 1.
    """

    start: float
    width: float
    coefficients: Reals  # (segments, degree + 1), the constant first
    error: float
    steepest: float  # No slope of the curve is larger.


def segmentations(curve: Expression, low: float, high: float, allowed: float) -> Iterator[Segments]:
    """Ever narrower segments over the range, each time of the least degree within the error."""
    bends = kinks(curve)
    # The outer segments reach beyond the range.
    bends = bends[(2 * low - high <= bends) & (bends <= 2 * high - low)]
    gaps = np.diff(bends)
    origin = float(bends[0]) if bends.size else low
    gaps = gaps[gaps > _BORDER * (high - low)]
    width = float(gaps.min()) if gaps.size else high - low
    while (high - low) / width + 2 <= _MOST_SEGMENTS:
        first = math.floor((low - origin) / width + _BORDER)
        stop = math.ceil((high - origin) / width - _BORDER)
        starts = origin + np.arange(first, stop) * width
        ends = starts + width * _BORDER, starts + width * (1 - _BORDER)
        sizes = taylor_bounds(curve, *ends, HIGHEST_ORDER).max(axis=1)
        for degree in range(1, HIGHEST_ORDER):
            # The bound for a polynomial through Chebyshev's nodes.
            error = 2 * sizes[degree + 1] * (width / 4) ** (degree + 1)
            error += 4 * sizes[1] * width * _BORDER
            if error <= allowed:
                coefficients = through_nodes(curve, starts, width, degree)
                yield Segments(starts[0], width, coefficients, error, sizes[1])
                break
        width /= 2


def through_nodes(curve: Expression, starts: Reals, width: float, degree: int) -> Reals:
    """For each segment, the polynomial that meets the curve at Chebyshev's nodes."""
    nodes = (1 - np.cos((np.arange(degree + 1) + 0.5) * np.pi / (degree + 1))) / 2
    heights = evaluate(curve, starts + nodes[:, None] * width)
    return np.asarray(np.linalg.solve(np.vander(nodes, increasing=True), heights).T, np.float64)
