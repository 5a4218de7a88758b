"""Finds the one curve that all channels of a function have in common."""

from dataclasses import dataclass

import numpy as np

from finnlike.transformation.streamline.values.expression import (
    Call,
    Constant,
    Expression,
    Ramp,
    Reals,
    X,
    as_ramp,
    evaluate,
    in_order,
    replaced,
    varying,
)
from finnlike.transformation.streamline.values.precision import is_dyadic

# Lines that agree to this share were one line before float64 rounded them.
_ALIKE = 2.0**-44


@dataclass(frozen=True, eq=False)
class OfLine:
    """A function in the form `function(slope * x + offset)`, with a line for each channel."""

    slope: Reals
    offset: Reals
    function: Expression


def of_one_line(root: Expression, channels: int) -> OfLine | None:
    """The function in terms of one line, if all its lines are the same multiple of that."""
    moving: set[Expression] = {X}
    lines: dict[Expression, Ramp] = {}
    for part in in_order(root):
        if isinstance(part, Call) and not moving.isdisjoint(part.arguments):
            moving.add(part)
        if part in moving and (ramp := as_ramp(part)) and ramp.is_linear:
            lines[part] = ramp
    bends = (part for part in in_order(root) if isinstance(part, Call) and part not in lines)
    last = {
        each: np.stack([np.broadcast_to(c, channels) for c in (ramp.slope, ramp.offset)])
        for part in bends
        for each in part.arguments
        if (ramp := lines.get(each))
    }
    if not last or not all(np.isfinite(line).all() and line[0].any() for line in last.values()):
        return None
    # With binary fractions, the line can be followed without rounding.
    lead = max(last.values(), key=lambda line: is_dyadic(line[0]))
    new: dict[Expression, Expression] = {}
    for part in in_order(root):
        if part in last:
            if (multiple := _as_multiple(last[part], lead)) is None:
                return None
            new[part] = multiple
        elif part not in moving:
            new[part] = Constant(_alike(evaluate(part)))
        elif isinstance(part, Call) and part not in lines:
            new[part] = Call(part.function, tuple(new[each] for each in part.arguments))
    return OfLine(lead[0], lead[1], new[root])


def _as_multiple(line: Reals, lead: Reals) -> Expression | None:
    steepest, nearest = np.abs(lead[0]).argmax(), np.abs(lead[1]).argmin()
    gain = line[0, steepest] / lead[0, steepest]
    shift = line[1, nearest] - gain * lead[1, nearest]
    added = np.array([[0.0], [shift]])
    is_close = np.abs(gain * lead + added - line) <= _ALIKE * (np.abs(line) + np.abs(added))
    return X * gain + shift if is_close.all() else None


def _alike(values: Reals) -> Reals:
    return np.asarray(values.flat[0]) if (values == values.flat[0]).all() else values


def is_common(root: Expression) -> bool:
    """Whether a part of an `OfLine`'s function is the same for all channels."""
    return not any(isinstance(part, Constant) and part.values.ndim for part in in_order(root))


def under_ramp(root: Expression) -> tuple[Expression, Ramp] | None:
    """Splits a function into a curve that all channels share, and a ramp applied to that.

    The curve is the innermost part that will do, and the ramp has one clamp for all channels.
    """
    found, part = None, root
    while ramp := as_ramp(replaced(root, part, X)):
        if ramp.has_one_clamp and is_common(part):
            found = part, ramp
        if not isinstance(part, Call) or len(inner := varying(part)) != 1:
            break
        (part,) = inner
    return found
