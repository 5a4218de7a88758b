"""Moves the nodes that reorder or flatten a tensor, until they meet and cancel."""

import math

from onnx import NodeProto, helper

from finnlike.compat.rewrites.rule import (
    LINEAR,
    Editor,
    Rule,
    is_a,
    permutation,
    set_attributes,
)
from finnlike.compat.rewrites.thresholds import THRESHOLD, axis_of
from finnlike.core.graph.domains import QONNX_DOMAIN
from finnlike.core.graph.layouts import layout_with_channels_at
from finnlike.core.graph.nodes import attributes

_TO_LAST, _TO_FIRST = [0, 2, 3, 1], [0, 3, 1, 2]
_RESIZING = ("Resize", "Upsample")


class AbsorbTransposeIntoMultiThreshold(Rule):
    """The thresholds go ahead of a Transpose that brings the channels to the front."""

    op_types = ("Transpose",)

    def rewrite(self, node: NodeProto, edit: Editor) -> bool:
        second = edit.follower(node, THRESHOLD)
        if second is None or permutation(node, edit) != _TO_FIRST or not edit.shape(node.output[0]):
            return False
        if edit.constant(second) is None:
            return False
        layout = layout_with_channels_at(_TO_FIRST[axis_of(second, edit)], 4)
        set_attributes(second, data_layout=layout)
        edit.swap(node, second, like=node.input[0])
        return True


class AbsorbConsecutiveTransposes(Rule):
    op_types = ("Transpose",)

    def rewrite(self, node: NodeProto, edit: Editor) -> bool:
        first, back = edit.model.find_producer(node.input[0]), permutation(node, edit)
        if first is None or not is_a(first, "Transpose") or not back:
            return False
        there, result = permutation(first, edit), node.output[0]
        if len(there) != len(back) or [there[axis] for axis in back] != sorted(back):
            return False
        gone = [first, node] if edit.only_reader(first.output[0]) else [node]
        if edit.is_port(result):
            writer = edit.model.find_producer(first.input[0])
            if writer and len(gone) == 2 and edit.only_reader(first.input[0]):
                writer.output[[*writer.output].index(first.input[0])] = result
                for reader in edit.model.find_consumers(first.input[0]):
                    reader.input[0] = result
                edit.replace(gone, [])
            else:
                edit.replace(gone, [helper.make_node("Identity", first.input, [result])])
            return True
        for reader in edit.model.find_consumers(result):
            reader.input[:] = [first.input[0] if x == result else x for x in reader.input]
        edit.replace(gone, [])
        return True


class _ChannelsLast(Rule):
    """Makes a node work on NHWC, and puts the Transpose beside it on its other side."""

    movable: tuple[str, ...]

    def make_channels_last(self, node: NodeProto, edit: Editor) -> bool:
        """Changes the node to work on NHWC, and returns whether it could."""
        if node.op_type == "MaxPool":
            node.op_type, node.domain = "MaxPoolNHWC", QONNX_DOMAIN
            return True
        stated = attributes(node)
        if stated.get("mode", "nearest") != "nearest" or stated.keys() & {"axes", "scales"}:
            return False
        given = {at: edit.constant(node, at) for at, name in enumerate(node.input) if at and name}
        if any(values is None or values.size not in (0, 4) for values in given.values()):
            return False
        for position, values in given.items():
            if values is not None and values.size:
                edit.set_constant(node, values[_TO_LAST], position)
        return True

    def rewrite(self, node: NodeProto, edit: Editor) -> bool:
        leads = node.op_type == "Transpose"
        second = edit.follower(node, *(self.movable if leads else ["Transpose"]))
        if second is None or any(second.output[1:]):
            return False
        transpose, other = (node, second) if leads else (second, node)
        shape = edit.shape(other.output[0] if leads else other.input[0])
        if permutation(transpose, edit) != (_TO_FIRST if leads else _TO_LAST) or not shape:
            return False
        if not self.make_channels_last(other, edit):
            return False
        between = edit.new_tensor(node.input[0], [shape[axis] for axis in _TO_LAST])
        edit.model.set_tensor_layout(between, "NHWC")
        edit.swap(node, second, like=between)
        return True


