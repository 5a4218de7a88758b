"""QuantLSTMCell, as Brevitas exports a whole layer of its QuantLSTM in one direction."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from onnx import TensorProto

from finnlike.core.array_op import Array, Shape
from finnlike.core.custom_op import CustomOp
from finnlike.core.graph.domains import QONNX_DOMAIN
from finnlike.core.graph.nodes import describe
from finnlike.core.kernels.standard import blaming
from finnlike.core.known_attributes import check_attribute_names
from finnlike.core.modelwrapper import ModelWrapper
from finnlike.core.recurrent import layer
from finnlike.core.registry import register_custom_op
from finnlike.core.tensor_types import declared_type
from finnlike.errors import InputError


class QuantLSTMCell(CustomOp):
    """Gives the hidden state of every step, and the last hidden and cell state."""

    def get_nodeattr_types(self) -> dict[str, tuple[Any, ...]]:
        flags = ("batch_first", "reverse_input", "cifg")
        types: dict[str, tuple[Any, ...]] = dict.fromkeys(flags, ("i", False, 0, {0, 1}))
        for name in layer.QUANTIZERS:
            types[f"{name}_signed"] = ("i", False, 1, {0, 1})
            types[layer.narrow_attribute(name)] = ("i", False, 0, {0, 1})
            types[f"{name}_rounding_mode"] = ("s", False, "ROUND")
        return types

    def output_types(self, model: ModelWrapper) -> list[tuple[Shape, int]]:
        node = self.onnx_node
        check_attribute_names(node, self.get_nodeattr_types())
        shapes = [declared_type(model, name).shape for name in node.input[:11] if name]
        if len(shapes) == 11 and len(shapes[0]) == 3 and len(shapes[3]) == 2:
            x, units = shapes[0], shapes[3][0]
            rows = x[0] if self.get_nodeattr("batch_first") else x[1]
            state = rows, units
            if shapes[1:] == [state] * 2 + [(units, x[2])] * 4 + [(units, units)] * 4:
                results = [(*x[:2], units), state, state]
                return [(shape, TensorProto.FLOAT) for shape in results[: len(node.output)]]
        raise InputError(
            f"{describe(node)}: the shapes of its sequence, states and weights do not fit each "
            f"other: {[list(shape) for shape in shapes]}; export the model again"
        )

    def prepare(self, model: ModelWrapper) -> Callable[..., Sequence[Array]]:
        def run(*inputs: Array) -> list[Array]:
            with blaming(self.onnx_node):
                x, *starts = (np.asarray(each, np.float32)[None] for each in inputs[:3])
                (direction,) = layer.directions_of(self.onnx_node, x.shape[1:], inputs.__getitem__)
                runs = direction.states(direction.run_of(x), starts)
            return [y[0] for y in layer.outputs_of([direction], [runs])]

        return run


register_custom_op(QONNX_DOMAIN, layer.QUANTIZED, QuantLSTMCell)
