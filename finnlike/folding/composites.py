"""Folds one composite for a rate, without a look at its other rates."""

from bisect import bisect_right
from contextlib import suppress

from finnlike.dataflow.composite import Composite
from finnlike.errors import InputError
from finnlike.folding._bodies import bare_body, with_body
from finnlike.folding.budget import Budget
from finnlike.folding.solver import Solver


def folded_within(op: Composite, budget: Budget, cycles: int) -> Composite | None:
    """The composite with the slowest body that keeps within `cycles` a frame, or None."""
    with suppress(InputError):  # Its streams would be too wide, or its paths too long.
        solver = Solver(
            bare_body(op), budget.board, clock_mhz=budget.clock_mhz, backend=budget.backend
        )
        rates, aim = solver.rates(), cycles // op.steps
        while slowest := bisect_right(rates, aim):
            folded = with_body(op, solver.fold(rates[slowest - 1], 1), budget.period)
            if (taken := budget.model.op_cycles(folded)) <= cycles:
                return folded
            # A step takes the body's latency, which falls about as its interval does.
            busy = min(folded.body.cycles, rates[slowest - 1])
            aim = max(busy * cycles // taken, rates[0]) if busy > rates[0] else 0
    return None
