"""Moves sums and products with constants towards the output, and gathers them."""

import numpy as np
from onnx import NodeProto

from finnlike.compat.rewrites.rule import LINEAR, Array, Editor, Rule, varying_axes
from finnlike.core.datatype import DataType
from finnlike.core.graph.nodes import attributes


class _MovePast(Rule):
    """Moves a node behind one of the types `past`, where `moved` gives its constant there."""

    op_types: tuple[str, ...] = ("Mul",)
    past: tuple[str, ...]

    def moved(self, values: Array, second: NodeProto, edit: Editor) -> Array | None:
        has_bias = second.op_type.startswith("Conv") and any(second.input[2:])
        return None if has_bias else _scalar(values, second, edit)

    def rewrite(self, node: NodeProto, edit: Editor) -> bool:
        second = edit.follower(node, *self.past)
        if second is None or any(second.output[1:]) or not edit.shape(second.output[0]):
            return False
        values = edit.operand(node, node.op_type)
        if values is None or (values := self.moved(values, second, edit)) is None:
            return False
        edit.set_constant(node, values)
        edit.swap(node, second, like=second.output[0])
        return True


def _scalar(values: Array, second: NodeProto, edit: Editor) -> Array | None:
    if values.size > 1:
        return None
    return values if values.ndim <= len(edit.shape(second.output[0])) else values.reshape(())


def _per_channel(values: Array, node: NodeProto, edit: Editor) -> bool:
    return varying_axes(values, len(edit.shape(node.input[0]))) in ([], [1])


class MoveAddPastMul(_MovePast):
    """(x + a) * b becomes x * b + a * b."""

    op_types, past = ("Add",), ("Mul",)

    def moved(self, values: Array, second: NodeProto, edit: Editor) -> Array | None:
        factors = edit.operand(second, "Mul")
        return None if factors is None else values * factors


class MoveScalarMulPastMatMul(_MovePast):
    past = ("MatMul",)


class MoveScalarMulPastConv(_MovePast):
    past = ("Conv",)


class MoveScalarMulPastConvTranspose(_MovePast):
    past = ("ConvTranspose",)


class MoveScalarLinearPastInvariants(_MovePast):
    """Moves a sum or product with a scalar past the nodes that only move or average values."""

    op_types = (*LINEAR, "Div")
    past = ("GlobalAveragePool", "Reshape", "Transpose", "Flatten", "Slice", "Squeeze", "Unsqueeze")


class MoveScalarAddPastMatMul(_MovePast):
    op_types, past = ("Add",), ("MatMul",)

    def moved(self, values: Array, second: NodeProto, edit: Editor) -> Array | None:
        weights = edit.constant(second)
        if values.size > 1 or weights is None or weights.ndim != 2:
            return None
        sums: Array = values.item() * weights.sum(axis=0, dtype=np.float64)
        return sums[None] if len(edit.shape(second.output[0])) > 1 else sums


class MoveAddPastConv(_MovePast):
    """Moves a sum past a Conv, unless that pads, since the sum does not reach its zeros."""

    op_types, past = ("Add",), ("Conv",)

    def moved(self, values: Array, second: NodeProto, edit: Editor) -> Array | None:
        weights, stated = edit.constant(second), attributes(second)
        padded = any(stated.get("pads", ())) or stated.get("auto_pad", "").startswith("SAME")
        if weights is None or padded or not _per_channel(values, second, edit):
            return None
        groups, width = stated.get("group", 1), weights.shape[1]
        taps = weights.reshape(groups, len(weights) // groups, width, -1).sum(-1, np.float64)
        added = np.broadcast_to(values.ravel(), groups * width).reshape(groups, 1, width)
        sums: Array = (taps * added).sum(-1)
        return sums.reshape(1, -1, *[1] * (weights.ndim - 2))


class MoveMulPastDWConv(_MovePast):
    past = ("Conv",)

    def moved(self, values: Array, second: NodeProto, edit: Editor) -> Array | None:
        channels = [edit.shape(name)[1] for name in (second.input[0], second.output[0])]
        depthwise = channels == [attributes(second).get("group", 1)] * 2
        movable = depthwise and not any(second.input[2:]) and _per_channel(values, second, edit)
        return values if movable else None


class MoveMulPastMaxPool(_MovePast):
    """Moves a product past a MaxPool, unless a factor is negative and would need the minimum."""

    past = ("MaxPool",)

    def moved(self, values: Array, second: NodeProto, edit: Editor) -> Array | None:
        return values if (values >= 0).all() and _per_channel(values, second, edit) else None


class _Collapse(Rule):
    def rewrite(self, node: NodeProto, edit: Editor) -> bool:
        second = edit.follower(node, node.op_type)
        earlier, later = (edit.operand(each, node.op_type) for each in (node, second))
        if second is None or earlier is None or later is None:
            return False
        edit.set_constant(second, earlier + later if node.op_type == "Add" else earlier * later)
        edit.fuse(node, second, into=second)
        return True


class CollapseRepeatedAdd(_Collapse):
    op_types = ("Add",)


class CollapseRepeatedMul(_Collapse):
    op_types = ("Mul",)


class FactorOutMulSignMagnitude(Rule):
    """A product with negative factors becomes one with their signs, and one with their sizes."""

    op_types = ("Mul",)

    def rewrite(self, node: NodeProto, edit: Editor) -> bool:
        factors = edit.operand(node, "Mul")
        if factors is None or (factors >= 0).all() or (abs(factors) == 1).all():
            return False
        edit.set_constant(node, np.where(factors < 0, -1, 1))
        edit.model.set_tensor_datatype(node.input[1], DataType["BIPOLAR"])
        edit.append(node, "Mul", abs(factors))
        return True


class _AbsorbSigns(Rule):
    """Factors of 1 and -1 for each output go into the weights."""

    def rewrite(self, node: NodeProto, edit: Editor) -> bool:
        second = edit.follower(node, "Mul")
        signs = edit.operand(second, "Mul")
        if second is None or signs is None or (abs(signs) != 1).any() or any(node.input[2:]):
            return False
        weights, rank = edit.constant(node), len(edit.shape(node.output[0]))
        is_dense = node.op_type == "MatMul"
        if weights is None or weights.ndim < 2:
            return False
        if varying_axes(signs, rank) not in ([], [rank - 1 if is_dense else 1]):
            return False
        signed = weights * signs.reshape(-1, *[1] * (0 if is_dense else weights.ndim - 1))
        datatype = edit.model.get_tensor_datatype(node.input[1])
        edit.set_constant(node, signed)
        if datatype.is_integer() and not np.all(datatype.allowed(signed)):
            wider = DataType.for_range(signed.min(), signed.max())
            edit.model.set_tensor_datatype(node.input[1], wider)
        edit.fuse(node, second, into=node)
        return True


class Absorb1BitMulIntoMatMul(_AbsorbSigns):
    op_types = ("MatMul",)


class Absorb1BitMulIntoConv(_AbsorbSigns):
    op_types = ("Conv",)


class AbsorbScalarMulAddIntoTopK(Rule):
    """Drops what cannot change the order, where only the indices are used."""

    op_types = LINEAR

    def rewrite(self, node: NodeProto, edit: Editor) -> bool:
        ranking, values = edit.follower(node, "TopK"), edit.operand(node, *LINEAR)
        if ranking is None or values is None or values.size > 1:
            return False
        is_used = edit.is_port(ranking.output[0]) or edit.model.find_consumers(ranking.output[0])
        if is_used or (node.op_type == "Mul" and values.item() <= 0):
            return False
        edit.fuse(node, ranking, into=ranking)
        return True
