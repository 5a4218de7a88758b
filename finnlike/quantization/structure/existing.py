"""What is quantized in a model already, and has to stay as it is."""

from onnx import NodeProto

from finnlike.core.recurrent.layer import QUANTIZED, RECURRENT
from finnlike.core.tensor_types import declared_type
from finnlike.quantization.structure.flow import Flow
from finnlike.quantization.structure.layers import is_quantized_constant, weights_are_quantized
from finnlike.quantization.structure.operators import (
    AVERAGES,
    CHOOSING,
    ELEMENTWISE,
    EXTREMES,
    LINEAR,
    ROUNDING,
    SUMS,
    selects,
)
from finnlike.transformation.weight_axes import WEIGHTED

_LAYERS = (*WEIGHTED, *RECURRENT, "XnorPopcountMatMul")
# These take the sums of a layer as well as they take a quantizer's levels.
_TAKING_SUMS = SUMS | AVERAGES | {"LayerNormalization", "RMSNormalization", "Softmax"}


class Existing:
    """Tells which tensors need no new quantizer.

    `narrow` tensors are few integers times a scale, plus a bias. `on_host` tensors come before any
    quantizer or layer. An integer input of more than one bit is taken as quantized only if the
    model is `partly` so.
    """

    def __init__(self, flow: Flow, *, partly: bool) -> None:
        self._flow, self.partly = flow, partly
        bits = {name: _stated_bits(flow, name) for name in flow.inputs}
        self.narrow = {name for name, n in bits.items() if n == 1 or (n and partly)}
        self.on_host = {name for name, n in bits.items() if not n}
        self._unshifted = set(self.narrow)  # Zero is among their levels, so a Relu adds none.
        self._sums: set[str] = set()  # Of layers that have nothing but quantized operands.
        for node in flow.nodes:
            self._visit(node)
        # The host takes these all the way to the model's own first quantizers.
        self.preprocessing: set[str] = set()
        for name in reversed(flow.producers):
            if name in self.on_host and name not in flow.outputs:
                after = [node for node in flow.readers[name] if node.op_type not in ROUNDING]
                if all(self.preprocessing.issuperset(node.output) for node in after):
                    self.preprocessing.add(name)
        self._rounded_next = self._ending_in_quantizers(or_outputs=False)
        self._before_no_layer = self._ending_in_quantizers(or_outputs=True)

    def spares(self, name: str, reader: NodeProto, *, masks: bool) -> bool:
        """Whether a reader, which perhaps `masks` the tensor, needs no new quantizer on it."""
        result, kind, root = reader.output[0], reader.op_type, self._flow.root(name)
        if name in self.narrow or result in self.preprocessing:
            return True
        if kind in EXTREMES or kind == "Concat":
            # The compiler moves the quantizer that follows ahead of these.
            if result in self._rounded_next and (root in self._sums or root in self.narrow):
                return True
        elif not (masks or kind in _TAKING_SUMS):
            return False
        return name in self._sums and result in self._before_no_layer

    def _visit(self, node: NodeProto) -> None:
        flow, kind = self._flow, node.op_type
        operands = flow.operands(node)
        if kind in ROUNDING or (kind == "Gather" and self._is_quantized_table(node.input[0])):
            self.narrow.update(node.output)
            self._unshifted.update(node.output)
        elif kind == QUANTIZED:
            self.narrow.update(node.output)
        elif kind in _LAYERS:
            if self.narrow.issuperset(operands) and (
                len(operands) > 1 or weights_are_quantized(flow.model, node)
            ):
                self._sums.update(node.output)
        elif self.on_host.issuperset(operands):
            self.on_host.update(node.output)
        elif self._is_narrow(node, operands):
            self.narrow.update(node.output)
            if kind not in LINEAR and self._unshifted.issuperset(operands):
                self._unshifted.update(node.output)
        elif self._sums.issuperset(operands) and (selects(node) or _scales(node, operands)):
            self._sums.update(node.output)

    def _is_narrow(self, node: NodeProto, operands: list[str]) -> bool:
        flow, kind, first = self._flow, node.op_type, node.input[0]
        if flow.kind(node.output[0]) == "b":
            return True
        if kind == "Concat":  # Its other parts get quantizers of their own.
            return not self.narrow.isdisjoint(operands)
        if kind in CHOOSING:
            grids = set(map(self._grid, node.input))
            return self.narrow.issuperset(node.input) and len(grids) == 1
        if kind == "Relu" or (kind == "Clip" and flow.kind(first) != "f"):
            return first in self._unshifted
        if selects(node) or kind in AVERAGES:
            return first in self.narrow
        return _scales(node, operands) and operands[0] in self.narrow

    def _grid(self, name: str) -> object:
        """A key that is equal for narrow tensors which are known to have the same levels."""
        node = self._flow.producers.get(name)
        if node is None or node.op_type == "Concat":
            return name
        if node.op_type in ("DequantizeLinear", "Quant"):
            return tuple(constant.tobytes() for constant in self._flow.constants(node))
        return self._grid(node.input[0]) if selects(node) or node.op_type in CHOOSING else name

    def _is_quantized_table(self, name: str) -> bool:
        flow = self._flow
        computed = name in flow.producers or name in flow.inputs
        return not computed and is_quantized_constant(flow.model, name)

    def _ending_in_quantizers(self, *, or_outputs: bool) -> set[str]:
        """Tensors from which every way leads to a quantizer, with no layer or join before it."""
        flow = self._flow
        found: set[str] = set()

        def ends(node: NodeProto) -> bool:
            alone = len(set(flow.operands(node))) == 1
            passes = selects(node) or (node.op_type in ELEMENTWISE and alone)
            passes |= or_outputs and (node.op_type in AVERAGES or "Softmax" in node.op_type)
            return node.op_type in ROUNDING or (passes and found.issuperset(node.output))

        for name in reversed(flow.producers):
            if (or_outputs or name not in flow.outputs) and all(map(ends, flow.readers[name])):
                found.add(name)
        return found


def _scales(node: NodeProto, operands: list[str]) -> bool:
    """Whether the node is a constant times its one operand, plus a constant."""
    if len(operands) > 1 or (node.op_type == "Div" and node.input[0] != operands[0]):
        return False
    return node.op_type in LINEAR | {"Cast", "DequantizeLinear", "Identity"}


def _stated_bits(flow: Flow, name: str) -> int:
    """The width of an input that the hardware takes as it is, and 0 for any other."""
    annotated = flow.model.get_tensor_datatype(name)
    if annotated.is_integer() or annotated.is_fixed_point():
        return annotated.bitwidth()
    container = declared_type(flow.model, name).dtype
    if container.kind == "b":
        return 1
    return 8 * container.itemsize if container.kind in "iu" and container.itemsize <= 2 else 0
