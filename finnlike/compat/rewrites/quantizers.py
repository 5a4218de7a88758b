"""Turns QONNX's quantizers into FINN's integer weights and MultiThreshold nodes."""

from collections.abc import Callable

import numpy as np
from onnx import NodeProto

from finnlike.compat.rewrites.rule import Array, Editor, Rule, is_a, set_attributes, varying_axes
from finnlike.compat.rewrites.thresholds import threshold_node
from finnlike.core.datatype import DataType
from finnlike.core.execution.prepared_node import evaluate_node
from finnlike.core.graph.layouts import layout_with_channels_at
from finnlike.core.graph.nodes import attributes
from finnlike.core.kernels.bisection import least_that
from finnlike.core.modelwrapper import ModelWrapper
from finnlike.core.tensor_types import standard_opset

QUANTIZERS = ("Quant", "IntQuant", "BipolarQuant")
Filter = Callable[[ModelWrapper, NodeProto], bool]

# The axis of the outputs, in the weights and in the result.
_OUTPUT_AXES = {"MatMul": (-1, -1), "Conv": (0, 1), "ConvTranspose": (1, 1)}
# A wider quantizer would need millions of thresholds.
_MOST_BITS = 16


def _parameters(node: NodeProto, edit: Editor) -> tuple[list[Array], DataType] | None:
    """The constants that follow the input, and the type of the integers."""
    found = [edit.constant(node, position) for position in range(1, len(node.input))]
    values = [each for each in found if each is not None]
    if len(values) < len(found) or not edit.is_float32(node.input[0]) or (values[0] <= 0).any():
        return None
    if node.op_type == "BipolarQuant":
        return values, DataType["BIPOLAR"]
    if values[2].size > 1 or (bits := values[2].item()) % 1 or not 1 <= bits <= 64:
        return None
    if not attributes(node).get("signed", 1):
        return values, DataType[f"UINT{bits:.0f}"]
    return values, DataType["BIPOLAR" if bits == 1 else f"INT{bits:.0f}"]


class FoldQuantWeights(Rule):
    """Weights become integers, with their scale in a Mul behind the layer. Others are folded."""

    op_types = QUANTIZERS

    def rewrite(self, node: NodeProto, edit: Editor) -> bool:
        if (given := edit.constant(node, 0)) is None or not (found := _parameters(node, edit)):
            return False
        (constants, datatype), result = found, node.output[0]
        if edit.is_port(result):
            return False
        (values,) = evaluate_node(node, [given, *constants], standard_opset(edit.model))
        scale, layer = constants[0], edit.only_reader(result)
        factors = None if layer is None else _behind(layer, result, scale, edit)
        edit.replace([node], [])
        integers = np.rint(values / scale) if factors is not None else values
        if layer is not None and factors is not None and np.array_equal(integers * scale, values):
            values = integers
            if not np.all(datatype.allowed(values)):
                datatype = DataType.for_range(values.min(), values.max())
            edit.model.set_tensor_datatype(result, datatype)
            if (factors != 1).any():
                if layer.op_type == "Add":
                    edit.prepend(layer, "Div", factors)
                edit.append(layer, "Mul", factors)
        edit.model.set_initializer(result, values)
        return True


class FoldQuantBiases(FoldQuantWeights):
    def rewrite(self, node: NodeProto, edit: Editor) -> bool:
        layer = edit.only_reader(node.output[0])
        return bool(layer and node.output[0] in layer.input[2:3] and super().rewrite(node, edit))


def _behind(layer: NodeProto, weights: str, scale: Array, edit: Editor) -> Array | None:
    """The scale of the weights as factors for the layer's result, if it can be that."""
    rank, result_rank = len(edit.shape(weights)), len(edit.shape(layer.output[0]))
    if is_a(layer, "Gather") and layer.input[0] == weights and scale.size == 1:
        return scale.reshape(())
    # A last bias stays an integer, so that its scale can go when only the order counts.
    is_last = edit.is_port(layer.output[0]) or edit.follower(layer, "TopK")
    if is_a(layer, "Add") and layer.input[1] == weights and scale.size == 1 and is_last:
        return scale.reshape(())
    if not is_a(layer, *_OUTPUT_AXES) or layer.input[1] != weights or any(layer.input[2:]):
        return None
    if scale.size == 1:
        return scale.reshape(())
    ours, theirs = _OUTPUT_AXES[layer.op_type]
    if rank < 2 or not result_rank or varying_axes(scale, rank) != [ours % rank]:
        return None
    shape = [1] * result_rank
    shape[theirs] = scale.size
    return scale.reshape(shape) if edit.shape(layer.output[0])[theirs] == scale.size else None


def default_filter_function_generator(max_multithreshold_bit_width: int = 8) -> Filter:
    def is_narrow(model: ModelWrapper, q_node: NodeProto) -> bool:
        bits = model.get_initializer(q_node.input[3]) if len(q_node.input) > 3 else 1
        return bits is not None and bool(np.all(bits <= max_multithreshold_bit_width))

    return is_narrow


class ConvertQuantActToMultiThreshold(Rule):
    """A quantizer, and a Relu ahead of it, become a MultiThreshold and a Mul."""

    op_types = QUANTIZERS

    def __init__(self, filter_function: Filter | None = None) -> None:
        self._wanted = filter_function or default_filter_function_generator()

    def rewrite(self, node: NodeProto, edit: Editor) -> bool:
        found, shape = _parameters(node, edit), edit.shape(node.input[0])
        if not found or edit.constant(node, 0) is not None or not self._wanted(edit.model, node):
            return False
        constants, datatype = found
        if datatype.bitwidth() > _MOST_BITS:
            return False
        axes = {axis for each in constants for axis in varying_axes(each, len(shape))}
        scale, zero = constants[0], constants[1] if constants[1:] else np.zeros((), np.float32)
        if len(axes) > 1 or 0 in axes or (zero % 1).any() or edit.shape(node.output[0]) != shape:
            return False
        levels = _levels(node, datatype)
        if not shape or len(levels) < 2:
            return False
        ahead = edit.model.find_producer(node.input[0])
        old = [ahead] if ahead and is_a(ahead, "Relu") and edit.only_reader(node.input[0]) else []
        columns = [each.reshape(-1, 1) for each in constants]
        wanted = (levels[1:] - zero.reshape(-1, 1)) * columns[0]

        def reaches(x: Array) -> Array:
            given = [np.maximum(x, 0) if old else x, *columns[:2], *constants[2:]]
            return np.asarray(evaluate_node(node, given, standard_opset(edit.model))[0] >= wanted)

        new = threshold_node(
            (old[0] if old else node).input[0],
            edit.new_constant(least_that(reaches, wanted.shape)),
            node.output[0],
            out_dtype=datatype.name,
            out_scale=2.0 if datatype == "BIPOLAR" else 1.0,
            out_bias=float(levels[0]),
        )
        if axes or len(shape) in (2, 4):
            layout = layout_with_channels_at(min(axes, default=1), len(shape))
            set_attributes(new, data_layout=layout)
        edit.replace(old, [])
        node.CopyFrom(new)
        if (scale != 1).any():
            edit.append(node, "Mul", scale)
        if zero.any():
            edit.append(node, "Add", -zero)
        return True


def _levels(node: NodeProto, datatype: DataType) -> Array:
    if datatype == "BIPOLAR":
        return np.array([-1, 1], np.float32)
    levels = np.arange(datatype.min(), datatype.max() + 1, dtype=np.float32)
    if attributes(node).get("narrow", 1):
        return levels[1:] if datatype.signed() else levels[:-1]
    return levels