class MakeMaxPoolNHWC(_ChannelsLast):
    op_types, movable = ("MaxPool", "Transpose"), ("MaxPool",)


class MakeScaleResizeNHWC(_ChannelsLast):
    op_types: tuple[str, ...] = (*_RESIZING, "Transpose")
    movable = _RESIZING

    def make_channels_last(self, node: NodeProto, edit: Editor) -> bool:
        is_done = edit.model.get_tensor_layout(node.input[0]) == list("NHWC")
        if is_done or not super().make_channels_last(node, edit):
            return False
        transpose = edit.model.find_producer(node.input[0])
        if transpose and is_a(transpose, "Transpose"):
            edit.model.set_tensor_layout(transpose.input[0], "NHWC")
        return True


class AbsorbTransposeIntoResize(MakeScaleResizeNHWC):
    op_types = ("Transpose",)


class MoveTransposePastScalarMul(Rule):
    op_types = ("Transpose",)

    def rewrite(self, node: NodeProto, edit: Editor) -> bool:
        second = edit.follower(node, "Mul")
        if second is None or (values := edit.operand(second, "Mul")) is None or values.size > 1:
            return False
        edit.swap(node, second, like=node.input[0])
        return True


def _is_flattening(node: NodeProto | None, edit: Editor) -> bool:
    if node is None or not (shape := edit.shape(node.input[0])):
        return False
    return edit.shape(node.output[0]) == [shape[0], math.prod(shape[1:])]


def _flattens_one_pixel(node: NodeProto, edit: Editor) -> bool:
    """Whether its input is NHWC, with a height and a width of 1."""
    shape = edit.shape(node.input[0])
    return len(shape) == 4 and shape[1:3] == [1, 1] and _is_flattening(node, edit)


class AbsorbTransposeIntoFlatten(Rule):
    """Drops a Transpose that only moves axes of size 1, ahead of a node that flattens."""

    op_types = ("Transpose",)

    def rewrite(self, node: NodeProto, edit: Editor) -> bool:
        second, shape = edit.follower(node, "Flatten", "Reshape"), edit.shape(node.input[0])
        if second is None or not shape or not _is_flattening(second, edit):
            return False
        moved = [axis for axis in permutation(node, edit) if shape[axis] > 1]
        if moved != sorted(moved) or shape[0] != edit.shape(second.output[0])[0]:
            return False
        edit.replace([node, second], [helper.make_node("Flatten", node.input, second.output)])
        return True


class MoveFlattenPastAffine(Rule):
    op_types = ("Flatten",)

    def rewrite(self, node: NodeProto, edit: Editor) -> bool:
        second = edit.follower(node, "MatMul", *LINEAR)
        if second is None or not _flattens_one_pixel(node, edit):
            return False
        values = edit.constant(second) if is_a(second, "MatMul") else edit.operand(second, *LINEAR)
        shape = edit.shape(second.output[0])
        if values is None or len(shape) != 2 or (is_a(second, *LINEAR) and values.size > shape[1]):
            return False
        edit.swap(node, second, like=edit.new_tensor(second.output[0], [shape[0], 1, 1, shape[1]]))
        return True


class MoveFlattenPastTopK(Rule):
    """Moves a Flatten behind a TopK of which only the indices are used."""

    op_types = ("Flatten",)

    def rewrite(self, node: NodeProto, edit: Editor) -> bool:
        second = edit.follower(node, "TopK")
        if second is None or not _flattens_one_pixel(node, edit):
            return False
        values, indices = second.output
        is_used = edit.is_port(values) or edit.model.find_consumers(values)
        if is_used or attributes(second).get("axis", -1) not in (-1, 1) or not edit.shape(indices):
            return False
        rows, count = edit.shape(indices)
        ranked = [edit.new_tensor(name, [rows, 1, 1, count]) for name in (values, indices)]
        edit.model.set_tensor_datatype(ranked[1], edit.model.get_tensor_datatype(indices))
        second.input[0], second.output[:] = node.input[0], ranked
        set_attributes(second, axis=-1)
        edit.replace([node], [])
        edit.replace([second], [second, helper.make_node("Flatten", ranked[1:], [indices])])
        return True
