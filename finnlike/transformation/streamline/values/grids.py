"""Writing real numbers as integers times a common unit."""

from fractions import Fraction

import numpy as np
from numpy.typing import NDArray

from finnlike.transformation.streamline.values.expression import Reals
from finnlike.transformation.streamline.values.precision import NOISE

Integers = NDArray[np.int64]
Grid = tuple[Integers, Reals]

# Float32 numbers that were never quantized need more bits than this to share a unit.
_EXACT_BITS = 22
# The bits of the largest value, where no smaller grid exists.
_FIXED_POINT_BITS = 26
# Up to here the source model's own products are exact, so nothing may be approximated.
_EXACT_IN_FLOAT32 = 1 << 24
# A longer search for a unit that nearly fits takes seconds, and saves few bits.
_MOST_STEPS = 1 << 18


def own_grids(columns: Reals) -> Grid | None:
    """Integers and the largest unit for each column, if the values are quantized."""
    return exact_grid(columns) or _nearly(columns, 1 << 16)


def find_grid(columns: Reals) -> Grid | None:
    """Integers and a unit for each column, if the values are quantized.

    Values that were rounded to float32 after quantizing count too. Columns share their unit
    if that makes no integer wider.
    """
    each = own_grids(columns)
    if each is None or columns.shape[1] == 1:
        return each
    integers, units = each
    live = integers.any(axis=0)
    shared = find_grid(np.unique(units[live])[:, None]) if live.any() else None
    if shared is None:
        return each
    unit = shared[1][0]
    multiples = np.where(live, np.rint(units / unit), 0).astype(np.int64)
    largest = np.abs(integers).max(axis=0)
    if int((largest * multiples).max()).bit_length() > int(largest.max()).bit_length():
        return each
    return integers * multiples, np.full_like(units, unit)


def common_unit(scales: Reals, reach: Reals, negligible: float = 0.0) -> Grid | None:
    """Integers and a unit for each column of scales, if they are within float32's noise.

    `reach` is the largest size of the integer that each scale multiplies.
    A term may be further off, by a `negligible` share of the largest.
    """
    grid = find_grid(scales)
    if grid is None or (np.abs(grid[0]) * reach).max() > _EXACT_IN_FLOAT32:
        grid = _nearly(scales, _MOST_STEPS) or grid
    integers, units = grid or fixed_point(scales)
    terms = np.abs(scales) * reach
    allowed = np.maximum(NOISE * terms, negligible * terms.max(axis=0))
    return (
        (integers, units) if (np.abs(integers * units - scales) * reach <= allowed).all() else None
    )


def fixed_point(columns: Reals, bits: int = _FIXED_POINT_BITS) -> Grid:
    units = np.ldexp(1.0, np.frexp(np.abs(columns).max(axis=0))[1] - bits)
    return np.rint(columns / units).astype(np.int64), units


def exact_grid(columns: Reals, bits: int = _EXACT_BITS) -> Grid | None:
    integers, units = fixed_point(columns, 62)
    if (integers * units != columns).any():
        return None
    common = np.gcd.reduce(integers[:16], axis=0)
    if (integers % np.maximum(common, 1)).any() or not common.all():
        common = np.gcd.reduce(integers, axis=0)
    units = np.where(common == 0, 1.0, units * np.abs(common))
    integers //= np.maximum(np.abs(common), 1)
    return (integers, units) if np.abs(integers).max() < 1 << bits else None


def _nearly(columns: Reals, most: int) -> Grid | None:
    """A grid of up to `most` steps for each column that fits within noise, if there is one."""
    units = []
    for column in columns.T:
        sizes = np.unique(np.abs(column[column != 0]))
        steps = _fewest_steps(sizes[:-1] / sizes[-1], most) if sizes.size else 1
        if steps is None:
            return None
        units.append(sizes[-1] / steps if sizes.size else 1.0)
    return np.rint(columns / units).astype(np.int64), np.array(units)


def _fewest_steps(ratios: Reals, most: int) -> int | None:
    """The least n up to `most` for which each n * ratio is whole, within noise."""
    first, stop = 1, 256
    while first <= most:
        candidates = np.arange(first, min(stop, most) + 1, dtype=np.float64)
        # The first few ratios, one by one, rule out most candidates at little cost.
        for some in np.split(ratios, [1, 2, 3, 4]):
            for part in np.array_split(some, max(1, some.size // 64)):
                multiples = candidates[:, None] * part
                close = np.abs(multiples - np.rint(multiples)) <= multiples * NOISE
                candidates = candidates[close.all(axis=1)]
        if candidates.size:
            return int(candidates[0])
        first, stop = stop + 1, stop * 4
    return None


def pair_grid(
    a: float, b: float, reach_a: float, reach_b: float, negligible: float
) -> tuple[int, int, float]:
    """Small integers and a unit for the scales of two terms, whose integers reach so far.

    The term of the smaller scale is within noise, or off by a `negligible` share of the other.
    """
    if abs(a) < abs(b):
        second, first, unit = pair_grid(b, a, reach_b, reach_a, negligible)
        return first, second, unit
    if a == 0:
        return 0, 0, 1.0
    ratio = Fraction(b) / Fraction(a)
    tolerance = max(abs(ratio) * NOISE / 2, negligible * reach_a / reach_b)
    near, limit = ratio, 1
    if max(ratio.denominator * reach_a, abs(ratio.numerator) * reach_b) > _EXACT_IN_FLOAT32:
        while abs((near := ratio.limit_denominator(limit)) - ratio) > tolerance:
            limit *= 2
    sign = 1 if a > 0 else -1
    return sign * near.denominator, sign * near.numerator, abs(a) / near.denominator
