"""Puts the nodes that `host_from` leaves to the host behind the integer graph of the others."""

from collections.abc import Sequence
from dataclasses import replace

from onnx import NodeProto, helper

from finnlike.core.graph import edits
from finnlike.core.modelwrapper import ModelWrapper
from finnlike.dataflow.partition import HostPort, Partition, partition_of, redescribe_outputs
from finnlike.transformation.streamline.host.inputs import nodes_towards
from finnlike.transformation.streamline.source import Source


def with_rest(front: Partition, whole: ModelWrapper, rest: Sequence[NodeProto]) -> Partition:
    """The partition with the host's `rest` behind it, exactly as the model has those nodes.

    Its graph is extended in place.
    """
    model, source = front.frame, Source(whole)
    graph, known = model.graph, set(edits.tensor_names(model.graph))
    graph.value_info.extend(port for port in graph.output if port.name not in source.outputs)
    del graph.output[:]
    graph.output.extend(whole.graph.output)
    used = (name for node in rest for name in (*node.input, *node.output))
    for name in dict.fromkeys([*used, *source.outputs]):
        if not name or name in known:
            continue
        if source.executor.is_constant(name):
            model.set_initializer(name, source.executor.constants[name])
        elif name not in source.outputs:
            shape, element_type = source.type(name)
            graph.value_info.append(helper.make_tensor_value_info(name, element_type, shape))
    graph.node.extend(rest)
    for domain in sorted({node.domain for node in rest} - model.get_opset_imports().keys()):
        model.set_opset_import(domain, whole.get_opset_imports()[domain])
    for name in source.outputs:
        if (annotated := whole.get_tensor_datatype(name)) != "FLOAT32":
            model.set_tensor_datatype(name, annotated)

    def towards_an_output(port: HostPort) -> HostPort:
        if port.name in source.outputs:
            return port
        ways = ((name, nodes_towards(source, name, port.tensor)) for name in source.outputs)
        name, nodes = next(way for way in ways if way[1])
        return replace(port, name=name, host_nodes=nodes)

    redescribe_outputs(graph, towards_an_output)
    return partition_of(model, front.design.layers)
