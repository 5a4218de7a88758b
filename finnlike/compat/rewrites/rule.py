"""A pass that tries one rule at every node, and the edits that such rules make."""

from abc import abstractmethod
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from onnx import NodeProto, TensorProto, helper

from finnlike.compat.nodes import carried
from finnlike.compat.nodes.sources import rewritten
from finnlike.core.datatype import DataType
from finnlike.core.graph import edits
from finnlike.core.graph.domains import QONNX_DOMAIN, domain_of
from finnlike.core.graph.nodes import attributes
from finnlike.core.modelwrapper import ModelWrapper
from finnlike.core.transformation import Transformation
from finnlike.errors import InputError
from finnlike.transformation.infer_datatypes import InferDataTypes
from finnlike.transformation.infer_shapes import InferShapes

Array = NDArray[Any]
LINEAR = ("Add", "Mul")


def is_a(node: NodeProto | None, *op_types: str) -> bool:
    return node is not None and node.op_type in op_types and domain_of(node) in ("", QONNX_DOMAIN)


def set_attributes(node: NodeProto, **values: Any) -> None:
    edits.keep_only(node.attribute, lambda each: each.name not in values)
    node.attribute.extend(helper.make_attribute(*each) for each in values.items())


def varying_axes(values: Array, rank: int) -> list[int]:
    """The axes of a tensor of this rank along which the constant has several values."""
    return [rank - values.ndim + axis for axis, size in enumerate(values.shape) if size > 1]


class Editor:
    """Edits a graph for rules. Nodes stay in order, and a tensor whose values change is renamed."""

    def __init__(self, model: ModelWrapper) -> None:
        self.model, self.graph = model, model.graph
        self._names = edits.Names(model.get_all_tensor_names())
        self._readers: dict[str, NodeProto] | None = None

    def shape(self, name: str) -> list[int]:
        return self.model.get_tensor_shape(name) or []

    def constant(self, node: NodeProto, position: int = 1) -> Array | None:
        if position >= len(node.input):
            return None
        return self.model.get_initializer(node.input[position])

    def operand(self, node: NodeProto | None, *op_types: str) -> Array | None:
        """The float constant of such a node, if it leaves the shape of the other input as it is."""
        if node is None or not is_a(node, *op_types):
            return None
        values, shape = self.constant(node), self.shape(node.input[0])
        if values is None or values.dtype.kind != "f" or not np.isfinite(values).all():
            return None
        return values if shape and [*np.broadcast_shapes(shape, values.shape)] == shape else None

    def only_reader(self, name: str) -> NodeProto | None:
        if self._readers is None:
            self._readers = edits.only_readers(self.graph)
        return self._readers.get(name)

    def follower(self, node: NodeProto, *op_types: str) -> NodeProto | None:
        """The one node that reads this one, as its first input, if it is of such a type."""
        reader = self.only_reader(node.output[0])
        if reader is None or not is_a(reader, *op_types) or any(node.output[1:]):
            return None
        return reader if reader.input[0] == node.output[0] else None

    def is_float32(self, name: str) -> bool:
        info = self.model.get_tensor_valueinfo(name)
        return info is not None and info.type.tensor_type.elem_type == TensorProto.FLOAT

    def is_port(self, name: str) -> bool:
        return any(port.name == name for port in self.graph.output)

    def new_tensor(self, like: str, shape: Sequence[int] | None = None) -> str:
        name, info = self._names.fresh("tensor"), self.model.get_tensor_valueinfo(like)
        element_type = info.type.tensor_type.elem_type if info else None
        self.model.set_tensor_shape(
            name, self.shape(like) if shape is None else shape, element_type
        )
        return name

    def new_constant(self, values: ArrayLike, datatype: DataType | None = None) -> str:
        name = self._names.fresh("constant")
        self.model.set_initializer(name, values)
        self.model.set_tensor_datatype(name, datatype)
        return name

    def set_constant(self, node: NodeProto, values: ArrayLike, position: int = 1) -> None:
        """Replaces the values of a node's constant, which after cleaning up no other node reads."""
        name, old = node.input[position], self.constant(node, position)
        assert old is not None
        self.model.set_initializer(name, new := np.asarray(values, old.dtype))
        if (datatype := self.model.get_tensor_datatype(name)).is_integer():
            self.model.set_tensor_datatype(
                name, datatype if np.all(datatype.allowed(new)) else None
            )

    def swap(self, first: NodeProto, second: NodeProto, *, like: str) -> None:
        """Moves `second` ahead of `first`. The tensor between gets `like`'s shape and layout."""
        between, ahead, behind = self.new_tensor(like), copied(second), copied(first)
        self.model.set_tensor_layout(between, self.model.get_tensor_layout(like))
        ahead.input[0], ahead.output[0] = first.input[0], between
        behind.input[0], behind.output[0] = between, second.output[0]
        first.CopyFrom(ahead)
        second.CopyFrom(behind)
        self._readers = None

    def fuse(self, first: NodeProto, second: NodeProto, *, into: NodeProto) -> None:
        """Removes one of two nodes in a row, since `into` now does the work of both."""
        if into is second:
            second.input[0] = first.input[0]
        else:
            first.output[0] = second.output[0]
        self.replace([first if into is second else second], [])

    def append(self, node: NodeProto, op_type: str, values: ArrayLike) -> None:
        """Puts an `op_type` with these values behind the node. It takes over the result's name."""
        result, between = node.output[0], self.new_tensor(node.output[0])
        node.output[0] = between
        added = helper.make_node(op_type, [between, self.new_constant(values)], [result])
        self.graph.node.insert(self._position(node) + 1, added)
        self._readers = None

    def prepend(self, node: NodeProto, op_type: str, values: ArrayLike) -> None:
        """Puts an `op_type` with these values ahead of the node's first input."""
        given, node.input[0] = node.input[0], self.new_tensor(node.input[0])
        added = helper.make_node(op_type, [given, self.new_constant(values)], node.input[:1])
        self.graph.node.insert(self._position(node), added)
        self._readers = None

    def replace(self, old: Sequence[NodeProto], new: Sequence[NodeProto]) -> None:
        """Removes the old nodes, and puts the new ones where the last of them stood."""
        positions = sorted(map(self._position, old), reverse=True)
        for node in reversed(new):
            self.graph.node.insert(positions[0] + 1, node)
        for position in positions:
            del self.graph.node[position]
        self._readers = None

    def _position(self, node: NodeProto) -> int:
        return next(at for at, each in enumerate(self.graph.node) if each is node)


