"""How one ONNX graph holds a design together with the host's work on either side of it.

An annotation marks each port: on the stream itself for an input, and for an output on the result
of the one host node that reads the stream. Annotations follow a tensor that is renamed.
"""

import json
import re
from collections.abc import Callable, Iterable
from copy import copy
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Literal

from onnx import GraphProto, NodeProto, TensorAnnotation, helper

from finnlike.core.graph.domains import HARDWARE_DOMAIN
from finnlike.core.modelwrapper import ModelWrapper
from finnlike.dataflow.design import Codes, Design, Layer
from finnlike.dataflow.hardware_node import element_type, read_layer, write_layer
from finnlike.errors import InputError

# The version of the hardware domain, which covers its operators and the port annotation.
HARDWARE_OPSET = 1

_PORT_KEY = "finnlike_port"
_IDENTIFIER = re.compile(r"[A-Za-z][A-Za-z0-9_]*")


@dataclass(frozen=True)
class HostPort:
    """A port as the host sees it. Each element stands for `scale` * element + `bias`.

    Lists of figures repeat along the stream. An input of indices must stay in `index_range`.
    docs/output-folder.md explains the fields after that, which the first release did not write.
    """

    direction: Literal["input", "output"]
    number: int
    name: str  # of the model's input or output
    datatype: str
    shape: list[int]
    scale: list[float]
    bias: list[float]
    index_range: list[int] | None = None
    tensor: str | None = None
    host_nodes: list[str] | None = None
    order: dict[str, list[int]] | None = None
    quantizer: str | None = None
    low: list[int] | None = None
    high: list[int] | None = None
    rounding: str | None = None
    digits: int = 0
    thresholds: list[list[float]] | None = None
    first: int | None = None

    @property
    def is_of_first_release(self) -> bool:
        return self.tensor is None

    @property
    def codes(self) -> Codes | None:
        if self.low is None or self.high is None:
            return None
        rounding = self.rounding if self.digits and self.rounding else "HALF_EVEN"
        return Codes(tuple(self.low), tuple(self.high), self.digits, rounding)


def mark_port(graph: GraphProto, tensor: str, port: HostPort) -> None:
    annotation = graph.quantization_annotation.add(tensor_name=tensor)
    annotation.quant_parameter_tensor_names.add(key=_PORT_KEY, value=json.dumps(asdict(port)))


def redescribe_outputs(graph: GraphProto, change: Callable[[HostPort], HostPort]) -> None:
    for annotation in graph.quantization_annotation:
        for entry in annotation.quant_parameter_tensor_names:
            if entry.key == _PORT_KEY and (port := _port_in(annotation)):
                changed = change(port) if port.direction == "output" else port
                entry.value = json.dumps(asdict(changed))


def is_streamlined(model: ModelWrapper) -> bool:
    return HARDWARE_DOMAIN in model.get_opset_imports()


def is_of_first_release(model: ModelWrapper) -> bool:
    """Whether finnlike's first release streamlined the model. Its ports show that for good."""
    return any(port.is_of_first_release for port in _ports(model.graph, "output").values())


@dataclass(frozen=True, eq=False)
class Partition:
    """A design, and the host's nodes before and after it."""

    frame: ModelWrapper  # has the host's constants and tensors, whatever design it holds
    before: tuple[NodeProto, ...]
    design: Design
    after: tuple[NodeProto, ...]
    inputs: tuple[HostPort, ...]
    outputs: tuple[HostPort, ...]

    def with_design(self, design: Design) -> "Partition":
        """The same host around a later form of the design, whose outputs may have new names."""
        streams = dict(zip(_ports(self.frame.graph, "output"), design.outputs, strict=True))
        after = tuple(_reading(node, streams.get(node.output[0])) for node in self.after)
        return replace(self, design=design, after=after)

    @cached_property
    def model(self) -> ModelWrapper:
        """The design and the host's nodes as one ONNX model, as it is saved."""
        return write_design(self.frame, self.design)


def _reading(node: NodeProto, stream: str | None) -> NodeProto:
    if stream is not None:
        node = copy(node)
        node.input[0] = stream
    return node


