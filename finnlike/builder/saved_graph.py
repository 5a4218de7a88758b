"""Checks a graph with hardware operators as it comes in. All later code trusts such a graph."""

import warnings

import numpy as np
from onnx import numpy_helper

from finnlike.core.graph.domains import HARDWARE_DOMAIN
from finnlike.core.graph.limits import check_shape
from finnlike.core.graph.nodes import describe
from finnlike.core.modelwrapper import ModelWrapper
from finnlike.core.tensor_types import declared_type
from finnlike.custom_ops.pointwise.channelwise import Channelwise
from finnlike.dataflow.partition import is_of_first_release, read_partition
from finnlike.errors import FinnlikeError, InputError
from finnlike.transformation.importing import checks
from finnlike.transformation.type_walk import TypeWalk


def check_saved_graph(model: ModelWrapper, label: str) -> None:
    try:
        _check_tensors(model)
        _check_streams(model)
        _check_host(model)
    except FinnlikeError:
        raise
    except (ValueError, TypeError, LookupError, AttributeError, ArithmeticError) as error:
        raise InputError(
            f"{label} is damaged ({error!s:.160}); copy it again, or build from the source model"
        ) from error


def warn_if_outdated(model: ModelWrapper, label: str) -> None:
    if is_of_first_release(model):
        warnings.warn(
            f"{label} was streamlined by the first release of finnlike, and may compute other "
            "numbers than its source model; build again from that model, from the first step",
            stacklevel=2,
        )


def _check_tensors(model: ModelWrapper) -> None:
    graph = model.graph
    dtypes = {each.name: numpy_helper.to_array(each).dtype for each in graph.initializer}
    not_integers = {name for name, dtype in dtypes.items() if not np.can_cast(dtype, np.int64)}
    known = {"", *(info.name for info in graph.input), *dtypes}
    for node in graph.node:
        if unknown := [name for name in node.input if name not in known]:
            raise ValueError(f"{describe(node)} reads {unknown[0]!r}, which nothing gives")
        if not node.output or not isinstance(node.doc_string, str):
            raise ValueError(f"{describe(node)} is incomplete")
        if node.domain == HARDWARE_DOMAIN and not_integers.intersection(node.input):
            raise ValueError(f"{describe(node)} has constants that are not integers")
        known.update(node.output)
    for info in (*graph.input, *graph.output):
        check_shape(declared_type(model, info.name).shape, f"tensor {info.name!r}")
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
        if isinstance(layer.op, Channelwise):  # Only using its constants shows that they fit.
            layer.op.reference(*(np.zeros((1, port.elements), int) for port in layer.op.inputs))
            layer.op.kernel()
        outputs = zip(layer.outputs, layer.op.outputs, strict=True)
        elements |= {name: port.elements for name, port in outputs}
    if unknown := [name for name in design.outputs if name not in elements]:
        raise ValueError(f"the port {unknown[0]!r} is no stream")


def _check_host(model: ModelWrapper) -> None:
    """Checks the host's nodes. Unlike import, it allows attributes that earlier releases kept."""
    graph = model.graph
    try:
        checks.check_wiring(graph)
        checks.check_initializers(graph)
        walk = TypeWalk(ModelWrapper(model.model, make_deepcopy=True), fold=False)
        for node in graph.node:
            walk.visit(node)
    except InputError as error:  # Its remedy is for a source model.
        raise ValueError(str(error).partition(";")[0]) from error
    for name in (*read_partition(model).design.inputs, *(info.name for info in graph.output)):
        if walk.type_of(name) != declared_type(model, name):
            raise ValueError(f"{name!r} is not of the shape and type that it declares")
