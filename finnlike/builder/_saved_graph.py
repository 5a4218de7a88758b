"""Checks a graph with hardware operators as it comes in. All later code trusts such a graph."""

from finnlike.core._nodes import describe
from finnlike.core._partition import read_partition
from finnlike.core._tensor_types import declared_type
from finnlike.core.modelwrapper import ModelWrapper
from finnlike.errors import FinnlikeError, InputError


def check_saved_graph(model: ModelWrapper, label: str) -> None:
    try:
        _check_tensors(model)
        _check_streams(model)
    except FinnlikeError:
        raise
    except (ValueError, TypeError, LookupError, AttributeError, ArithmeticError) as error:
        raise InputError(
            f"{label} is damaged ({error!s:.120}); copy it again, or build from the source model"
        ) from error


def _check_tensors(model: ModelWrapper) -> None:
    graph = model.graph
    for tensor in graph.initializer:
        model.get_initializer(tensor.name)
    known = {"", *(info.name for info in graph.input), *(each.name for each in graph.initializer)}
    for node in graph.node:
        if unknown := [name for name in node.input if name not in known]:
            raise ValueError(f"{describe(node)} reads {unknown[0]!r}, which nothing gives")
        if not node.output or not isinstance(node.doc_string, str):
            raise ValueError(f"{describe(node)} is incomplete")
        known.update(node.output)
    for info in (*graph.input, *graph.output):
        declared_type(model, info.name)
        if info.name not in known:
            raise ValueError(f"nothing gives the output {info.name!r}")


def _check_streams(model: ModelWrapper) -> None:
    design = read_partition(model).design
    if not (design.inputs and design.outputs):
        raise ValueError("it lacks a port")
    elements = {name: declared_type(model, name).size for name in design.inputs}
    for layer in design.layers:
        for name, port in zip(layer.inputs, layer.op.inputs, strict=True):
            if elements.get(name) != port.elements:
                raise ValueError(f"{layer.label} does not fit the stream {name!r}")
        outputs = zip(layer.outputs, layer.op.outputs, strict=True)
        elements |= {name: port.elements for name, port in outputs}
    if unknown := [name for name in design.outputs if name not in elements]:
        raise ValueError(f"the port {unknown[0]!r} is no stream")
