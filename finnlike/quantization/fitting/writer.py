"""Puts quantizers into a copy of the model."""

import numpy as np
from onnx import NodeProto, TensorProto, helper

from finnlike.core.graph import edits
from finnlike.core.graph.domains import QONNX_DOMAIN
from finnlike.core.kernels.in_numpy import Array
from finnlike.core.modelwrapper import ModelWrapper
from finnlike.core.tensor_types import declared_type
from finnlike.quantization.fitting.encoding import Encoding
from finnlike.quantization.structure.channels import Numbers
from finnlike.quantization.structure.layers import WeightedNode
from finnlike.quantization.structure.operators import ROUNDING, import_qonnx


class Writer:
    def __init__(self, model: ModelWrapper) -> None:
        self._model = ModelWrapper(model.model, make_deepcopy=True)
        graph = self._model.graph
        self._names = edits.Names([*edits.tensor_names(graph), *(n.name for n in graph.node)])
        self._added: dict[str, NodeProto] = {}  # By the tensor whose readers it takes over.
        self._before: dict[str, NodeProto] = {}  # By the layer whose first input it takes over.

    def activation(self, name: str, encoding: Encoding, numbers: Numbers) -> None:
        (scale, zero_point), bits = encoding.over(numbers), encoding.bits
        self._quantize(name, scale, zero_point, bits, signed=encoding.signed, narrow=False)

    def divided_input(self, layer: WeightedNode, scales: Array) -> None:
        """Has the layer read its input's bare integers, by a Div that takes no hardware."""
        divisor = self._names.fresh(f"{layer.name}_input_scales")
        self.constant(divisor, scales)
        self._before[layer.name] = self._node("Div", layer.input, "in_steps", [divisor])

    def integer_weights(self, name: str, values: Array, scales: Array, bits: int) -> None:
        self.constant(name, values)
        self._quantize(name, scales, 0, bits, signed=True, narrow=True)

    def bfloat16_weights(self, name: str, values: Array) -> None:
        self.constant(name, values)
        self._add("Cast", name, [], to=TensorProto.FLOAT)

    def constant(self, name: str, values: Array) -> None:
        self._model.set_initializer(name, values)

    def finish(self) -> ModelWrapper:
        """The model with its new nodes, each just before its first reader, or else last."""
        graph, pending, nodes = self._model.graph, dict(self._added), []
        for node in graph.node:
            for position, name in enumerate(node.input):
                if name in pending:
                    nodes.append(pending.pop(name))
                # The model's own quantizers must not get values that are rounded already.
                if name in self._added and node.op_type not in ROUNDING:
                    node.input[position] = self._added[name].output[0]
            if division := self._before.get(node.name):
                division.input[0], node.input[0] = node.input[0], division.output[0]
                nodes.append(division)
            nodes.append(node)
        for name in (output.name for output in graph.output if output.name in pending):
            # The output keeps its name, so the unrounded tensor takes the new one.
            last, producer = pending[name], next(node for node in nodes if name in node.output)
            last.input[0], last.output[0] = last.output[0], name
            producer.output[list(producer.output).index(name)] = last.input[0]
            nodes.append(last)
        del graph.node[:]
        graph.node.extend(nodes)
        import_qonnx(self._model)
        return self._model.cleanup()

    def _quantize(
        self,
        name: str,
        scale: Array | float,
        zero: Array | int,
        bits: int,
        *,
        signed: bool,
        narrow: bool,
    ) -> None:
        parameters = []
        for role, value in (("scale", scale), ("zero_point", zero), ("bits", bits)):
            parameters.append(self._names.fresh(f"{name}_{role}"))
            self.constant(parameters[-1], np.asarray(value, np.float32))
        node = self._add(
            "Quant", name, parameters, signed=int(signed), narrow=int(narrow), rounding_mode="ROUND"
        )
        node.domain = QONNX_DOMAIN

    def _add(
        self, op_type: str, name: str, parameters: list[str], **stated: int | str
    ) -> NodeProto:
        self._added[name] = node = self._node(op_type, name, "quantized", parameters)
        node.attribute.extend(helper.make_attribute(*entry) for entry in stated.items())
        return node

    def _node(self, op_type: str, name: str, role: str, parameters: list[str]) -> NodeProto:
        result = self._names.fresh(f"{name}_{role}")
        shape = declared_type(self._model, name).shape
        self._model.set_tensor_shape(result, shape, TensorProto.FLOAT)
        node = helper.make_node(op_type, [name, *parameters], [result])
        node.name = self._names.fresh(f"{name}_{op_type}")
        return node
