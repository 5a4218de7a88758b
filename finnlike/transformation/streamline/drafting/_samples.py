"""Runs operators on a part of a frame, where all of it would be too much for a probe.

A *sample* stands for a whole stream, as if repeated. Its length keeps the channels in step.
"""

import math
from dataclasses import fields, replace
from typing import Any

import numpy as np

from finnlike.core.integers import IntArray, divisors
from finnlike.custom_ops.streams.reorder import Reorder
from finnlike.custom_ops.streams.window import Window
from finnlike.dataflow.hardware_op import HardwareOp
from finnlike.transformation.streamline.values.expression import Expression, constants_of
from finnlike.transformation.streamline.values.forms import Positions, View

# A stream up to the first length is probed whole. A sample of a longer one aims for the second.
_LONGEST_WHOLE, _SAMPLE = 1 << 23, 1 << 16
# What is kept of a long axis.
_SIDE = 128


def sample_length(elements: int, period: int) -> int:
    if elements <= _LONGEST_WHOLE:
        return elements
    return period * max(n for n in divisors(elements // period) if n == 1 or n * period <= _SAMPLE)


def repeated(sample: IntArray, length: int) -> IntArray:
    return sample if sample.shape[1] == length else sample.take(np.arange(length), 1, mode="wrap")


def sampled_reference(op: HardwareOp, samples: list[IntArray]) -> IntArray:
    """A sample of the operator's output."""
    longest = max(port.elements for port in (*op.inputs, *op.outputs))
    if longest > _LONGEST_WHOLE and isinstance(op, Reorder | Window):
        nest, length = op.nest, 1
        for count in reversed(nest.counts):
            part = max(n for n in divisors(count) if n == 1 or n * length <= _SAMPLE)
            length *= part
            if part < count:
                break
        start = nest.size // length // 2 * length
        positions = nest.positions(start, start + length)
        return np.where(positions < 0, op.pad_value, samples[0].take(positions, 1, mode="wrap"))
    if longest > _LONGEST_WHOLE:
        op = _shortened(op, longest, [sample.shape[1] for sample in samples])
    pairs = zip(samples, op.inputs, strict=True)
    return op.reference(*(repeated(sample, port.elements) for sample, port in pairs))[0]


def _shortened(op: HardwareOp, longest: int, lengths: list[int]) -> HardwareOp:
    """The same operator for fewer pixels, if it says how many it has."""
    own = {field.name: getattr(op, field.name) for field in fields(op)}
    changes: dict[str, Any] = {}
    if name := next((name for name in ("vectors", "blocks") if name in own), None):
        each = longest // own[name]
        changes[name] = sample_length(longest, each) // each
    elif "elements" in own:
        channels = (
            len(x) * own.get("repeat", 1)
            for x in own.values()
            if isinstance(x, np.ndarray) and x.ndim
        )
        changes["elements"] = math.gcd(own["elements"], math.lcm(*lengths, *channels))
    return replace(op, **changes)


def sampled_positions(view: View, function: Expression) -> Positions:
    """The view's positions; of a large view, only those of a corner.

    Axes along which the function's constants differ stay whole.
    """
    if view.index.size <= _LONGEST_WHOLE:
        return view.index.array()
    shapes = (constant.values.shape for constant in constants_of(function))
    varying = np.broadcast_shapes((1,) * len(view.shape), *shapes)
    return view.index[tuple(slice(None if n > 1 else _SIDE) for n in varying)].array()
