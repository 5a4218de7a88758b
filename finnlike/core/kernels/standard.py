"""Picks what runs a node that is not a registered custom operator."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache

import numpy as np
from onnx import NodeProto

from finnlike.core.graph.domains import domain_of
from finnlike.core.graph.nodes import attributes, describe
from finnlike.core.kernels._float64 import FLOAT64_KERNELS
from finnlike.core.kernels._pools import POOL_KERNELS
from finnlike.core.kernels._quantized import INTEGER_KERNELS
from finnlike.core.kernels.bfloat16 import BFLOAT16, run_in_float32
from finnlike.core.kernels.division_type import default_precision
from finnlike.core.kernels.in_numpy import NUMPY_KERNELS, Array, NumpyKernel
from finnlike.core.kernels.interpolation import interpolates, resize
from finnlike.core.kernels.on_onnxruntime import RuntimeKernel
from finnlike.core.kernels.padding import pads_implicitly, with_explicit_pads
from finnlike.core.known_attributes import check_attributes
from finnlike.core.tensor_types import schema_of, type_of
from finnlike.errors import InputError

Kernel = Callable[[Sequence[Array | None]], list[Array]]
"""A node on plain arrays, with None for an input that is left out."""

KERNEL_ERRORS = (ValueError, TypeError, LookupError, OverflowError)
"""How a kernel rejects its attributes or inputs."""

_OPSET_OF_RESIZE_MODES = 11

_IN_NUMPY: dict[tuple[str, str], NumpyKernel] = {
    **{("", op_type): kernel for op_type, kernel in NUMPY_KERNELS.items()},
    **INTEGER_KERNELS,
    **POOL_KERNELS,
    **FLOAT64_KERNELS,
}


def unknown_operator(node: NodeProto) -> InputError:
    return InputError(
        f"{describe(node)} of domain {node.domain!r} is not a known operator; export the model "
        "without it, end the model before it with --outputs, or provide it through "
        "finnlike.core.registry.register_custom_op"
    )


def standard_kernel(node: NodeProto, opset: int) -> Kernel:
    domain = domain_of(node)
    if domain not in ("", "com.microsoft"):
        raise unknown_operator(node)
    check_attributes(node, opset)
    if pads_implicitly(node):
        return _padded_by_shape(node, opset)
    if interpolates(node) and opset >= _OPSET_OF_RESIZE_MODES:
        return _interpolating(node, opset)
    if node.op_type in ("GRU", "LSTM", "RNN") and attributes(node).get("layout"):
        return _with_rows_first(node, opset)
    in_numpy = None if any(node.output[1:]) else _IN_NUMPY.get((domain, node.op_type))
    stated = attributes(node) if in_numpy else {}
    takes_bfloat16 = bool(domain) or node.op_type in ("DequantizeLinear", "QuantizeLinear")
    picks_nearest = _picks_nearest(node)
    on_runtime: Kernel | None = None

    def run(inputs: Sequence[Array | None]) -> list[Array]:
        nonlocal on_runtime
        if not takes_bfloat16 and any(x is not None and x.dtype == BFLOAT16 for x in inputs):
            return run_in_float32(node, schema_of(node, opset), run, inputs)
        settings = stated
        if (domain, node.op_type) == ("", "QuantizeLinear") and not stated.get("precision"):
            scale_type = type_of(np.asarray(inputs[1])).element_type
            settings = stated | {"precision": default_precision(scale_type, opset)}
        if in_numpy and (output := in_numpy(settings, *inputs)) is not None:
            return [np.asarray(output)]
        if on_runtime is None:
            # onnxruntime may lag behind the model's opset, but rarely behind the node's own.
            defined_in = 0 if domain else schema_of(node, opset).since_version
            # Frames need the broadcasting that Max, Min, Mean and Sum have from opset 8 on.
            on_runtime = RuntimeKernel(node, min(8 if opset == 7 else opset, max(defined_in, 13)))
        x, *parameters = inputs or [None]
        if picks_nearest and x is not None and x.dtype not in (np.float32, np.int32):
            # onnxruntime lacks most types, and ONNX's reference picks other elements.
            (positions,) = on_runtime([np.arange(x.size, dtype="i4").reshape(x.shape), *parameters])
            return [np.take(x, positions)]
        return on_runtime(inputs)

    return run


def _picks_nearest(node: NodeProto) -> bool:
    if node.op_type not in ("Resize", "Upsample"):
        return False
    stated = attributes(node)
    crops = stated.get("coordinate_transformation_mode") == "tf_crop_and_resize"
    return stated.get("mode", "nearest") == "nearest" and not crops


def _interpolating(node: NodeProto, opset: int) -> Kernel:
    """The kernel of a linear or cubic Resize: onnxruntime's, or else our own.

    onnxruntime lacks some axes and types, and only copies the input if the shape stays the same.
    """
    on_runtime = RuntimeKernel(node, schema_of(node, opset).since_version)

    def run(inputs: Sequence[Array | None]) -> list[Array]:
        x, *parameters = inputs
        if x is None or x.dtype.kind in "biu":
            return on_runtime(inputs)
        if x.dtype == np.float32:
            with suppress(ValueError):
                if (outputs := on_runtime(inputs))[0].shape != x.shape:
                    return outputs
        return [resize(attributes(node), x, *parameters)]

    return run


def _with_rows_first(node: NodeProto, opset: int) -> Kernel:
    """The kernel of a recurrent node whose batch comes first, which onnxruntime cannot run."""
    plain = NodeProto(op_type=node.op_type, input=node.input, output=node.output, name=node.name)
    plain.attribute.extend(each for each in node.attribute if each.name != "layout")
    kernel = standard_kernel(plain, opset)

    def run(inputs: Sequence[Array | None]) -> list[Array]:
        # X, initial_h and initial_c are the inputs that have a batch axis.
        swapped = (
            x if x is None or n not in (0, 5, 6) else x.swapaxes(0, 1) for n, x in enumerate(inputs)
        )
        return [np.moveaxis(y, -2, 0) for y in kernel(list(swapped))]

    return run


def _padded_by_shape(node: NodeProto, opset: int) -> Kernel:
    @cache
    def kernel_for(*shapes: tuple[int, ...]) -> Kernel:
        return standard_kernel(with_explicit_pads(node, *shapes), opset)

    return lambda inputs: kernel_for(*(x.shape for x in inputs if x is not None))(inputs)


@contextmanager
def blaming(node: NodeProto) -> Iterator[None]:
    """Turns the failure of a kernel into a refusal that names its node."""
    try:
        with np.errstate(all="ignore"):  # Infinities and NaN are values like any other.
            yield
    except InputError:
        raise
    except KERNEL_ERRORS as error:
        raise InputError(f"{describe(node)} cannot be executed: {error}") from error
