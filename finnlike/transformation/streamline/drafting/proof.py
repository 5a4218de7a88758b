"""Holds the errors of fixed point against what each result can bear.

Every stream carries a bound on its error that holds for all inputs. The results are the model's
outputs, and the inputs of whatever passes no error on: steps, rankings and normalizations.
"""

import math
from dataclasses import dataclass

import numpy as np

from finnlike.transformation.allowances import OF_LIMIT, OF_SIZE, OF_STEP
from finnlike.transformation.streamline.drafting._probes import Probes
from finnlike.transformation.streamline.drafting.draft import Draft
from finnlike.transformation.streamline.values.deviation import steps_in, worst_deviation
from finnlike.transformation.streamline.values.expression import (
    Expression,
    Function,
    Reals,
    as_ramp,
    clip,
    constants_of,
    in_order,
    rebuilt,
)
from finnlike.transformation.streamline.values.forms import Live, View
from finnlike.transformation.streamline.values.precision import FLOAT64_BITS, MOST_BITS

# From this size of its scores on, float32's own rounding shows in a Softmax.
_LARGE_SCORES = 32.0
_LARGEST_FLOAT = float(np.finfo(np.float32).max)
_ARCSINH = Function(np.arcsinh, steepest=0.0)


@dataclass(frozen=True)
class Shortfall:
    """A node whose result may have a larger error than it can bear."""

    node: str
    error: float
    bearable: float

    @property
    def missing_bits(self) -> int:
        if not self.error < self.bearable * 2.0**MOST_BITS:
            return MOST_BITS
        # Not every error shrinks with the widths, so aim a little higher.
        return math.ceil(math.log2(self.error / self.bearable)) + 1


class Proof:
    """Collects the shortfalls of one walk. Its checks note them, and raise nothing."""

    def __init__(self, draft: Draft) -> None:
        self._draft = draft
        self.probes = Probes(draft)
        self.shortfalls: list[Shortfall] = []

    def require_close(
        self, value: Live, more: float = 0.0, *, like: Live | None = None, scores: bool = False
    ) -> None:
        """Checks that the value's error is within the allowed share of its usual size.

        `more` is a further error in its integers.
        The size is taken from `like`, if that is the same tensor in another form.
        The `scores` of a Softmax count by their differences, however large they are.
        """
        view, function, like = value.view, value.expression, like or value
        if not (error := _deviation(view, function, view.errors + more)):
            return
        size = self.probes.size(like.view, like.expression)
        if not (size or view.errors.any()) and (ramp := as_ramp(function)):
            size = float(np.abs(ramp.slope).min())  # Exact integers are zero or at least one.
        size = min(size, max(1.0, size / _LARGE_SCORES)) if scores else size
        if size and error > OF_SIZE * size and not (scores or as_ramp(function)):
            # Where an Exp, say, is far beyond its usual size, it bears a share of its own value.
            shares = _ARCSINH(clip(function, -_LARGEST_FLOAT, _LARGEST_FLOAT) / size)
            error = min(error, _deviation(view, shares, view.errors + more) * size)
        self.require(error, OF_SIZE * size)

    def require_decided(
        self, view: View, function: Expression, *decided: Expression, slack: float = 0.0
    ) -> None:
        """Checks that no step of the function can move further than is allowed.

        Steps inside the `decided` expressions have been checked already.
        `slack` is the error, in levels, of the hardware that does the rounding.
        """
        excess = view.range.magnitude.bit_length() - FLOAT64_BITS
        errors = view.errors + (2.0**excess if excess >= 0 else 0.0)
        if not (slack or errors.any()):
            return
        earlier = {part for each in decided for part in in_order(each)}
        for step in steps_in(function):
            if step in earlier:
                continue
            argument, rounds = step.arguments[0], bool(step.function.rounding)
            error = _deviation(view, argument, errors, step) + slack * rounds
            if error > OF_STEP * rounds:
                size = self.probes.size(view, argument)
                self.require(error, max(OF_STEP, OF_LIMIT * size) if rounds else OF_SIZE * size)

    def require(self, error: float, bearable: float) -> None:
        if not error <= bearable:
            self.shortfalls.append(Shortfall(self._draft.origin, error, bearable))


def _deviation(
    view: View, function: Expression, errors: Reals, step: Expression | None = None
) -> float:
    if not errors.any():
        return 0.0
    constants = [constant.values for constant in constants_of(step or function)]
    low, high = view.bounds_for(errors, *constants)
    shape = np.broadcast_shapes(errors.shape, low.shape, *(each.shape for each in constants))

    def flat(values: Reals) -> Reals:
        return np.broadcast_to(values, shape).ravel()

    local, local_step = rebuilt(function, flat), step and rebuilt(step, flat)
    return float(worst_deviation(local, (flat(low), flat(high)), flat(errors), local_step).max())
