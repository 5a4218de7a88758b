"""A rough price of an operator, for choices that are made before the device is known."""

from itertools import takewhile

from finnlike.dataflow.hardware_op import HardwareOp

# What a block RAM and a DSP each weigh on most devices.
LUTS_PER_BLOCK = 200


def price_of_one_lane(op: HardwareOp) -> float:
    """The cost, in LUTs, of the operator's cheapest folding with one input lane."""
    # Foldings come in the order of their lanes.
    narrowest = takewhile(lambda each: each.inputs[0].lanes == 1, op.foldings())
    costs = (each.resources() for each in narrowest)
    return min(cost.lut + cost.ff / 8 + LUTS_PER_BLOCK * (cost.bram18 + cost.dsp) for cost in costs)
