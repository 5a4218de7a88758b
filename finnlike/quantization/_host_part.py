"""Quantizes only what comes before the node from which the host runs a model."""

from collections.abc import Callable, Sequence

from onnx import ValueInfoProto

from finnlike.core.graph import edits
from finnlike.core.modelwrapper import ModelWrapper
from finnlike.quantization.float_model import Model, Shapes, imported, require_float32
from finnlike.transformation.cutting import Cut, split


def with_float_rest(
    model: Model,
    shapes: Shapes,
    outputs: Sequence[str],
    host_from: str,
    quantize: Callable[[ModelWrapper], ModelWrapper],
) -> ModelWrapper:
    """The model with `quantize` applied to its part before `host_from`, and the rest in float.

    The result remembers the cut, so that a build needs no option for it.
    """
    whole = imported(model, shapes, outputs=outputs, host_from=host_from)
    require_float32(whole)
    parts = split(whole)
    assert parts is not None
    front = parts.front.graph
    # As outputs, the inputs that only the host reads stay, and so the calibration data fits.
    read = {name for node in front.node for name in node.input}
    front.output.extend(ValueInfoProto(name=x.name) for x in front.input if x.name not in read)
    result = quantize(parts.front)

    # The quantizer may have changed constants that both parts read, so the rest gets copies.
    graph, constants = result.graph, edits.constant_names(whole.graph)
    rest = ModelWrapper(whole.model, make_deepcopy=True).graph
    hosted = {node.name for node in parts.rest}
    edits.keep_only(rest.node, lambda node: node.name in hosted or node.output[0] in constants)
    edits.remove_dead_nodes(rest)
    edits.remove_unused_tensors(rest)
    names = edits.Names([*edits.tensor_names(graph), *edits.tensor_names(rest)])
    shared = sorted(constants.intersection(edits.tensor_names(graph)))
    edits.rename_tensors(rest, {name: names.fresh(name) for name in shared})
    graph.value_info.extend([*graph.output, *rest.value_info])
    del graph.output[:]
    graph.output.extend(rest.output)
    graph.node.extend(rest.node)
    graph.initializer.extend(rest.initializer)
    for domain in whole.get_opset_imports().keys() - result.get_opset_imports().keys():
        result.set_opset_import(domain, whole.get_opset_imports()[domain])
    Cut.of(whole).store(result)
    return result.cleanup()
