"""Puts a design among the host's nodes as a script has left them after the conversion.

Each layer has only the bits for the values that its weights and the layers before it can give.
So the hardware may lose its last nodes, and must otherwise stay as it is.
"""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any, Literal

import numpy as np
from onnx import NodeProto, TensorProto, helper

from finnlike.compat.nodes import carried
from finnlike.compat.nodes.facts import StreamTensor
from finnlike.compat.nodes.foreign import container_of, is_foreign, origin_of
from finnlike.compat.nodes.kinds import DOMAIN, is_hardware
from finnlike.compat.nodes.operators import HWCustomOp, hardware_ops
from finnlike.core.graph import edits
from finnlike.core.graph.domains import HARDWARE_DOMAIN
from finnlike.core.graph.nodes import describe
from finnlike.core.modelwrapper import ModelWrapper
from finnlike.dataflow.hardware_node import write_layer
from finnlike.dataflow.partition import HARDWARE_OPSET, HostPort, Partition, mark_port
from finnlike.errors import InputError
from finnlike.transformation.infer_datatypes import InferDataTypes
from finnlike.transformation.infer_shapes import InferShapes


def _refusal(node: NodeProto, change: str) -> InputError:
    return InputError(
        f"{describe(node)} {change} after the conversion to hardware nodes, where the hardware can "
        "only lose its last nodes; make such edits before the Infer... conversions"
    )


def around_design(model: ModelWrapper, pristine: ModelWrapper, old: Partition) -> ModelWrapper:
    """An integer graph of the `old` design among the model's present host nodes.

    `pristine` is the graph as the conversion gave it.
    """
    result = carried.without_cargo(model)
    edits.remove_dead_nodes(result.graph)
    if added := [node for node in result.graph.node if is_foreign(node)]:
        raise _refusal(added[0], "was added")
    ports = {port.name for port in result.graph.output}
    ops, originals = hardware_ops(result), {op.facts.as_json(): op for op in hardware_ops(pristine)}
    written = {
        name: link
        for op in ops
        for name, link in zip(op.onnx_node.output, op.facts.outputs, strict=True)
    }
    splice = _Splice(result, old.design.streams)
    for op in ops:
        original = originals.get(op.facts.as_json())
        if original and op.facts.layers:
            _require_same_constants(op, result, original, pristine)
        for name, link in zip(op.onnx_node.input, op.facts.inputs, strict=False):
            if name not in written and link.stream in old.design.inputs:
                splice.enter(op, name, link, old.inputs[old.design.inputs.index(link.stream)])
            elif name not in written or written[name].stream != link.stream:
                raise _refusal(op.onnx_node, "got another input")
    host = [node for node in result.graph.node if not is_hardware(node)]
    wanted = ports.union(*(node.input for node in host))
    for name in (name for name in written if name in wanted):
        splice.leave(name, written[name])
    kept = {name for op in ops for name in op.facts.layers}
    return splice.around([write_layer(each) for each in old.design.layers if each.name in kept])


def _require_same_constants(
    op: HWCustomOp, model: ModelWrapper, original: HWCustomOp, pristine: ModelWrapper
) -> None:
    ours, theirs = (
        [graph.get_initializer(name) for name in each.onnx_node.input[len(op.facts.inputs) :]]
        for each, graph in ((op, model), (original, pristine))
    )
    if len(ours) != len(theirs) or not all(map(np.array_equal, ours, theirs)):  # type: ignore[arg-type]
        raise _refusal(op.onnx_node, "had its constants changed")


class _Splice:
    """Joins the host's tensors to the streams, with the nodes that streamlining has there."""

    def __init__(self, model: ModelWrapper, streams: Iterable[str]) -> None:
        self._model, self._names = model, edits.Names(model.get_all_tensor_names())
        self._streams = {name: self._names.fresh(name) for name in streams}
        self._nodes: list[NodeProto] = []
        self._ports: dict[str, list[tuple[str, HostPort]]] = {"input": [], "output": []}

    def enter(self, op: HWCustomOp, name: str, link: StreamTensor, port: HostPort) -> None:
        model, origin = self._model, origin_of(self._model, name)
        if (writer := model.find_producer(origin)) is None:
            given = model.get_tensor_datatype(origin)
            if given.is_integer() and not link.type.allowed([given.min(), given.max()]).all():
                raise _refusal(op.onnx_node, f"takes {link.datatype}, and got {given} values")
            model.set_tensor_datatype(origin, given if given.is_integer() else link.type)
        elif not (writer.name.startswith("host_") or writer.domain or writer.op_type == "Div"):
            raise _refusal(op.onnx_node, f"got the results of {describe(writer)}")
        stream = self._streams[link.stream]
        whole = self._add("Cast", name, to=TensorProto.INT64)
        self._add("Reshape", whole, np.array([1, np.prod(link.shape)]), result=stream)
        model.set_tensor_datatype(stream, link.type)
        kept = {key: getattr(port, key) for key in ("index_range", "low", "high", "digits")}
        source = origin if writer is None else model.get_first_global_in()
        plain = self._port("input", source, name, link)
        self._ports["input"].append((stream, replace(plain, rounding=port.rounding, **kept)))

    def leave(self, name: str, link: StreamTensor) -> None:
        reader = values = self._add("Cast", self._streams[link.stream], to=TensorProto.DOUBLE)
        if link.scale != 1:
            values = self._add("Mul", values, np.array(link.scale))
        values = self._add("Reshape", values, np.array(link.shape))
        self._add("Cast", values, result=name, to=container_of(self._model, name))
        outputs = [port.name for port in self._model.graph.output]
        port = self._port("output", name if name in outputs else outputs[0], name, link)
        self._ports["output"].append((reader, replace(port, scale=[link.scale])))

    def around(self, layers: list[tuple[NodeProto, list[TensorProto]]]) -> ModelWrapper:
        model, graph = self._model, self._model.graph
        edits.keep_only(graph.node, lambda node: not is_hardware(node))
        for names in (each for node, _ in layers for each in (node.input, node.output)):
            names[:] = [self._streams.get(name, name) for name in names]
        graph.node.extend([*self._nodes, *(node for node, _ in layers)])
        graph.initializer.extend(tensor for _, tensors in layers for tensor in tensors)
        for tensor, port in (*self._ports["input"], *self._ports["output"]):
            mark_port(graph, tensor, port)
        edits.keep_only(model.model.opset_import, lambda entry: not entry.domain.startswith(DOMAIN))
        model.set_opset_import(HARDWARE_DOMAIN, HARDWARE_OPSET)
        return InferDataTypes().apply(InferShapes().apply(model)[0])[0]

    def _port(
        self, direction: Literal["input", "output"], name: str, tensor: str, link: StreamTensor
    ) -> HostPort:
        order = {"shape": link.shape, "axes": list(range(len(link.shape)))}
        described = len(self._ports[direction]), name, link.datatype, link.shape[1:], [1.0], [0.0]
        return HostPort(direction, *described, tensor=tensor, host_nodes=[], order=order)

    def _add(
        self, op_type: str, x: str, *constants: object, result: str = "", **stated: Any
    ) -> str:
        name = self._names.fresh(f"host_{op_type}")
        inputs = [self._names.fresh(f"{name}_param") for _ in constants]
        for each, values in zip(inputs, constants, strict=True):
            self._model.set_initializer(each, np.asarray(values))
        result = result or self._names.fresh(f"{name}_out")
        self._nodes.append(helper.make_node(op_type, [x, *inputs], [result], name, **stated))
        return result
