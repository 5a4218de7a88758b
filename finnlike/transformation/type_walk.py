"""Works out shapes, element types and constant values in one pass over a sorted graph.

They must go together: a shape can depend on a computed constant, and a constant on a shape.
"""

from collections.abc import Collection

import numpy as np
from onnx import NodeProto, numpy_helper

from finnlike.core.execution.prepared_node import PreparedNode
from finnlike.core.graph import op_groups
from finnlike.core.graph.domains import domain_of
from finnlike.core.graph.edits import (
    Names,
    keep_only,
    remove_static_inputs,
    sort_nodes,
    subgraphs,
    tensor_names,
)
from finnlike.core.graph.limits import MAX_MODEL_BYTES
from finnlike.core.graph.nodes import describe
from finnlike.core.kernels.in_numpy import Array
from finnlike.core.kernels.standard import unknown_operator
from finnlike.core.modelwrapper import ModelWrapper
from finnlike.core.registry import is_custom_op
from finnlike.core.tensor_types import (
    LONGEST_SHAPE_INPUT,
    TensorType,
    standard_opset,
    static_type,
    type_of,
)
from finnlike.errors import InputError
from finnlike.transformation._executed_types import check_outputs, executed_types

QUANTIZERS = frozenset(
    {"BipolarQuant", "DequantizeLinear", "FloatQuant", "IntQuant", "Quant", "QuantizeLinear"}
)


class TypeWalk:
    """Records in the model the type of each output of the nodes that it is to `visit`, in order.

    With `fold`, constant results become initializers, except those of the `unfolded` operators.
    Without it, only those that might be a shape are computed, and only kept in `values`.
    """

    def __init__(
        self, model: ModelWrapper, *, fold: bool, unfolded: Collection[str] = QUANTIZERS
    ) -> None:
        remove_static_inputs(model.model)
        sort_nodes(model.graph)
        self.model = model
        self.opset = standard_opset(model)
        self.names = Names(tensor_names(model.graph))
        self._fold = fold
        self._unfolded = unfolded
        self._folded_bytes = 0
        graph = model.graph
        self._declared = {
            info.name: declared
            for info in (*graph.value_info, *graph.output, *graph.input)
            if (declared := static_type(info.type))
        }
        self._types: dict[str, TensorType] = {}
        self.values = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}
        for name, value in self.values.items():
            self._record(name, type_of(value))

    def add_constant(self, wanted_name: str, value: Array) -> str:
        name = self.names.fresh(wanted_name)
        self._store(name, value)
        return name

    def type_of(self, name: str) -> TensorType:
        known = self._types.get(name) or self._declared.get(name)
        if known is None:
            raise InputError(
                f"tensor {name!r} has no fixed shape; "
                "set one, or run ImportModel, which fixes a symbolic batch axis"
            )
        return known

    def drop_folded(self) -> None:
        """Remove the nodes whose outputs have become initializers."""
        nodes = self.model.graph.node
        keep_only(nodes, lambda node: not any(name in self.values for name in node.output))

    def visit(self, node: NodeProto) -> None:
        types = {name: self.type_of(name) for name in node.input if name}
        outputs = [name for name in node.output if name]
        inferred = self.infer(node, self.opset)
        if self._is_computable(node, types, inferred):
            self._compute(node, types, inferred)
            return
        for name in outputs:
            known = inferred.get(name) or self._declared.get(name)
            if known is None and domain_of(node):
                raise unknown_operator(node)
            if known is None:
                remedy = "end the model before this node with --outputs"
                if node.op_type == "NonMaxSuppression":
                    remedy += ", or leave it to the host with --host-from"
                raise InputError(
                    f"the shape of the output of {describe(node)} depends on the data; "
                    f"hardware needs fixed shapes, so {remedy}"
                )
            self._record(name, known)

    def infer(self, node: NodeProto, opset: int) -> dict[str, TensorType]:
        """The types of those outputs that do not depend on the data."""
        types = {name: self.type_of(name) for name in node.input if name}
        if is_custom_op(node):
            stated = self.model.get_customop_wrapper(node).output_types(self.model)
            inferred = {
                name: TensorType(tuple(map(int, shape)), element_type)
                for name, (shape, element_type) in zip(node.output, stated, strict=True)
            }
        elif domain_of(node) or any(subgraphs(node)):
            return {}
        else:
            inferred = executed_types(node, types, self.values, opset)
        check_outputs(node, inferred, self.values)
        return inferred

    def _is_computable(
        self, node: NodeProto, types: dict[str, TensorType], inferred: dict[str, TensorType]
    ) -> bool:
        if node.op_type in self._unfolded or node.op_type in op_groups.RANDOM or not inferred:
            return False
        if _reads_only_shape(node):
            return True
        if not all(name in self.values for name in types):
            return False
        small = all(tensor.size <= LONGEST_SHAPE_INPUT for tensor in inferred.values())
        return self._fold or (small and not domain_of(node))

    def _compute(
        self, node: NodeProto, types: dict[str, TensorType], inferred: dict[str, TensorType]
    ) -> None:
        self._folded_bytes += sum(t.size * t.dtype.itemsize for t in inferred.values())
        if self._folded_bytes > MAX_MODEL_BYTES:
            raise InputError(f"{describe(node)} takes the constants over the limit of 2 GiB")
        inputs = [self.values.get(name) for name in node.input]
        if _reads_only_shape(node):
            inputs = [np.broadcast_to(False, types[node.input[0]].shape)]
        for name, value in zip(node.output, self.run(node, inputs), strict=False):
            if name and self._fold:
                self._store(name, value)
            elif name:
                self.values[name] = value
                self._record(name, type_of(value))
        if self._fold:
            self._carry_datatype(node)

    def _carry_datatype(self, node: NodeProto) -> None:
        """Annotates a folded node's result, which InferDataTypes cannot do once it is gone."""
        model = self.model
        if is_custom_op(node):
            model.get_customop_wrapper(node).infer_node_datatype(model)
        elif node.op_type in op_groups.SELECTING:
            datatype = model.get_tensor_datatype(node.input[0])
            if datatype != "FLOAT32" and model.get_tensor_datatype(node.output[0]) == "FLOAT32":
                model.set_tensor_datatype(node.output[0], datatype)

    def run(self, node: NodeProto, inputs: list[Array | None]) -> list[Array]:
        return PreparedNode(node, self.model, [False] * len(inputs)).run_frame(inputs)

    def _store(self, name: str, value: Array) -> None:
        self.values[name] = value
        self._types[name] = type_of(value)
        self.model.set_initializer(name, value)

    def _record(self, name: str, tensor: TensorType) -> None:
        self._types[name] = tensor
        self.model.set_tensor_shape(name, *tensor)


def _reads_only_shape(node: NodeProto) -> bool:
    return node.op_type in ("Shape", "Size") and not domain_of(node)
