"""How far an error in a function's input can move its value, anywhere in the input's range.

A step, such as a rounding or a comparison, passes no error on. What it can bear at its own input
is a question for `proof.py`.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from finnlike.transformation.streamline.values.expression import (
    ADD,
    DIVIDE,
    MAXIMUM,
    MINIMUM,
    MULTIPLY,
    POWER,
    SELECT,
    SIN,
    Call,
    Constant,
    Expression,
    Function,
    Interval,
    Reals,
    X,
    as_ramp,
    bounds,
    call_bounds,
    certain_winners,
    in_order,
    least_size,
    rebuilt,
)

# Pieces of the range that are studied at once. Beyond that, the bounds so far have to do.
_MOST_PIECES = 1 << 17
_CONTINUOUS = (ADD, DIVIDE, MAXIMUM, MINIMUM, MULTIPLY, POWER, SELECT, SIN)


def steps_in(root: Expression) -> list[Call]:
    """The calls that jump as the variable moves."""
    moving: set[Expression] = {X}
    found = []
    for part in in_order(root):
        if isinstance(part, Call) and not moving.isdisjoint(part.arguments):
            moving.add(part)
            if _is_step(part.function):
                found.append(part)
    return found


def _is_step(function: Function) -> bool:
    return function.steepest is None and not function.is_noise and function not in _CONTINUOUS


def worst_deviation(
    function: Expression, ends: Interval, errors: Reals, step: Expression | None = None
) -> Reals:
    """For each channel, how far its input's error can move the function between its `ends`.

    All arrays go by channel. With a `step`, only inputs at which that may jump count.
    """
    if not errors.any():
        return np.zeros(errors.shape)
    if ramp := as_ramp(function):
        return np.ravel(np.abs(ramp.slope) * errors)
    worst = np.zeros(errors.shape)
    channel: NDArray[np.intp] = np.flatnonzero(errors)
    low, high = ends[0][channel], ends[1][channel]
    while channel.size:
        error, middle = errors[channel], (low + high) / 2
        local = _of_channels(function, channel)
        moved = _deviation(local, (low - error, high + error), error)
        if step is not None:
            least, most = bounds(_of_channels(step, channel), low - error, high + error)
            moved = np.where(least == most, 0.0, moved)
        at_middle = _deviation(local, (middle - error, middle + error), error)
        done = (moved <= np.maximum(worst[channel], 1.25 * at_middle)) & np.isfinite(moved)
        done |= (high - low <= error) | (middle == low) | (channel.size > _MOST_PIECES)
        np.maximum.at(worst, channel[done], moved[done])
        if step is None:
            np.maximum.at(worst, channel, at_middle)
        channel, middle = np.tile(channel[~done], 2), middle[~done]
        low, high = np.hstack([low[~done], middle]), np.hstack([middle, high[~done]])
    return worst


def _of_channels(function: Expression, channel: NDArray[np.intp]) -> Expression:
    return rebuilt(function, lambda values: values[channel])


def _deviation(root: Expression, ends: Interval, error: Reals) -> Reals:
    """How far the function can differ between two inputs that are at most `error` apart."""
    known: dict[Expression, Interval] = {}
    moved: dict[Expression, Any] = {}
    with np.errstate(all="ignore"):
        for part in in_order(root):
            if isinstance(part, Constant):
                known[part], moved[part] = (part.values,) * 2, 0.0
            elif isinstance(part, Call) and part.function.is_noise:
                known[part], moved[part] = known[part.arguments[0]], moved[part.arguments[0]]
            elif isinstance(part, Call):
                function = part.function
                arguments = [_in_domain(function, known[each]) for each in part.arguments]
                low, high = known[part] = call_bounds(function, arguments)
                inputs = [moved[each] for each in part.arguments]
                # The interval's width is the better bound at a root's vertical start.
                bound = np.fmin(_through(function, arguments, inputs, known[part]), high - low)
                bound = np.where(np.isnan(bound), np.inf, bound)
                moved[part] = np.where(sum(inputs) == 0, 0.0, bound)
            else:
                known[part], moved[part] = ends, error
    return np.broadcast_to(moved[root], error.shape)


def _in_domain(function: Function, x: Interval) -> Interval:
    """The interval without what lies below the function's domain, where the model has no value.

    The domain of a root or a logarithm starts where it is steepest.
    """
    if function.steepest is None or x[0] is x[1]:
        return x
    return np.where(np.isnan(function.at(x[0])), function.steepest, x[0]), x[1]


def _through(
    function: Function, arguments: Sequence[Interval], moved: Sequence[Any], result: Interval
) -> Any:
    """How far a call's result can move, if its arguments move by up to `moved`."""
    if function.steepest is not None:
        ((low, high),), (error,) = arguments, moved
        x = np.clip(function.steepest, low, high)
        return function.at(np.minimum(x + error, high)) - function.at(np.maximum(x - error, low))
    if function is SIN:
        return moved[0]
    if _is_step(function):
        return 0.0
    (a, b), (first, second) = arguments[-2:], moved[-2:]
    if function is ADD:
        return first + second
    if function is MULTIPLY:
        return _times(_largest(b), first) + _times(_largest(a), second)
    if function is DIVIDE:
        return (first + _times(_largest(result), second)) / least_size(b)
    if function is POWER:
        slopes = [np.abs(p) * x ** (p - 1) for x in (least_size(a), _largest(a)) for p in b]
        logarithm = np.maximum(*(np.abs(np.log(end)) for end in a))
        steepest = np.max(np.broadcast_arrays(*slopes), axis=0)
        return _times(steepest, first) + _times(_largest(result) * logarithm, second)
    if function is SELECT:
        only_first, only_second = arguments[0][0] > 0, arguments[0][1] <= 0
    else:
        only_first, only_second = certain_winners(function, a, b)
    return np.where(only_first, first, np.where(only_second, second, np.maximum(first, second)))


def _largest(x: Interval) -> Any:
    return np.maximum(np.abs(x[0]), np.abs(x[1]))


def _times(gain: Any, error: Any) -> Any:
    """No error stays none, even at an infinite gain."""
    return np.where(error == 0, 0.0, gain * error)
