"""Finds masks: huge constants that take elements out of a Softmax or a maximum.

Such a constant is a flag and no magnitude. A range that covered it would leave nothing of the
values beside it, so quantizers go ahead of a mask, and behind the node that consumes it.
"""

from collections.abc import Collection

import numpy as np
from onnx import NodeProto

from finnlike.core.kernels.in_numpy import Array
from finnlike.quantization.structure.flow import Flow
from finnlike.quantization.structure.operators import (
    CHOOSING,
    DECIDING,
    ELEMENTWISE,
    EXTREMES,
    LINEAR,
    ROUNDING,
    SUMS,
    selects,
)
from finnlike.transformation.allowances import LEAST_MASK, LEAST_SMALL_MASK, MASK_GAP

# A smaller mask cannot be told from the ordinary values by its size.
_LEAST_DISTINCT = 1e3

_CONSUMING = DECIDING | EXTREMES | ROUNDING | {"Exp", "Sigmoid"}
# These level off, on one side or on both.
_FLATTENING = frozenset(
    """Atan Celu Clip Elu Erf Gelu HardSigmoid HardSwish Mish Relu Selu Sign Softplus Softsign Swish
    Tanh ThresholdedRelu""".split()  # noqa: SIM905
)
_KEEPING = (
    LINEAR
    | SUMS
    | CHOOSING
    | {"Cast", "Clip", "Identity", "LeakyRelu", "LogSoftmax", "PRelu", "Where"}
)


class Masks:
    """Where a model's masks are. `binary` names the inputs that hold nothing but 0 and 1.

    `masked` tensors may hold a mask's constant, as a maximum does if all it sees is masked.
    `switches` say which elements are masked.
    """

    def __init__(self, flow: Flow, binary: Collection[str]) -> None:
        self._flow = flow
        consumed = before_consumers(flow)
        # A large bias right before a Relu is no mask. It takes a join on the way to set a range.
        self._consumed = flow.ahead_of(
            lambda node: (
                node.op_type in _CONSUMING
                or (node.output[0] in consumed and _keeps(node) and flow.is_root(node.output[0]))
            ),
            _keeps,
        )
        self._flags = {*binary, *(name for name in flow.inputs if flow.kind(name) == "b")}
        self._constant_in: dict[str, float] = {}
        self.masked: set[str] = set()
        for node in flow.nodes:
            self._visit(node)
        # Where a switch meets ordinary values. A Where needs its switch even to fill in zeros.
        self.switched = {
            node.output[0]
            for node in flow.nodes
            if node.output[0] in self.masked
            or (node.op_type == "Where" and flow.is_root(node.output[0]))
        } - self._flags
        self.switches: set[str] = set()
        for node in reversed(flow.nodes):
            if node.output[0] in self.switched or node.output[0] in self.switches:
                self.switches.update(self._flags.intersection(node.input))

    def may_be_in(self, name: str) -> bool:
        return name in self._constant_in

    def ordinary(self, name: str, values: Array) -> Array:
        """The tensor's values, with zero in place of masks and infinities."""
        hidden = self.hidden(name, values)
        return np.where(hidden, 0, values) if hidden.any() else values

    def hidden(self, name: str, values: Array) -> Array:
        """Where the tensor holds a mask or an infinity."""
        constant = self._constant_in.get(name)
        hidden: Array = np.isinf(values) if constant is None else np.abs(values) >= LEAST_MASK
        if constant and _LEAST_DISTINCT <= constant < LEAST_MASK:
            hidden |= np.abs(np.abs(values) - constant) < constant / MASK_GAP
        return hidden

    def _visit(self, node: NodeProto) -> None:
        flow, kind, result = self._flow, node.op_type, node.output[0]
        operands = flow.operands(node)
        if flow.kind(result) == "b":
            self._flags.add(result)
            return
        passes = kind in ELEMENTWISE or kind in ROUNDING or selects(node)
        is_flag = passes and self._flags.issuperset(operands)
        if is_flag:
            self._flags.update(node.output)
        own = self._own_constant(node, is_flag=is_flag)
        carried = [self._constant_in[name] for name in operands if name in self._constant_in]
        if not (own or (carried and _keeps(node))):
            return
        self._constant_in.update(dict.fromkeys(node.output, max([own, *carried])))
        # Padding that goes straight into a pool is as good as the pool's own.
        pooled = kind == "Pad" and all(each.op_type == "MaxPool" for each in flow.readers[result])
        brings = own and not (pooled and result not in flow.outputs)
        if brings or not self.masked.isdisjoint(operands):
            self.masked.update(node.output)

    def _own_constant(self, node: NodeProto, *, is_flag: bool) -> float:
        """The size of the mask that the node brings in, or 0."""
        kind = node.op_type
        if is_flag and kind == "Log":
            return np.inf
        if not (kind in SUMS or kind in ("Concat", "Pad", "Where") or (is_flag and kind == "Mul")):
            return 0.0
        given = [np.abs(c).ravel() for c in self._flow.constants(node) if c.dtype.kind == "f"]
        sizes = np.concatenate([np.zeros(0), *given])
        largest = float(sizes.max(initial=0))
        large = sizes >= min(largest / 2, LEAST_MASK)
        if kind in SUMS and large.all():  # An offset, which hides nothing.
            return 0.0
        apart = (large | (sizes <= largest / MASK_GAP)).all()
        modest = largest >= LEAST_SMALL_MASK and apart and node.output[0] in self._consumed
        return largest if largest >= LEAST_MASK or modest else 0.0


def before_consumers(flow: Flow) -> set[str]:
    """The tensors from which a mask would get to a node that consumes it."""
    return flow.ahead_of(lambda node: node.op_type in _CONSUMING | _FLATTENING, _keeps)


def _keeps(node: NodeProto) -> bool:
    return node.op_type in _KEEPING or selects(node)
