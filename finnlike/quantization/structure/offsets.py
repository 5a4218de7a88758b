"""Takes the offset out of input features that lie far from zero, such as 1,013 ± 1.

A quantizer's range includes zero, and the rounding of a weight counts as often as its input is
large. So the host subtracts the offset, and the first layers' biases put it back.
"""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
from onnx import NodeProto, TensorProto, helper

from finnlike.core.graph import edits, op_groups
from finnlike.core.graph.nodes import attributes
from finnlike.core.kernels.in_numpy import Array
from finnlike.core.modelwrapper import ModelWrapper
from finnlike.core.recurrent.layer import STANDARD
from finnlike.core.tensor_types import declared_type
from finnlike.quantization.spool import Spool
from finnlike.quantization.structure.flow import Flow
from finnlike.quantization.structure.layers import WeightedNode, find_layers
from finnlike.quantization.structure.operators import AVERAGES, EXTREMES

# Fewer frames may lie close together by chance.
_FEWEST_FRAMES = 8
# A feature is far from zero if the gap is so many times its own span.
_FAR = 2
# Whole numbers between these have an 8-bit type, and lose nothing as they are.
_BYTES = -128, 255
_BIAS_OF_RECURRENT = 3
_PROPORTIONAL = (op_groups.SELECTING - EXTREMES) | AVERAGES | {"Div", "Mul", "Neg"}


def centre_inputs(model: ModelWrapper, frames: Spool) -> None:
    """Centres the inputs, in place. The model computes what it did, but for float32's rounding."""
    if len(frames) < _FEWEST_FRAMES:
        return
    for name in next(iter(frames)):
        if model.get_tensor_datatype(name) != "FLOAT32" or declared_type(model, name).dtype != "f4":
            continue
        for offsets in _offsets(name, frames):
            flow = Flow(model)
            if (found := _biases(flow, name, offsets)) is not None:
                _rewrite(model, name, offsets, *found)
                break


def _offsets(name: str, frames: Spool) -> Iterator[Array]:
    """Candidates for an input's offsets: one for all, along a single axis, or for each element.

    Those that centre the most elements come first.
    """
    low = np.min([piece[name].min(axis=0) for piece in frames], axis=0).astype(np.float64)
    high = np.max([piece[name].max(axis=0) for piece in frames], axis=0).astype(np.float64)
    in_bytes = _BYTES[0] <= low.min() and high.max() <= _BYTES[1]
    if not np.isfinite(low).all() or (in_bytes and not any((x[name] % 1).any() for x in frames)):
        return
    axes, found = range(low.ndim), []
    long = [axis for axis in axes if low.shape[axis] > 1]
    for kept in dict.fromkeys(((), *((axis,) for axis in long), tuple(long))):
        others = tuple(axis for axis in axes if axis not in kept)
        least, most = low.min(others, keepdims=True), high.max(others, keepdims=True)
        span = most - least
        far = (span > 0) & (np.maximum(least, -most) > _FAR * span)
        # A round number keeps data on its binary grid.
        unit = np.exp2(np.floor(np.log2(np.where(far, span, 1))) - 1)
        offsets = np.where(far, np.rint((least + most) / 2 / unit) * unit, 0)
        if far.any():
            found.append(offsets.astype(np.float32))
    yield from sorted(found, key=lambda each: -np.count_nonzero(each) / each.size)


def _biases(
    flow: Flow, name: str, offsets: Array
) -> tuple[list[NodeProto], dict[WeightedNode, Array]] | None:
    """The readers that take the centred input, and what each layer's channels then lack.

    None if the offsets reach anything but a layer, or differ within one of a layer's channels.
    """
    first = {x.name: x for x in find_layers(flow.model) if x.position == 1}
    shifts = {name: np.broadcast_to(offsets, (1, *declared_type(flow.model, name).shape))}
    readers, biases = [], {}
    for node in flow.nodes:
        if shifts.keys().isdisjoint(node.input):
            continue
        layer = first.get(node.name)
        if layer and layer.input in shifts and len(shifts.keys() & set(node.input)) == 1:
            if (bias := _lacking(flow, layer, shifts)) is None:
                return None
            biases[layer] = bias
        elif _is_proportional(flow, node) and set(flow.outputs).isdisjoint(node.output):
            shifts |= flow.run(node, _operands(flow, node, shifts))
        elif shifts.keys() & set(node.input) == {name}:
            continue  # It goes on reading the input as it is.
        else:
            return None
        if name in node.input:
            readers.append(node)
    return (readers, biases) if biases else None


