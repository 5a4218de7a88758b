"""The weights and thresholds that the host may rewrite, and the types that must hold them."""

import warnings
from collections.abc import Iterable, Sequence
from dataclasses import replace
from difflib import get_close_matches

import numpy as np
from onnx import NodeProto

from finnlike.core.datatype import DataType
from finnlike.core.graph.nodes import describe
from finnlike.custom_ops.hosted import is_writable
from finnlike.dataflow.design import Layer
from finnlike.errors import InputError
from finnlike.transformation.streamline.source import Source
from finnlike.transformation.streamline.values.forms import Declared, Fixed, Unmappable
from finnlike.transformation.streamline.values.quantizers import QUANTIZERS

_WITH_ZERO_POINT = ("DequantizeLinear", "IntQuant", "Quant")


def weights_of(source: Source, node: NodeProto, name: str) -> Fixed:
    """The constant, which knows its declared type if the node is to be writable."""
    fixed = source.fixed(name)
    if not source.is_writable(node):
        return fixed
    declared = _declared(source, name)
    if declared is None:
        reason = "have no declared type; give them a quantizer or an integer annotation"
        if node.name in source.writable:
            raise Unmappable(f"its weights are to be writable, but {reason}")
        warnings.warn(f"the weights of {describe(node)} stay fixed: they {reason}", stacklevel=2)
    elif node.op_type == "ConvTranspose" and declared.datatype == "BIPOLAR":
        # Its filters are filled up with zeros.
        declared = replace(declared, datatype=DataType["TERNARY"])
    return replace(fixed, declared=declared)


def _declared(source: Source, name: str) -> Declared | None:
    """The weights' declared type, from the nearest quantizer or else from the stored tensor."""
    shifted, scale = False, None
    while (node := source.producers.get(name)) is not None and node.input:
        if node.op_type in _WITH_ZERO_POINT:
            zero = source.optional(node, 2)
            shifted |= zero is not None and bool(zero.any())
            scale = source.reals(node.input[1])
        if node.op_type in QUANTIZERS:
            quantizer = source.quantization_at(node).quantizer
            if quantizer.bipolar:
                return Declared(DataType["BIPOLAR"], quantizer.scale / 2)
            low, high = map(int, quantizer.limits)
            return Declared(
                _holding(low, high, shifted), quantizer.scale if scale is None else scale
            )
        name = node.input[0]
    datatype, stored = source.model.get_tensor_datatype(name), source.type(name).dtype
    scale = np.ones(()) if scale is None else scale
    if datatype.is_integer() and not shifted:
        return Declared(datatype, scale)
    if datatype.is_integer() or stored.kind in "iu":
        limits = (datatype.min(), datatype.max()) if datatype.is_integer() else _ends(stored)
        return Declared(_holding(int(limits[0]), int(limits[1]), shifted), scale)
    return None


def _ends(dtype: np.dtype[np.integer]) -> tuple[int, int]:
    return np.iinfo(dtype).min, np.iinfo(dtype).max


def _holding(low: int, high: int, shifted: bool) -> DataType:
    """The type for levels in this range, or if `shifted` for those less any one of them."""
    return DataType.for_range(low - high, high - low) if shifted else DataType.for_range(low, high)


def require_known(source: Source, names: Iterable[str]) -> None:
    known = [node.name for node in source.model.graph.node]
    for name in set(names).difference(known):
        near = get_close_matches(name, known, n=1)
        hint = f"did you mean {near[0]!r}?" if near else "`finnlike inspect` lists them"
        raise InputError(f"writable: the model has no node {name!r}; {hint}")


def require_built(source: Source, names: Iterable[str], layers: Sequence[Layer]) -> None:
    built = {layer.origin for layer in layers if is_writable(layer.op)}
    for node in source.model.graph.node:
        if node.name in names and built.isdisjoint({node.name, source.built_with.get(node.name)}):
            raise InputError(
                f"{describe(node)} has nothing in the fabric that can be writable. Name a "
                "convolution or a matrix product with constant weights, or the quantizer of an "
                "activation that is monotonic and has at most 1,024 levels"
            )
