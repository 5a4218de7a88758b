"""Takes the nodes around a MultiThreshold into it."""

import numpy as np
from onnx import NodeProto, helper

from finnlike.compat.rewrites.rule import Editor, Rule, set_attributes, varying_axes
from finnlike.core.datatype import DataType
from finnlike.core.graph.domains import QONNX_DOMAIN
from finnlike.core.graph.layouts import channel_axis, layout_with_channels_at
from finnlike.core.graph.nodes import attributes
from finnlike.core.kernels.bisection import least_that

THRESHOLD = "MultiThreshold"


def threshold_node(x: str, thresholds: str, y: str, **stated: object) -> NodeProto:
    node = helper.make_node(THRESHOLD, [x, thresholds], [y], domain=QONNX_DOMAIN)
    set_attributes(node, **stated)
    return node


def axis_of(node: NodeProto, edit: Editor) -> int:
    return channel_axis(attributes(node).get("data_layout", ""), len(edit.shape(node.input[0])))


class _AbsorbAhead(Rule):
    def rewrite(self, node: NodeProto, edit: Editor) -> bool:
        second, values = edit.follower(node, THRESHOLD), edit.operand(node, node.op_type)
        if second is None or values is None or values.dtype != np.float32:
            return False
        thresholds, rank = edit.constant(second), len(edit.shape(node.input[0]))
        axes = varying_axes(values, rank)
        if thresholds is None or len(axes) > 1 or (node.op_type == "Mul" and (values <= 0).any()):
            return False
        if axes and axes != [axis_of(second, edit)]:
            if len(thresholds) > 1 or axes == [0]:
                return False
            set_attributes(second, data_layout=layout_with_channels_at(axes[0], rank))
        column, apply = values.reshape(-1, 1), np.add if node.op_type == "Add" else np.multiply
        shape = np.broadcast_shapes(column.shape, thresholds.shape)
        moved = least_that(lambda x: apply(x, column) >= thresholds, shape)
        edit.model.set_initializer(second.input[1], moved)
        edit.model.set_tensor_datatype(second.input[1], None)
        edit.fuse(node, second, into=second)
        return True


class AbsorbAddIntoMultiThreshold(_AbsorbAhead):
    op_types = ("Add",)


class AbsorbMulIntoMultiThreshold(_AbsorbAhead):
    """Takes positive factors into the thresholds. FactorOutMulSignMagnitude makes them positive."""

    op_types = ("Mul",)


class AbsorbSignBiasIntoMultiThreshold(Rule):
    """A whole number that is added to the result becomes its `out_bias`."""

    op_types = (THRESHOLD,)

    def rewrite(self, node: NodeProto, edit: Editor) -> bool:
        second, stated = edit.follower(node, "Add"), attributes(node)
        added, thresholds = edit.operand(second, "Add"), edit.constant(node)
        if second is None or added is None or thresholds is None or added.size > 1:
            return False
        bias, scale = stated.get("out_bias", 0) + added.item(), stated.get("out_scale", 1)
        if bias % 1 or scale % 1:
            return False
        datatype = DataType.for_range(*sorted((bias, bias + scale * thresholds.shape[1])))
        set_attributes(node, out_bias=float(bias), out_dtype=datatype.name)
        edit.fuse(node, second, into=node)
        return True


class RoundAndClipThresholds(Rule):
    """Where the input is an integer, so are the thresholds, and within its range."""

    op_types = (THRESHOLD,)

    def rewrite(self, node: NodeProto, edit: Editor) -> bool:
        given, old = map(edit.model.get_tensor_datatype, node.input)
        if not given.is_integer() or (thresholds := edit.constant(node)) is None:
            return False
        whole = np.clip(np.ceil(thresholds), given.min(), given.max() + 1).astype(thresholds.dtype)
        if old.is_integer() and np.array_equal(whole, thresholds):
            return False
        if not np.all(given.allowed(whole)):
            given = DataType.for_range(given.min(), given.max() + 1)
        edit.set_constant(node, whole)
        edit.model.set_tensor_datatype(node.input[1], given)
        return True


class MoveMaxPoolPastMultiThreshold(Rule):
    op_types, is_edit = ("MaxPool",), True

    def rewrite(self, node: NodeProto, edit: Editor) -> bool:
        second = edit.follower(node, THRESHOLD)
        if second is None or not edit.shape(node.input[0]) or edit.constant(second) is None:
            return False
        if attributes(second).get("out_scale", 1) <= 0 or axis_of(second, edit) != 1:
            return False
        edit.swap(node, second, like=node.input[0])
        return True


class ConvertSignToThres(Rule):
    """Turns a Sign into one threshold. As in FINN, 0 then gives 1."""

    op_types, is_edit = ("Sign",), True

    def rewrite(self, node: NodeProto, edit: Editor) -> bool:
        return _as_thresholds(node, edit, [0], out_scale=2.0, out_dtype="BIPOLAR")


class SignToThresholds(Rule):
    """Turns a Sign into two thresholds, so that 0 still gives 0."""

    op_types = ("Sign",)

    def rewrite(self, node: NodeProto, edit: Editor) -> bool:
        above_zero = np.finfo(np.float32).smallest_subnormal
        return _as_thresholds(node, edit, [0, above_zero], out_dtype="TERNARY")


def _as_thresholds(node: NodeProto, edit: Editor, steps: list[object], **stated: object) -> bool:
    if not edit.is_float32(node.input[0]) or not edit.shape(node.input[0]):
        return False
    thresholds = edit.new_constant(np.array([steps], np.float32))
    new = threshold_node(node.input[0], thresholds, node.output[0], out_bias=-1.0, **stated)
    edit.replace([node], [new])
    return True
