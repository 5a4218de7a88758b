"""Rounding real numbers to multiples of a unit."""

import numpy as np

from finnlike.transformation.streamline.drafting.draft import Draft
from finnlike.transformation.streamline.drafting.tails import to_nearest_integers
from finnlike.transformation.streamline.values.expression import Reals, clip
from finnlike.transformation.streamline.values.forms import Affine, Curve, Live, compact
from finnlike.transformation.streamline.values.precision import KeptBits


def fine_unit(largest: Reals, widths: KeptBits) -> Reals:
    """Fixed-point units for values up to these sizes. Sizes within three bits share one."""
    top = np.frexp(largest.max())[1]
    below = np.where(largest > 0, top - np.frexp(largest)[1], 0) // 3 * 3
    return compact(np.ldexp(1.0, top - below - widths.value + 2), largest.ndim)


def in_units(
    draft: Draft, value: Live, unit: Reals, widths: KeptBits, *, whole: bool = False
) -> Affine:
    """The value, rounded to multiples of the unit. With `whole`, it is made of such already."""
    # No value reaches the clamp, but the looser ranges of a whole channel might.
    most = 2.0**widths.value
    units = Curve(value.view, clip(value.expression / unit, -most, most))
    near = to_nearest_integers(draft, units, whole=whole)
    return Affine.of(near.view, near.scale * unit, near.bias * unit)
