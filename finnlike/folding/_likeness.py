"""Which operators differ only in constants that their foldings and prices do not depend on."""

from collections.abc import Hashable
from dataclasses import fields

import numpy as np

from finnlike.core.integers import IntArray, divisors
from finnlike.custom_ops.matrix.matrix_vector import MatrixVector
from finnlike.custom_ops.pointwise.requantize import Requantize
from finnlike.dataflow.hardware_op import HardwareOp


def constants_of(op: HardwareOp) -> dict[str, IntArray]:
    """The operator's arrays whose values `likeness` ignores, by field name."""
    if isinstance(op, MatrixVector):
        return {"weights": op.weights}
    return {"factors": op.factors, "offsets": op.offsets} if isinstance(op, Requantize) else {}


def likeness(op: HardwareOp) -> Hashable:
    """A key that is equal for operators with the same foldings.

    Those also cost the same, except for foldings with `has_weights_in_logic`.
    """
    if isinstance(op, MatrixVector):
        shape: Hashable = op.weights.shape
    elif isinstance(op, Requantize):
        # Factors that repeat are stored once, and low bits that no offset has not at all.
        ones = int(np.bitwise_or.reduce(op.offsets))
        shape = len(op.factors), _period(op.factors), ones & -ones
    else:
        return op
    constants = constants_of(op)
    return type(op), shape, *[getattr(op, x.name) for x in fields(op) if x.name not in constants]


def has_weights_in_logic(op: HardwareOp) -> bool:
    """Whether each weight has a place of its own in the logic, where its value counts."""
    return isinstance(op, MatrixVector) and op.cycles <= op.vectors


def _period(values: IntArray) -> int:
    likely = (n for n in divisors(len(values))[:-1] if values[n] == values[0])
    return next((n for n in likely if (values.reshape(-1, n) == values[:n]).all()), len(values))