def read_partition(model: ModelWrapper) -> Partition:
    version = model.get_opset_imports().get(HARDWARE_DOMAIN)
    if version is None:
        raise InputError("the model has no hardware operators yet; run Streamline first")
    if version > HARDWARE_OPSET:
        raise InputError("the model comes from a newer finnlike; upgrade finnlike to open it")
    layers = [read_layer(model, n) for n in model.graph.node if n.domain == HARDWARE_DOMAIN]
    for layer in layers:
        for name in (layer.name, *layer.inputs, *layer.outputs):
            if not _IDENTIFIER.fullmatch(name):
                raise InputError(f"{name!r} cannot name a layer or a stream; use an identifier")
    return partition_of(model, layers)


def partition_of(model: ModelWrapper, layers: Iterable[Layer]) -> Partition:
    """The partition of a model whose hardware nodes have been read as these layers."""
    inputs, outputs = _ports(model.graph, "input"), _ports(model.graph, "output")
    before, after, downstream = [], [], set(outputs)
    for node in (node for node in model.graph.node if node.domain != HARDWARE_DOMAIN):
        if downstream.intersection((*node.input, *node.output)):
            downstream.update(node.output)
            after.append(node)
        else:
            before.append(node)
    streams = tuple(reader.input[0] for reader in _port_readers(model.graph))
    codes = {name: port.codes for name, port in inputs.items() if port.codes}
    design = Design(tuple(layers), tuple(inputs), streams, codes)
    ports = tuple(inputs.values()), tuple(outputs.values())
    return Partition(model, tuple(before), design, tuple(after), *ports)


def write_design(model: ModelWrapper, design: Design) -> ModelWrapper:
    """A copy of the model with this design in place of its hardware nodes."""
    source = model.graph
    old = [node for node in source.node if node.domain == HARDWARE_DOMAIN]
    dropped = {name for node in old for name in (*node.input, *node.output)} - set(design.inputs)
    result = helper.make_model(
        GraphProto(name=source.name, input=source.input, output=source.output),
        ir_version=model.model.ir_version,
        opset_imports=model.model.opset_import,
        producer_name="finnlike",
    )
    graph = result.graph
    graph.initializer.extend(t for t in source.initializer if t.name not in dropped)
    graph.value_info.extend(info for info in source.value_info if info.name not in dropped)
    kept = (a for a in source.quantization_annotation if a.tensor_name not in dropped)
    graph.quantization_annotation.extend(kept)

    host = [node for node in source.node if node.domain != HARDWARE_DOMAIN]
    readers = {node.output[0] for node in _port_readers(source)}
    downstream = set(readers)
    for node in host:
        if downstream.intersection(node.input):
            downstream.update(node.output)
    graph.node.extend(node for node in host if node.output[0] not in downstream)
    _append_layers(graph, design)
    graph.node.extend(node for node in host if node.output[0] in downstream)
    for reader, stream in zip(_port_readers(graph), design.outputs, strict=True):
        reader.input[0] = stream
    return ModelWrapper(result)


def _append_layers(graph: GraphProto, design: Design) -> None:
    for layer in design.layers:
        node, tensors = write_layer(layer)
        graph.node.append(node)
        graph.initializer.extend(tensors)
        for name, port in zip(layer.outputs, layer.op.outputs, strict=True):
            info = helper.make_tensor_value_info(
                name, element_type(port.datatype), (1, port.elements)
            )
            graph.value_info.append(info)
            annotation = graph.quantization_annotation.add(tensor_name=name)
            annotation.quant_parameter_tensor_names.add(
                key="finn_datatype", value=str(port.datatype)
            )


def _ports(graph: GraphProto, direction: str) -> dict[str, HostPort]:
    found = [(a.tensor_name, _port_in(a)) for a in graph.quantization_annotation]
    ports = [(name, port) for name, port in found if port and port.direction == direction]
    return dict(sorted(ports, key=lambda entry: entry[1].number))


def _port_in(annotation: TensorAnnotation) -> HostPort | None:
    for entry in annotation.quant_parameter_tensor_names:
        if entry.key == _PORT_KEY:
            return HostPort(**json.loads(entry.value))
    return None


def _port_readers(graph: GraphProto) -> list[NodeProto]:
    producers = {node.output[0]: node for node in graph.node}
    return [producers[name] for name in _ports(graph, "output")]
