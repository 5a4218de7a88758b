"""The model that a build starts from."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

from onnx import ModelProto

from finnlike.builder.saved_graph import check_saved_graph, warn_if_outdated
from finnlike.core.datatype import DataType
from finnlike.core.modelwrapper import ModelWrapper, load_model
from finnlike.dataflow.partition import is_streamlined
from finnlike.errors import InputError, suggestion
from finnlike.transformation.cutting import Outputs
from finnlike.transformation.import_model import ImportModel
from finnlike.transformation.streamline.host.inputs import WIDEST_INPUT

_T = TypeVar("_T")

Model = str | os.PathLike[str] | ModelProto | ModelWrapper
Datatypes = str | DataType | Mapping[str, str | DataType] | None
Shapes = Sequence[int] | Mapping[str, Sequence[int]] | None


def import_source(
    model: Model,
    datatypes: Datatypes = None,
    shapes: Shapes = None,
    outputs: Outputs = None,
    host_from: str | None = None,
) -> ModelWrapper:
    """A copy of the model in the form that the compiler reads, with its inputs' types annotated."""
    if isinstance(model, ModelProto | ModelWrapper):
        proto = model.model if isinstance(model, ModelWrapper) else model
        source = ModelWrapper(proto, make_deepcopy=True)
    elif Path(model).is_dir():
        raise InputError(f"{model} is a folder; name an .onnx file")
    else:
        source = load_model(model)
    constants = {tensor.name for tensor in source.graph.initializer}
    inputs = [info.name for info in source.graph.input if info.name not in constants]
    types: dict[str, Any] = _by_input(datatypes, inputs, "data type")
    if is_streamlined(source):
        if types or shapes is not None:
            raise InputError(
                "the model is streamlined already, so its inputs cannot change; "
                "build from the source model"
            )
        if outputs or host_from is not None:
            raise InputError(
                "the model is streamlined already, too late to cut it; build from the source model"
            )
        label = str(model) if isinstance(model, str | os.PathLike) else "the model"
        check_saved_graph(source, label)
        warn_if_outdated(source, label)
        return source
    by_input = _by_input(shapes, inputs, "shape")
    source, _ = ImportModel(by_input, outputs=outputs, host_from=host_from).apply(source)
    for name, given in types.items():
        datatype = _datatype_named(given)
        whole = datatype.is_integer() or datatype.is_fixed_point()
        if datatype != "FLOAT32" and not (whole and datatype.bitwidth() <= WIDEST_INPUT):
            raise InputError(
                f"input {name!r} cannot arrive as {datatype}; give an integer or fixed-point type "
                f"of at most {WIDEST_INPUT} bits, or none if the model quantizes this input itself"
            )
        source.set_tensor_datatype(name, datatype)
    return source


def _datatype_named(name: str | DataType) -> DataType:
    try:
        return name if isinstance(name, DataType) else DataType[name.upper().replace(" ", "")]
    except (KeyError, ValueError):
        examples = ("UINT8", "INT8", "INT16", "BINARY", "BIPOLAR", "TERNARY", "FIXED<8,2>")
        raise InputError(
            f"unknown data type {name!r}; {suggestion(str(name).upper(), examples)}"
        ) from None


def _by_input(given: Mapping[str, _T] | _T | None, inputs: list[str], what: str) -> dict[str, _T]:
    """A setting for each input. Without a name, it is for the only one."""
    if given is None:
        return {}
    if not isinstance(given, Mapping):
        if len(inputs) != 1:
            raise InputError(f"the model has the inputs {inputs}; say which one the {what} is for")
        return {inputs[0]: given}
    for name in given:
        if name not in inputs:
            raise InputError(f"the model has no input {name!r}; {suggestion(name, inputs)}")
    return dict(given)
