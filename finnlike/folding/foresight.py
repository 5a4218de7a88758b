"""What folding is likely to find, for passes that shape a design before it is folded."""

import math

import numpy as np

from finnlike.dataflow.design import Design
from finnlike.dataflow.hardware_op import HardwareOp
from finnlike.devices.target import Target
from finnlike.folding.budget import Budget

_LUTS_PER_PRODUCT = 64


def likely_cycles(design: Design, target: Target) -> int:
    """The cycles a frame to expect: the target, or else the work spread over the whole board."""
    if asked := [cycles for cycles in (target.cycles, target.latency) if cycles is not None]:
        return max(1, min(asked))
    have = target.board.capacity
    work = sum(layer.op.cycles for layer in design.layers)
    return math.ceil(work / max(1, have.dsp + have.lut / _LUTS_PER_PRODUCT))


def least_cost(target: Target, cycles: int, op: HardwareOp) -> float:
    """The cost of the operator's cheapest folding within `cycles`, or else of its fastest."""
    budget = Budget(target.board, target.clock_mhz, target.backend)
    foldings = list(op.for_family(target.board.family).foldings())
    cycles = max(cycles, min(each.cycles for each in foldings))
    fast = (each for each in foldings if each.cycles <= cycles)
    return min(budget.cost(np.array(budget.op_cells(each))) for each in fast)
