"""Rounding real numbers to multiples of a unit."""

import numpy as np

from finnlike.transformation.streamline._expression import (
    Reals,
    clip,
)
from finnlike.transformation.streamline._fabric import Fabric
from finnlike.transformation.streamline._precision import (
    Widths,
)
from finnlike.transformation.streamline._tails import (
    to_nearest_integers,
)
from finnlike.transformation.streamline._values import (
    Affine,
    Curve,
    Live,
    compact,
)


def fine_unit(largest: Reals, widths: Widths) -> Reals:
    """For values up to these sizes. Those within three bits of each other share a unit."""
    top = np.frexp(largest.max())[1]
    below = np.where(largest > 0, top - np.frexp(largest)[1], 0) // 3 * 3
    return compact(np.ldexp(1.0, top - below - widths.value + 2), largest.ndim)


def in_units(
    fabric: Fabric, value: Live, unit: Reals, widths: Widths, *, whole: bool = False
) -> Affine:
    """Rounded to multiples of the unit. With `whole`, its values are such multiples already."""
    # No value reaches the clamp, but the looser ranges of a whole channel might.
    most = 2.0**widths.value
    units = Curve(value.view, clip(value.expression / unit, -most, most))
    near = to_nearest_integers(fabric, units, whole=whole)
    return Affine.of(near.view, near.scale * unit, near.bias * unit)
