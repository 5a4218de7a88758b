"""What QONNX's own passes and functions need around them, to work on a script's models."""

import warnings
from collections.abc import Callable
from functools import partial, wraps
from typing import Any

import numpy as np
from onnx import helper

from finnlike.compat.nodes.sources import Edit, imported, rewritten
from finnlike.compat.nodes.stages import extended
from finnlike.core.graph.nodes import attributes
from finnlike.core.modelwrapper import ModelWrapper
from finnlike.core.tensor_types import declared_type, static_type
from finnlike.errors import InputError
from finnlike.transformation.fold_constants import FoldConstants
from finnlike.transformation.infer_datatypes import InferDataTypes
from finnlike.transformation.infer_shapes import InferShapes

_Apply = Callable[[Any, ModelWrapper], tuple[ModelWrapper, bool]]


def _with_apply(theirs: type[Any], apply: _Apply) -> type[Any]:
    """Their pass, with this `apply`.

    A script's own subclass of it keeps theirs, since it may do something else.
    """

    def chosen(self: Any, model: ModelWrapper) -> tuple[ModelWrapper, bool]:
        method: _Apply = apply if type(self) is ours else theirs.apply
        return method(self, model)

    names = {"__doc__": theirs.__doc__, "__module__": theirs.__module__, "stands_for": theirs}
    ours = type(theirs.__name__, (theirs,), {**names, "apply": chosen})
    return ours


def _finished(theirs: type[Any], self: Any, model: ModelWrapper) -> ModelWrapper:
    again = True
    while again:
        model, again = theirs.apply(self, model)
    return model


def keeping_source(
    theirs: type[Any], before: Edit | None = None, after: Edit | None = None
) -> type[Any]:
    """Adapts a pass that, with its default arguments, keeps what the graph computes.

    Some take only the forms that FINN's networks have. Conversion does their work for the others.
    """

    def attempt(self: Any, model: ModelWrapper) -> ModelWrapper:
        try:
            copy = ModelWrapper(model.model, make_deepcopy=True)
            result = _finished(theirs, self, before(copy) if before else copy)
            return after(result) if after else result
        except Exception as error:
            warnings.warn(
                f"qonnx's {theirs.__name__} cannot take this graph ({error!r:.200}), so it stays "
                "as it is until the conversion to hardware nodes does that work",
                stacklevel=2,
            )
            return model

    def apply(self: Any, model: ModelWrapper) -> tuple[ModelWrapper, bool]:
        if vars(self) != vars(theirs()):
            return _finished(theirs, self, model), False
        return rewritten(model, partial(attempt, self)), False

    return _with_apply(theirs, apply)


def lowering(theirs: type[Any]) -> type[Any]:
    """Adapts LowerConvsToMatMul. Types are inferred after it, to tell whether padding fits."""
    return keeping_source(theirs, _with_defaults, lambda x: InferDataTypes().apply(x)[0])


def expanding_gemm(theirs: type[Any]) -> type[Any]:
    return keeping_source(theirs, _with_biases)


def _with_biases(model: ModelWrapper) -> ModelWrapper:
    for node in model.get_nodes_by_op_type("Gemm"):
        if not any(node.input[2:]):
            node.input[2:] = [model.make_new_valueinfo_name()]
            model.set_initializer(
                node.input[2], np.zeros(1, declared_type(model, node.input[0]).dtype)
            )
    return model


def stating_defaults(theirs: type[Any]) -> type[Any]:
    return keeping_source(theirs, _with_defaults)


def _with_defaults(model: ModelWrapper) -> ModelWrapper:
    """States the attributes that PyTorch's old exporter always wrote, and qonnx's passes expect."""
    for node in model.graph.node:
        stated, defaults = attributes(node), dict[str, Any]()
        if node.op_type == "Flatten":
            defaults = {"axis": 1}
        elif node.op_type in ("Conv", "MaxPool"):
            size = stated.get("kernel_shape") or declared_type(model, node.input[1]).shape[2:]
            defaults = {"kernel_shape": size, "strides": [1] * len(size)}
            if node.op_type == "Conv":
                defaults |= {"group": 1, "dilations": [1] * len(size)}
            if stated.get("auto_pad", "NOTSET") == "NOTSET":
                defaults["pads"] = [0, 0] * len(size)
        missing = (item for item in defaults.items() if item[0] not in stated)
        node.attribute.extend(helper.make_attribute(*item) for item in missing)
    return model


def extending_source(theirs: type[Any]) -> type[Any]:
    """Adapts a pass that adds nodes at a port, so that the source gets them too."""

    def apply(self: Any, model: ModelWrapper) -> tuple[ModelWrapper, bool]:
        def edit(model: ModelWrapper) -> ModelWrapper:
            return _finished(theirs, self, _shaped(model))

        return extended(model, theirs.__name__, lambda each: _shaped(edit(each))), False

    return _with_apply(theirs, apply)


def _shaped(model: ModelWrapper) -> ModelWrapper:
    return imported(model) if _needs_import(model) else model.transform(InferShapes(), False)


def _needs_import(model: ModelWrapper) -> bool:
    """Whether it has what only our import settles: open axes, or local functions."""
    return bool(model.model.functions) or not all(static_type(x.type) for x in model.graph.input)


def taking_any_export(theirs: Callable[..., ModelWrapper]) -> Callable[..., ModelWrapper]:
    @wraps(theirs)
    def cleanup_model(
        model: ModelWrapper,
        preserve_qnt_ops: bool = True,
        override_inpsize: Any = None,
        extract_conv_bias: bool = False,
    ) -> ModelWrapper:
        if override_inpsize is None and _needs_import(model):
            model = imported(model)
        if isinstance(override_inpsize, list):
            override_inpsize = tuple(override_inpsize)
        return theirs(model, preserve_qnt_ops, override_inpsize, extract_conv_bias)

    return cleanup_model


def ours_where_shapes_are_fixed(theirs: type[Any]) -> type[Any]:
    """Adapts InferShapes or FoldConstants to run ours, which takes one sweep.

    Where ours refuses, theirs runs, which leaves open what it cannot tell.
    """

    def apply(self: Any, model: ModelWrapper) -> tuple[ModelWrapper, bool]:
        folds = hasattr(self, "exclude_op_types")

        def run(model: ModelWrapper) -> ModelWrapper:
            ours = FoldConstants(self.exclude_op_types) if folds else InferShapes()
            try:
                return model.transform(ours, make_deepcopy=folds, cleanup=False)
            except InputError:
                return _finished(theirs, self, model)

        return rewritten(model, run, is_exact=True) if folds else run(model), False

    return _with_apply(theirs, apply)
