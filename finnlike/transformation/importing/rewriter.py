"""Builds the imported graph node by node."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike
from onnx import NodeProto, helper

from finnlike.core.graph.edits import Names, keep_only
from finnlike.core.graph.nodes import attributes, describe
from finnlike.core.kernels.in_numpy import Array
from finnlike.errors import InputError
from finnlike.transformation.importing._readings import state_readings
from finnlike.transformation.type_walk import TypeWalk

DYNAMIC = "DynamicQuantizeLinear"


def dynamic_quantization(node: NodeProto) -> InputError:
    return InputError(
        f"{describe(node)} takes a new scale for each frame, which has no hardware; "
        "give the float model to `finnlike quantize`, or quantize it statically"
    )


class Rewriter:
    """Emits nodes into a walk. New names derive from the node that is being replaced."""

    def __init__(self, walk: TypeWalk, node_names: Names) -> None:
        self.walk = walk
        self._node_names = node_names
        self._computed = {port.name for port in walk.model.graph.input}

    def emit(self, node: NodeProto) -> None:
        """Append the node to the graph. If it is constant, `walk.drop_folded` removes it later."""
        state_readings(node, self.walk)
        nodes = self.walk.model.graph.node
        nodes.append(node)
        self.walk.visit(nodes[-1])
        if not self._computed.isdisjoint(node.input):
            self._computed.update(x for x in node.output if x and x not in self.walk.values)

    def node_name(self, wanted: str) -> str:
        return self._node_names.fresh(wanted)

    def is_computed(self, name: str) -> bool:
        """Whether it depends on an input. A quantized constant does not, though it has no value."""
        return name in self._computed

    def add(
        self,
        origin: NodeProto,
        op_type: str,
        inputs: Sequence[str],
        *,
        output: str = "",
        name: str = "",
        **stated: Any,
    ) -> str:
        """Emit a standard node, and return the name of its output."""
        name = name or self._node_names.fresh(f"{origin.name}_{op_type}")
        output = output or self.walk.names.fresh(f"{name}_out")
        self.emit(helper.make_node(op_type, inputs, [output], name, **stated))
        return output

    def transposed(self, origin: NodeProto, name: str, order: Sequence[int]) -> str:
        if list(order) == sorted(order):
            return name
        return self.add(origin, "Transpose", [name], perm=order)

    def reshaped(self, origin: NodeProto, name: str, shape: Sequence[int]) -> str:
        return self.add(origin, "Reshape", [name, self.constant(origin, "shape", shape, np.int64)])

    def constant(
        self, origin: NodeProto, role: str, value: ArrayLike, dtype: DTypeLike | None = None
    ) -> str:
        return self.walk.add_constant(f"{origin.name}_{role}", np.asarray(value, dtype))

    def shape(self, name: str) -> tuple[int, ...]:
        return self.walk.type_of(name).shape

    def dtype(self, name: str) -> np.dtype[Any]:
        return self.walk.type_of(name).dtype

    def value(self, node: NodeProto, name: str) -> Array:
        """An input of the node that has to be constant."""
        if name not in self.walk.values:
            if (source := self.walk.model.find_producer(name)) and source.op_type == DYNAMIC:
                raise dynamic_quantization(source)
            raise InputError(
                f"{describe(node)} needs its input {name!r} to be constant; "
                "export the model with fixed parameters and static quantization"
            )
        return self.walk.values[name]


def take_attribute(node: NodeProto, name: str, default: Any = None) -> Any:
    """Remove an attribute from the node, and return its value."""
    value = attributes(node).get(name, default)
    keep_only(node.attribute, lambda attribute: attribute.name != name)
    return value
