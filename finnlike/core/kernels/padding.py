"""The one reading of `auto_pad` and `output_shape`: as the pads that they stand for.

Runtimes differ here. Where the stride is wider than the kernel, the specification's formula gives
negative pads, by which some of them crop and others fail. Pads cannot be negative, so they are 0,
as in ONNX's shape inference. onnxruntime also leaves dilations out, against the specification.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from onnx import NodeProto, helper

from finnlike.core.graph.edits import keep_only
from finnlike.core.graph.nodes import attributes
from finnlike.core.kernels.windows import Windows

_WINDOWED = frozenset(
    {"AveragePool", "Conv", "ConvTranspose", "LpPool", "MaxPool", "MaxPoolNHWC"}
    | {"QLinearAveragePool"}
)
_IMPLICIT = ("auto_pad", "output_shape")


def pads_implicitly(node: NodeProto) -> bool:
    return node.op_type in _WINDOWED and any(a.name in _IMPLICIT for a in node.attribute)


def with_explicit_pads(node: NodeProto, x: Sequence[int], *others: Sequence[int]) -> NodeProto:
    """A copy of the node for inputs of these shapes. Raises ValueError if they do not fit it."""
    stated = attributes(node)
    channels_last = node.op_type == "MaxPoolNHWC" or stated.get("channels_last")
    image = x[1:-1] if channels_last else x[2:]
    kernel = stated.get("kernel_shape") or others[0][2:]
    if len(image) != len(kernel):
        raise ValueError(f"a kernel of {list(kernel)} does not fit an input of {list(x)}")
    windows = Windows.of_conv(stated, image, kernel)
    lists = {"pads": list(windows.pads)}
    same = stated.get("auto_pad", "").startswith("SAME")
    if node.op_type == "ConvTranspose" and (same or "output_shape" in stated):
        lists = _transposed(stated, np.array(image), windows)

    explicit = NodeProto()
    explicit.CopyFrom(node)
    replaced = {*_IMPLICIT, *lists}
    if same:
        replaced.add("ceil_mode")
    keep_only(explicit.attribute, lambda attribute: attribute.name not in replaced)
    explicit.attribute.extend(helper.make_attribute(*entry) for entry in lists.items())
    return explicit


def _transposed(stated: Mapping[str, Any], image: Any, windows: Windows) -> dict[str, list[int]]:
    """The `pads` that a ConvTranspose crops from its full result, and its `output_padding`."""
    extra = np.array(stated.get("output_padding", [0] * len(image)))
    full = (image - 1) * windows.strides + windows.spans + extra
    wanted = np.array(stated.get("output_shape", np.minimum(image * windows.strides, full)))
    if not extra.shape == wanted.shape == image.shape:
        raise ValueError("output_shape and output_padding need one size for each spatial axis")
    crop, beyond = np.maximum(full - wanted, 0), np.maximum(wanted - full, 0)
    if ((beyond > 0) & (extra + beyond >= windows.strides)).any():
        raise ValueError(f"an input of {image.tolist()} cannot fill an output of {wanted.tolist()}")
    before = crop // 2 if stated.get("auto_pad") == "SAME_UPPER" else crop - crop // 2
    pads = [*before.tolist(), *(crop - before).tolist()]
    return {"pads": pads, "output_padding": (extra + beyond).tolist()}