def copied(node: NodeProto) -> NodeProto:
    return NodeProto.FromString(node.SerializeToString())


def permutation(node: NodeProto, edit: Editor) -> list[int]:
    return list(attributes(node).get("perm", range(len(edit.shape(node.input[0])))[::-1]))


class Rule(Transformation):
    """Applies `rewrite` at the nodes of the `op_types`, until it fits nowhere."""

    op_types: tuple[str, ...]
    # Conversion does for itself what moving scales and layouts does, from the exported model. A
    # rule that changes which layers there are, or their order, counts as an edit of that model.
    is_edit = False

    @abstractmethod
    def rewrite(self, node: NodeProto, edit: Editor) -> bool:
        """Tries the rule at this node, and returns whether it changed the graph."""

    def apply(self, model: ModelWrapper) -> tuple[ModelWrapper, bool]:
        if not any(is_a(node, *self.op_types) for node in model.graph.node):
            return model, False
        return self.everywhere(model) if self.is_edit else rewritten(model, self.everywhere), False

    def everywhere(self, model: ModelWrapper) -> ModelWrapper:
        if not model.cleanup().check_all_tensor_shapes_specified():
            with suppress(InputError):  # A rule leaves alone what has no shape.
                InferShapes().apply(model)
        edit = Editor(model)
        while self._sweep(edit):
            if self.is_edit and not carried.is_converted(model):
                carried.unload(model)
            with suppress(InputError):  # Nor does it need the types.
                InferDataTypes().apply(model)
        return model

    def _sweep(self, edit: Editor) -> bool:
        nodes, position, changed = edit.graph.node, 0, False
        while position < len(nodes):
            if is_a(nodes[position], *self.op_types) and self.rewrite(nodes[position], edit):
                changed = True
            else:
                position += 1
        return changed