def _is_proportional(flow: Flow, node: NodeProto) -> bool:
    if node.op_type == "Concat":
        return not flow.constants(node)
    return node.op_type in _PROPORTIONAL and flow.operands(node) == node.input[:1]


def _operands(flow: Flow, node: NodeProto, shifts: Mapping[str, Array]) -> dict[str, Array]:
    def of(name: str) -> Array:
        return shifts.get(name, np.zeros((1, *declared_type(flow.model, name).shape), np.float32))

    return {name: of(name) for name in flow.operands(node)}


def _lacking(flow: Flow, layer: WeightedNode, shifts: Mapping[str, Array]) -> Array | None:
    """What the layer's sums lose when its input is centred, or None if no bias can make up for it.

    It has a value for each output channel, or each direction and gate of a recurrent layer.
    """
    node, shift = layer.node, shifts[layer.input]
    if node.op_type in STANDARD:
        rows = shift.reshape(-1, shift.shape[-1]).astype(np.float64)
        bias = node.input[_BIAS_OF_RECURRENT] if len(node.input) > _BIAS_OF_RECURRENT else ""
        is_plain = not bias or flow.model.get_initializer(bias) is not None
        return layer.weights @ rows[0] if is_plain and (rows == rows[0]).all() else None
    if layer.weights.ndim < 2:
        return None
    unbiased = helper.make_node(node.op_type, node.input[:2], node.output, **attributes(node))
    (result,) = flow.run(unbiased, {layer.input: np.array(shift)}).values()
    rows = np.moveaxis(result, layer.output_axis, -1).reshape(-1, result.shape[layer.output_axis])
    is_even = np.abs(rows - rows[0]).max() <= 2.0**-20 * np.abs(rows).max()
    return rows[0].astype(np.float64) if is_even else None


def _rewrite(
    model: ModelWrapper,
    name: str,
    offsets: Array,
    readers: Sequence[NodeProto],
    biases: Mapping[WeightedNode, Array],
) -> None:
    graph = model.graph
    names = edits.Names([*edits.tensor_names(graph), *(node.name for node in graph.node)])

    def constant(wanted: str, values: Array) -> str:
        model.set_initializer(fresh := names.fresh(wanted), values.astype(np.float32))
        return fresh

    def tensor_like(other: str, role: str) -> str:
        fresh = names.fresh(f"{other}_{role}")
        model.set_tensor_shape(fresh, declared_type(model, other).shape, TensorProto.FLOAT)
        return fresh

    centred = tensor_like(name, "centred")
    for node in readers:
        node.input[:] = [centred if each == name else each for each in node.input]
    terms = [name, constant(f"{name}_offsets", offsets)]
    added = [helper.make_node("Sub", terms, [centred], names.fresh(f"{name}_Sub"))]
    for layer, lacking in biases.items():
        node, label = layer.node, f"{layer.name}_bias"
        if node.op_type in STANDARD:
            node.input.extend([""] * (_BIAS_OF_RECURRENT + 1 - len(node.input)))
            given = node.input[_BIAS_OF_RECURRENT]
            # Its first half goes with the input, and its second with the state.
            values = np.hstack([lacking, np.zeros_like(lacking)])
            values += model.get_initializer(given) if given else 0
            node.input[_BIAS_OF_RECURRENT] = constant(label, values)
        elif layer.bias:
            model.set_initializer(layer.bias.name, layer.shifted_bias(lacking))
        else:
            result, node.output[0] = node.output[0], tensor_like(node.output[0], "unbiased")
            terms = [node.output[0], constant(label, layer.along_output(lacking))]
            added.append(helper.make_node("Add", terms, [result], names.fresh(f"{label}_Add")))
    graph.node.extend(added)
    model.cleanup()
