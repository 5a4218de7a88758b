"""The model that quantization starts from: a float one, or a partly quantized one."""

import os
from collections.abc import Mapping, Sequence

import numpy as np
from onnx import ModelProto, TensorProto, ValueInfoProto, numpy_helper

from finnlike.core.graph import edits
from finnlike.core.graph.nodes import describe
from finnlike.core.graph_tools import find_ports
from finnlike.core.modelwrapper import ModelWrapper, load_model
from finnlike.core.recurrent.layer import QUANTIZED, STANDARD
from finnlike.core.tensor_types import declared_type
from finnlike.dataflow.partition import is_streamlined
from finnlike.errors import InputError
from finnlike.quantization.structure.layers import find_layers, weights_are_quantized
from finnlike.quantization.structure.operators import ROUNDING
from finnlike.transformation.batch_norm import FoldBatchNorm
from finnlike.transformation.import_model import ImportModel, name_nodes_of_whole
from finnlike.transformation.importing.rewriter import DYNAMIC, dynamic_quantization
from finnlike.transformation.weight_axes import WEIGHTED

Model = str | os.PathLike[str] | ModelProto | ModelWrapper
Shapes = Sequence[int] | Mapping[str, Sequence[int]] | None

_QUANTIZING = ROUNDING | {"DequantizeLinear", "DynamicQuantizeLinear", QUANTIZED}
_OTHER_FLOATS = (TensorProto.BFLOAT16, TensorProto.DOUBLE, TensorProto.FLOAT16)


def copy_of(model: Model) -> ModelWrapper:
    if isinstance(model, ModelProto | ModelWrapper):
        return ModelWrapper(model.model if isinstance(model, ModelWrapper) else model, True)
    return load_model(model)


def imported(
    model: Model,
    shapes: Shapes,
    inputs: Sequence[str] = (),
    outputs: Sequence[str] = (),
    host_from: str | None = None,
) -> ModelWrapper:
    """An imported copy of the part of the model between these tensors."""
    copy = copy_of(model)
    if is_streamlined(copy):
        raise InputError("the model is quantized and streamlined already; build it as it is")
    graph, (own_inputs, _) = copy.graph, find_ports(copy)
    if shapes is not None and not isinstance(shapes, Mapping):
        if len(own_inputs) != 1:
            raise InputError(f"the model has the inputs {own_inputs}; say which the shape is for")
        shapes = {own_inputs[0]: shapes}
    inputs, outputs = find_ports(copy, inputs, outputs)
    cuts = [name for name in inputs if name not in own_inputs]
    if outputs != [port.name for port in graph.output]:
        name_nodes_of_whole(graph, outputs)
    # As outputs, the new inputs keep their names and are given their shapes.
    del graph.output[:]
    graph.output.extend(ValueInfoProto(name=name) for name in dict.fromkeys([*outputs, *cuts]))
    copy, _ = ImportModel(shapes, host_from=host_from).apply(copy)
    _start_at(copy, cuts)
    return copy


def _start_at(model: ModelWrapper, cuts: list[str]) -> None:
    graph = model.graph
    graph.input.extend(port for port in graph.output if port.name in cuts)
    edits.keep_only(graph.output, lambda port: port.name not in cuts)
    edits.keep_only(graph.initializer, lambda tensor: tensor.name not in cuts)
    unused = edits.Names(edits.tensor_names(graph))
    for node in graph.node:
        node.output[:] = [unused.fresh(name) if name in cuts else name for name in node.output]
    edits.remove_dead_nodes(graph)
    needed, _ = find_ports(model)
    edits.keep_only(graph.input, lambda port: port.name in needed)
    model.cleanup()


def require_unquantized(model: ModelWrapper) -> None:
    for node in model.graph.node:
        if node.op_type in _QUANTIZING:
            raise InputError(
                f"the model is quantized already, by {describe(node)}; "
                "build it as it is, or start from the float model"
            )


def require_float32(model: ModelWrapper) -> None:
    for node in model.graph.node:
        result = declared_type(model, node.output[0])
        if result.element_type in _OTHER_FLOATS:
            raise InputError(
                f"{describe(node)} computes in {result.dtype}; export the model in float32"
            )


def _in_float32(model: ModelWrapper) -> ModelWrapper:
    """The model with float32, the type of QONNX's quantizers, in place of float16 and float64."""
    graph, replaced = model.graph, (TensorProto.DOUBLE, TensorProto.FLOAT16)
    types = [info.type.tensor_type for info in (*graph.input, *graph.value_info, *graph.output)]
    if all(each.elem_type not in replaced for each in types):
        return model
    for each in types:
        if each.elem_type in replaced:
            each.elem_type = TensorProto.FLOAT
    for tensor in graph.initializer:
        if tensor.data_type in replaced:
            with np.errstate(over="ignore"):
                values = numpy_helper.to_array(tensor).astype(np.float32)
            tensor.CopyFrom(numpy_helper.from_array(values, tensor.name))
    for node in graph.node:
        for attribute in node.attribute:
            if attribute.name in ("output_dtype", "to") and attribute.i in replaced:
                attribute.i = TensorProto.FLOAT
    return ImportModel().apply(model)[0]


def is_partly_quantized(model: ModelWrapper) -> bool:
    return any(node.op_type in _QUANTIZING for node in model.graph.node) or any(
        weights_are_quantized(model, node)
        for node in model.graph.node
        if node.op_type in (*WEIGHTED, *STANDARD)
        and any(model.get_initializer(name) is not None for name in node.input[:2])
    )


def prepared(
    model: Model, shapes: Shapes, inputs: Sequence[str] = (), outputs: Sequence[str] = ()
) -> ModelWrapper:
    """An imported and checked copy, with BatchNorm folded into weights that are not on a grid."""
    result = _in_float32(imported(model, shapes, inputs, outputs))
    require_float32(result)
    if dynamic := result.get_nodes_by_op_type(DYNAMIC):
        raise dynamic_quantization(dynamic[0])
    on_grids = [layer.name for layer in find_layers(result) if layer.own_bits]
    return result.transform(FoldBatchNorm(excluded=on_grids), make_deepcopy=False)
