"""Smooth activations of fixed point that is too wide for a table."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from finnlike.custom_ops.pointwise.spline import Spline
from finnlike.transformation.streamline.drafting.draft import Draft, require_fit
from finnlike.transformation.streamline.drafting.tails import to_nearest_integers
from finnlike.transformation.streamline.values.expression import SIGMOID, Reals, bounds, clip
from finnlike.transformation.streamline.values.forms import Affine, Curve, Live, Unmappable

# With more, a slope times a position would not fit the widest integer of a design.
_MOST_BITS = 38
# The most segments for each degree. The lowest degree that needs no more is taken.
_SEGMENTS = {2: 1 << 10, 3: 1 << 10, 4: 1 << 14}


@dataclass(frozen=True)
class Smooth:
    """A rising function that has all its derivatives on either side of zero.

    `derivatives` bound the first five in size. `flat_beyond` gives, for a distance, the inputs
    outside which the function is no further than that from its limits.
    """

    at: Callable[[Reals], Reals]
    derivatives: tuple[float, float, float, float, float]
    flat_beyond: Callable[[float], tuple[float, float]]
    height: float = 1.0


SMOOTH = {
    "Sigmoid": Smooth(
        SIGMOID.at, (0.25, 0.0963, 0.125, 0.128, 0.25), lambda d: (math.log(d), -math.log(d))
    ),
    "Tanh": Smooth(
        np.tanh, (1, 0.77, 2, 4.09, 16), lambda d: (math.log(d / 2) / 2, -math.log(d / 2) / 2), 2
    ),
    "Softsign": Smooth(
        lambda x: x / (1 + np.abs(x)), (1, 2, 6, 24, 120), lambda d: (-1 / d, 1 / d), 2
    ),
    "Softplus": Smooth(
        lambda x: np.logaddexp(0, x),
        (1, 0.25, 0.0963, 0.125, 0.128),
        lambda d: (math.log(d), np.inf),
    ),
    # The part of an Elu that is no ramp.
    "Elu": Smooth(
        lambda x: np.expm1(np.minimum(x, 0)), (1, 1, 1, 1, 1), lambda d: (math.log(d), 0)
    ),
}


def through_spline(draft: Draft, x: Live, function: Smooth) -> Affine:
    """Adds a `Spline` for the function of `x`, which is a ramp. The result has error bounds."""
    bits = min(draft.widths.value, _MOST_BITS)
    tolerance, unit = function.height * 2.0 ** (7 - bits), 2.0 ** (4 - bits)
    reach = bounds(x.expression, *x.view.bounds)
    low, high = np.clip([np.min(reach[0]), np.max(reach[1])], *function.flat_beyond(tolerance))
    degree, width = _segments(function, high - low, tolerance)
    first = math.floor(low / width)
    count = max(1, math.ceil(high / width) - first)

    # Zero is a border between segments.
    shift = bits - 6 + round(math.log2(width))
    place = (x.expression / width - first) * 2.0**shift
    places = to_nearest_integers(
        draft, Curve(x.view, clip(place, 0, (count << shift) - 1)), whole=False
    )
    view = draft.scaled(places.view, places.scale, places.bias)

    nodes = (1 - np.cos((np.arange(degree + 1) + 0.5) * np.pi / (degree + 1))) / 2
    segments = np.minimum(np.arange(max(2, 1 << (count - 1).bit_length())), count - 1)
    heights = function.at((first + segments + nodes[:, None]) * width) / unit
    coefficients = np.rint(np.linalg.solve(np.vander(nodes, increasing=True), heights).T)
    require_fit(float(np.abs(coefficients[:, 1:]).sum(axis=1).max()) * 2.0 ** (shift + 1))
    op = Spline(
        elements=view.stream.elements,
        input_type=view.stream.datatype,
        coefficients=coefficients.astype(np.int64),
        shift=shift,
    )
    # The last place lies one short of the last segment's end.
    moved = (view.stream.errors + 1) * width * 2.0**-shift * function.derivatives[0]
    missed = _remainder(function, degree, width) + tolerance
    rounded = degree + (degree + 1) / 2
    stream = draft.add(op, view.as_exact().stream)
    stream = stream.with_more_errors((moved + missed) / unit + rounded)
    return Affine.of(replace(view, stream=stream), unit)


def _remainder(function: Smooth, degree: int, width: float) -> float:
    """The bound for a polynomial through Chebyshev's nodes."""
    order = degree + 1
    return 2 * function.derivatives[degree] * (width / 4) ** order / math.factorial(order)


def _segments(function: Smooth, span: float, tolerance: float) -> tuple[int, float]:
    """The degree, and the width of a segment."""
    for degree, most in _SEGMENTS.items():
        width = 1.0
        while _remainder(function, degree, width) > tolerance:
            width /= 2
        if span / width + 2 <= most:
            return degree, width
    raise Unmappable("an activation's input has too wide a range; clip or quantize it")
