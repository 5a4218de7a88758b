"""Functions of one integer, and their hardware where no quantizer follows them."""

import numpy as np

from finnlike.transformation.streamline.drafting._units import fine_unit, in_units
from finnlike.transformation.streamline.drafting.arithmetic import add, multiply
from finnlike.transformation.streamline.drafting.draft import Draft
from finnlike.transformation.streamline.drafting.tails import LARGEST_TABLE, to_integers
from finnlike.transformation.streamline.values.expression import (
    ADD,
    MAXIMUM,
    MINIMUM,
    NOT_NEGATIVE,
    POSITIVE,
    Call,
    Constant,
    Expression,
    Ramp,
    Reals,
    X,
    as_ramp,
    bounds,
    constants_of,
    evaluate,
    in_order,
    is_piecewise_polynomial,
    rebuilt,
    replaced,
    varying,
)
from finnlike.transformation.streamline.values.forms import (
    Affine,
    Curve,
    Live,
    Unmappable,
    View,
    compact,
)
from finnlike.transformation.streamline.values.grids import find_grid
from finnlike.transformation.streamline.values.precision import (
    LEAST_BITS,
    MOST_BITS,
    REMEDY,
    KeptBits,
    is_dyadic,
)

# Entries up to which a table is cheaper than a few multipliers.
_SMALL_TABLE = 1 << 12
# Inputs up to which a table stays small, however wide its entries.
_FEW_VALUES = 1 << 8


def table_size(curve: Live) -> int:
    """An upper bound on the entries of a table of the curve."""
    shapes = (constant.values.shape for constant in constants_of(curve.expression))
    reach = curve.view.range
    return int(np.prod(np.broadcast_shapes(*shapes))) * (reach.most - reach.least + 1)


def described(view: View, function: Expression) -> Live:
    """A function of the view's integers: an `Affine` if it is a line, else a `Curve`."""
    ramp = as_ramp(function)
    if ramp is None or not ramp.is_linear:
        return Curve(view, function)
    if not np.isfinite(ramp.slope + ramp.offset).all():
        raise Unmappable("its constants make the result infinite or NaN; check them for zeros")
    # Training leaves gains such as 1e-20, which float32 loses beside the offset.
    lost = np.abs(ramp.slope) * view.range.magnitude < np.abs(ramp.offset) * 2.0**-LEAST_BITS
    return Affine.of(view, np.where(lost, 0.0, ramp.slope), ramp.offset)


def values_of(curve: Curve) -> Reals:
    """A table of the curve, with a last axis for all the integers of its stream.

    Integers beyond an element's own bounds count as those bounds.
    """
    function, reach = curve.expression, curve.view.range
    low, high = curve.view.bounds_for(*(constant.values for constant in constants_of(function)))
    inputs = np.clip(np.arange(reach.least, reach.most + 1), low[..., None], high[..., None])
    return evaluate(rebuilt(function, lambda values: values[..., None]), inputs)


