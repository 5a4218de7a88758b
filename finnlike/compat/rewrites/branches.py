"""Moves nodes into the branches of a fork, and out of those of a join."""

from collections.abc import Sequence

import numpy as np
from onnx import NodeProto

from finnlike.compat.rewrites.rule import (
    LINEAR,
    Array,
    Editor,
    Rule,
    copied,
    is_a,
    permutation,
    set_attributes,
)
from finnlike.core.graph.nodes import attributes


def _twin(node: NodeProto, edit: Editor, x: str, y: str) -> NodeProto:
    """The same node on other tensors, with constants of its own."""
    twin = copied(node)
    twin.name, twin.input[0], twin.output[0] = "", x, y
    for position, name in enumerate(node.input):
        if position and (values := edit.constant(node, position)) is not None:
            twin.input[position] = edit.new_constant(values, edit.model.get_tensor_datatype(name))
    return twin


class MoveOpPastFork(Rule):
    """Gives each reader a copy of its own, of a node whose further inputs are constant."""

    def __init__(self, op_name_list: Sequence[str] = ()) -> None:
        if op_name_list:
            self.op_types = tuple(op_name_list)
            self.is_edit = not {*LINEAR, "Transpose"}.issuperset(op_name_list)

    def rewrite(self, node: NodeProto, edit: Editor) -> bool:
        result = node.output[0]
        if edit.only_reader(result) or len(node.output) > 1 or not edit.shape(result):
            return False
        readers = [each for each in edit.graph.node if result in each.input]
        if len(readers) < 2 or any(
            edit.constant(node, at) is None for at in range(1, len(node.input))
        ):
            return False
        twins = []
        for reader in readers[1:]:
            twins.append(_twin(node, edit, node.input[0], own := edit.new_tensor(result)))
            reader.input[:] = [own if name == result else name for name in reader.input]
            if self.is_edit:  # Import merges equal nodes, unless their annotations differ.
                note = edit.graph.quantization_annotation.add(tensor_name=own)
                note.quant_parameter_tensor_names.add(key="copy", value=own)
        edit.replace([node], [node, *twins])
        return True


class MoveAddPastFork(MoveOpPastFork):
    op_types = ("Add",)


class MoveMulPastFork(MoveOpPastFork):
    op_types = ("Mul",)


class MoveLinearPastFork(MoveOpPastFork):
    op_types = LINEAR


class MoveTransposePastFork(MoveOpPastFork):
    op_types = ("Transpose",)


class _PastSplit(Rule):
    def rewrite(self, node: NodeProto, edit: Editor) -> bool:
        split = edit.follower(node, "Split")
        if split is None or not all(map(edit.shape, split.output)):
            return False
        shapes = [edit.shape(name) for name in split.output]
        if node.op_type == "Transpose":
            order = permutation(node, edit)
            shapes = [[shape[at] for at in np.argsort(order)] for shape in shapes]
            set_attributes(split, axis=order[attributes(split).get("axis", 0)])
        elif (values := edit.operand(node, *LINEAR)) is None or values.size > 1:
            return False
        parts = [edit.new_tensor(node.input[0], shape) for shape in shapes]
        twins = [_twin(node, edit, x, y) for x, y in zip(parts, split.output, strict=True)]
        split.input[0], split.output[:] = node.input[0], parts
        edit.replace([node, split], [split, *twins])
        return True


class MoveScalarLinearPastSplit(_PastSplit):
    op_types = LINEAR


class MoveTransposePastSplit(_PastSplit):
    op_types = ("Transpose",)


class _PastJoin(Rule):
    """Moves a node of a `movable` type behind a join, where every branch ends in one."""

    movable: tuple[str, ...]

    def rewrite(self, node: NodeProto, edit: Editor) -> bool:
        found = (edit.model.find_producer(name) for name in node.input if edit.only_reader(name))
        ends = [each for each in found if each and is_a(each, *self.movable)]
        shape = edit.shape(node.output[0])
        if len(ends) < len(node.input) or len({each.op_type for each in ends}) > 1 or not shape:
            return False
        behind = _twin(ends[0], edit, "", node.output[0])
        if behind.op_type == "Transpose":
            order = permutation(ends[0], edit)
            if any(permutation(each, edit) != order for each in ends):
                return False
            shape = [shape[at] for at in np.argsort(order)]
            if node.op_type == "Concat":
                set_attributes(node, axis=order[attributes(node)["axis"]])
        elif (values := _joined(node, ends, edit)) is not None:
            edit.set_constant(behind, values)
        else:
            return False
        node.input[:] = [each.input[0] for each in ends]
        behind.input[0] = node.output[0] = edit.new_tensor(node.output[0], shape)
        edit.replace([*ends, node], [node, behind])
        return True


def _joined(join: NodeProto, ends: list[NodeProto], edit: Editor) -> Array | None:
    found = [edit.operand(each, each.op_type) for each in ends]
    values = [each for each in found if each is not None]
    if len(values) < len(ends):
        return None
    if join.op_type == ends[0].op_type == "Add":
        return np.asarray(values[0] + values[1])
    if all(np.array_equal(each, values[0]) for each in values) and (
        join.op_type == "Add" or values[0].size == 1
    ):
        return values[0]
    if join.op_type == "Add":
        return None
    rank = len(edit.shape(join.output[0]))
    axis = attributes(join)["axis"] % rank
    sizes = [[*[1] * (rank - x.ndim), *x.shape] for x in values]
    common = np.max(sizes, axis=0).tolist()
    parts = (
        np.broadcast_to(x, (*common[:axis], edit.shape(name)[axis], *common[axis + 1 :]))
        for x, name in zip(values, join.input, strict=True)
    )
    return np.concatenate([*parts], axis)


class MoveLinearPastEltwiseAdd(_PastJoin):
    op_types, movable = ("Add",), LINEAR


class MoveMulPastJoinAdd(_PastJoin):
    op_types, movable = ("Add",), ("Mul",)


class MoveAddPastJoinAdd(_PastJoin):
    op_types, movable = ("Add",), ("Add",)


class MoveTransposePastJoinAdd(_PastJoin):
    op_types, movable = ("Add",), ("Transpose",)


class MoveMulPastJoinConcat(_PastJoin):
    op_types, movable = ("Concat",), ("Mul",)


class MoveAddPastJoinConcat(_PastJoin):
    op_types, movable = ("Concat",), ("Add",)


class MoveTransposePastJoinConcat(_PastJoin):
    op_types, movable = ("Concat",), ("Transpose",)
