"""Bringing values into the forms that operators need, and arithmetic between two streams."""

from dataclasses import replace
from functools import partial

import numpy as np

from finnlike.core.integers import MAX_BITS, type_of
from finnlike.custom_ops.pointwise.elementwise import Elementwise
from finnlike.custom_ops.pointwise.ratio import Ratio
from finnlike.transformation.streamline.drafting._units import fine_unit, in_units
from finnlike.transformation.streamline.drafting.draft import Channels, Draft, require_fit
from finnlike.transformation.streamline.drafting.tails import to_integers
from finnlike.transformation.streamline.values.expression import Expression, Reals, rounder
from finnlike.transformation.streamline.values.forms import (
    Affine,
    Curve,
    Shape,
    Stream,
    View,
    broadcast,
    compact,
    varies,
)
from finnlike.transformation.streamline.values.grids import (
    Integers,
    common_unit,
    exact_grid,
    pair_grid,
)
from finnlike.transformation.streamline.values.precision import (
    MOST_BITS,
    NOISE,
    KeptBits,
    beyond_noise,
    is_dyadic,
)

# A term's bias swamps another term from this many times that one's range.
_SWAMPING = 16


def with_integer_for(draft: Draft, value: Affine, real: float) -> Affine:
    """The value on a view whose `pad` means this real number, for every element alike."""
    view, offset = value.view, value.bias - real
    # A channel with no scale is a constant: one step away from the real number.
    dead = (value.scale == 0) & (offset != 0)
    scale = np.where(dead, offset, np.where(value.scale == 0, 1.0, value.scale))
    shift = compact(offset / scale, len(view.shape))
    reach = view.magnitudes(scale, shift)
    # One shift for all is the padding's alone. Any other moves each element, and must be finer.
    alone = shift.size == 1 and bool(value.scale.all())
    size = np.abs(value.bias / scale) + np.abs(shift) * dead
    if alone and not beyond_noise(np.rint(shift), shift).any():
        pad = -round(shift.item())
        if view.has_padding and view.pad != pad:
            view = draft.in_order(view)
        return replace(value, view=replace(view, pad=pad))
    factor = _clearing_factor(shift, size, reach, draft.widths)
    if (np.abs(shift) + reach).max() * factor > 2.0**draft.widths.term:
        sizes = np.abs(value.scale) * reach + np.abs(offset)
        unit = fine_unit(sizes.max(), draft.widths)
        whole = in_units(draft, Affine(view, value.scale, offset), unit, draft.widths)
        return with_integer_for(draft, replace(whole, bias=whole.bias + real), real)
    factors, offsets = np.where(value.scale == 0, 0, factor), np.rint(shift * factor)
    errors = beyond_noise(offsets, shift * factor, size * factor)
    view = draft.in_order(view) if view.has_padding else view
    view = draft.scaled(view, factors, offsets, also=0, errors=errors)
    # The rounding then goes to the padding, and not to the zeros.
    missed = (shift - offsets / factor) * scale if real and _has_exact_zero(value) else 0.0
    return Affine.of(replace(view, pad=0), scale / factor, real + missed)


def _clearing_factor(shifts: Reals, sizes: Reals, reach: Reals, widths: KeptBits) -> int:
    """A small factor that makes the shifts whole, within the noise of `sizes` or of `reach`."""
    allowed = np.maximum(sizes * NOISE / 4, np.maximum(reach, 1) * 8 * widths.negligible)
    shifts, allowed = np.broadcast_arrays(shifts, allowed)
    shifts, allowed = (each[shifts != np.rint(shifts)] for each in (shifts, allowed))
    for factor in (*range(1, 256), *(1 << n for n in range(8, widths.value))):
        if (np.abs(shifts * factor - np.rint(shifts * factor)) <= allowed * factor).all():
            break
    return factor


def centred(draft: Draft, value: Affine) -> Affine:
    """The value with no bias."""
    value = with_integer_for(draft, value, 0.0)
    view = draft.scaled(value.view, 1, -value.view.pad)
    return Affine.of(replace(view, pad=0), value.scale)


