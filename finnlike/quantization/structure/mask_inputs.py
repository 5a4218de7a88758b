"""Brings masks that come from the model's inputs to the hardware as one exact bit each."""

from collections.abc import Collection, Iterable

import numpy as np
from onnx import NodeProto, TensorProto, helper

from finnlike.core.datatype import DataType
from finnlike.core.graph import edits
from finnlike.core.graph.domains import QONNX_DOMAIN
from finnlike.core.modelwrapper import ModelWrapper
from finnlike.core.tensor_types import declared_type
from finnlike.quantization.spool import Spool
from finnlike.quantization.structure.existing import Existing
from finnlike.quantization.structure.flow import Flow
from finnlike.quantization.structure.masks import Masks, before_consumers
from finnlike.quantization.structure.operators import DECIDING, LINEAR, SUMS, import_qonnx, selects
from finnlike.transformation.allowances import LEAST_MASK, LEAST_SMALL_MASK, MASK_GAP

_SCALING = ("Cast", "Div", "Mul")


def added_inputs(flow: Flow) -> set[str]:
    """The float inputs that are added where a mask may be."""
    consumed = before_consumers(flow)
    added = flow.ahead_of(
        lambda node: node.op_type in SUMS and node.output[0] in consumed,
        lambda node: selects(node) or (node.op_type in _SCALING and len(flow.operands(node)) == 1),
    )
    return {name for name in flow.inputs if name in added and flow.kind(name) == "f"}


def binary_inputs(flow: Flow, frames: Spool) -> set[str]:
    found = set(flow.inputs)
    for piece in frames:
        found = {name for name in found if ((piece[name] == 0) | (piece[name] == 1)).all()}
    return found


def make_masks_exact(model: ModelWrapper, frames: Spool, binary: Collection[str]) -> bool:
    """Gives each mask from an input a one-bit path, and returns whether there was any.

    It changes the model in place, but not its results.
    """
    flow = Flow(model)
    on_host = Existing(flow, partly=True).on_host
    editor, changed = _Editor(model), False
    for name in sorted(added_inputs(flow) & on_host):
        changed |= _split_off_mask(editor, flow, name, frames)
    model.cleanup()

    flow = Flow(model)
    masks = Masks(flow, binary)
    needed, masking = _switches_from_host(flow, masks), masks.switched | masks.switches
    for name in needed:
        if name in flow.inputs:
            model.set_tensor_datatype(name, DataType["BINARY"])
        else:
            readers = [node for node in flow.readers[name] if node.output[0] in masking]
            _redirect(readers, name, editor.through_a_bit(name))
    model.cleanup()
    return changed or bool(needed)


def _switches_from_host(flow: Flow, masks: Masks) -> list[str]:
    """The tensors where masks' switches begin, unless a quantizer or type makes them bits."""
    existing = Existing(flow, partly=True)
    pending = {
        name
        for result in masks.switched - existing.preprocessing
        for name in flow.operands(flow.producers[result])
        if name in masks.switches and name in existing.on_host
    }
    for node in reversed(flow.nodes):
        # A comparison stays on the host, since it may read anything, such as token numbers.
        moves = selects(node) or node.op_type == "Cast"
        compares, operands = flow.kind(node.output[0]) == "b" and not moves, flow.operands(node)
        if not compares and masks.switches.issuperset(operands) and pending & set(node.output):
            pending = pending.difference(node.output).union(operands)
    return sorted(pending)


def _split_off_mask(editor: "_Editor", flow: Flow, name: str, frames: Spool) -> bool:
    """Spells an input that holds a mask's constant as a choice between it and the other values."""
    least = min(float(piece[name].min()) for piece in frames)
    border = max(least / 2, -LEAST_MASK)
    ordinary, highest = 0.0, least
    for piece in frames:
        hidden = piece[name] < border
        ordinary = max(ordinary, float(np.abs(piece[name][~hidden]).max(initial=0)))
        highest = float(piece[name][hidden].max(initial=highest))
    if not (least or ordinary) and name in _before_decisions(flow):
        least = highest = float(np.finfo(np.float32).min)  # No frame happens to be padded.
    alike = highest < -LEAST_MASK or highest - least <= 2 * ordinary
    if not (alike and -least >= max(LEAST_SMALL_MASK, MASK_GAP * ordinary)):
        return False
    hides = editor.add("Less", name, name, -max(LEAST_SMALL_MASK, MASK_GAP * ordinary) / 2)
    others = editor.add("Where", name, hides, 0.0, name) if ordinary else 0.0
    _redirect(flow.readers[name], name, editor.add("Where", name, hides, least, others))
    return True


def _redirect(readers: Iterable[NodeProto], old: str, new: str) -> None:
    for reader in readers:
        reader.input[:] = [new if name == old else name for name in reader.input]


def _before_decisions(flow: Flow) -> set[str]:
    return flow.ahead_of(
        lambda node: node.op_type in DECIDING, lambda node: selects(node) or node.op_type in LINEAR
    )


class _Editor:
    """Appends elementwise nodes, which `cleanup` then sorts."""

    def __init__(self, model: ModelWrapper) -> None:
        self._model, graph = model, model.graph
        self._names = edits.Names([*edits.tensor_names(graph), *(n.name for n in graph.node)])

    def add(self, op_type: str, like: str, *operands: str | float, **stated: int | str) -> str:
        """Appends a node, and returns its result, which has the shape of `like`."""
        model, inputs = self._model, []
        for operand in operands:
            inputs.append(operand if isinstance(operand, str) else self._names.fresh(f"{like}_c"))
            if not isinstance(operand, str):
                model.set_initializer(inputs[-1], np.asarray(operand, np.float32))
        name = self._names.fresh(f"{like}_{op_type}")
        node = helper.make_node(op_type, inputs, [self._names.fresh(f"{name}_out")], name)
        node.attribute.extend(helper.make_attribute(*entry) for entry in stated.items())
        node.domain = QONNX_DOMAIN if op_type == "Quant" else ""
        model.graph.node.append(node)
        is_bool = op_type == "Less" or stated.get("to") == TensorProto.BOOL
        element_type = TensorProto.BOOL if is_bool else TensorProto.FLOAT
        model.set_tensor_shape(node.output[0], declared_type(model, like).shape, element_type)
        return node.output[0]

    def through_a_bit(self, name: str) -> str:
        """Passes a boolean tensor through a one-bit quantizer, where the hardware will begin."""
        import_qonnx(self._model)
        number = self.add("Cast", name, name, to=TensorProto.FLOAT)
        bit = self.add("Quant", name, number, 1, 0, 1, signed=0, narrow=0, rounding_mode="ROUND")
        return self.add("Cast", name, bit, to=TensorProto.BOOL)
