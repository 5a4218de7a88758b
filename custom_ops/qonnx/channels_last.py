"""qonnx's channels-last Conv, MaxPool and BatchNormalization, which hls4ml reads."""

from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np
from onnx import NodeProto

from finnlike.core.array_op import Array, ArrayOp, Shape
from finnlike.core.graph.domains import CHANNELS_LAST_DOMAIN
from finnlike.core.kernels.standard import standard_kernel
from finnlike.core.known_attributes import AUTO_PADS
from finnlike.core.modelwrapper import ModelWrapper
from finnlike.core.registry import register_custom_op

# The first opset whose three operators have all of these attributes.
OPSET = 14

_OF_WINDOWS: dict[str, tuple[Any, ...]] = {
    "auto_pad": ("s", False, "NOTSET", AUTO_PADS),
    **dict.fromkeys(("dilations", "kernel_shape", "pads", "strides"), ("ints", False, [])),
}


class ChannelsLastOp(ArrayOp):
    """ONNX's operator of the same name, with the channels on the last axis.

    That holds for its output and for its first `images` inputs.
    """

    images: ClassVar[int] = 1

    def output_shape(self, *input_shapes: Shape) -> Shape:
        zeros = (np.zeros(shape, np.float32) for shape in input_shapes)
        return self.function()(*zeros).shape

    def function(self) -> Callable[..., Array]:
        node = self.onnx_node
        standard = NodeProto(
            op_type=node.op_type, name=node.name, output=["y"], attribute=node.attribute
        )
        kernel = standard_kernel(standard, OPSET)

        def run(*inputs: Array) -> Array:
            images = (np.moveaxis(x, -1, 1) for x in inputs[: self.images])
            return np.moveaxis(kernel([*images, *inputs[self.images :]])[0], 1, -1)

        return run

    def infer_node_datatype(self, model: ModelWrapper) -> None:
        """Does nothing: sums and scalings are floats, as every tensor without an annotation is."""


class _Conv(ChannelsLastOp):
    input_counts = (2, 3)
    images = 2

    def get_nodeattr_types(self) -> dict[str, tuple[Any, ...]]:
        return _OF_WINDOWS | {"group": ("i", False, 1)}


class _MaxPool(ChannelsLastOp):
    input_counts = (1,)

    def get_nodeattr_types(self) -> dict[str, tuple[Any, ...]]:
        return _OF_WINDOWS | {"ceil_mode": ("i", False, 0), "storage_order": ("i", False, 0)}

    def infer_node_datatype(self, model: ModelWrapper) -> None:
        node = self.onnx_node
        model.set_tensor_datatype(node.output[0], model.get_tensor_datatype(node.input[0]))


class _BatchNormalization(ChannelsLastOp):
    input_counts = (5,)

    def get_nodeattr_types(self) -> dict[str, tuple[Any, ...]]:
        return {
            "epsilon": ("f", False, 1e-5),
            "momentum": ("f", False, 0.9),
            "training_mode": ("i", False, 0, {0}),
        }

    def output_shape(self, *input_shapes: Shape) -> Shape:
        return input_shapes[0]


register_custom_op(CHANNELS_LAST_DOMAIN, "BatchNormalization", _BatchNormalization)
register_custom_op(CHANNELS_LAST_DOMAIN, "Conv", _Conv)
register_custom_op(CHANNELS_LAST_DOMAIN, "MaxPool", _MaxPool)