def levelled(draft: Draft, value: Affine, axes: Shape, *, bias: bool) -> Affine:
    """The value with a scale that is the same along these axes.

    With `bias`, so is the bias, and the scale is not negative: integers compare as values do.
    """
    if not (varies(value.scale, axes) or (bias and varies(value.bias, axes))):
        if not bias or (value.scale >= 0).all():
            return value
        signs = np.where(value.scale < 0, -1, 1)
        return Affine.of(draft.scaled(value.view, signs, 0), value.scale * signs, value.bias)
    # The bias nearest to zero stays, so that no element is measured from a far larger one.
    common = _nearest_to_zero(value.bias, axes) if bias else value.bias
    if bias and varies(value.scale, axes) and _has_exact_zero(value):
        common = np.zeros(())
    scale, offset, reach = np.broadcast_arrays(
        value.scale, value.bias - common, value.view.magnitudes(value.scale, value.bias - common)
    )
    kept = [1 if axis in axes else size for axis, size in enumerate(scale.shape)]
    widths = draft.widths

    def columns(values: Reals) -> Reals:
        return np.moveaxis(values, axes, range(len(axes))).reshape(-1, int(np.prod(kept)))

    fine = fine_unit((np.abs(scale) * reach + np.abs(offset)).max(axes, keepdims=True), widths)
    # Where float32 may be exact, the unit has to divide the offsets too.
    constants = np.vstack([columns(scale), columns(offset)])
    both = is_dyadic(scale) and exact_grid(constants)
    if not both and is_dyadic(constants):  # Short numbers are exact, however far apart in size.
        both = exact_grid(constants, widths.exact)
    if both and float(np.abs(both[0]).max()) * reach.max() < 2.0**widths.exact:
        unit = both[1].reshape(kept)
        view = draft.scaled(value.view, np.rint(scale / unit), np.rint(offset / unit))
        return Affine.of(view, unit, common)
    if grid := common_unit(columns(scale), columns(reach), 16 * widths.negligible):
        unit = grid[1].reshape(kept)
        factors = np.rint(scale / unit)
        offset = (value.bias_for(factors * unit) - common) / unit if bias else offset
        # An offset that is not on the scales' grid takes a finer one.
        finer = _clearing_factor(offset, np.abs(offset), np.abs(factors) * reach, widths)
        if (np.abs(factors) * reach + np.abs(offset)).max() * finer < 2.0**widths.exact:
            offsets = np.rint(offset * finer)
            errors = beyond_noise(offsets, offset * finer)
            errors = errors + _drift(factors * finer, scale / unit * finer, reach)
            view = draft.scaled(value.view, factors * finer, offsets, errors=errors)
            return Affine.of(view, unit / finer, common if bias else value.bias_for(factors * unit))
    whole = in_units(draft, Affine.of(value.view, value.scale, value.bias - common), fine, widths)
    return Affine.of(whole.view, whole.scale, whole.bias + common)


def _has_exact_zero(value: Affine) -> bool:
    """Whether an integer means zero in every element. Steps and draws need that to stay so."""
    if not value.scale.all():
        return False
    zero = value.bias / value.scale
    is_whole = np.abs(zero - np.rint(zero)) <= np.abs(zero) * 2.0**-48
    return bool((is_whole & (np.abs(zero) <= 2 * value.view.range.magnitude)).all())


def _nearest_to_zero(values: Reals, axes: Shape) -> Reals:
    least = np.abs(values).min(axis=axes, keepdims=True)
    nearest: Reals = np.where((values == least).any(axis=axes, keepdims=True), least, -least)
    return nearest


def _drift(factors: Reals, wanted: Reals, reach: Reals) -> Reals:
    """The error of whole factors, on integers that are up to twice their reach from zero."""
    drift: Reals = beyond_noise(factors, wanted) * 2 * reach
    return drift


def shortened(draft: Draft, value: Affine, bits: int | None = None) -> Affine:
    """The value, rounded to this many bits, or else to those of a term of a sum."""
    if bits is None:
        exact = is_dyadic(value.scale) and not value.view.stream.errors.any()
        bits = max(draft.widths.term, MOST_BITS * exact)
    view = value.view
    if view.stream.datatype.bitwidth() <= bits:
        return value
    view = draft.in_order(view) if view.has_padding else view
    stream, unit = draft.shortened(view.stream, bits)
    return Affine(View(stream, view.index), value.scale * unit, value.bias)


