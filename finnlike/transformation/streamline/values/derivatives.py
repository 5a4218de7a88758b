"""Proven bounds on the derivatives of a function, over stretches of its input.

A function is followed as the sizes of its Taylor coefficients, which sums, products and
compositions combine as they do power series.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from finnlike.transformation.streamline.values.expression import (
    ADD,
    DIVIDE,
    ERF,
    MAXIMUM,
    MINIMUM,
    MULTIPLY,
    POWER,
    SIGMOID,
    SIN,
    SOFTPLUS,
    Call,
    Constant,
    Expression,
    Function,
    Interval,
    Reals,
    as_ramp,
    call_bounds,
    certain_winners,
    greatest_size,
    in_order,
    least_size,
)
from finnlike.transformation.streamline.values.pointwise import (
    ATAN,
    EXP,
    EXPM1,
    LOG,
    SOFTSIGN,
    SQRT,
    TANH,
)

# Up to this order, no derivative of the sigmoid is larger than its first.
HIGHEST_ORDER = 5

# Entry k bounds the size of derivative k, divided by k factorial.
_Series = list[Any]


def _sigmoid_slope(distance: Any) -> Any:
    return np.exp(-distance) / (1 + np.exp(-distance)) ** 2


def _of_erf(x: Interval, order: int) -> Any:
    before, hermite = 0.0, 1.0
    for n in range(order - 1):
        before, hermite = hermite, 2 * greatest_size(x) * hermite + 2 * n * before
    return 2 / math.sqrt(math.pi) * np.exp(-(least_size(x) ** 2)) * hermite


def _of_power(x: Interval, order: int, power: float) -> Any:
    if not (factor := abs(math.prod(power - n for n in range(order)))):
        return 0.0
    return factor * (greatest_size(x) if power > order else least_size(x)) ** (power - order)


def _of_softsign(x: Interval, order: int) -> Any:
    bends = (x[0] < 0) & (x[1] > 0) & (order > 2)
    return np.where(bends, np.inf, math.factorial(order) / (1 + least_size(x)) ** (order + 1))


# Each bounds the size of one derivative, of order one or more, in an interval.
_DERIVATIVES: dict[Function, Callable[[Interval, int], Any]] = {
    ATAN: lambda x, n: math.factorial(n - 1) / np.hypot(1, least_size(x)) ** n,
    ERF: _of_erf,
    EXP: lambda x, _: np.exp(x[1]),
    EXPM1: lambda x, _: np.exp(x[1]),
    LOG: lambda x, n: math.factorial(n - 1) / least_size(x) ** n,
    SIGMOID: lambda x, _: _sigmoid_slope(least_size(x)),
    SIN: lambda *_: 1.0,
    SOFTPLUS: lambda x, n: SIGMOID.at(x[1]) if n == 1 else _sigmoid_slope(least_size(x)),
    SOFTSIGN: _of_softsign,
    SQRT: lambda x, n: _of_power(x, n, 0.5),
    TANH: lambda x, n: 2 ** (n + 1) * _sigmoid_slope(2 * least_size(x)),
}


def kinks(root: Expression) -> Reals:
    """The inputs at which a line meets a clamp, in rising order. Constants must be scalars."""
    found = set()
    for part in in_order(root):
        if isinstance(part, Call) and part.function in (MAXIMUM, MINIMUM, SOFTSIGN):
            first, *others = part.arguments
            gap = as_ramp(first - others[0] if others else first)
            if gap and gap.slope and np.isfinite(gap.offset):
                found.add(float(-gap.offset / gap.slope))
    return np.array(sorted(found))


def taylor_bounds(root: Expression, low: Reals, high: Reals, order: int) -> Reals:
    """Bounds on |derivative k| / k! over each interval, as (order + 1, intervals).

    They are infinite where nothing is known.
    """
    values: dict[Expression, Interval] = {}
    series: dict[Expression, _Series] = {}
    with np.errstate(all="ignore"):
        for part in in_order(root):
            if isinstance(part, Call):
                arguments = [values[each] for each in part.arguments]
                values[part] = call_bounds(part.function, arguments)
                rest = _through(part.function, arguments, [series[a] for a in part.arguments])
            elif isinstance(part, Constant):
                values[part], rest = (part.values,) * 2, [0.0] * order
            else:
                values[part], rest = (low, high), [1.0] + [0.0] * (order - 1)
            series[part] = [greatest_size(values[part]), *rest]
    sizes = np.stack([np.broadcast_to(each, low.shape) for each in series[root]])
    return np.where(np.isnan(sizes), np.inf, sizes)


def _through(function: Function, arguments: list[Interval], series: list[_Series]) -> _Series:
    """The series of a call's result, from order one on, given those of its arguments."""
    orders = range(1, len(series[0]))
    if all(low is high for low, high in arguments):
        return [0.0 for _ in orders]
    if derivative := _DERIVATIVES.get(function):
        return _composed([derivative(arguments[0], n) for n in orders], series[0])
    is_power = function is POWER and arguments[1][0] is arguments[1][1]
    if not is_power and function not in (ADD, DIVIDE, MAXIMUM, MINIMUM, MULTIPLY):
        return [np.inf for _ in orders]
    (a, b), (first, second) = arguments, series
    if function is ADD:
        return [first[n] + second[n] for n in orders]
    if function is MULTIPLY:
        return _product(first, second)[1:]
    if function is DIVIDE:
        inverse = _composed([_of_power(b, n, -1) for n in orders], second)
        return _product(first, [1 / least_size(b), *inverse])[1:]
    if function is POWER:
        return _composed([_of_power(a, n, b[0].item()) for n in orders], first)
    only_first, only_second = certain_winners(function, a, b)
    at_kink = [np.maximum(first[1], second[1]), *[np.inf] * (len(orders) - 1)]
    return [
        np.where(only_first, first[n], np.where(only_second, second[n], at_kink[n - 1]))
        for n in orders
    ]


def _times(a: Any, b: Any) -> Any:
    """Zero stays zero, even beside what is unknown."""
    return np.where((a == 0) | (b == 0), 0.0, a * b)


def _product(a: _Series, b: _Series) -> _Series:
    return [sum(_times(a[k], b[n - k]) for k in range(n + 1)) for n in range(len(a))]


def _composed(derivatives: list[Any], inner: _Series) -> _Series:
    """The series of f(g), from order one on, given the derivatives of f and the series of g."""
    change = [0.0, *inner[1:]]
    power, total = change, [0.0] * len(inner)
    for n, size in enumerate(derivatives, 1):
        gain = size / math.factorial(n)
        total = [each + _times(gain, term) for each, term in zip(total, power, strict=True)]
        power = _product(power, change)
    return total[1:]
