"""Real functions of one variable, with constants that may differ from element to element.

They are evaluated in float64, on points or on intervals. An interval's result encloses the results
of all its points, which is what lets a step function be proven without visiting every integer.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from finnlike.core.kernels.rounding import round_as

Reals = NDArray[np.float64]
Interval = tuple[Reals, Reals]


@dataclass(frozen=True, eq=False)
class Function:
    """An elementary function, with what the analyses need to know of it.

    `bounds` encloses its results over intervals. Without that, it must never fall when an argument
    rises.
    A smooth function of one argument says where it is `steepest`; its slope only falls from there.
    One that `is_noise` does no more than the model's own rounding to its float type.
    """

    at: Callable[..., Any]
    bounds: Callable[..., Interval] | None = None
    rounding: str | None = None
    steepest: float | None = None
    is_noise: bool = False

    def __call__(self, *arguments: "Expression | ArrayLike") -> "Call":
        return Call(self, tuple(map(_as_expression, arguments)))


class Expression:
    def __add__(self, other: "Expression | ArrayLike") -> "Call":
        return ADD(self, other)

    def __sub__(self, other: "Expression | ArrayLike") -> "Call":
        return ADD(self, -_as_expression(other))

    def __mul__(self, other: "Expression | ArrayLike") -> "Call":
        return MULTIPLY(self, other)

    def __truediv__(self, other: "Expression | ArrayLike") -> "Call":
        return DIVIDE(self, other)

    def __neg__(self) -> "Expression":
        return self * -1.0


class Variable(Expression):
    pass


@dataclass(frozen=True, eq=False)
class Constant(Expression):
    values: Reals

    def __neg__(self) -> "Constant":
        return Constant(-self.values)


@dataclass(frozen=True, eq=False)
class Call(Expression):
    function: Function
    arguments: tuple[Expression, ...]


X = Variable()


def _as_expression(value: Expression | ArrayLike) -> Expression:
    return value if isinstance(value, Expression) else Constant(np.asarray(value, np.float64))


def in_order(root: Expression) -> list[Expression]:
    """Every part once, arguments before their calls."""
    done: dict[Expression, None] = {}
    stack = [root]
    while stack:
        part = stack[-1]
        open_ = [a for a in part.arguments if a not in done] if isinstance(part, Call) else []
        if open_:
            stack += open_
        else:
            done[stack.pop()] = None
    return list(done)


def constants_of(root: Expression) -> list[Constant]:
    return [part for part in in_order(root) if isinstance(part, Constant)]


def rebuilt(
    root: Expression, constants: Callable[[Reals], Reals] | None = None, x: Expression = X
) -> Expression:
    """A copy of the expression with `x` for the variable, and array constants mapped."""
    new: dict[Expression, Expression] = {}
    for part in in_order(root):
        if isinstance(part, Call):
            new[part] = Call(part.function, tuple(new[a] for a in part.arguments))
        elif isinstance(part, Constant):
            mapped = constants is not None and part.values.ndim > 0
            new[part] = Constant(constants(part.values)) if constants and mapped else part
        else:
            new[part] = x
    return new[root]


def replaced(root: Expression, old: Expression, by: Expression) -> Expression:
    new = {old: by}
    for part in in_order(root):
        if isinstance(part, Call) and part is not old:
            new[part] = Call(part.function, tuple(new.get(each, each) for each in part.arguments))
    return new.get(root, root)


def without_noise(root: Expression) -> Expression:
    new: dict[Expression, Expression] = {}
    for part in in_order(root):
        if isinstance(part, Call):
            arguments = tuple(new.get(each, each) for each in part.arguments)
            new[part] = arguments[0] if part.function.is_noise else Call(part.function, arguments)
    return new.get(root, root)


def bounds(root: Expression, low: Reals, high: Reals) -> Interval:
    """Encloses the values over [low, high]. With the same object for both ends, it is exact."""
    known: dict[Expression, Interval] = {}
    with np.errstate(all="ignore"):
        for part in in_order(root):
            if isinstance(part, Call):
                known[part] = call_bounds(part.function, [known[a] for a in part.arguments])
            else:
                known[part] = (part.values,) * 2 if isinstance(part, Constant) else (low, high)
    return known[root]


def evaluate(root: Expression, x: ArrayLike = 0.0) -> Reals:
    point = np.asarray(x, np.float64)
    return np.asarray(bounds(root, point, point)[0], np.float64)


def call_bounds(function: Function, arguments: list[Interval]) -> Interval:
    if all(low is high for low, high in arguments):
        value = function.at(*(low for low, _ in arguments))
        return value, value
    if function.bounds:
        return function.bounds(*arguments)
    return function.at(*(a[0] for a in arguments)), function.at(*(a[1] for a in arguments))


def least_size(x: Interval) -> Any:
    return np.maximum(np.maximum(x[0], -x[1]), 0)


def greatest_size(x: Interval) -> Any:
    return np.maximum(-x[0], x[1])


def certain_winners(function: Function, a: Interval, b: Interval) -> tuple[Any, Any]:
    """Where a `MAXIMUM` or a `MINIMUM` is sure to give its first argument, and where its second."""
    a_above, b_above = a[0] >= b[1], b[0] >= a[1]
    return (a_above, b_above) if function is MAXIMUM else (b_above, a_above)


def _corners(operation: Callable[..., Any], a: Interval, b: Interval) -> Interval:
    ends_of_a = a[:1] if a[0] is a[1] else a
    ends_of_b = b[:1] if b[0] is b[1] else b
    ends = [operation(p, q) for p in ends_of_a for q in ends_of_b]
    low = high = ends[0]
    for end in ends[1:]:
        low, high = np.minimum(low, end), np.maximum(high, end)
    return low, high


def _unless(unknown: Any, known: Interval) -> Interval:
    return np.where(unknown, -np.inf, known[0]), np.where(unknown, np.inf, known[1])


def _spans_zero(a: Interval) -> Any:
    return (a[0] <= 0) & (a[1] >= 0) & (a[0] < a[1])


def _quotient_bounds(a: Interval, b: Interval) -> Interval:
    ends = _corners(np.divide, a, b)
    return ends if b[0] is b[1] else _unless(_spans_zero(b), ends)


def _power_bounds(a: Interval, b: Interval) -> Interval:
    low, high = _corners(np.power, a, b)
    at_zero = np.power(0.0, b[0])
    low = np.where(_spans_zero(a), np.minimum(low, at_zero), low)
    erratic = ((a[0] <= 0) & (b[0] < b[1])) | (_spans_zero(a) & (b[0] < 0))
    return _unless(erratic, (low, high))


def _select_bounds(condition: Interval, a: Interval, b: Interval) -> Interval:
    low = np.where(condition[0] > 0, a[0], np.where(condition[1] > 0, np.minimum(a[0], b[0]), b[0]))
    high = np.where(
        condition[0] > 0, a[1], np.where(condition[1] > 0, np.maximum(a[1], b[1]), b[1])
    )
    return low, high


def _sine_bounds(a: Interval) -> Interval:
    middle, reach = np.sin((a[0] + a[1]) / 2), (a[1] - a[0]) / 2
    return np.maximum(middle - reach, -1), np.minimum(middle + reach, 1)


def _erf(x: Reals) -> Reals:
    return np.asarray(np.frompyfunc(math.erf, 1, 1)(x), np.float64)


def cancelling_sum(a: Reals, b: Reals) -> Reals:
    """a + b, but exactly zero where the terms cancel except for float64's rounding.

    The sign of what would be left decides some levels.
    """
    total = a + b
    return np.where(np.abs(total) < np.abs(b) * 2.0**-49, 0.0, total)


def rounder(mode: str) -> Function:
    def at(x: Reals) -> Any:
        # Thirds and sixths of whole numbers land a few float64 steps beside a true half.
        half = np.rint(2 * x) / 2
        return round_as(np.where(np.abs(x - half) <= np.abs(x) * 2.0**-50, half, x), mode)

    return Function(at, rounding=mode)


ADD = Function(cancelling_sum)
MULTIPLY = Function(np.multiply, lambda a, b: _corners(np.multiply, a, b))
DIVIDE = Function(np.divide, _quotient_bounds)
POWER = Function(np.power, _power_bounds)
MAXIMUM = Function(np.maximum)
MINIMUM = Function(np.minimum)
SELECT = Function(lambda condition, a, b: np.where(condition > 0, a, b), _select_bounds)
NOT_NEGATIVE = Function(lambda x: np.heaviside(x, 1.0))
POSITIVE = Function(lambda x: np.heaviside(x, 0.0))
SIN = Function(np.sin, _sine_bounds)
SIGMOID = Function(lambda x: 1 / (1 + np.exp(-x)), steepest=0.0)
SOFTPLUS = Function(lambda x: np.logaddexp(0.0, x), steepest=np.inf)
ERF = Function(_erf, steepest=0.0)


def clip(x: Expression, low: Expression | ArrayLike, high: Expression | ArrayLike) -> Expression:
    return MINIMUM(MAXIMUM(x, low), high)


def varying(call: Call) -> list[Expression]:
    return [argument for argument in call.arguments if X in in_order(argument)]


def is_piecewise_polynomial(root: Expression) -> bool:
    """Whether it takes only sums, products and clamps to constants."""
    for part in in_order(root):
        if isinstance(part, Call) and (moving := varying(part)):
            by_constant = moving == [part.arguments[0]] or (
                len(moving) == 1 and part.function is not DIVIDE
            )
            bends = part.function in (DIVIDE, MAXIMUM, MINIMUM) and by_constant
            if not (bends or part.function in (ADD, MULTIPLY)):
                return False
    return True


def never_falls(root: Expression) -> bool:
    """Whether its form alone shows that the function is non-decreasing, for every element."""
    for part in in_order(root):
        if isinstance(part, Call) and part.function.bounds and X in in_order(part):
            factor = part.arguments[-1] if part.function in (MULTIPLY, DIVIDE) else X
            if X in in_order(factor) or (evaluate(factor) < 0).any():
                return False
    return True


@dataclass(frozen=True, eq=False)
class Ramp:
    """A clamped line: clip(slope * x + offset, low, high)."""

    slope: Reals
    offset: Reals
    low: Reals
    high: Reals

    @property
    def is_linear(self) -> bool:
        return bool(np.isinf(self.low).all() and np.isinf(self.high).all())

    @property
    def has_one_clamp(self) -> bool:
        """Whether all elements have the same limits, as a `Requantize` needs."""
        return all(bool((end == end.flat[0]).all()) for end in (self.low, self.high))


def as_ramp(root: Expression) -> Ramp | None:
    """The function as a ramp, if it is made of arithmetic with constants, and clamps."""
    if isinstance(root, Variable):
        return Ramp(*(np.array(value) for value in (1.0, 0.0, -np.inf, np.inf)))
    if not isinstance(root, Call) or len(root.arguments) != 2:
        return None
    inner, other = root.arguments
    if X in in_order(other) and root.function is not DIVIDE:
        inner, other = other, inner
    if X in in_order(other) or (ramp := as_ramp(inner)) is None:
        return None
    function, value = root.function, evaluate(other)
    with np.errstate(all="ignore"):
        low, high = function.at(ramp.low, value), function.at(ramp.high, value)
        if function is ADD:
            return Ramp(ramp.slope, ramp.offset + value, low, high)
        if function in (MAXIMUM, MINIMUM):
            return Ramp(ramp.slope, ramp.offset, low, high)
        if function in (MULTIPLY, DIVIDE):
            slope, offset = function.at(ramp.slope, value), function.at(ramp.offset, value)
            # Times zero, the line itself is constant, and needs no clamp.
            ends = np.minimum(low, high), np.maximum(low, high)
            return Ramp(slope, offset, *_unless(value == 0, ends))
    return None