def add(draft: Draft, a: Affine, b: Affine) -> Affine:
    """The sum of two values of the same shape."""
    if a.view.same_as(b.view):
        return Affine.of(a.view, a.scale + b.scale, a.bias + b.bias)
    a, b = _without_swamping_bias(draft, a, b), _without_swamping_bias(draft, b, a)
    # Along a chain of sums, the width would otherwise grow with every one.
    a, b = _longer_first(*(shortened(draft, each) for each in (a, b)))
    view, other = draft.aligned(a.view, b.view)
    terms = np.broadcast_arrays(
        a.scale, b.scale, *(each.view.magnitudes(a.scale, b.scale) for each in (a, b))
    )
    # Bounds by their bits alone, so that alike channels share one search.
    terms = (*terms[:2], *(np.ldexp(1.0, np.frexp(reach)[1]) for reach in terms[2:]))
    distinct, which = np.unique(np.stack(terms, -1).reshape(-1, 4), axis=0, return_inverse=True)
    grid_of = partial(pair_grid, negligible=draft.widths.negligible)
    grids = np.array([grid_of(*each) for each in distinct.tolist()], np.float64)
    first, second, unit = np.moveaxis(grids[which.reshape(terms[0].shape)], -1, 0)
    sizes = np.abs(first) * terms[2] + np.abs(second) * terms[3]
    require_fit(float(sizes.max()))
    if sizes.max() > 2.0 ** (draft.widths.term - 1):
        # All channels are made equally wide, since all will lose the same number of bits.
        gain = np.ldexp(1.0, np.frexp(sizes.max())[1] - np.frexp(sizes)[1]) ** (sizes > 0)
        first, second, unit = first * gain, second * gain, unit / gain
    errors = _drift(first, terms[0] / unit, terms[2]) + _drift(second, terms[1] / unit, terms[3])
    channels = Channels.find(view, [first, second, errors])
    assert channels is not None, "an aligned stream has one position for each element"
    factors = np.stack([channels.pick(first), channels.pick(second)], axis=1).astype(np.int64)
    total = _joined(draft, "add", view, other, factors)
    total = replace(total, stream=total.stream.with_more_errors(channels.pick(errors)))
    return Affine.of(total, unit, a.bias_for(first * unit) + b.bias_for(second * unit))


def _without_swamping_bias(draft: Draft, term: Affine, other: Affine) -> Affine:
    """The term, without its bias if that would swamp the other term and its integers cancel it.

    `(1 - mask) * -1e4` has one. Noise in such a bias would be no noise where the term is zero.
    """
    size = np.abs(other.scale).max() * other.view.range.magnitude
    cancels = np.abs(term.bias) <= 2 * np.abs(term.scale) * term.view.range.magnitude
    swamps = size and (np.abs(term.bias) > _SWAMPING * size).any()
    # Where masks meet, the other's range says nothing about its values.
    is_mask = term.view.stream.name in draft.showing and term.bias.any()
    return centred(draft, term) if cancels.all() and (swamps or is_mask) else term


def multiply(draft: Draft, a: Affine, b: Affine) -> Affine:
    """The product of two values of the same shape."""
    a, b = centred(draft, a), centred(draft, b)
    a = shortened(draft, a, MAX_BITS - 2 - b.view.stream.datatype.bitwidth())
    b = shortened(draft, b, MAX_BITS - 2 - a.view.stream.datatype.bitwidth())
    return Affine.of(combined(draft, "mul", a.view, b.view), a.scale * b.scale)


def combined(draft: Draft, function: str, a: View, b: View) -> View:
    """The exact sum or product of the integers of two views of the same shape."""
    sizes = float(a.range.magnitude), float(b.range.magnitude)
    require_fit(sum(sizes) if function == "add" else sizes[0] * sizes[1])
    first, second = _longer_first(Affine.of(a), Affine.of(b))
    view, other = draft.aligned(first.view, second.view)
    return _joined(draft, function, view, other, np.ones((1, 2), np.int64))


def _longer_first(a: Affine, b: Affine) -> tuple[Affine, Affine]:
    """The two values, the one with the longer stream first: that one keeps its order."""
    return (b, a) if a.view.stream.elements < b.view.stream.elements else (a, b)


def _joined(draft: Draft, function: str, view: View, other: Stream, factors: Integers) -> View:
    op = Elementwise(
        elements=other.elements,
        function=function,
        input_type=view.stream.datatype,
        other_type=other.datatype,
        factors=factors,
        factor_type=type_of(factors),
    )
    return View(draft.add(op, view.stream, other), view.index)


def fraction(draft: Draft, part: View, whole: View, bits: int) -> Affine:
    """part / whole, for integers of which the second is unsigned and never the smaller."""
    part, divisors = draft.aligned(part, broadcast(Affine.of(whole), part.shape).view)
    op = Ratio(
        elements=divisors.elements,
        input_type=part.stream.datatype,
        divisor_type=divisors.datatype,
        bits=bits,
    )
    quotients = draft.add(op, part.stream, divisors).with_more_errors(1.0)
    return Affine.of(View(quotients, part.index), 2.0**-bits)


def rounded(draft: Draft, view: View, function: Expression, mode: str = "HALF_EVEN") -> View:
    """A function of the view's integers, as integers of its own."""
    whole = to_integers(draft, Curve(view, rounder(mode)(function))).value
    return draft.scaled(whole.view, whole.scale, whole.bias)
