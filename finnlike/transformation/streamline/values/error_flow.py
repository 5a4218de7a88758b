"""What the linear operators make of the errors in their inputs.

Errors are in units of a stream's integers. Like its range, they repeat along it.
"""

import math
from collections.abc import Sequence

import numpy as np

from finnlike.core.integers import magnitude_of
from finnlike.custom_ops.hosted import is_writable
from finnlike.custom_ops.matrix.depthwise import Depthwise
from finnlike.custom_ops.matrix.matrix_vector import MatrixVector
from finnlike.custom_ops.matrix.reduce import Reduce
from finnlike.custom_ops.pointwise.elementwise import Elementwise
from finnlike.custom_ops.pointwise.requantize import Requantize
from finnlike.custom_ops.streams.concat import Concat
from finnlike.custom_ops.streams.reorder import Reorder
from finnlike.custom_ops.streams.window import Window
from finnlike.dataflow.hardware_op import HardwareOp
from finnlike.transformation.streamline.values.expression import Reals
from finnlike.transformation.streamline.values.forms import EXACT, Stream


def inherited_errors(op: HardwareOp, inputs: Sequence[Stream]) -> Reals:
    """Bounds on the errors that an operator's output has from those of its inputs.

    The caller adds the error of any rounding. Before an operator that is not linear, it accounts
    for the inputs' errors itself, and passes them as exact.
    """
    if not any(stream.errors.any() for stream in inputs):
        return EXACT
    x = inputs[0]
    match op:
        case Requantize():
            gains = np.repeat(np.ldexp(np.abs(op.factors), -op.shift), op.repeat)
            period = math.lcm(gains.size, x.errors.size)
            return np.ravel(x.errors_per(period) * np.resize(gains, period))
        case MatrixVector():
            gains = np.abs(op.weights, dtype=np.float64)
            if is_writable(op):
                gains[:] = magnitude_of(op.weight_type)
            errors = x.errors_per(gains[..., 0].size).reshape(gains.shape[:2])
            return np.ravel(np.einsum("gi,gic->gc", errors, gains))
        case Depthwise():
            errors = x.errors_per(op.weights.size).reshape(op.weights.shape)
            return np.ravel((errors * np.abs(op.weights)).sum(axis=0))
        case Elementwise():
            return _of_two(op, *inputs)
        case Reduce(function="sum" | "max"):
            errors = x.errors_per(op.taps * op.channels).reshape(op.taps, -1)
            return np.ravel(errors.sum(axis=0) if op.function == "sum" else errors.max(axis=0))
        case Concat():
            return np.hstack([s.errors_per(n) for s, n in zip(inputs, op.chunks, strict=True)])
        case Window():
            by_group = x.errors_per(op.channels).reshape(op.groups, -1)
            return np.tile(by_group, math.prod(op.size) if op.groups > 1 else 1).ravel()
        case Reorder():
            return x.errors_per(1)
    raise AssertionError(f"{op.op_type} has no rule for errors, so its inputs must have none")


def _of_two(op: Elementwise, a: Stream, b: Stream) -> Reals:
    periods = (size for s in (a, b) for size in (s.errors.size, s.range.low.size))
    period = math.lcm(len(op.factors), *periods)
    first, second = a.errors_per(period), b.errors_per(period)
    if op.function == "add":
        gains = np.tile(np.abs(op.factors.T), period // len(op.factors))
        return np.ravel(first * gains[0] + second * gains[1])
    sizes = [np.maximum(-each.low, each.high) for each in (s.range.per(period) for s in (a, b))]
    return np.ravel(first * sizes[1] + second * (sizes[0] + first))
