"""The layers that have constant weights."""

from collections.abc import Container
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from onnx import NodeProto

from finnlike.core.graph.edits import only_readers
from finnlike.core.graph.nodes import attributes, describe
from finnlike.core.graph_tools import find_chains
from finnlike.core.kernels.in_numpy import Array
from finnlike.core.modelwrapper import ModelWrapper
from finnlike.core.recurrent.layer import RECURRENT, STANDARD, weight_positions
from finnlike.core.tensor_types import declared_type
from finnlike.errors import InputError
from finnlike.quantization.structure.weight_grid import grid_bits
from finnlike.transformation.weight_axes import WEIGHTED, output_channels


@dataclass(frozen=True, eq=False)
class Bias:
    """A constant that counts `gain` times in the tensor `result`. `own` if the layer adds it."""

    name: str
    values: Array
    gain: float
    result: str
    own: bool


@dataclass(frozen=True, eq=False)
class WeightedNode:
    node: NodeProto
    position: int  # of the weights, among the node's inputs
    weights: Array
    channels: NDArray[np.intp]  # each weight's output channel, to be broadcast
    bias: Bias | None
    own_bits: int | None  # if the weights lie on a grid already

    @property
    def name(self) -> str:
        return self.node.name

    @property
    def input(self) -> str:
        return self.node.input[0 if self.position else 1]

    @property
    def input_axis(self) -> int:
        """The input's channel axis, from the end. It holds only if the weights come second."""
        return -2 if attributes(self.node).get("transA") else self.output_axis

    @property
    def output_axis(self) -> int:
        return 1 - self.weights.ndim if self.node.op_type.startswith("Conv") else -1

    @property
    def mixes_channels(self) -> bool:
        """Whether an output sums over several of the input's channels."""
        groups = attributes(self.node).get("group", 1)
        if self.node.op_type == "ConvTranspose":
            return bool(len(self.weights) > groups)
        return self.node.op_type != "Conv" or self.weights.shape[1] > 1

    def along_weights(self, values: Array) -> Array:
        """A value for each channel of the input, in a shape that broadcasts against the weights."""
        stated, shape = attributes(self.node), self.weights.shape
        if self.node.op_type == "Conv":
            groups = stated.get("group", 1)
            by_filter = np.repeat(values.reshape(groups, -1), shape[0] // groups, axis=0)
            return by_filter.reshape(*shape[:2], *[1] * (len(shape) - 2))
        if self.node.op_type == "ConvTranspose":
            return values.reshape(-1, *[1] * (len(shape) - 1))
        return values.reshape(-1 if stated.get("transB") or len(shape) == 1 else (-1, 1))

    def is_exact_at(self, width: int | str) -> bool:
        """Whether the weights need no rounding. Integers serve in place of bf16 too."""
        return self.own_bits is not None and (isinstance(width, str) or self.own_bits <= width)

    def along_output(self, values: Array) -> Array:
        """A value for each channel, in a shape that broadcasts against the output."""
        return values.reshape(-1, *[1] * (-1 - self.output_axis))

    def shifted_bias(self, shift: Array) -> Array:
        """The bias that adds so much more to each channel."""
        assert self.bias is not None
        shift = shift if self.bias.own else self.along_output(shift)
        return np.asarray(self.bias.values + shift / self.bias.gain, np.float32)


def find_layers(model: ModelWrapper, masked: Container[str] = ()) -> list[WeightedNode]:
    """The layers whose weights are plain floats.

    A constant that gives a `masked` tensor is not taken as a bias.
    """
    layers, read_once = [], only_readers(model.graph)
    for node, *after in find_chains(model, [WEIGHTED, ("Add",)]):
        if (found := _plain_weights(model, node)) is None:
            continue
        weights, position = found
        _require_finite(node, weights)
        adder = after[0] if after and node.output[0] in read_once else None
        bias = _bias(model, node, adder) if position and weights.ndim > 1 else None
        bias = None if bias and bias.result in masked else bias
        channels = output_channels(node, weights.shape, position)
        layers.append(
            WeightedNode(node, position, weights, channels, bias, grid_bits(weights, channels))
        )
    for node in (node for node in model.graph.node if node.op_type in STANDARD):
        for position in weight_positions(node):
            if (matrices := _floats(model, node.input[position])) is not None:
                _require_finite(node, matrices)
                rows = _rows(matrices)
                own_bits = grid_bits(matrices, rows)
                layers.append(WeightedNode(node, position, matrices, rows, None, own_bits))
    return layers


def _rows(matrices: Array) -> NDArray[np.intp]:
    """The output channel of a recurrent node's weights: one for each gate, unit and direction."""
    return np.arange(matrices[..., 0].size).reshape(*matrices.shape[:2], 1)


def _require_finite(node: NodeProto, weights: Array) -> None:
    if not np.isfinite(weights).all():
        raise InputError(
            f"the weights of {describe(node)} hold NaN or infinity; check the training"
        )


def is_quantized_constant(model: ModelWrapper, name: str) -> bool:
    """Whether a constant has an integer or fixed-point type, or has passed a quantizer.

    After the import, those that passed a quantizer are the ones that are no initializers.
    """
    datatype = model.get_tensor_datatype(name)
    return model.get_initializer(name) is None or datatype.is_integer() or datatype.is_fixed_point()


def weights_are_quantized(model: ModelWrapper, node: NodeProto) -> bool:
    """Whether a layer's constant weights are quantized: by a node, their type or their values."""
    if node.op_type in RECURRENT:
        each = (_floats(model, node.input[position]) for position in weight_positions(node))
        plain = [x for x in each if x is not None and node.op_type in STANDARD]
        return all(grid_bits(matrices, _rows(matrices)) is not None for matrices in plain)
    if (found := _plain_weights(model, node)) is None:
        return True
    weights, position = found
    return grid_bits(weights, output_channels(node, weights.shape, position)) is not None


def _floats(model: ModelWrapper, name: str) -> Array | None:
    """The constant, unless it is quantized."""
    return None if is_quantized_constant(model, name) else model.get_initializer(name)


def _plain_weights(model: ModelWrapper, node: NodeProto) -> tuple[Array, int] | None:
    """A node's float weights and their position among its inputs, unless they are quantized."""
    for position in (1,) if node.op_type.startswith("Conv") else (1, 0):
        weights = model.get_initializer(node.input[position])
        if weights is not None and weights.dtype == np.float32:
            return (
                None if is_quantized_constant(model, node.input[position]) else (weights, position)
            )
    return None


def _bias(model: ModelWrapper, node: NodeProto, adder: NodeProto | None) -> Bias | None:
    if len(node.input) > 2:
        name, gain, result = node.input[2], attributes(node).get("beta", 1.0), node.output[0]
    elif adder and declared_type(model, adder.output[0]) == declared_type(model, node.output[0]):
        name, gain, result = adder.input[1], 1.0, adder.output[0]
    else:
        return None
    values = model.get_initializer(name)
    if values is None or not gain:
        return None
    return Bias(name, values, gain, result, own=len(node.input) > 2)
