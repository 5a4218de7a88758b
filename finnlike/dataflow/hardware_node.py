"""Hardware operators as ONNX nodes: fields are attributes, and arrays are initializers."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import MISSING, fields
from functools import cache
from typing import Any, ClassVar, get_type_hints

import numpy as np
from numpy.typing import NDArray
from onnx import (
    AttributeProto,
    GraphProto,
    NodeProto,
    TensorProto,
    ValueInfoProto,
    helper,
    numpy_helper,
)

from finnlike.core.custom_op import CustomOp
from finnlike.core.datatype import DataType
from finnlike.core.graph.domains import HARDWARE_DOMAIN
from finnlike.core.graph.nodes import attributes, describe
from finnlike.core.integers import container, type_of
from finnlike.core.modelwrapper import ModelWrapper
from finnlike.core.registry import getCustomOp, register_custom_op
from finnlike.dataflow.composite import Composite
from finnlike.dataflow.design import Design, Layer
from finnlike.dataflow.hardware_op import HardwareOp
from finnlike.dataflow.rewiring import body_of, renamed
from finnlike.devices.families import family_named
from finnlike.devices.family import Family
from finnlike.errors import InputError

# The attribute of a composite that is a graph. Its names start with that of the node.
_BODY = "body"
_WORD = re.compile(r"\w+", re.ASCII)

# A field's type: the kind of its attribute, and the conversions from and to that.
CODECS: dict[Any, tuple[str, Callable[[Any], Any], Callable[[Any], Any]]] = {
    int: ("i", int, int),
    str: ("s", str, str),
    DataType: ("s", lambda name: DataType[name], str),
    Family: ("s", family_named, str),
    tuple[int, ...]: ("ints", tuple, lambda values: [int(value) for value in values]),
    tuple[DataType, ...]: (
        "strings",
        lambda names: tuple(DataType[name] for name in names),
        lambda types: [str(datatype) for datatype in types],
    ),
}


@cache
def _layout(op_class: type[HardwareOp]) -> tuple[dict[str, tuple[str, Any]], list[str]]:
    """The field and its type for each attribute, and the fields that are arrays."""
    hints = get_type_hints(op_class)
    scalars, arrays = {}, []
    for field in fields(op_class):
        if hints[field.name] in CODECS:
            scalars[field.metadata.get("folding", field.name)] = field.name, hints[field.name]
        elif hints[field.name] is not Design:
            arrays.append(field.name)
    return scalars, arrays


class HardwareNode(CustomOp):
    """The ONNX node of a hardware operator.

    Its inputs are the operator's streams, each of shape (1, elements), and then its arrays.
    """

    batched = True
    op_class: ClassVar[type[HardwareOp]]

    def get_nodeattr_types(self) -> Mapping[str, tuple[Any, ...]]:
        defaults = {field.name: field.default for field in fields(self.op_class)}
        types = {}
        for attribute, (name, hint) in _layout(self.op_class)[0].items():
            kind, _, encode = CODECS[hint]
            required = defaults[name] is MISSING
            types[attribute] = kind, required, None if required else encode(defaults[name])
        return types

    def layer(self, model: ModelWrapper) -> Layer:
        node = self.onnx_node
        scalars, arrays = _layout(self.op_class)
        streams = len(node.input) - len(arrays)
        values: dict[str, Any] = {}
        for attribute, value in attributes(node).items():
            if attribute == _BODY and issubclass(self.op_class, Composite):
                values[_BODY] = _read_body(node, value)
                continue
            if attribute not in scalars:
                raise InputError(f"{describe(node)} has no attribute {attribute!r}")
            name, hint = scalars[attribute]
            values[name] = CODECS[hint][1](value)
        for name, tensor in zip(arrays, node.input[streams:], strict=True):
            values[name] = model.get_initializer(tensor)
        try:
            op = self.op_class(**values)
        except InputError as error:
            raise InputError(f"{describe(node)}: {error}") from None
        inputs, outputs = tuple(node.input[:streams]), tuple(node.output)
        pinned = tuple(name for name in op.folding_fields() if name in attributes(node))
        return Layer(node.name, op, inputs, outputs, node.doc_string, pinned)

    def output_types(self, model: ModelWrapper) -> list[tuple[tuple[int, ...], int]]:
        ports = self.layer(model).op.outputs
        return [((1, port.elements), element_type(port.datatype)) for port in ports]

    def infer_node_datatype(self, model: ModelWrapper) -> None:
        for name, port in zip(self.onnx_node.output, self.layer(model).op.outputs, strict=True):
            model.set_tensor_datatype(name, port.datatype)

    def prepare(self, model: ModelWrapper) -> Callable[..., Sequence[NDArray[Any]]]:
        op = self.layer(model).op

        def run(*inputs: NDArray[Any]) -> list[NDArray[Any]]:
            streams = [x.reshape(len(x), -1) for x in inputs[: len(op.inputs)]]
            for values, port in zip(streams, op.inputs, strict=True):
                if values.min() < port.datatype.min() or values.max() > port.datatype.max():
                    raise InputError(
                        f"{describe(self.onnx_node)} takes only {port.datatype} values"
                    )
            results = zip(op.reference(*streams), op.outputs, strict=True)
            return [x.astype(container(port.datatype), copy=False)[:, None] for x, port in results]

        return run


def register_hardware_op(op_class: type[HardwareOp]) -> None:
    node_class = type(op_class.__name__, (HardwareNode,), {"op_class": op_class})
    register_custom_op(HARDWARE_DOMAIN, op_class.__name__, node_class)


def element_type(datatype: DataType) -> int:
    return helper.np_dtype_to_tensor_dtype(container(datatype))


def read_layer(model: ModelWrapper, node: NodeProto) -> Layer:
    try:
        wrapper = getCustomOp(node)
    except KeyError:
        wrapper = None
    if not isinstance(wrapper, HardwareNode):
        raise InputError(f"{describe(node)} is no hardware operator that this finnlike knows")
    return wrapper.layer(model)


def write_layer(layer: Layer) -> tuple[NodeProto, list[TensorProto]]:
    """A layer as an ONNX node and its initializers. Only pinned foldings become attributes."""
    op = layer.op
    scalars, arrays = _layout(type(op))
    tensors = [_narrowed(getattr(op, name), f"{layer.name}.{name}") for name in arrays]
    inputs = [*layer.inputs, *(tensor.name for tensor in tensors)]
    node = helper.make_node(
        op.op_type, inputs, layer.outputs, layer.name, layer.origin, HARDWARE_DOMAIN
    )
    omitted = set(op.folding_fields()).difference(layer.pinned)
    for attribute, (name, hint) in scalars.items():
        if attribute not in omitted:
            kind, _, encode = CODECS[hint]
            kind_code = {"i": "INT", "s": "STRING"}.get(kind, kind.upper())
            attr_type = getattr(AttributeProto, kind_code)
            value = encode(getattr(op, name))
            node.attribute.append(helper.make_attribute(attribute, value, attr_type=attr_type))
    if body := body_of(layer):
        node.attribute.append(helper.make_attribute(_BODY, _as_graph(body, layer.name)))
    return node, tensors


def _as_graph(body: Design, name: str) -> GraphProto:
    def typed(streams: Iterable[str]) -> list[ValueInfoProto]:
        ports = ((stream, body.streams[stream]) for stream in streams)
        return [
            helper.make_tensor_value_info(stream, element_type(port.datatype), (1, port.elements))
            for stream, port in ports
        ]

    nodes, tensors = zip(*map(write_layer, body.layers), strict=True)
    ports = typed(body.inputs), typed(body.outputs)
    return helper.make_graph(nodes, name, *ports, [each for own in tensors for each in own])


def _read_body(node: NodeProto, graph: GraphProto) -> Design:
    model = ModelWrapper(helper.make_model(graph))
    layers = tuple(read_layer(model, each) for each in graph.node)
    inputs, outputs = (tuple(port.name for port in side) for side in (graph.input, graph.output))
    body = Design(layers, inputs, outputs)
    known = {name: port.elements for name, port in body.streams.items() if name in body.inputs}
    for layer in layers:
        if [known.get(name) for name in layer.inputs] != [x.elements for x in layer.op.inputs]:
            raise InputError(f"{describe(node)}: {layer.label} does not fit its streams")
        known |= {name: body.streams[name].elements for name in layer.outputs}
    names = (*known, *(layer.name for layer in layers))
    if not (known.keys() >= {*body.inputs, *body.outputs} and all(map(_WORD.fullmatch, names))):
        raise InputError(
            f"{describe(node)}: its body needs all its ports, and identifiers as names"
        )
    return renamed(body, lambda name: name.removeprefix(f"{node.name}_"))


def _narrowed(values: NDArray[Any], name: str) -> TensorProto:
    dtype = container(type_of(values)) if values.size else np.int64
    return numpy_helper.from_array(values.astype(dtype, copy=False), name)
