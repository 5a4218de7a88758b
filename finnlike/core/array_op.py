"""The base of built-in operators that are a plain function of their input arrays."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray
from onnx import GraphProto, TensorProto

from finnlike.core.custom_op import CustomOp
from finnlike.core.graph.domains import HARDWARE_DOMAIN
from finnlike.core.graph.nodes import describe
from finnlike.core.kernels.standard import blaming
from finnlike.core.known_attributes import check_attribute_names
from finnlike.core.modelwrapper import ModelWrapper
from finnlike.core.tensor_types import declared_type
from finnlike.errors import InputError

Array = NDArray[Any]
Shape = tuple[int, ...]


class ArrayOp(CustomOp, ABC):
    """An operator with one output, which treats the slices of its first input independently.

    The slices are those along axis 0. That promise, for inputs of rank 2 or more, is what lets the
    executor run many frames at once.
    """

    input_counts: ClassVar[tuple[int, ...]]

    @abstractmethod
    def function(self) -> Callable[..., Array]:
        """The operator, with its attributes read."""

    @abstractmethod
    def output_shape(self, *input_shapes: Shape) -> Shape:
        """The output's shape. Raises ValueError for inputs that the operator does not accept."""

    def output_element_type(self, first_input_type: int) -> int:
        return first_input_type

    def output_types(self, model: ModelWrapper) -> list[tuple[Shape, int]]:
        self._check_ports()
        types = [declared_type(model, name) for name in self.onnx_node.input]
        try:
            shape = self.output_shape(*(tensor.shape for tensor in types))
        except InputError:
            raise
        except ValueError as error:
            raise self.refusal(str(error)) from error
        return [(shape, self.output_element_type(types[0].element_type))]

    def prepare(self, model: ModelWrapper) -> Callable[..., Sequence[Array]]:
        self._check_ports()
        if HARDWARE_DOMAIN not in model.get_opset_imports():  # An integer graph stays as built.
            check_attribute_names(self.onnx_node, self.get_nodeattr_types())
        function = self.function()
        return lambda *inputs: [np.asarray(function(*inputs))]

    def execute_node(self, context: dict[str, Array], graph: GraphProto) -> None:
        with blaming(self.onnx_node):
            super().execute_node(context, graph)

    def refusal(self, reason: str) -> InputError:
        return InputError(f"{describe(self.onnx_node)}: {reason}")

    def _check_ports(self) -> None:
        node = self.onnx_node
        if len(node.input) not in self.input_counts or not all(node.input) or len(node.output) != 1:
            counts = " or ".join(map(str, self.input_counts))
            raise self.refusal(
                f"every known version of {node.op_type} has {counts} inputs and 1 output, not "
                f"{sum(map(bool, node.input))} and {len(node.output)}; export the model again"
            )


class ElementwiseOp(ArrayOp):
    """Broadcasts all inputs against each other, and gives float32."""

    def output_shape(self, *input_shapes: Shape) -> Shape:
        return np.broadcast_shapes(*input_shapes)

    def output_element_type(self, first_input_type: int) -> int:
        return TensorProto.FLOAT
