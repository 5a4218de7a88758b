"""The elementwise functions, or curves, that come just before each quantizer.

Hardware needs a threshold for each level of each curve.
"""

import math
from typing import NamedTuple

import numpy as np
from onnx import NodeProto

from finnlike.core.tensor_types import declared_type
from finnlike.quantization.structure.channel_axes import channel_axes
from finnlike.quantization.structure.flow import Flow
from finnlike.quantization.structure.operators import LINEAR, STRAIGHT, selects
from finnlike.transformation.streamline.drafting.tails import MOST_LISTED_LEVELS

# These take one multiplier, whatever the number of levels.
_RAMPS = LINEAR | {"Cast", "Clip", "DequantizeLinear", "HardSigmoid", "Identity", "Relu"}
_POLYNOMIAL = _RAMPS | STRAIGHT | {"HardSwish"}
# A curve ends before a node that would make this many of it, and so many times as many as before.
_MANY, _GROWTH = 1024, 4


class Curves(NamedTuple):
    """The different functions that make a tensor's elements, if they are no clamped lines.

    Multipliers can follow `polynomial` ones, which are made of straight pieces and products.
    All are one and the same function of the tensor `entry`, if there is one.
    """

    number: int = 0
    polynomial: bool = True
    entry: str | None = None

    def thresholds(self, bits: int) -> int:
        return 0 if self.polynomial and 2**bits > MOST_LISTED_LEVELS else self.number << bits

    def beside(self, others: "Curves") -> "Curves":
        return Curves(self.number + others.number, self.polynomial and others.polynomial)


def find_curves(flow: Flow) -> tuple[dict[str, Curves], set[str]]:
    """The curves of each tensor, and the names of the nodes that need a quantizer before them.

    Those nodes have constants for single places, as a detector's anchors are, and would make
    thousands of curves out of a few.
    """
    axes = channel_axes(flow)
    found: dict[str, Curves] = {}
    varieties: dict[str, tuple[int, ...]] = {}  # The shape of all constants since the root.
    entries: dict[str, str | None] = {}
    ends: set[str] = set()
    for node in flow.nodes:
        operands, result = flow.operands(node), node.output[0]
        if flow.is_root(result):
            shape = declared_type(flow.model, result).shape
            varieties[result] = tuple(
                shape[axis] if axis in axes[result] else 1 for axis in range(-len(shape), 0)
            )
            if selects(node) and operands[0] in found:
                found |= dict.fromkeys(node.output, found[operands[0]]._replace(entry=None))
            continue
        shapes = [each.shape for each in flow.constants(node) if each.size > 1]
        earlier = [varieties.get(name, ()) for name in operands]
        is_norm = node.op_type == "BatchNormalization"
        varieties[result] = np.broadcast_shapes(*earlier, *([] if is_norm else shapes))
        before = [found[name] for name in operands if name in found]
        starts = {entries.get(name, name) for name in operands}
        entries[result] = starts.pop() if len(starts) == 1 and not shapes else None
        number = math.prod(varieties[result])
        is_line = node.op_type in LINEAR and len(operands) == 1 and not _divides(flow, node)
        if is_line and before and number > max(_MANY, _GROWTH * before[0].number):
            ends.add(node.name)
        elif before or len(operands) > 1 or node.op_type not in _RAMPS or _divides(flow, node):
            polynomial = node.op_type in _POLYNOMIAL and not _divides(flow, node)
            polynomial &= all(each.polynomial for each in before)
            found[result] = Curves(number, polynomial, entries[result])
        elif shapes:
            entries[result] = result
    return found, ends


def _divides(flow: Flow, node: NodeProto) -> bool:
    return node.op_type == "Div" and node.input[1] in flow.operands(node)