def settled(draft: Draft, value: Live, *, is_shown: bool = False) -> Affine:
    """A curve that no quantizer follows, as integers on its own grid or else on a very fine one.

    If it `is_shown` in an output as it is, and has few values, the smallest keeps its digits too.
    """
    if isinstance(value, Affine):
        return value
    function, step = value.expression, 1.0
    if (ramp := as_ramp(function)) and ramp.has_one_clamp:
        marks = np.hstack([part[np.isfinite(part)] for part in vars(ramp).values()])
        largest = _largest_on_ramp(value, ramp)
        # A unit that is the slope times a power of two takes a shift and no multiplier.
        step = float(np.abs(ramp.slope).max()) if np.ptp(np.abs(ramp.slope)) == 0 else 1.0
    elif isinstance(function, Call) and function.function in (POSITIVE, NOT_NEGATIVE):
        return to_integers(draft, value).value
    elif table_size(value) > _SMALL_TABLE and is_piecewise_polynomial(function):
        return _from_parts(draft, value)
    elif table_size(value) <= LARGEST_TABLE // 4:
        table = values_of(value)
        marks, largest = np.unique(table), np.abs(table).max(axis=-1)
    elif rest := _after_rounding(draft, value):
        return settled(draft, rest, is_shown=is_shown)
    else:
        raise Unmappable(f"it takes the result of an activation that is not quantized; {REMEDY}")
    if not np.isfinite(largest).all():
        raise Unmappable(
            "it takes a value that can be infinite or NaN; clip the input of any Log, Sqrt, Exp, "
            f"Pow or Div on the way, or {REMEDY}"
        )
    largest, step = compact(largest, len(value.view.shape)), step or 1.0
    widths = draft.widths.for_spread(_spread(value) if is_shown else 1.0)
    unit = fine_unit(largest / step, widths) * step
    if not (marks.size and (grid := find_grid(marks.reshape(-1, 1)))):
        return in_units(draft, value, unit, widths)
    own = grid[1][0]
    # Where float32 may be exact, the design has to be, at any width that it can have.
    if is_dyadic(own) and largest.max() < own * 2.0 ** (MOST_BITS - 2):
        return in_units(draft, value, np.array(own), KeptBits(MOST_BITS), whole=True)
    return in_units(draft, value, np.maximum(unit, own), widths, whole=bool((unit <= own).all()))


def _spread(curve: Curve) -> float:
    """The largest ratio between two values of one element, if it has few. Zero does not count."""
    if curve.view.range.most - curve.view.range.least >= _FEW_VALUES:
        return 1.0
    sizes = np.abs(values_of(curve))
    return float((sizes.max(axis=-1) / sizes.min(axis=-1, where=sizes > 0, initial=np.inf)).max())


def _largest_on_ramp(curve: Curve, ramp: Ramp) -> Reals:
    ends = curve.view.bounds_for(*(constant.values for constant in constants_of(curve.expression)))
    largest = np.maximum(*np.abs(bounds(curve.expression, *ends)))
    # One clamp serves all units, so a channel with a finer unit must stay inside it.
    clamps = np.abs([ramp.low.flat[0], ramp.high.flat[0]])
    crowding = 2 * largest.max() / clamps[clamps > 0].min(initial=np.inf)
    crowded: Reals = np.minimum(largest * max(crowding, 1), largest.max())
    return crowded


def _after_rounding(draft: Draft, curve: Curve) -> Live | None:
    """The curve as a function of a `Floor`, say, through which all of its input passes."""
    for step in in_order(curve.expression):
        if not (isinstance(step, Call) and step.function.rounding and varying(step)):
            continue
        if X in in_order(replaced(curve.expression, step, Constant(np.zeros(())))):
            continue
        levels = to_integers(draft, Curve(curve.view, step))
        if levels.slack:  # The proof of this step has left no room for that.
            return None
        whole = levels.value
        return described(whole.view, replaced(curve.expression, step, whole.expression))
    return None


def _from_parts(draft: Draft, curve: Curve) -> Affine:
    """A LeakyRelu, say, as the sum of two ramps, where its table would be large."""
    call = curve.expression
    assert isinstance(call, Call), "a bare variable is no curve"
    moving = varying(call)
    parts = [settled(draft, described(curve.view, argument)) for argument in moving]
    if len(parts) == 2:
        return (add if call.function is ADD else multiply)(draft, *parts)
    (part,), (constant,) = parts, (a for a in call.arguments if a not in moving)
    if call.function in (MAXIMUM, MINIMUM):
        # Measured from its bound, every element has the same clamp.
        beyond = settled(draft, Curve(part.view, call.function(part.expression - constant, 0.0)))
        return Affine.of(beyond.view, beyond.scale, beyond.bias + evaluate(constant))
    return settled(draft, described(part.view, call.function(part.expression, constant)))
