"""Quantized networks with seeded random weights."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from onnx import ModelProto, NodeProto, TensorProto, helper, numpy_helper

_QONNX = "qonnx.custom_op.general"


class Stack:
    """A network that grows at its end."""

    def __init__(self, shape: Sequence[int], bits: int, input_bits: int, seed: int = 0) -> None:
        self._shape, self._bits = [1, *shape], bits
        self._random = np.random.default_rng(seed)
        self._nodes: list[NodeProto] = []
        self._constants: list[TensorProto] = []
        self.end = self._quantize("frame", input_bits)

    def append(self, op: str, *operands: str, **attributes: Any) -> None:
        self.end = self._node(op, [self.end, *operands], **attributes)

    def dense(self, inputs: int, outputs: int) -> None:
        self.append("MatMul", self._weights(inputs, outputs))

    def convolve(self, inputs: int, outputs: int, size: int = 3, **attributes: Any) -> None:
        """`inputs` are those of one group."""
        weights = self._weights(outputs, inputs, size, size)
        self.append("Conv", weights, kernel_shape=[size, size], **attributes)

    def activate(self, channels: int, fan_in: int, function: str | None = None) -> None:
        gain, variance = self._random.uniform(0.5, 1.5, (2, channels))
        shift, mean = self._random.normal(0, 0.2, (2, channels))
        # This variance keeps the activations spread over their levels at any depth.
        parameters = gain, shift, mean, variance * fan_in / 4
        self.append("BatchNormalization", *map(self._constant, parameters))
        if function:
            self.append(function)
        self.end = self._quantize(self.end, self._bits)

    def model(self, *outputs: int) -> ModelProto:
        graph = helper.make_graph(
            self._nodes,
            "generated",
            [helper.make_tensor_value_info("frame", TensorProto.FLOAT, self._shape)],
            [helper.make_tensor_value_info(self.end, TensorProto.FLOAT, [1, *outputs])],
            self._constants,
        )
        opsets = [helper.make_opsetid("", 13), helper.make_opsetid(_QONNX, 1)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=8)

    def _weights(self, *shape: int) -> str:
        return self._quantize(self._constant(self._random.uniform(-1, 1, shape)), self._bits)

    def _quantize(self, tensor: str, bits: int) -> str:
        """To levels from -1 to 1."""
        if bits == 1:
            return self._node("BipolarQuant", [tensor, self._constant(1)], domain=_QONNX)
        operands = [tensor, *map(self._constant, (1 / (2 ** (bits - 1) - 1), 0, bits))]
        return self._node(
            "Quant", operands, domain=_QONNX, signed=1, narrow=1, rounding_mode="ROUND"
        )

    def _constant(self, values: ArrayLike) -> str:
        name = f"constant_{len(self._constants)}"
        self._constants.append(numpy_helper.from_array(np.asarray(values, np.float32), name))
        return name

    def _node(self, op: str, operands: Sequence[str], **attributes: Any) -> str:
        name = f"{op}_{len(self._nodes)}"
        self._nodes.append(helper.make_node(op, operands, [f"{name}_out"], name, **attributes))
        return f"{name}_out"


def mlp(widths: Sequence[int], bits: int) -> ModelProto:
    stack = Stack(widths[:1], bits, input_bits=bits)
    _classifier(stack, widths)
    return stack.model(widths[-1])


def cnv(bits: int) -> ModelProto:
    """The shape of FINN's CNV: six convolutions and three dense layers on a 32 x 32 image."""
    stack = Stack((3, 32, 32), bits, input_bits=8)
    for index, (inputs, outputs) in enumerate(pairwise((3, 64, 64, 128, 128, 256, 256))):
        stack.convolve(inputs, outputs)
        stack.activate(outputs, inputs * 3 * 3)
        if index in (1, 3):
            stack.append("MaxPool", kernel_shape=[2, 2], strides=[2, 2])
    stack.append("Flatten")
    _classifier(stack, (256, 512, 512, 10))
    return stack.model(10)


def filters(height: int, width: int) -> ModelProto:
    """Three padded 3 x 3 convolutions of 8 channels, on a colour image."""
    stack = Stack((3, height, width), bits=4, input_bits=8)
    for inputs, outputs in pairwise((3, 8, 8, 8)):
        stack.convolve(inputs, outputs, pads=[1] * 4)
        stack.activate(outputs, inputs * 3 * 3)
    return stack.model(8, height, width)


def _classifier(stack: Stack, widths: Sequence[int]) -> None:
    for inputs, outputs in pairwise(widths[:-1]):
        stack.dense(inputs, outputs)
        stack.activate(outputs, inputs)
    stack.dense(*widths[-2:])
